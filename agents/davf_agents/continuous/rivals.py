"""Cheap ways to help a learner with sparse rewards that need no graph."""

import math
from collections import Counter, deque
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from davf.arrays import Floats
from davf_agents.continuous.episodes import Env, Step

_PLANES = 32
_RIDGE = 1e-3
_RECENT_EPISODES = 20


class CountBonus(gym.Wrapper[Any, Any, Any, Any]):
    """Adds `scale / sqrt(visits)`, counting visits to the cells that random planes cut out."""

    def __init__(self, env: Env, scale: float, visits: Counter[bytes], seed: int) -> None:
        super().__init__(env)
        self._scale, self._visits = scale, visits
        box = spaces.flatten_space(env.observation_space)
        assert isinstance(box, spaces.Box)
        bounded = box.bounded_below & box.bounded_above & (box.high > box.low)
        low, high = np.where(bounded, box.low, -1.0), np.where(bounded, box.high, 1.0)
        random = np.random.default_rng(seed)
        self._normals = random.normal(size=(_PLANES, len(low))) / (high - low)
        self._offsets = (self._normals * random.uniform(low, high, self._normals.shape)).sum(1)

    def step(self, action: Any) -> Step:
        """Pay for the cell that the step reaches."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        cell = (self._normals @ _flat(self, observation) > self._offsets).tobytes()
        self._visits[cell] += 1
        bonus = self._scale / math.sqrt(self._visits[cell])
        return observation, float(reward) + bonus, terminated, truncated, info


class RewardModel:
    """A ridge regression of the reward on features of the history, which ends with a 1."""

    def __init__(self) -> None:
        self._squares: Any = 0.0
        self._products: Any = 0.0
        self._recent: deque[Floats] = deque(maxlen=_RECENT_EPISODES)

    def add(self, features: Floats, rewards: Floats) -> None:
        """Learn from one episode."""
        self._squares += features.T @ features
        self._products += features.T @ rewards
        self._recent.append(features)

    def weights(self) -> Floats | None:
        """Return weights whose predictions span [0, 1] of late, or None before any reward."""
        if not np.any(self._products):
            return None
        penalty = np.diag(_RIDGE * np.diag(self._squares) + 1e-9)
        weights: Floats = np.linalg.solve(self._squares + penalty, self._products)
        predictions = np.concatenate([features @ weights for features in self._recent])
        weights[-1] -= predictions.min()
        return weights / (float(np.ptp(predictions)) or 1.0)


class HistoryShaping(gym.Wrapper[Any, Any, Any, Any]):
    """Shapes with the reward predicted from the observation, its running sum and the time."""

    def __init__(self, env: Env, scale: float, model: RewardModel, gamma: float) -> None:
        super().__init__(env)
        self._scale, self._model, self._gamma = scale, model, gamma

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        """Begin an episode with the latest fit."""
        observation, info = self.env.reset(**arguments)
        self._weights = self._model.weights()
        self._sum: Any = 0.0
        self._features: list[Floats] = []
        self._rewards: list[float] = []
        self._potential = self._visit(observation)
        return observation, info

    def step(self, action: Any) -> Step:
        """Add the change of potential to the reward."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._rewards.append(float(reward))
        before, self._potential = self._potential, self._visit(observation)
        if terminated or truncated:
            self._model.add(np.array(self._features[1:]), np.array(self._rewards))
        after = 0.0 if terminated else self._potential
        shaped = float(reward) + self._gamma * after - before
        return observation, shaped, terminated, truncated, info

    def _visit(self, observation: Any) -> float:
        flat = _flat(self, observation)
        self._sum = self._sum + flat
        features = np.concatenate([flat, self._sum, (len(self._features), 1.0)])
        self._features.append(features)
        return 0.0 if self._weights is None else self._scale * float(features @ self._weights)


def _flat(env: Env, observation: Any) -> Floats:
    return np.asarray(spaces.flatten(env.observation_space, observation), np.float64)
