"""Hindsight replay on a grid with a new start and goal in every episode."""

from typing import Any

import gymnasium as gym
import numpy as np

from davf.arrays import AnyArray, Floats
from davf_agents.continuous.episodes import Step
from davf_agents.envs.grid import FourRooms

Observation = dict[str, AnyArray]

_PARTS = ("observation", "achieved_goal", "desired_goal")


class GoalRooms(gym.Env[Any, int]):
    """Four rooms. Every step costs 1, but the one that reaches the goal and ends the episode."""

    def __init__(self, size: int = 13, limit: int = 50) -> None:
        self._grid, self._limit = FourRooms(size), limit
        self.observation_space = gym.spaces.Dict(
            dict.fromkeys(_PARTS, self._grid.observation_space)
        )
        self.action_space = self._grid.action_space
        self._state = self._goal = self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Draw a start and a goal."""
        super().reset(seed=seed)
        self._state, self._goal = self.np_random.choice(len(self._grid.cells), 2, replace=False)
        self._steps = 0
        return self._observe(), {}

    def step(self, action: int) -> Step:
        """Move one cell, unless a wall is in the way."""
        self._state, self._steps = self._grid.moves[self._state, action], self._steps + 1
        arrived = bool(self._state == self._goal)
        cut = not arrived and self._steps == self._limit
        return self._observe(), arrived - 1.0, arrived, cut, {"is_success": arrived}

    def compute_reward(self, achieved: AnyArray, desired: AnyArray, _: Any) -> Floats:
        """Return the reward of each step of a batch, had its goal been the `desired` one."""
        rewards: Floats = np.all(achieved == desired, axis=-1) - 1.0
        return rewards

    def _observe(self) -> Observation:
        cells = self._grid.cells[[self._state, self._state, self._goal]]
        return dict(zip(_PARTS, cells, strict=True))
