"""An agent with no learner of its own: it asks the planner, and wanders where that has no route."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any

import gymnasium as gym
import numpy as np

import davf
from davf.planning.goals import has_goals
from davf_agents.runs import Runs

_FIRST_PLAN, _GROWTH = 2000, 1.2  # Plan again each time that the data have grown so many times.
_HOLD = 10  # A random action lasts about so many steps, or it would go nowhere.
_CURIOSITY = 0.1


def follow_planner(env: gym.Env[Any, Any], runs: Runs, seed: int, _: Mapping[str, Any]) -> None:
    """Play a goal environment for ever."""
    if not has_goals((run := runs.create(env)).observations):
        raise davf.InvalidInput(
            f"this agent needs an achieved_goal and a desired_goal; got {env.observation_space}"
        )
    random, planner, due = np.random.default_rng(seed), None, _FIRST_PLAN
    env.action_space.seed(seed)
    seen = env.reset(seed=seed)[0]
    whim, is_curious = env.action_space.sample(), False
    with run.writer() as writer:
        writer.reset(seen)
        for step in count(1):
            if random.random() < 1 / _HOLD:
                whim, is_curious = env.action_space.sample(), random.random() < _CURIOSITY
            action = whim
            if planner and not is_curious:
                with suppress(davf.NoRoute):
                    action = planner.act(seen)
            seen, reward, terminated, truncated = env.step(action)[:4]
            writer.step(action, reward, seen, terminated, truncated)
            if terminated or truncated:
                seen = env.reset()[0]
                writer.reset(seen)
            if step >= due:
                writer.flush()
                planner, due = run.planner(), round(step * _GROWTH)
