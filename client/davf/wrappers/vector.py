"""The wrappers of a Gymnasium vector environment, in any auto-reset mode."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate

from davf.arrays import Floats
from davf.run import Run
from davf.table import Table
from davf.wrappers.controls import Recording, Shaped, task_of
from davf.wrappers.recorder import Recorder
from davf.wrappers.shaper import Shaper, Shaping
from davf.wrappers.source import Observe, Source

Step = tuple[Any, Any, Any, Any, dict[str, Any]]


class _VectorWrapper(Recording, gym.vector.VectorWrapper):
    def _wrap(
        self, env: gym.vector.VectorEnv, run: Run | None, observe: Observe | None, gamma: Any
    ) -> Source:
        gym.vector.VectorWrapper.__init__(self, env)
        mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._resets_at_once = mode is AutoresetMode.SAME_STEP
        spaces = env.single_observation_space, env.single_action_space
        return Source(run, observe, gamma, *spaces, task_of(env))

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Begin an episode in every copy, or in those that `options["reset_mask"]` marks."""
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        observations, info = self.env.reset(seed=seed, options=options)
        for index, observation in enumerate(iterate(self.observation_space, observations)):
            if mask[index]:
                self._recorders[index].reset(observation)
        return observations, info

    def close(self, **arguments: Any) -> None:
        """Send the last steps, stop a private server and close the environments."""
        try:
            self._finish()
        finally:
            self.env.close(**arguments)

    def _record(self, actions: Any, step: Step) -> Floats:
        """Return the rewards to pass on. No transition joins one episode to the next."""
        observations, rewards, terminated, truncated, info = step
        passed = np.array(rewards, np.float64)
        each = zip(
            self._recorders,
            iterate(self.action_space, actions),
            iterate(self.observation_space, observations),
            strict=True,
        )
        for index, (recorder, action, observation) in enumerate(each):
            if not recorder.in_episode:
                recorder.reset(observation)
                continue
            ends = bool(terminated[index]), bool(truncated[index])
            restarted = self._resets_at_once and any(ends)
            last = info["final_obs"][index] if restarted else observation
            passed[index] = recorder.step(action, passed[index], last, *ends)
            if restarted:
                recorder.reset(observation)
        return passed


class VectorRecordTransitions(_VectorWrapper):
    """`RecordTransitions` for a vector environment, whose copies feed one run."""

    def __init__(
        self,
        env: gym.vector.VectorEnv,
        run: Run | None = None,
        *,
        observe: Observe | None = None,
        gamma: float | None = None,
    ) -> None:
        source = self._wrap(env, run, observe, gamma)
        self._recorders = [Recorder(source) for _ in range(self.num_envs)]

    def step(self, actions: Any) -> Step:
        """Step and record."""
        step = self.env.step(actions)
        self._record(actions, step)
        return step


class VectorShapeReward(Shaped, _VectorWrapper):
    """`ShapeReward` for a vector environment. Each copy keeps one table for a whole episode."""

    def __init__(
        self,
        env: gym.vector.VectorEnv,
        run: Run | None = None,
        *,
        observe: Observe | None = None,
        gamma: float | None = None,
        blocking: bool = False,
        frozen: bool = False,
        table: Table | None = None,
        scale: float = 1.0,
        **options: Any,
    ) -> None:
        self._shaping = Shaping(blocking, frozen, scale, options, table)
        source = self._wrap(env, run, observe, gamma)
        self._shapers = [Shaper(source, self._shaping) for _ in range(self.num_envs)]
        self._recorders = self._shapers

    def step(self, actions: Any) -> Step:
        """Step, record and shape. `info` has `raw_reward` and, as episodes end, `raw_return`."""
        observations, rewards, terminated, truncated, info = step = self.env.step(actions)
        shaped = self._record(actions, step)
        info = {**info, "raw_reward": rewards, "_raw_reward": np.ones(self.num_envs, bool)}
        if (ended := np.logical_or(terminated, truncated)).any():
            returns = np.where(ended, [shaper.raw_return for shaper in self._shapers], 0.0)
            info |= {"raw_return": returns, "_raw_return": ended}
        return observations, shaped, terminated, truncated, info
