"""Records and shapes the copies in a vector environment as one batch.

Most steps end nothing. A copy that takes such a step *rides*: the batch checks and records it, and
finds its potential. Whenever anything else happens to a copy, its recorder takes that step alone.
"""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from gymnasium import spaces

from davf.arrays import Floats
from davf.batcher import Tray
from davf.errors import InvalidInput
from davf.limits import LARGEST_REWARD
from davf.spaces import Space
from davf.table.follower import Follower
from davf.wrappers.recorder import Recorder, Step
from davf.wrappers.values import success_in
from davf.writer import Writer

_READ = ("final_obs", "is_success", "success")


class Copies:
    """The recorders of a vector, in any auto-reset mode.

    Right after a learner's own work, each call to NumPy is slow, so this keeps to lists.
    """

    def __init__(self, recorders: Sequence[Recorder]) -> None:
        self._recorders, self._feed = recorders, recorders[0].feed
        self._clock = 0
        self._tray: Tray | None = None
        self._riders: dict[int, float] = {}
        """The time at which each must next be stepped alone."""
        self._writers: list[Writer] = []
        self._groups: list[tuple[list[int], list[Follower]]] | None = None
        """The riders that follow each table. It is worked out again when they change."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Copies, (self._recorders,)

    def reset(self, observations: Any, mask: Any = None) -> None:
        """Begin an episode in every copy, or in those that `mask` marks."""
        for index, recorder in enumerate(self._recorders):
            if mask is None or mask[index]:
                self._alight(index)
                recorder.reset(_pick(self._feed.spaces[0], observations, index))

    def halt(self) -> None:
        """Have every recorder take its next step alone."""
        for index in list(self._riders):
            self._alight(index)
        self._tray = None

    def step(self, actions: Any, step: Step) -> Floats:
        """Return the rewards to pass on. No transition joins one episode to the next."""
        observations, rewards, terminated, truncated, info = step
        paid, count = np.asarray(rewards), len(self._recorders)
        passed, due, clock = paid.reshape(count).tolist(), self._riders.get, self._clock
        events = zip(_listed(terminated), _listed(truncated), _successes(info), strict=False)
        alone = [i for i, event in enumerate(events) if any(event) or due(i, 0) <= clock]
        for index in alone:
            self._alight(index)
        if self._riders and not self._ride(actions, observations, passed):
            self.halt()
            alone = list(range(count))
        self._clock += 1
        for index in alone:
            ends = bool(terminated[index]), bool(truncated[index])
            own = info[index] if isinstance(info, list | tuple) else _info_of(info, index)
            observation = _pick(self._feed.spaces[0], observations, index)
            action = _pick(self._feed.spaces[1], actions, index)
            passed[index] = self._step_alone(
                index, action, (observation, passed[index], *ends, own)
            )
        return np.array(passed, np.float64).reshape(paid.shape)

    def _step_alone(self, index: int, action: Any, step: Step) -> float:
        observation, reward, terminated, truncated, info = step
        recorder = self._recorders[index]
        if not recorder.in_episode:
            recorder.reset(observation)
            return float(reward)
        # The step itself shows the auto-reset mode: another vector may overwrite `metadata`.
        ended = terminated or truncated
        last = info.get("final_obs", info.get("terminal_observation")) if ended else None
        passed = recorder.step(action, (observation if last is None else last, *step[1:]))
        if last is not None:
            recorder.reset(observation)
        elif not ended and self._feed.observe is None:
            self._board(index)
        return passed

    def _board(self, index: int) -> None:
        recorder = self._recorders[index]
        if recorder.writer:
            if not (tray := recorder.writer.seat(self._tray, index, len(self._recorders))):
                return
            self._tray = tray
        self._riders[index], self._groups = self._clock + recorder.leeway, None

    def _alight(self, index: int) -> None:
        if self._riders.pop(index, None) is not None:
            self._groups = None
            if writer := self._recorders[index].writer:
                writer.unseat()

    def _ride(self, actions: Any, observations: Any, passed: list[float]) -> bool:
        """Take the riders' step and shape `passed`, or do nothing if anything is amiss."""
        groups = self._regroup() if self._groups is None else self._groups
        run, count, rows = self._feed.run if self._writers else None, len(passed), {}
        if not sum(map(abs, passed)) <= LARGEST_REWARD or (run and not self._writers[0].has_room):
            return False
        try:
            if run:
                rows[run.observations] = run.observations.batch(observations, count)
                action_rows = run.actions.batch(actions, count)
            for _, followers in groups:
                if (layout := followers[0].table.observations) not in rows:
                    rows[layout] = layout.batch(observations, count, bounded=False)
        except (InvalidInput, LookupError):
            return False
        if run and self._tray:
            self._tray.add(action_rows, passed, rows[run.observations], len(self._writers))
        potentials = [0.0] * count
        for indices, followers in groups:
            own = rows[followers[0].table.observations]
            found = followers[0].together(followers, own if len(indices) == count else own[indices])
            for index, potential in zip(indices, found, strict=True):
                potentials[index] = potential
        for index in self._riders:
            passed[index] = self._recorders[index].pass_on(passed[index], potentials[index])
        return True

    def _regroup(self) -> list[tuple[list[int], list[Follower]]]:
        riders = {index: self._recorders[index] for index in sorted(self._riders)}
        self._writers = [writer for rider in riders.values() if (writer := rider.writer)]
        groups: dict[object, dict[int, Follower]] = {}
        for index, rider in riders.items():
            if rider.follower:
                groups.setdefault(rider.follower.table, {})[index] = rider.follower
        self._groups = [([*own], [*own.values()]) for own in groups.values()]
        return self._groups


def _listed(flags: Any) -> list[Any]:
    return flags if isinstance(flags, list) else np.ravel(flags).tolist()


def _pick(space: Space, batch: Any, index: int) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _pick(part, batch[key], index) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_pick(part, own, index) for part, own in zip(space, batch, strict=True))
    return batch[index]


def _successes(info: Any) -> Iterable[Any]:
    """Return, for each copy, whether its task may be saying that it has succeeded."""
    if isinstance(info, list | tuple):
        return [("is_success" in own or "success" in own) and success_in(own) for own in info]
    said = info.get("is_success", info.get("success"))
    return repeat(False) if said is None else [success_in({"success": own}) for own in said]


def _info_of(info: dict[str, Any], index: int) -> dict[str, Any]:
    """Return what a recorder reads of one copy's info."""
    given = (key for key in _READ if key in info)
    own = {k: info[k][index] for k in given if f"_{k}" not in info or info[f"_{k}"][index]}
    if "final_obs" in own:
        return {"final_obs": own["final_obs"]} | _info_of(info.get("final_info", {}), index)
    return own
