"""The wrappers of a Gymnasium vector environment, in any auto-reset mode."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from davf.run import Run
from davf.wrappers.controls import Recording, Shaped, task_of
from davf.wrappers.copies import Copies
from davf.wrappers.feed import SETTINGS, Feed, Observe
from davf.wrappers.recorder import Recorder, Step
from davf.wrappers.shaper import Shaper, Shaping, label_infos


class _VectorWrapper(Recording, gym.vector.VectorWrapper):
    _copies: Copies

    def _wrap(self, env: gym.vector.VectorEnv, run: Run | None, **settings: Any) -> Feed:
        gym.vector.VectorWrapper.__init__(self, env)
        # SuperSuit's vectors give the spaces of one copy under the names of the batch's.
        observations = getattr(env, "single_observation_space", env.observation_space)
        actions = getattr(env, "single_action_space", env.action_space)
        return Feed(task_of(env.unwrapped.spec, env), (observations, actions), run, **settings)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Begin an episode in every copy, or in those that `options["reset_mask"]` marks."""
        mask = (options or {}).get("reset_mask")
        observations, info = self.env.reset(seed=seed, options=options)
        self._copies.reset(observations, mask)
        return observations, info

    def close(self, **arguments: Any) -> None:
        """Send the last steps, stop a private server and close the environments."""
        try:
            self._copies.halt()
            self._finish()
        finally:
            self.env.close(**arguments)


class VectorRecordTransitions(_VectorWrapper):
    """`RecordTransitions` for a vector environment, whose copies feed one run."""

    def __init__(
        self,
        env: gym.vector.VectorEnv,
        run: Run | None = None,
        *,
        name: str | None = None,
        group: str | None = None,
        config: Mapping[str, Any] | None = None,
        observe: Observe | None = None,
        gamma: float | None = None,
    ) -> None:
        feed = self._wrap(
            env, run, name=name, group=group, config=config, observe=observe, gamma=gamma
        )
        self._recorders = [Recorder(feed) for _ in range(self.num_envs)]
        self._copies = Copies(self._recorders)

    def step(self, actions: Any) -> Step:
        """Step and record."""
        step = self.env.step(actions)
        self._copies.step(actions, step)
        return step


class VectorShapeReward(Shaped, _VectorWrapper):
    """`ShapeReward` for a vector environment. Each copy keeps one table for a whole episode."""

    def __init__(self, env: gym.vector.VectorEnv, run: Run | None = None, **options: Any) -> None:
        feed = self._wrap(env, run, **{key: options.pop(key, None) for key in SETTINGS})
        self._shaping = Shaping.of(feed, options)
        self._shapers = [Shaper(self._shaping) for _ in range(self.num_envs)]
        self._recorders = self._shapers
        self._copies = Copies(self._shapers)

    def step(self, actions: Any) -> Step:
        """Step, record and shape. `info` has `raw_reward` and, as episodes end, `raw_return`."""
        observations, rewards, terminated, truncated, info = step = self.env.step(actions)
        shaped = self._copies.step(actions, step)
        ended = np.logical_or(terminated, truncated).reshape(self.num_envs)
        if isinstance(info, list):
            label_infos(info, rewards, ended, self._shapers)
            return observations, shaped, terminated, truncated, info
        info = {**info, "raw_reward": rewards, "_raw_reward": np.ones(self.num_envs, bool)}
        if ended.any():
            returns = np.where(ended, [shaper.raw_return for shaper in self._shapers], 0.0)
            info |= {"raw_return": returns, "_raw_return": ended}
        return observations, shaped, terminated, truncated, info
