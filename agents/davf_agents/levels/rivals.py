"""Exploration bonuses for the same PPO."""

from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback

from davf_agents.levels.learner import one_hot
from davf_agents.levels.tasks import Env


class EpisodicBonus(gym.Wrapper[Any, Any, Any, Any]):
    """Pays for each observation that is new to its episode."""

    def __init__(self, env: Env, bonus: float) -> None:
        super().__init__(env)
        self._bonus = bonus

    def reset(self, **arguments: Any) -> Any:
        observation, info = self.env.reset(**arguments)
        self._seen = {observation.tobytes()}
        return observation, info

    def step(self, action: Any) -> Any:
        observation, reward, *rest = self.env.step(action)
        bonus = self._bonus * (observation.tobytes() not in self._seen)
        self._seen.add(observation.tobytes())
        return observation, float(reward) + bonus, *rest


class RLeXplore(BaseCallback):
    """Adds one of RLeXplore's intrinsic rewards to each rollout. It sees the one-hot view too."""

    def __init__(self, method: str, beta: float) -> None:
        super().__init__()
        self._method, self._beta = method, beta

    def _init_callback(self) -> None:
        from rllte.xplore import reward

        width = one_hot(torch.zeros(1, 3, 7, 7)).shape[1]
        envs = SimpleNamespace(
            observation_space=gym.spaces.Box(0, 1, (width,)),
            action_space=self.model.action_space,
            unwrapped=self.training_env,
        )
        self._bonus = getattr(reward, self._method)(envs, beta=self._beta, obs_norm_type="none")

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        step, rollout = self.locals, self.locals["rollout_buffer"]
        views = torch.tensor(np.concatenate([rollout.observations, step["new_obs"][None]]))
        seen = one_hot(views.flatten(0, 1)).reshape(*views.shape[:2], -1)
        ends = torch.tensor(np.vstack([rollout.episode_starts[1:], step["dones"]]))
        samples = {
            "observations": seen[:-1],
            "actions": torch.tensor(rollout.actions[..., 0]),
            "rewards": torch.tensor(rollout.rewards),
            "terminateds": ends,
            "truncateds": ends,
            "next_observations": seen[1:],
        }
        rollout.rewards += self._bonus.compute(samples).numpy()
        rollout.compute_returns_and_advantage(step["values"], step["dones"])
