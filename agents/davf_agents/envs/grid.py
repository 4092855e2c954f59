"""Grids that pay 1 for reaching the far corner, which ends the episode, and nothing else."""

from functools import cached_property
from numbers import Integral
from typing import Any

import gymnasium as gym
import numpy as np

from davf.arrays import AnyArray, Bools, Ints
from davf.errors import InvalidInput
from davf_agents.envs import layouts

LARGEST = 4001
_DIRECTIONS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


class Grid(gym.Env[Ints, int]):
    """Observations are (row, column). Actions are up, right, down and left.

    With probability `slip`, a step goes in one of the other three directions. There is no time
    limit. States number the open cells in reading order: the first is the start, and the last is
    the goal.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, walls: Bools, slip: float = 0.0, render_mode: str | None = None) -> None:
        if not (isinstance(slip, int | float) and 0 <= slip < 0.75):
            raise InvalidInput(f"slip must be at least 0 and below 0.75; got {slip!r}")
        self.observation_space = gym.spaces.MultiDiscrete(list(walls.shape))
        self.action_space = gym.spaces.Discrete(len(_DIRECTIONS))  # type: ignore[assignment]
        self.walls, self.slip, self.render_mode = walls, float(slip), render_mode
        self.cells: Ints = np.argwhere(~walls)
        """Each state's observation."""
        states = np.arange(len(self.cells))
        numbers = np.full(walls.shape, -1)
        numbers[~walls] = states
        beside = np.stack([numbers[tuple((self.cells + way).T)] for way in _DIRECTIONS], axis=1)
        self.moves: Ints = np.where(beside < 0, states[:, None], beside)
        """The state that each direction leads to from each state."""
        self.goal = len(states) - 1
        self._state = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Ints, dict[str, Any]]:
        """Go back to the start. The seed decides the slips, never the walls."""
        super().reset(seed=seed)
        self._state = 0
        return self.cells[0].copy(), {}

    def step(self, action: int) -> tuple[Ints, float, bool, bool, dict[str, Any]]:
        """Move one cell, unless a wall is in the way."""
        if action not in (0, 1, 2, 3):
            raise InvalidInput(f"the action must be 0, 1, 2 or 3; got {action!r}")
        direction = slipped(int(action), self.slip, self.np_random.random())
        self._state = int(self.moves[self._state, direction])
        arrived = self._state == self.goal
        return self.cells[self._state].copy(), float(arrived), arrived, False, {}

    def render(self) -> Any:
        """Return a picture, with the agent blue and the goal green."""
        if self.render_mode is None:
            return None
        picture: AnyArray = np.full((*self.walls.shape, 3), 255, np.uint8)
        picture[self.walls] = 60
        picture[tuple(self.cells[self.goal])] = (0, 158, 115)
        picture[tuple(self.cells[self._state])] = (0, 114, 178)
        scale = max(1, 400 // len(picture))
        return picture.repeat(scale, axis=0).repeat(scale, axis=1)

    @cached_property
    def optimum(self) -> float:
        """The mean length of an episode under the best policy, by value iteration."""
        chances = np.full((4, 4), self.slip / 3)
        np.fill_diagonal(chances, 1 - self.slip)
        steps = np.zeros(len(self.cells))
        while True:
            earlier, steps = steps, 1 + (steps[self.moves] @ chances).min(axis=1)
            steps[self.goal] = 0
            if steps[0] - earlier[0] < 1e-9:
                return float(steps[0])


class FourRooms(Grid):
    """Four rooms in a square whose side, outer walls included, is `size`."""

    def __init__(self, size: int = 13, slip: float = 0.0, render_mode: str | None = None) -> None:
        _require_whole("size", size, 5, LARGEST)
        super().__init__(layouts.four_rooms(size), slip, render_mode)


class Maze(Grid):
    """A maze whose side, outer walls included, is `size`. `layout` is the seed of its walls."""

    def __init__(
        self, size: int = 25, layout: int = 0, slip: float = 0.0, render_mode: str | None = None
    ) -> None:
        _require_whole("size", size, 5, LARGEST)
        _require_whole("layout", layout, 0, 2**63 - 1)
        super().__init__(layouts.maze(size, layout), slip, render_mode)


def slipped(action: int, slip: float, luck: float) -> int:
    """Return the direction that an action takes, given a uniform random number."""
    return (action + 1 + int(3 * luck / slip)) % 4 if luck < slip else action


def _require_whole(name: str, value: Any, least: int, most: int) -> None:
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        raise InvalidInput(f"{name} must be a whole number from {least} to {most}; got {value!r}")
