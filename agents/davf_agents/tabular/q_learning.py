"""Q-learning that explores because its values begin high."""

from typing import NamedTuple

import numpy as np

from davf.arrays import Floats
from davf_agents.tabular.learner import best_action, compiled


class QLearning(NamedTuple):
    """One-step and ε-greedy."""

    action_values: Floats
    gamma: float
    step: float
    epsilon: float

    @classmethod
    def new(
        cls,
        states: int,
        actions: int,
        gamma: float,
        *,
        optimism: float,
        step: float,
        epsilon: float,
    ) -> "QLearning":
        """Return a learner whose action values all begin at `optimism`."""
        return cls(np.full((states, actions), float(optimism)), gamma, float(step), float(epsilon))

    @compiled
    def act(self, state: int, luck: float) -> int:
        """Take the best action, or with probability ε any action."""
        values = self.action_values[state]
        if luck < self.epsilon:
            return int(luck / self.epsilon * len(values))
        return best_action(values, (luck - self.epsilon) / (1 - self.epsilon))

    @compiled
    def learn(
        self, time: int, state: int, action: int, reward: float, after: int, terminated: bool
    ) -> None:
        """Move the action's value towards the reward plus the best that can follow."""
        values = self.action_values
        target = reward + (0.0 if terminated else self.gamma * values[after].max())
        values[state, action] += self.step * (target - values[state, action])
