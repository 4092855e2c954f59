"""What the tabular learners have in common.

A learner is a named tuple of arrays with compiled methods. So the same code serves a Python
loop over any environment and a compiled loop over a grid, where baselines need millions of steps.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from numba import njit

from davf.arrays import Floats
from davf.stamp import cached

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    """Compile without checks for division by zero, which would take two thirds of a step's time."""
    return cached(njit(error_model="numpy"))(function)


class Learner(Protocol):
    """States and actions are numbered from 0."""

    def act(self, state: int, luck: float, /) -> int:
        """Choose an action, given a uniform random number."""

    def learn(
        self, time: int, state: int, action: int, reward: float, after: int, terminated: bool, /
    ) -> None:
        """Learn from the step just chosen. `time` counts from 0 within the episode."""


@compiled
def best_action(values: Floats, luck: float) -> int:
    """Return the action with the highest value, and let `luck` break ties."""
    best, ties = values[0], 0
    for value in values:
        if value > best:
            best, ties = value, 0
        ties += value == best
    skip = int(luck * ties)
    for action, value in enumerate(values):
        skip -= value == best
        if skip < 0:
            return action
    return 0
