"""Stable-Baselines3's off-policy learners, with settings that were not chosen for davf."""

from typing import Any

import torch
from stable_baselines3 import DQN, SAC, HerReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from davf_agents.continuous.episodes import Env

_ZOO_MOUNTAIN_CAR: dict[str, Any] = {
    "learning_rate": 4e-3,
    "batch_size": 128,
    "buffer_size": 10_000,
    "learning_starts": 1000,
    "gamma": 0.98,
    "target_update_interval": 600,
    "train_freq": 16,
    "gradient_steps": 8,
    "exploration_fraction": 0.2,
    "exploration_final_eps": 0.07,
}
_HINDSIGHT: dict[str, Any] = {
    "learning_rate": 2e-3,
    "batch_size": 128,
    "buffer_size": 20_000,
    "learning_starts": 200,
    "gamma": 0.95,
    "target_update_interval": 200,
    "exploration_initial_eps": 0.2,
    "exploration_final_eps": 0.2,
}


def zoo_dqn(env: Env, seed: int, **buffer: Any) -> OffPolicyAlgorithm:
    """Return DQN as RL Baselines3 Zoo tunes it for 120,000 steps of MountainCar-v0."""
    return DQN("MlpPolicy", env, seed=seed, **_quick(), **_ZOO_MOUNTAIN_CAR, **buffer)


def stock_sac(env: Env, seed: int, **buffer: Any) -> OffPolicyAlgorithm:
    """Return SAC with its defaults."""
    return SAC("MlpPolicy", env, seed=seed, **_quick(), **buffer)


def hindsight_dqn(env: Env, seed: int, **buffer: Any) -> OffPolicyAlgorithm:
    """Return a small DQN that relabels goals."""
    settings: dict[str, Any] = {"replay_buffer_class": HerReplayBuffer} | _quick(128) | buffer
    return DQN("MultiInputPolicy", env, seed=seed, **_HINDSIGHT, **settings)


def _quick(width: int = 256) -> dict[str, Any]:
    """These, and the fused Adam, save time on so small a network and leave the algorithm alone."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.distributions.Distribution.set_default_validate_args(False)
    policy = {"net_arch": [width, width], "optimizer_kwargs": {"fused": True}}
    return {"policy_kwargs": policy, "device": "cpu"}
