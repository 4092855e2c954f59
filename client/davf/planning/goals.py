"""Which elements of an observation are the state, and which of those a goal speaks of."""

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
        self._observations = self.layout = observations
        self.wanted = np.empty(0, np.intp)
        """The columns that hold the episode's own goal, and so are no part of the state."""
        self.had: Ints = np.arange(observations.width)
        """The columns that must equal a goal."""
        if has_goals(observations):
            assert isinstance(observations.space, spaces.Dict)
            self.layout = Layout.of(observations.space[_HAD], "goal")
            self.wanted, self.had = (_columns(observations, key) for key in (_WANTED, _HAD))

    def rows_of(self, goals: Any, observations: AnyArray) -> tuple[AnyArray, bool]:
        """Return the rows of one goal or of several, and whether there was just one.

        In a goal environment, None stands for the `desired_goal` of the rows `observations`, and
        a whole observation for its `achieved_goal`.
        """
        if goals is None:
            if not len(self.wanted):
                raise InvalidInput("give a goal: these observations have no desired_goal")
            return observations[:, self.wanted], len(observations) == 1
        if len(self.wanted) and isinstance(goals, dict) and _HAD in goals:
            goals = goals[_HAD]
        return self.layout.rows_of(goals, bounded=False)


def _columns(layout: Layout, key: str) -> Ints:
    owned = [np.full(len(leaf.low), leaf.path[0] == key) for leaf in layout.leaves]
    return np.flatnonzero(np.concatenate(owned))
