"""A small task whose whole model is known, so that any policy in it can be judged exactly."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from davf.arrays import Bools, Floats, Ints

ACTIONS = 4
EPSILON = 0.1
"""How often Q-learning acts at random. The best policy is held to the same."""


@dataclass(frozen=True, eq=False)
class Task:
    """A walk over N cells of a grid, which begins at cell 0."""

    traits: dict[str, str]
    """Which kind of task it is, along each axis."""
    cells: Ints
    """[N, 2] The row and the column of each cell."""
    moves: Ints
    """[N, 4] The cell that each action enters."""
    pay: Floats
    """[N] The reward for entering each cell."""
    ends: Bools
    """[N] Whether entering it ends the episode."""
    lands: Ints
    """[N] Where the agent then is: in that cell, or back at the start."""
    goal: int
    slip: float
    """The chance that an action is replaced by a random one."""
    jitter: float
    """How far from the middle of its cell a float observation may be; 0 for discrete ones."""
    scale: float
    gamma: float
    horizon: int
    """The steps over which a policy is judged."""
    limit: int | None
    """The steps after which an episode is cut short."""

    def quality(self, policy: Floats, cell: int) -> float:
        """Rate [N, 4] chances of actions, from 0 (no better than chance) to 1 (the best).

        That is by their return from the start or, if they will never be there again, from `cell`.
        """
        at = 0 if self.limit or not self.lands[self.goal] else cell
        chance, best, earned = (v[at] for v in (*self._yardstick, self.expect(policy, self.pay)))
        return float(np.clip((earned - chance) / (best - chance), 0, 1))

    def expect(self, policy: Floats, pay: Floats, gamma: float | None = None) -> Floats:
        """Return the discounted sum of `pay` that a policy collects over the horizon."""
        taken = (1 - self.slip) * policy + self.slip / ACTIONS
        values, discounts = np.zeros(len(pay)), (gamma or self.gamma) * ~self.ends
        for _ in range(self.horizon):
            values = np.einsum(
                "na,na->n", taken, (pay + discounts * values[self.lands])[self.moves]
            )
        return values

    @cached_property
    def best_policy(self) -> Floats:
        """The ε-greedy policy on the optimal action values, found by policy iteration."""
        count = len(self.cells)
        chances = np.eye(count)[self.moves]
        chances = (1 - self.slip) * chances + self.slip * chances.mean(axis=1, keepdims=True)
        rewards = chances @ self.pay / self.scale
        onward = self.gamma * (chances * ~self.ends) @ np.eye(count)[self.lands]
        every, actions = np.arange(count), np.zeros(count, int)
        while True:
            chosen = every, actions
            values = np.linalg.solve(np.eye(count) - onward[chosen], rewards[chosen])
            worth = rewards + onward @ values
            better = worth.max(axis=1) > worth[chosen] + 1e-9
            if not better.any():
                return greedy(np.eye(ACTIONS)[actions])
            actions = np.where(better, worth.argmax(axis=1), actions)

    @cached_property
    def _yardstick(self) -> list[Floats]:
        aimless = np.full(self.moves.shape, 1 / ACTIONS)
        return [self.expect(policy, self.pay) for policy in (aimless, self.best_policy)]


def greedy(action_values: Floats) -> Floats:
    """Return the ε-greedy policy, in which equal actions are equally likely."""
    best = action_values == action_values.max(axis=1, keepdims=True)
    policy: Floats = (1 - EPSILON) * best / best.sum(axis=1, keepdims=True) + EPSILON / ACTIONS
    return policy


class TaskEnv(gym.Env[Any, Any]):
    """A task as an environment. It shows the cell's number, or a place in it within [−1, 1]²."""

    def __init__(self, task: Task) -> None:
        self.task, self.cell, self._time = task, 0, 0
        self._half = (task.cells.max() + 1) / 2
        self.action_space = spaces.Discrete(ACTIONS)
        self.observation_space = (
            spaces.Box(-1, 1, (2,)) if task.jitter else spaces.Discrete(len(task.cells))
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Go to the start."""
        super().reset(seed=seed)
        self.cell = self._time = 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Move one cell, unless a wall is in the way."""
        task = self.task
        if (luck := self.np_random.random()) < task.slip:
            action = int(luck / task.slip * ACTIONS)
        entered = task.moves.item(self.cell, action)
        self.cell, self._time = task.lands.item(entered), self._time + 1
        ended = task.ends.item(entered)
        return self._observe(), task.pay.item(entered), ended, self._time == task.limit, {}

    def centres(self) -> Any:
        """Return the observation at the middle of each cell."""
        cells = self.task.cells
        return (cells / self._half - 1).astype("f") if self.task.jitter else np.arange(len(cells))

    def _observe(self) -> Any:
        if not (jitter := self.task.jitter):
            return self.cell
        row, column = self.task.cells[self.cell].tolist()
        place = [at + jitter * (2 * self.np_random.random() - 1) for at in (row, column)]
        return np.array([at / self._half - 1 for at in place], np.float32)
