"""Records the transitions that a replay buffer is given, and keeps a table fresh meanwhile."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from gymnasium.utils.env_checker import data_equivalence

from davf.records import RewardProfile
from davf.run import Run
from davf.wrappers.feed import Feed
from davf.wrappers.recorder import Recorder
from davf.wrappers.shaper import Shaper
from davf.wrappers.tables import SHORTEST_GAP, Tables
from davf.wrappers.values import success_in

_UNSAID = -1


class Transition(NamedTuple):
    """One environment's step, as its task gave it."""

    observation: Any
    next_observation: Any
    action: Any
    reward: float
    outcome: Sequence[int]
    """From `outcome_of`."""

    def record(self, recorder: Recorder, previous: "Transition | None") -> None:
        """Write it. A buffer is not told when `learn` resets, so a jump begins an episode."""
        follows = previous and data_equivalence(previous.next_observation, self.observation, True)
        if not (recorder.in_episode and follows):
            recorder.reset(self.observation)
        terminated, truncated, success = self.outcome
        info = {} if success == _UNSAID else {"is_success": success}
        step = self.next_observation, self.reward, terminated, truncated, info
        recorder.step(self.action, step)


def outcome_of(done: bool, info: Mapping[str, Any]) -> tuple[int, int, int]:
    """Return whether a step terminated, was truncated and succeeded, as numbers for an array."""
    cut, success = bool(done and info.get("TimeLimit.truncated")), success_in(info)
    return done and not cut, cut, _UNSAID if success is None else success


def record_all(feed: Feed, transitions: Sequence[Transition]) -> None:
    """Write one environment's transitions, and wait until they are durable."""
    recorder = Recorder(feed, linger=None)
    for previous, transition in pairwise([None, *transitions]):
        assert transition is not None
        transition.record(recorder, previous)
    recorder.flush()


class ReplayRecorder(Shaper):
    """A shaper that adds nothing to rewards, and so can take up a table at any step."""

    _previous: Transition | None = None

    @property
    def has_begun(self) -> bool:
        """Whether it has recorded anything since it was made, closed or unpickled."""
        return self._writer is not None

    @property
    def profile(self) -> RewardProfile:
        """The run's, as of the latest table."""
        return self._tables.profile if self._tables else RewardProfile()

    def add(self, transition: Transition) -> None:
        """Record a step, and ask for a table if one is due."""
        transition.record(self, self._previous)
        self._previous = transition
        if self._promising or self._steps - self._counted >= SHORTEST_GAP:
            self._count()

    def _take_up(self, seen: Any) -> None:
        pass

    def _record_reset(self, seen: Any) -> None:
        self._tables = self._tables or self._tables_of(self.feed.open(seen))
        super()._record_reset(seen)

    def _tables_of(self, run: Run) -> Tables:
        """These have no history, since a sample does not come with its episode."""
        options = {"signal": "auto", "shaping": True} | self.shaping.options
        return Tables.shared(run, options, self.shaping.blocking, has_goals=False)
