"""The MiniGrid tasks, and when one counts as solved. They need the `minigrid` package."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from minigrid.wrappers import ImgObsWrapper, RGBImgPartialObsWrapper

from davf_agents.training import Finished

Env = gym.Env[Any, Any]

COPIES = 16
_LAST, _NEEDED = 100, 90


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


@dataclass
class Score:
    """What all the copies of a task have done."""

    budget: int
    steps: int = 0
    solved: int | None = None
    """The steps by which 90 of the last 100 episodes had succeeded."""
    wins: deque[bool] = field(default_factory=lambda: deque(maxlen=_LAST))


def make(task: Task, score: Score) -> Env:
    """Return a copy of a task that raises `Finished` once it is solved or out of steps."""
    env = gym.make(f"MiniGrid-{task.level}", disable_env_checker=True)
    env = ImgObsWrapper(RGBImgPartialObsWrapper(env) if task.pixels else env)  # type: ignore[no-untyped-call]
    return _Scored(_Noisy(env, task.noise) if task.noise else env, score)


class _Noisy(gym.ObservationWrapper[Any, Any, Any]):
    def __init__(self, env: Env, noise: float) -> None:
        super().__init__(env)
        self._noise = noise

    def observation(self, observation: Any) -> Any:
        noise = self._noise * self.np_random.standard_normal(observation.shape, np.float32)
        return np.rint(observation + noise).clip(0, 255).astype(np.uint8)


class _Scored(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, score: Score) -> None:
        super().__init__(env)
        self._score = score

    def step(self, action: Any) -> Any:
        score = self._score
        if score.solved or score.steps >= score.budget:
            raise Finished
        _, reward, terminated, truncated, _ = step = self.env.step(action)
        score.steps += 1
        if terminated or truncated:
            score.wins.append(float(reward) > 0)
            score.solved = score.steps if sum(score.wins) >= _NEEDED else None
        return step
