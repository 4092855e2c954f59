"""Scores a learner as it trains, by the task's own rewards."""

from collections.abc import Callable

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from davf_agents.continuous.episodes import Env

_EPISODES, _EVERY = 20, 1000
_FIRST_SEED = 1_000_000


class Exams(BaseCallback):
    """Every 1,000 steps, plays 20 new episodes without exploring, and notes their mean return.

    Once that has reached `target`, training goes on for `linger` steps, or until the mean of its
    own last 20 episodes has reached it too.
    """

    def __init__(self, make: Callable[[], Env], target: float, linger: float) -> None:
        super().__init__()
        self.curve: list[float] = []
        self.passed_at: int | None = None
        self.trained_at: int | None = None
        self._target, self._linger = target, linger
        self._envs = DummyVecEnv([lambda: Monitor(make())] * _EPISODES)
        self._envs.seed(_FIRST_SEED)

    def _on_step(self) -> bool:
        if (steps := self.num_timesteps) % _EVERY:
            return True
        returns, _ = evaluate_policy(self.model, self._envs, _EPISODES, return_episode_rewards=True)
        self.curve.append(round(mean := float(np.mean(returns)), 2))
        if mean >= self._target:
            self.passed_at = self.passed_at or steps
        latest = [episode["r"] for episode in self.model.ep_info_buffer or ()][-_EPISODES:]
        if len(latest) == _EPISODES and np.mean(latest) >= self._target:
            self.trained_at = self.trained_at or steps
        return not (self.passed_at and (self.trained_at or steps >= self.passed_at + self._linger))
