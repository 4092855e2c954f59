"""The tabular agents as `davf-agent train` runs them."""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import gymnasium as gym

import davf
from davf_agents.runs import Runs
from davf_agents.tabular.algorithm1 import PLAIN, algorithm1
from davf_agents.tabular.guided import Guided
from davf_agents.tabular.players import Episodes, Player

_LARGEST_STEPS = {"actor_step": 10**9, "critic_step": 1}


def guided(env: gym.Env[Any, Any], runs: Runs, seed: int, options: Mapping[str, Any]) -> None:
    """Act on served action values."""
    _play(Guided(env, seed, options).episodes(_create(env, runs, options)))


def diffused(env: gym.Env[Any, Any], runs: Runs, seed: int, options: Mapping[str, Any]) -> None:
    """Algorithm 1, with `gcn` unless the options name another method."""
    steps, options = _split({"method": "gcn", **options})
    _play(algorithm1(Player(env, seed), _create(env, runs, options), options, **steps))


def plain(env: gym.Env[Any, Any], runs: Runs, seed: int, options: Mapping[str, Any]) -> None:
    """Actor-critic, recorded so that it can be watched and compared."""
    steps, options = _split(options)
    if options:
        raise davf.InvalidInput(
            f"the plain agent diffuses nothing, so it takes no {', '.join(options)}; "
            "use --agent algorithm1"
        )
    _play(algorithm1(Player(env, seed), runs.create(env), {}, **PLAIN | steps))


def _split(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Part the learner's step sizes from the options of a diffusion."""
    steps = {name: options[name] for name in _LARGEST_STEPS if name in options}
    for name, step in steps.items():
        if not (isinstance(step, int | float) and 0 <= step <= _LARGEST_STEPS[name]):
            raise davf.InvalidInput(
                f"{name} must be a number from 0 to {_LARGEST_STEPS[name]:,}; got {step!r}"
            )
    return steps, {name: value for name, value in options.items() if name not in steps}


def _create(env: gym.Env[Any, Any], runs: Runs, options: Mapping[str, Any]) -> davf.Run:
    """Have the server check the options now, since the first diffusion may be a long way off."""
    run = runs.create(env)
    try:
        with suppress(davf.NotReady):
            run.graph(**options)
    except davf.InvalidInput:
        if not runs.shared:
            run.delete()
        raise
    return run


def _play(episodes: Episodes) -> None:
    deque(episodes, maxlen=0)
