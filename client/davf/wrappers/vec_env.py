"""The wrappers of a Stable-Baselines3 vector environment. This module imports that library."""

from collections.abc import Mapping, Sequence
from operator import ne
from typing import Any

from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from davf.arrays import AnyArray, Floats
from davf.errors import InvalidInput
from davf.run import Run
from davf.wrappers.controls import Recording, Shaped, task_of
from davf.wrappers.copies import Copies
from davf.wrappers.feed import SETTINGS, Feed
from davf.wrappers.recorder import Recorder
from davf.wrappers.shaper import Shaper, Shaping, label_infos


def endings(dones: AnyArray, infos: Sequence[Mapping[str, Any]]) -> tuple[list[bool], list[bool]]:
    """Return which copies have terminated, and which were truncated."""
    if not any(ended := dones.tolist()):
        return ended, ended
    cut = [
        done and bool(info.get("TimeLimit.truncated"))
        for done, info in zip(ended, infos, strict=True)
    ]
    return list(map(ne, ended, cut)), cut


class _VecWrapper(Recording, VecEnvWrapper):
    _copies: Copies

    def _wrap(self, env: VecEnv, run: Run | None, options: dict[str, Any]) -> Feed:
        VecEnvWrapper.__init__(self, env)
        task = task_of(env.get_attr("spec", 0)[0], env)
        settings = {key: options.pop(key, None) for key in SETTINGS}
        return Feed(task, (env.observation_space, env.action_space), run, **settings)

    def reset(self) -> Any:
        """Begin an episode in every copy."""
        self._copies.reset(observations := self.venv.reset())
        return observations

    def step_async(self, actions: AnyArray) -> None:
        """Begin a step."""
        self.venv.step_async(actions)
        self._actions = actions

    def close(self) -> None:
        """Send the last steps, stop a private server and close the environments."""
        try:
            self._copies.halt()
            self._finish()
        finally:
            self.venv.close()

    def _record(self, observations: Any, rewards: AnyArray, dones: AnyArray, infos: Any) -> Floats:
        step = observations, rewards, *endings(dones, infos), infos
        return self._copies.step(self._actions, step)


class VecRecordTransitions(_VecWrapper):
    """`RecordTransitions` for a `VecEnv`, whose copies feed one run."""

    def __init__(self, env: VecEnv, run: Run | None = None, **settings: Any) -> None:
        feed = self._wrap(env, run, settings)
        if settings:
            raise InvalidInput(f"RecordTransitions has no argument {min(settings)}")
        self._recorders = [Recorder(feed) for _ in range(self.num_envs)]
        self._copies = Copies(self._recorders)

    def step_wait(self) -> Any:
        """Finish the step, and record it."""
        self._record(*(step := self.venv.step_wait()))
        return step


class VecShapeReward(Shaped, _VecWrapper):
    """`ShapeReward` for a `VecEnv`. Each copy keeps one table for a whole episode."""

    def __init__(self, env: VecEnv, run: Run | None = None, **options: Any) -> None:
        feed = self._wrap(env, run, options)
        self._shaping = Shaping.of(feed, options, env.has_attr("compute_reward"))
        self._shapers = [Shaper(self._shaping) for _ in range(self.num_envs)]
        self._recorders = self._shapers
        self._copies = Copies(self._shapers)

    def step_wait(self) -> Any:
        """Finish the step, record and shape it. Infos gain `raw_reward`, and `raw_return`."""
        observations, rewards, dones, infos = step = self.venv.step_wait()
        shaped = self._record(*step)
        label_infos(infos, rewards.tolist(), dones.tolist(), self._shapers)
        return observations, shaped, dones, infos

    def env_method(self, method_name: str, *arguments: Any, **keywords: Any) -> list[Any]:
        """A hindsight replay buffer calls `compute_reward` here, and that ends the shaping."""
        self._shaping.relabelled |= method_name == "compute_reward"
        return self.venv.env_method(method_name, *arguments, **keywords)
