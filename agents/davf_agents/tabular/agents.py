"""The tabular agents as `davf-agent train` runs them."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

import davf
from davf_agents.runs import Runs
from davf_agents.tabular.algorithm1 import PLAIN, algorithm1
from davf_agents.tabular.guided import Guided
from davf_agents.tabular.players import Episodes, Player


def guided(env: gym.Env[Any, Any], runs: Runs, seed: int, options: Mapping[str, Any]) -> None:
    """Act on served action values."""
    _play(Guided(env, seed, options).episodes(runs.create(env)))


def diffused(env: gym.Env[Any, Any], runs: Runs, seed: int, options: Mapping[str, Any]) -> None:
    """Algorithm 1, with `gcn` unless the options name another method."""
    _play(algorithm1(Player(env, seed), runs.create(env), {"method": "gcn", **options}))


def plain(env: gym.Env[Any, Any], runs: Runs, seed: int, options: Mapping[str, Any]) -> None:
    """Actor-critic, recorded so that it can be watched and compared."""
    if options:
        raise davf.InvalidInput(
            f"the plain agent diffuses nothing, so it takes no {', '.join(options)}; "
            "use --agent algorithm1"
        )
    _play(algorithm1(Player(env, seed), runs.create(env), {}, **PLAIN))


def _play(episodes: Episodes) -> None:
    deque(episodes, maxlen=0)
