"""The wrappers of a Gymnasium vector environment, in any auto-reset mode."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from davf.arrays import Floats
from davf.run import Run
from davf.wrappers.controls import Recording, Shaped, task_of
from davf.wrappers.feed import SETTINGS, Feed, Observe
from davf.wrappers.recorder import Recorder, Step
from davf.wrappers.shaper import Shaper, Shaping

_READ = ("final_obs", "is_success", "success")


class _VectorWrapper(Recording, gym.vector.VectorWrapper):
    def _wrap(self, env: gym.vector.VectorEnv, run: Run | None, **settings: Any) -> Feed:
        gym.vector.VectorWrapper.__init__(self, env)
        # SuperSuit's vectors give the spaces of one copy under the names of the batch's.
        observations = getattr(env, "single_observation_space", env.observation_space)
        actions = getattr(env, "single_action_space", env.action_space)
        self._batched = batch_space(observations, env.num_envs), batch_space(actions, env.num_envs)
        return Feed(task_of(env), (observations, actions), run, **settings)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Begin an episode in every copy, or in those that `options["reset_mask"]` marks."""
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        observations, info = self.env.reset(seed=seed, options=options)
        for index, observation in enumerate(iterate(self._batched[0], observations)):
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
        passed = np.array(rewards, np.float64).reshape(self.num_envs)
        each = zip(
            self._recorders,
            iterate(self._batched[1], actions),
            iterate(self._batched[0], observations),
            strict=True,
        )
        for index, (recorder, action, observation) in enumerate(each):
            if not recorder.in_episode:
                recorder.reset(observation)
                continue
            ends = bool(terminated[index]), bool(truncated[index])
            # The step itself shows the auto-reset mode: another vector may overwrite `metadata`.
            own = info[index] if isinstance(info, list) else _info_of(info, index)
            last = own.get("final_obs", own.get("terminal_observation")) if any(ends) else None
            seen = observation if last is None else last
            passed[index] = recorder.step(action, (seen, passed.item(index), *ends, own))
            if last is not None:
                recorder.reset(observation)
        return passed.reshape(np.shape(rewards))


def _info_of(info: dict[str, Any], index: int) -> dict[str, Any]:
    """Return what a recorder reads of one copy's info."""
    given = (key for key in _READ if key in info)
    own = {k: info[k][index] for k in given if f"_{k}" not in info or info[f"_{k}"][index]}
    if "final_obs" in own:
        return {"final_obs": own["final_obs"]} | _info_of(info.get("final_info", {}), index)
    return own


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

    def step(self, actions: Any) -> Step:
        """Step and record."""
        step = self.env.step(actions)
        self._record(actions, step)
        return step


class VectorShapeReward(Shaped, _VectorWrapper):
    """`ShapeReward` for a vector environment. Each copy keeps one table for a whole episode."""

    def __init__(self, env: gym.vector.VectorEnv, run: Run | None = None, **options: Any) -> None:
        feed = self._wrap(env, run, **{key: options.pop(key, None) for key in SETTINGS})
        given = options.keys() & {"blocking", "frozen", "scale", "table"}
        self._shaping = Shaping(feed, options, **{name: options.pop(name) for name in given})
        self._shapers = [Shaper(self._shaping) for _ in range(self.num_envs)]
        self._recorders = self._shapers

    def step(self, actions: Any) -> Step:
        """Step, record and shape. `info` has `raw_reward` and, as episodes end, `raw_return`."""
        observations, rewards, terminated, truncated, info = step = self.env.step(actions)
        shaped = self._record(actions, step)
        ended = np.logical_or(terminated, truncated).reshape(self.num_envs)
        if isinstance(info, list):
            for own, reward, shaper, done in zip(info, rewards, self._shapers, ended, strict=True):
                own |= {"raw_reward": reward} | ({"raw_return": shaper.raw_return} if done else {})
            return observations, shaped, terminated, truncated, info
        info = {**info, "raw_reward": rewards, "_raw_reward": np.ones(self.num_envs, bool)}
        if ended.any():
            returns = np.where(ended, [shaper.raw_return for shaper in self._shapers], 0.0)
            info |= {"raw_return": returns, "_raw_return": ended}
        return observations, shaped, terminated, truncated, info
