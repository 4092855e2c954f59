"""Counts the steps until a task is solved: until 90 of the last 100 episodes succeed."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from davf_agents.training import Finished

_LAST, _NEEDED = 100, 90


@dataclass
class Score:
    """What all the copies of a task have done."""

    budget: int
    steps: int = 0
    solved: int | None = None
    """The steps by which 90 of the last 100 episodes had succeeded."""
    wins: deque[bool] = field(default_factory=lambda: deque(maxlen=_LAST))


class Scored(gym.Wrapper[Any, Any, Any, Any]):
    """Raises `Finished` once its task is solved or out of steps."""

    def __init__(self, env: gym.Env[Any, Any], score: Score) -> None:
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
