"""Trains a learner for a set time, and keeps the task's own returns whatever shapes the reward."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, SupportsFloat, TypeAlias

import gymnasium as gym

from davf_agents.envs import make
from davf_agents.training import Finished

Env: TypeAlias = gym.Env[Any, Any]
Step: TypeAlias = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]
Learner: TypeAlias = Callable[[Sequence[Env], int], None]
"""Given copies of a task and a seed, it learns until one of them raises `Finished`."""

WINDOW, SUCCESSES = 20, 18


@dataclass
class Episodes:
    """Every episode that has ended, in order."""

    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    steps: int = 0
    """Includes the steps of episodes that have not ended."""
    solved_at: int | None = None
    """How many episodes it took until 18 of the last 20 were rewarded."""

    def add(self, total_reward: float, length: int) -> None:
        """Note the end of an episode."""
        self.returns.append(total_reward)
        self.lengths.append(length)
        successes = sum(earlier > 0 for earlier in self.returns[-WINDOW:])
        if self.solved_at is None and len(self.returns) >= WINDOW and successes >= SUCCESSES:
            self.solved_at = len(self.returns)


def train(
    learner: Learner,
    env_id: str,
    seed: int,
    *,
    steps: float = math.inf,
    episodes: float = math.inf,
    envs: int = 1,
    until_solved: bool = False,
) -> Episodes:
    """Train on `envs` copies of a task until a limit is reached."""
    record = Episodes()

    def finished() -> bool:
        solved = until_solved and record.solved_at is not None
        return solved or record.steps >= steps or len(record.returns) >= episodes

    def copy() -> Env:
        return _Tally(make(env_id, disable_env_checker=True), record, finished)

    with ExitStack() as stack, suppress(Finished):
        learner([stack.enter_context(copy()) for _ in range(envs)], seed)
    return record


class _Tally(gym.Wrapper[Any, Any, Any, Any]):
    """Adds its episodes to a record that all the copies of a task share."""

    def __init__(self, env: Env, record: Episodes, finished: Callable[[], bool]) -> None:
        super().__init__(env)
        self._record, self._finished = record, finished
        self._return, self._length = 0.0, 0

    def step(self, action: Any) -> Step:
        if self._finished():
            raise Finished
        _, reward, terminated, truncated, _ = step = self.env.step(action)
        self._record.steps += 1
        self._return += float(reward)
        self._length += 1
        if terminated or truncated:
            self._record.add(self._return, self._length)
            self._return, self._length = 0.0, 0
        return step
