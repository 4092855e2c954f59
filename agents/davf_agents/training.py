"""Trains one agent, with a progress bar, until it has had its steps or is told to stop."""

import signal
import statistics
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, SupportsFloat, TypeAlias

import gymnasium as gym
from tqdm import tqdm

from davf_agents.runs import Runs

Agent: TypeAlias = Callable[[gym.Env[Any, Any], Runs, int, Mapping[str, Any]], None]
"""Given an environment, runs, a seed and diffusion options, it learns until `Finished`."""

_RECENT = 10
_GRACE_SECONDS = 3  # For each wait after a signal: a container has ten in all.


class Finished(Exception):
    """Raised by an environment whose agent has trained for long enough."""


class Supervise(gym.Wrapper[Any, Any, Any, Any]):
    """Counts steps and episodes, and raises `Finished` instead of going past a limit."""

    def __init__(
        self, env: gym.Env[Any, Any], bar: "tqdm[Any]", steps: int | None, episodes: int | None
    ) -> None:
        super().__init__(env)
        self.stopping = False
        self.steps = self.episodes = 0
        self._bar, self._most_steps, self._most_episodes = bar, steps, episodes
        self._recent: deque[tuple[int, float]] = deque(maxlen=_RECENT)
        self._length, self._return = 0, 0.0

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take a step, unless training is over."""
        if self.stopping or self.steps == self._most_steps or self.episodes == self._most_episodes:
            raise Finished
        _, reward, terminated, truncated, _ = result = self.env.step(action)
        self.steps += 1
        self._length += 1
        self._return += float(reward)
        if terminated or truncated:
            self.episodes += 1
            self._recent.append((self._length, self._return))
            self._length, self._return = 0, 0.0
            self._bar.set_postfix_str(self.progress(), refresh=False)
        self._bar.update()
        return result

    def progress(self) -> str:
        """Say how the latest episodes went."""
        if not self._recent:
            return "no episode has ended"
        length, total = map(statistics.fmean, zip(*self._recent, strict=True))
        recent = f"last {len(self._recent)}: length {length:,.1f}, return {total:.3g}"
        return f"{self.episodes:,} episodes; {recent}"


def train(
    agent: Agent,
    env: gym.Env[Any, Any],
    runs: Runs,
    seed: int,
    options: Mapping[str, Any],
    *,
    steps: int | None,
    episodes: int | None,
) -> str:
    """Train, and return a line on how it went. A first SIGTERM or Ctrl-C stops between steps."""
    with env, tqdm(total=steps, unit="step", unit_scale=True, delay=0.5, mininterval=0.5) as bar:
        supervised = Supervise(env, bar, steps, episodes)

        def stop(*_: object) -> None:
            if supervised.stopping:
                raise KeyboardInterrupt
            supervised.stopping = True
            signal.signal(signal.SIGALRM, _give_up_waiting)
            signal.alarm(_GRACE_SECONDS)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        try:
            agent(supervised, runs, seed, options)
        except Finished:
            if supervised.stopping:
                signal.alarm(0)
            # A writer that is left by an exception does not say whether its last flush failed.
            for writer in list(runs.client.writers):
                writer.flush(_GRACE_SECONDS if supervised.stopping else None)
    return f"{supervised.steps:,} steps; {supervised.progress()}"


def _give_up_waiting(*_: object) -> None:
    raise Finished
