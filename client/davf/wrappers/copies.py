"""Records and shapes the copies in a vector environment as one batch.

Most steps end nothing, and a copy that takes one needs no attention of its own: it *rides*.
Whenever anything else happens to it, its recorder catches up and takes that step alone.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from davf.arrays import AnyArray, Floats, Ints
from davf.batcher import Tray
from davf.errors import InvalidInput
from davf.layout import Layout
from davf.limits import LARGEST_REWARD
from davf.spaces import Space
from davf.table.follower import Follower
from davf.wrappers.recorder import Recorder, Step
from davf.wrappers.values import success_in
from davf.writer import Writer

_READ = ("final_obs", "is_success", "success")


class Copies:
    """The recorders of a vector, in any auto-reset mode. `scale` multiplies their potentials."""

    def __init__(self, recorders: Sequence[Recorder], scale: float = 1.0) -> None:
        self._recorders, self._scale, self._feed = recorders, scale, recorders[0].feed
        self._clock = 0
        self._tray: Tray | None = None
        self._riders: dict[int, int] = {}
        """When each began to ride."""
        self._due = np.zeros(len(recorders))
        """The time at which each must next be stepped alone."""
        self._earned, self._best, self._potentials = np.zeros((3, len(recorders)))
        self._writers: list[Writer] = []
        self._groups: list[tuple[Ints, list[Follower], float]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Copies, (self._recorders, self._scale)

    def reset(self, observations: Any, mask: Any = None) -> None:
        """Begin an episode in every copy, or in those that `mask` marks."""
        for index, recorder in enumerate(self._recorders):
            if mask is None or mask[index]:
                self._alight(index)
                recorder.reset(_pick(self._feed.spaces[0], observations, index))

    def halt(self) -> None:
        """Have every recorder catch up, and take its next step alone."""
        for index in list(self._riders):
            self._alight(index)
        self._tray = None

    def step(self, actions: Any, step: Step) -> Floats:
        """Return the rewards to pass on. No transition joins one episode to the next."""
        observations, rewards, terminated, truncated, info = step
        passed = np.array(rewards, np.float64).reshape(len(self._recorders))
        eventful = np.logical_or(terminated, truncated).ravel() | (self._due <= self._clock)
        alone = sorted({*eventful.nonzero()[0].tolist(), *_succeeding(info)})
        for index in alone:
            self._alight(index)
        if self._riders and not self._ride(actions, observations, passed):
            self.halt()
            alone = list(range(len(passed)))
        self._clock += 1
        for index in alone:
            ends = bool(terminated[index]), bool(truncated[index])
            own = info[index] if isinstance(info, list | tuple) else _info_of(info, index)
            observation = _pick(self._feed.spaces[0], observations, index)
            action = _pick(self._feed.spaces[1], actions, index)
            passed[index] = self._step_alone(
                index, action, (observation, passed.item(index), *ends, own)
            )
        return passed.reshape(np.shape(rewards))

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
        self._riders[index], self._groups = self._clock, None
        self._due[index] = self._clock + recorder.leeway
        self._earned[index], self._best[index] = 0.0, -np.inf
        self._potentials[index] = recorder.potential

    def _alight(self, index: int) -> None:
        if (since := self._riders.pop(index, None)) is None:
            return
        recorder, self._groups, self._due[index] = self._recorders[index], None, 0
        if recorder.writer:
            recorder.writer.unseat()
        recorder.catch_up(self._clock - since, self._earned.item(index), self._best.item(index))
        recorder.potential = self._potentials.item(index)

    def _ride(self, actions: Any, observations: Any, passed: Floats) -> bool:
        """Take the riders' step and shape `passed`, or do nothing if anything is amiss."""
        if self._groups is None:
            self._regroup()
        assert self._groups is not None
        run, count = self._feed.run, len(passed)
        layouts = [followers[0].table.observations for _, followers, _ in self._groups]
        if not np.vdot(passed, passed) <= LARGEST_REWARD:
            return False
        try:
            rows: dict[Layout, AnyArray] = {}
            if self._writers and run:
                rows[run.observations] = run.observations.batch(observations, count)
                action_rows = run.actions.batch(actions, count)
            for layout in {*layouts} - rows.keys():
                rows[layout] = layout.batch(observations, count, bounded=False)
        except (InvalidInput, LookupError):
            return False
        if self._writers and run and self._tray:
            if not self._writers[0].has_room:
                return False
            self._tray.add(action_rows, passed, rows[run.observations], len(self._writers))
        self._earned += passed
        np.maximum(self._best, passed, out=self._best)
        for (indices, followers, discount), layout in zip(self._groups, layouts, strict=True):
            after = followers[0].together(followers, rows[layout].take(indices, axis=0))
            passed[indices] += self._scale * (discount * after - self._potentials[indices])
            self._potentials[indices] = after
        return True

    def _regroup(self) -> None:
        """Sort the riders by their tables, of which each keeps one for a whole episode."""
        riders = {index: self._recorders[index] for index in self._riders}
        self._writers = [writer for rider in riders.values() if (writer := rider.writer)]
        groups: dict[object, dict[int, Follower]] = {}
        for index, rider in riders.items():
            if rider.follower:
                groups.setdefault((rider.follower.table, rider.discount), {})[index] = (
                    rider.follower
                )
        self._groups = [
            (np.array([*own]), [*own.values()], riders[min(own)].discount)
            for own in groups.values()
        ]


def _pick(space: Space, batch: Any, index: int) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _pick(part, batch[key], index) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_pick(part, own, index) for part, own in zip(space, batch, strict=True))
    return batch[index]


def _succeeding(info: Any) -> list[int]:
    """Return the copies whose task may be saying that they have succeeded."""
    if isinstance(info, list | tuple):
        return [index for index, own in enumerate(info) if success_in(own)]
    said = info.get("is_success", info.get("success", ()))
    return [index for index, own in enumerate(said) if success_in({"success": own})]


def _info_of(info: dict[str, Any], index: int) -> dict[str, Any]:
    """Return what a recorder reads of one copy's info."""
    given = (key for key in _READ if key in info)
    own = {k: info[k][index] for k in given if f"_{k}" not in info or info[f"_{k}"][index]}
    if "final_obs" in own:
        return {"final_obs": own["final_obs"]} | _info_of(info.get("final_info", {}), index)
    return own
