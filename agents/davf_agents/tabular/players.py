"""Two ways to play a learner's episodes: in any environment, or compiled, in a grid."""

from collections.abc import Callable, Generator, Sequence
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numba import njit

import davf
from davf.arrays import AnyArray, Ints
from davf.layout import Layout
from davf_agents.envs.grid import Grid, slipped
from davf_agents.tabular.learner import Learner, compiled

_MOST_ENTRIES = 1 << 26  # States times actions.


class Episode(NamedTuple):
    """How an episode went."""

    steps: int
    succeeded: bool

    @classmethod
    def of(cls, rewards: Sequence[float], terminated: bool) -> "Episode":
        """Count it a success if a step paid, or if every step cost until the task ended."""
        return cls(len(rewards), max(rewards) > 0 or (terminated and max(rewards) < 0))


Episodes = Generator[Episode, None, None]


def discrete_spaces(env: gym.Env[Any, Any]) -> tuple[Layout, list[Any]]:
    """Return the layout of the observations, and every action in the order of a table's columns."""
    observations = Layout.of(env.observation_space)
    actions = Layout.of(env.action_space, "action")
    if not (observations.whole and actions.action_count):
        raise davf.InvalidInput(
            f"a tabular agent needs discrete observations and actions; got {env.observation_space} "
            f"and {env.action_space}. See `davf-agent train --help` for the other agents"
        )
    rows = actions.from_index(np.arange(actions.action_count))
    return observations, [actions.member(row) for row in rows]


def choices(seed: int) -> np.random.Generator:
    """Return an agent's random numbers, which must not be those of an environment so seeded."""
    return np.random.default_rng([seed, 1])


class Player:
    """Plays in any discrete environment, numbering its states as they are first seen."""

    def __init__(self, env: gym.Env[Any, Any], seed: int) -> None:
        self.env = env
        self._layout, self._actions = discrete_spaces(env)
        self.actions = len(self._actions)
        self.states = min(self._layout.size or _MOST_ENTRIES, _MOST_ENTRIES // self.actions)
        self._numbers: dict[bytes, int] = {}
        self._rng = choices(seed)
        env.reset(seed=seed)

    def rows(self) -> AnyArray:
        """Return the observation of each state seen so far, as a row."""
        numbers = np.frombuffer(b"".join(self._numbers), self._layout.dtype)
        return numbers.reshape(-1, self._layout.width)

    def play(self, learner: Learner, writer: "davf.Writer | None" = None) -> Episode:
        """Play one episode, and record it if there is a writer."""
        observation, _ = self.env.reset()
        if writer:
            writer.reset(observation)
        state, rewards = self._number(observation), []
        for time in count():
            action = learner.act(state, self._rng.random())
            observation, reward, terminated, truncated, _ = self.env.step(self._actions[action])
            if writer:
                writer.step(self._actions[action], reward, observation, terminated, truncated)
            after = self._number(observation)
            learner.learn(time, state, action, float(reward), after, bool(terminated))
            state = after
            rewards.append(float(reward))
            if terminated or truncated:
                break
        return Episode.of(rewards, terminated)

    def _number(self, observation: Any) -> int:
        number = self._numbers.setdefault(self._layout.encode(observation), len(self._numbers))
        if number >= self.states:
            raise davf.LimitExceeded(f"a tabular learner holds at most {self.states:,} states")
        return number


class GridPlayer:
    """Plays the very episodes that `Player` would, from a grid's table of moves."""

    def __init__(self, env: Grid, seed: int, budget: int) -> None:
        self.env = env
        self.states, self.actions = env.moves.shape
        self._steps_left = budget
        self._rng = choices(seed)
        env.reset(seed=seed)

    def rows(self) -> AnyArray:
        """Return the observation of each state, as a row."""
        return self.env.cells

    def play(self, learner: Learner, writer: "davf.Writer | None" = None) -> Episode:
        """Play one episode, cut short if the budget of steps runs out."""
        grid = self.env
        log = np.empty((self._steps_left if writer else 0, 2), np.int64)
        steps, arrived = _compile(type(learner))(
            learner, grid.moves, grid.slip, grid.np_random, self._rng, self._steps_left, log
        )
        self._steps_left -= steps
        if writer and steps:
            actions, states = log[:steps].T
            observations = grid.cells[np.append(0, states)]
            writer.add_episode(observations, actions, states == grid.goal, terminated=arrived)
        return Episode(steps, arrived)


@cache
def _compile(kind: Any) -> Callable[..., tuple[int, bool]]:
    act, learn, move = kind.act, kind.learn, compiled(slipped)

    @njit()
    def play(
        learner: Learner,
        moves: Ints,
        slip: float,
        slips: np.random.Generator,
        rng: np.random.Generator,
        limit: int,
        log: Ints,
    ) -> tuple[int, bool]:
        state, goal = 0, len(moves) - 1
        for time in range(limit):
            action = act(learner, state, rng.random())
            after = moves[state, move(action, slip, slips.random())]
            learn(learner, time, state, action, 1.0 * (after == goal), after, after == goal)
            if len(log):
                log[time, 0], log[time, 1] = action, after
            if after == goal:
                return time + 1, True
            state = after
        return limit, False

    return play
