"""Hindsight replay, with a potential that follows each sample's goal."""

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer

from davf.arrays import Floats
from davf.errors import DavfError, InvalidInput
from davf.run import Run
from davf.sb3.replay import ShapedReplayBuffer
from davf.sb3.replay_batches import as_recorded
from davf.sb3.replay_feed import ReplayRecorder, Transition
from davf.sb3.replay_potentials import of_distances
from davf.wrappers.tables import Tables

if TYPE_CHECKING:
    from davf.planning.planner import Planner

_PARTS = {"achieved_goal", "desired_goal"}


class _Planners(Tables):
    """Fetches a planner whenever a table would be due."""

    planner: "Planner | None" = None

    def _fetch(self) -> None:
        self.planner, self.profile = self._run.planner(), self._run.status().profile


class _GoalRecorder(ReplayRecorder):
    stays = False
    """Whether an episode has gone on from a goal."""

    def add(self, transition: Transition) -> None:
        super().add(transition)
        terminated = transition.outcome[0]
        known = self.profile.scale > 0
        self.stays |= known and not terminated and self.profile.is_gain(transition.reward, False)

    def distances(self, observations: Any) -> Floats | None:
        """Return the steps from each observation to its own goal, unless there is no planner."""
        planners = self._tables
        if not (isinstance(planners, _Planners) and planners.planner and self.feed.run):
            return None
        space = self.feed.run.observation_space
        try:
            steps: Floats = planners.planner.distance(as_recorded(space, observations))
        except InvalidInput:
            raise
        except DavfError:
            planners.planner = None  # The next refresh meets the same fault, and reports it.
            return None
        return steps

    def _tables_of(self, run: Run) -> Tables:
        return _Planners.shared(run, {"planner": True}, self.shaping.blocking, has_goals=False)


class ShapedHerReplayBuffer(ShapedReplayBuffer, HerReplayBuffer):
    """`HerReplayBuffer`, with rewards shaped by the distance to each sample's own goal.

    That goal may be the episode's or one chosen in hindsight, and the run's planner gives the
    distance. It takes the arguments of both buffers, but for those about tables.
    """

    _recorder_class = _GoalRecorder
    _base_arguments = ("env", "n_sampled_goal", "goal_selection_strategy", "copy_info_dict")

    def __init__(
        self, buffer_size: int, observation_space: spaces.Space[Any], *others: Any, **settings: Any
    ) -> None:
        if not (isinstance(observation_space, spaces.Dict) and observation_space.keys() >= _PARTS):
            raise InvalidInput(
                "hindsight needs observations with an achieved_goal and a desired_goal; got "
                f"{observation_space}. Use davf.sb3.ShapedReplayBuffer"
            )
        super().__init__(buffer_size, observation_space, *others, **settings)
        given = (name for name in ("observe", "table", "frozen") if settings.get(name))
        if refused := [*given, *self._shaping.options]:
            raise InvalidInput(f"a planner shapes this buffer, so it takes no {refused[0]}")

    def _potentials(self, before: Any, after: Any) -> tuple[Floats | float, Floats | float]:
        recorders = [each for each in self._recorders if isinstance(each, _GoalRecorder)]
        # In one call, since a new planner may come between two.
        steps = recorders[0].distances(
            {key: np.concatenate([before[key], after[key]]) for key in before}
        )
        if steps is None:
            return 0.0, 0.0
        stays = any(recorder.stays for recorder in recorders)
        start, end = np.split(of_distances(steps, self.gamma, recorders[0].profile, stays), 2)
        return start, end
