"""Has Stable-Baselines3 report a task's own returns. This module imports that library."""

from typing import Any

import gymnasium as gym
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.monitor import Monitor

Env = gym.Env[Any, Any]


class _Marker(Monitor[Any, Any]):
    """Does nothing. Finding it, the library reads `info["episode"]` and adds up no rewards."""

    step, reset = gym.Wrapper.step, gym.Wrapper.reset  # type: ignore[assignment]

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec


def marked(env: Env) -> Env:
    """Return an environment that counts as monitored."""
    return env if is_wrapped(env, Monitor) else _Marker(env)
