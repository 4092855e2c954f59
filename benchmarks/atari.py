"""Memory and potentials on Montezuma's Revenge, from raw frames: python -m benchmarks.atari

PPO has a small network here, so that the run takes minutes. It is not expected to score.
"""

import argparse
import threading
import time

import ale_py
import gymnasium as gym
import numpy as np
import psutil
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

import davf
from davf.sb3 import FollowRoutes

ROLLOUT = 500


class Glance(BaseFeaturesExtractor):
    """One linear layer over every fifth pixel each way."""

    def __init__(self, space: gym.spaces.Box) -> None:
        super().__init__(space, 64)
        self.layer = torch.nn.Linear(space.low[:, ::5, ::5].size, 64)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return self.layer(frames[:, :, ::5, ::5].flatten(1) / 255).relu()


def watch(sizes: list[int]) -> None:
    """Note the resident memory of this process, its server and the workers, 20 times a second."""
    here = psutil.Process()
    while True:
        sizes.append(sum(each.memory_info().rss for each in (here, *here.children(recursive=True))))
        time.sleep(0.05)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.atari", description=__doc__)
    parser.add_argument("--steps", type=int, default=200_000)
    parser.add_argument("--routes", action="store_true", help="FollowRoutes, not ShapeReward")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    gym.register_envs(ale_py)
    env, callback, sizes = gym.make("ALE/MontezumaRevenge-v5"), None, []
    if arguments.routes:
        callback = FollowRoutes()
    else:
        env = davf.wrappers.ShapeReward(env)
    policy = {"features_extractor_class": Glance, "normalize_images": False}
    model = PPO("CnnPolicy", env, n_steps=ROLLOUT, batch_size=50, n_epochs=1, policy_kwargs=policy)
    threading.Thread(target=watch, args=[sizes], daemon=True).start()
    print("Steps, seconds, median and peak MiB, nodes, and the last rollout's potentials")
    for _ in range(10):
        began = time.monotonic()
        model.learn(arguments.steps // 10, callback, reset_num_timesteps=False)
        memory = (f"{size / 2**20:.0f}" for size in np.quantile(sizes, [0.5, 1]))
        print(model.num_timesteps, f"{time.monotonic() - began:.0f}", *memory, end=" ")
        if table := getattr(env, "table", None):
            frames = model.rollout_buffer.observations.reshape(ROLLOUT, 3, 210, 160)
            potentials = table.potential(frames.transpose(0, 2, 3, 1))
            print(len(table), f"{potentials.min():.3g} to {potentials.max():.3g}", end="")
        print(flush=True)
        sizes.clear()
    env.close()


if __name__ == "__main__":
    main()
