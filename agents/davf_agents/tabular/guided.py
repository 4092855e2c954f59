"""An agent that acts on the action values that the server diffuses, and trains nothing itself."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

import davf
from davf.arrays import Floats
from davf_agents.tabular.players import Episode, Episodes, choices, discrete_spaces

_USUAL_WAIT = 50
_WAIT_SHARE = 0.01  # Of all steps so far: the more there are, the less a new one changes.
_CHEAP_NODES, _NODES_A_STEP = 1000, 50  # A larger table must last longer, to be worth its cost.


class Guided:
    """Greedy on a table in which untried actions look best for as long as they might be."""

    def __init__(self, env: gym.Env[Any, Any], seed: int, options: Mapping[str, Any]) -> None:
        self.table: davf.Table | None = None
        self._env, self._options = env, options
        self._signal = "auto"
        layout, self._actions = discrete_spaces(env)
        self._key = layout.encode
        self._rng = choices(seed)
        self._tries: Counter[tuple[bytes, int]] = Counter()
        self._copies: dict[bytes, Floats] = {}
        self._hope = 1.0  # What an untried action is worth.
        self._steps, self._soonest, self._due = 0, 0, _USUAL_WAIT
        env.reset(seed=seed)

    def episodes(self, run: davf.Run) -> Episodes:
        """Play for ever.

        Trying everything in a large task takes very long. So once the agent has succeeded, it
        makes up for an episode lost to the time limit with as many steps on what it knows.
        """
        has_succeeded, owed = False, 0
        with run.writer() as writer:
            while True:
                signal = "reward" if owed > 0 else "auto"
                if signal != self._signal:
                    self._signal = signal
                    self._refresh(writer)
                episode, truncated = self._play(writer)
                has_succeeded |= episode.succeeded
                if episode.succeeded:
                    owed -= episode.steps
                else:
                    owed = episode.steps if truncated and has_succeeded and owed <= 0 else 0
                yield episode

    def _play(self, writer: davf.Writer) -> tuple[Episode, bool]:
        """Return an episode, and whether it ran out of time."""
        observation, _ = self._env.reset()
        writer.reset(observation)
        rewards: list[float] = []
        exploring = terminated = truncated = False
        while not (terminated or truncated):
            # Where the untried actions run out, only the server knows the way to more.
            lost = exploring and self._values(observation).max() < self._hope
            if self._steps >= (self._soonest if lost else self._due):
                self._refresh(writer)
            values = self._values(observation)
            best = np.flatnonzero(values == values.max())
            choice = int(best[self._rng.integers(len(best))])
            exploring = values[choice] >= self._hope

            after, reward, terminated, truncated, _ = self._env.step(self._actions[choice])
            writer.step(self._actions[choice], reward, after, terminated, truncated)
            rewards.append(float(reward))
            self._steps += 1

            # Until the next table, a one-step backup keeps this action from looking untried.
            onward = 0.0 if terminated else writer.run.gamma * self._values(after).max()
            tried = self._key(observation), choice
            self._tries[tried] += 1
            values[choice] += (rewards[-1] + onward - values[choice]) / self._tries[tried]
            observation = after
        return Episode.of(rewards, terminated), not terminated

    def _refresh(self, writer: davf.Writer) -> None:
        writer.flush()
        self.table = writer.run.diffuse(**{"signal": self._signal, **self._options})
        self._hope = self.table.default_value
        self._copies.clear()
        self._soonest = self._steps + max(0, len(self.table) - _CHEAP_NODES) // _NODES_A_STEP
        self._due = self._soonest + max(_USUAL_WAIT, int(_WAIT_SHARE * self._steps))

    def _values(self, observation: Any) -> Floats:
        """Return the agent's own copy of a state's action values."""
        key = self._key(observation)
        if key not in self._copies:
            self._copies[key] = (
                np.full(len(self._actions), self._hope)
                if self.table is None
                else self.table.action_values(observation).copy()
            )
        return self._copies[key]
