"""Stable-Baselines3's PPO, with its stock hyperparameters."""

import sys
from collections.abc import Sequence
from functools import partial

import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from davf import InvalidInput
from davf_agents.continuous.episodes import Env
from davf_agents.training import Finished

STEPS_PER_UPDATE = 2048
_FLAT = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def ppo(
    envs: Sequence[Env],
    seed: int,
    gamma: float = 0.99,
    optimism: float = 0.0,
    normalise: bool = False,
    callback: BaseCallback | None = None,
) -> None:
    """Learn for ever. The critic starts out `optimism` higher than it would.

    With `normalise`, observations and rewards are scaled by their running statistics.
    """
    observed, actions = envs[0].observation_space, envs[0].action_space
    parts = list(observed.values()) if isinstance(observed, spaces.Dict) else [observed]
    if not all(isinstance(space, _FLAT) for space in [*parts, actions]):
        raise InvalidInput(f"PPO cannot take tuples or text; got {observed} and {actions}")
    # These, and the fused Adam, save time on so small a network and leave the algorithm alone.
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    vector = DummyVecEnv([partial(envs.__getitem__, i) for i in range(len(envs))])
    model = PPO(
        "MultiInputPolicy" if isinstance(observed, spaces.Dict) else "MlpPolicy",
        VecNormalize(vector, gamma=gamma) if normalise else vector,
        n_steps=STEPS_PER_UPDATE // len(envs),
        policy_kwargs={"optimizer_kwargs": {"eps": 1e-5, "fused": True}},
        gamma=gamma,
        seed=seed,
        device="cpu",
    )
    model.policy.value_net.bias.data += optimism
    try:
        model.learn(sys.maxsize, callback)
    except Finished:
        if callback:  # `learn` tells it only of an end that is no exception.
            callback.on_training_end()
        raise
