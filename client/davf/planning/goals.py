"""Which elements of an observation are the state, and which of those a goal speaks of."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from davf.arrays import AnyArray, Ints
from davf.errors import InvalidInput
from davf.layout import Layout

_WANTED, _HAD = "desired_goal", "achieved_goal"


def has_goals(observations: Layout) -> bool:
    """Whether observations are those of a goal environment."""
    space = observations.space
    if not (isinstance(space, spaces.Dict) and {_WANTED, _HAD} <= space.keys()):
        return False
    return len(_columns(observations, _WANTED)) == len(_columns(observations, _HAD))


class Goals:
    """In a goal environment a goal is a `desired_goal`, and elsewhere it is an observation."""

    def __init__(self, observations: Layout) -> None:
        self.layout = observations
        self.wanted: Ints = np.empty(0, np.intp)
        """The columns that hold the episode's own goal, and so are no part of the state."""
        self.had: Ints = np.arange(observations.width)
        """The columns that must equal a goal."""
        if has_goals(observations):
            assert isinstance(observations.space, spaces.Dict)
            self.layout = Layout.of(observations.space[_HAD], "goal")
            self.wanted, self.had = (_columns(observations, key) for key in (_WANTED, _HAD))
        self._blank = np.clip(0, observations.low, observations.high)[self.wanted]

    def rows_of(self, goals: Any, observations: AnyArray) -> tuple[AnyArray, bool]:
        """Return the rows of one goal or of several, and whether there was just one.

        In a goal environment, None stands for the `desired_goal` of the rows `observations`, and
        a whole observation for its `achieved_goal`.
        """
        if goals is None:
            return self._own(observations), len(observations) == 1
        return self.layout.rows_of(self._achieved(goals), bounded=False)

    def row(self, goal: Any, observation: AnyArray) -> AnyArray:
        """As `rows_of`, for just one."""
        return self._own(observation) if goal is None else self.layout.row(self._achieved(goal))

    def without_goal(self, observations: AnyArray) -> AnyArray:
        """Return rows that are equal wherever their states are."""
        if len(self.wanted):
            observations = observations.copy()
            observations[:, self.wanted] = self._blank
        return observations

    def _own(self, observations: AnyArray) -> AnyArray:
        if not len(self.wanted):
            raise InvalidInput("give a goal: these observations have no desired_goal")
        return observations.take(self.wanted, axis=-1)

    def _achieved(self, goals: Any) -> Any:
        is_whole = len(self.wanted) and isinstance(goals, Mapping) and _HAD in goals
        return goals[_HAD] if is_whole else goals


def _columns(layout: Layout, key: str) -> Ints:
    owned = [np.full(len(leaf.low), leaf.path[0] == key) for leaf in layout.leaves]
    return np.flatnonzero(np.concatenate(owned))
