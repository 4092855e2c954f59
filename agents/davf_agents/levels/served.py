"""An agent with no learner of its own: it only samples from the network that the server trains."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

import davf
from davf_agents.runs import Runs

Env = gym.Env[Any, Any]

_STEPS_PER_TABLE = 2048
_OPTIONS = {"inputs": "observations", "signal": "auto", "epochs": 40}


def sample_served(
    envs: Sequence[Env], run: davf.Run, seed: int, options: Mapping[str, Any]
) -> None:
    """Play for ever, in each environment in turn."""
    random, table, actions = np.random.default_rng(seed), None, run.actions.action_count
    writers = [run.writer(linger=None) for _ in envs]
    observations = [env.reset(seed=len(envs) * seed + i)[0] for i, env in enumerate(envs)]
    for writer, observation in zip(writers, observations, strict=True):
        writer.reset(observation)
    while True:
        for _ in range(_STEPS_PER_TABLE // len(envs)):
            chances = table.policy(observations) if table else np.ones((len(envs), actions))
            drawn = (chances / random.exponential(size=chances.shape)).argmax(axis=1)
            for i, action in enumerate(map(run.actions.member, run.actions.from_index(drawn))):
                observations[i], reward, *ends, _ = envs[i].step(action)
                writers[i].step(action, reward, observations[i], *ends)
                if any(ends):
                    observations[i], _ = envs[i].reset()
                    writers[i].reset(observations[i])
        for writer in writers:
            writer.flush()
        table = run.diffuse(**{**_OPTIONS, "seed": seed, **options})


def train_served(env: Env, runs: Runs, seed: int, options: Mapping[str, Any]) -> None:
    """The agent of `davf-agent train`."""
    if not (run := runs.create(env)).actions.action_count:
        raise davf.InvalidInput(f"this agent needs discrete actions; got {env.action_space}")
    sample_served([env], run, seed, options)
