"""The MiniGrid tasks, and when one counts as solved. They need the `minigrid` package."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from minigrid.wrappers import ImgObsWrapper, RGBImgPartialObsWrapper

from davf_agents.scoring import Score, Scored

Env = gym.Env[Any, Any]

COPIES = 16


class Task(NamedTuple):
    """A MiniGrid id without its prefix, and how the agent sees it."""

    level: str
    budget: int
    pixels: bool = False
    noise: float = 0.0
    """The standard deviation of what is added to each pixel."""


TASKS = {
    "DoorKey-8x8": Task("DoorKey-8x8-v0", 500_000),
    "MultiRoom-N4-S5": Task("MultiRoom-N4-S5-v0", 400_000),
    "KeyCorridorS3R3": Task("KeyCorridorS3R3-v0", 800_000),
    "MultiRoom-N6": Task("MultiRoom-N6-v0", 800_000),
    "KeyCorridorS4R3": Task("KeyCorridorS4R3-v0", 1_500_000),
    "DoorKey-16x16": Task("DoorKey-16x16-v0", 1_000_000),
    "DoorKey-8x8-rgb": Task("DoorKey-8x8-v0", 300_000, pixels=True),
    "DoorKey-8x8-noisy": Task("DoorKey-8x8-v0", 400_000, pixels=True, noise=10),
    # These were kept out of all tuning.
    "UnlockPickup": Task("UnlockPickup-v0", 400_000),
    "LavaCrossingS9N1": Task("LavaCrossingS9N1-v0", 400_000),
    "ObstructedMaze-1Dlh": Task("ObstructedMaze-1Dlh-v0", 400_000),
}


def make(task: Task, score: Score) -> Env:
    """Return a copy of a task that raises `Finished` once it is solved or out of steps."""
    env = gym.make(f"MiniGrid-{task.level}", disable_env_checker=True)
    env = ImgObsWrapper(RGBImgPartialObsWrapper(env) if task.pixels else env)  # type: ignore[no-untyped-call]
    return Scored(_Noisy(env, task.noise) if task.noise else env, score)


class _Noisy(gym.ObservationWrapper[Any, Any, Any]):
    def __init__(self, env: Env, noise: float) -> None:
        super().__init__(env)
        self._noise = noise

    def observation(self, observation: Any) -> Any:
        noise = self._noise * self.np_random.standard_normal(observation.shape, np.float32)
        return np.rint(observation + noise).clip(0, 255).astype(np.uint8)
