"""The one PPO that every arm uses. It has no memory."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import Tensor, nn

from davf_agents.levels.tasks import Env

_VIEW, _TILE, _FEATURES = 7, 8, 128
_FIRST_CODES, _CODES = (0, 11, 17), 20  # A cell has one of 11 kinds, 6 colours and 3 states.


def one_hot(views: Tensor) -> Tensor:
    """Return [n, 3, 7, 7] symbolic views as [n, 980] zeros and ones."""
    codes = views.long() + torch.tensor(_FIRST_CODES)[:, None, None]
    return torch.zeros(len(views), _CODES, _VIEW, _VIEW).scatter_(1, codes, 1.0).flatten(1)


class _Features(BaseFeaturesExtractor):
    """One layer over a code for each cell: its symbols, or what a convolution makes of its tile."""

    def __init__(self, space: spaces.Box) -> None:
        super().__init__(space, _FEATURES)
        self.tiles = nn.Conv2d(3, _CODES, _TILE, _TILE) if space.shape[-1] > _VIEW else None
        self.layer = nn.Linear(_CODES * _VIEW**2, _FEATURES)

    def forward(self, views: Tensor) -> Tensor:
        cells = self.tiles(views / 255).relu().flatten(1) if self.tiles else one_hot(views)
        features: Tensor = self.layer(cells).relu()
        return features


POLICY: dict[str, Any] = {
    "features_extractor_class": _Features,
    "normalize_images": False,
    "net_arch": [64],
    "optimizer_kwargs": {"eps": 1e-5, "fused": True},
}


def ppo(envs: Sequence[Env], seed: int) -> PPO:
    """Return a learner that has not begun."""
    # These, and the fused Adam, save time on so small a network and leave the algorithm alone.
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.distributions.Distribution.set_default_validate_args(False)
    return PPO(
        "MlpPolicy",
        DummyVecEnv([partial(envs.__getitem__, i) for i in range(len(envs))]),
        learning_rate=5e-4,
        n_steps=128,
        batch_size=256,
        n_epochs=4,
        ent_coef=0.01,
        policy_kwargs=deepcopy(POLICY),
        seed=len(envs) * seed,  # Copy i is seeded with i more, and no two trials may share one.
        device="cpu",
    )
