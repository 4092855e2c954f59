"""The wrappers of one environment."""

import sys
import time
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs

from davf.errors import InvalidInput
from davf.run import Run
from davf.table import Table
from davf.wrappers.controls import Recording, Shaped, task_of
from davf.wrappers.feed import SETTINGS, Feed, Observe
from davf.wrappers.recorder import Recorder, Step
from davf.wrappers.shaper import Shaper, Shaping
from davf.wrappers.vector import VectorRecordTransitions, VectorShapeReward

Env = gym.Env[Any, Any]


class _Wrapper(Recording, gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    _for_vectors: type[Any]
    _for_vec_envs: str
    """By name, since it imports Stable-Baselines3."""

    def __new__(cls, env: Any = None, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(env, gym.vector.VectorEnv):
            return cls._for_vectors(env, *arguments, **keywords)
        if (sb3 := sys.modules.get("stable_baselines3.common.vec_env")) and isinstance(
            env, sb3.VecEnv
        ):
            return resolve_name(f"davf.wrappers.vec_env:{cls._for_vec_envs}")(
                env, *arguments, **keywords
            )
        return super().__new__(cls)

    def _wrap(self, env: Env, run: Run | None, **arguments: Any) -> Feed:
        if not isinstance(env, gym.Env):
            raise InvalidInput(
                f"{type(self).__name__} wraps a Gymnasium environment, or a vector of them; "
                f"got {env!r:.200}"
            )
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, run=run, **arguments)
        gym.Wrapper.__init__(self, env)
        spaces = env.observation_space, env.action_space
        return Feed(
            task_of(env.unwrapped.spec, env),
            spaces,
            run,
            **{key: arguments.get(key) for key in SETTINGS},
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Begin an episode. The first reset makes the run, if none was given."""
        observation, info = self.env.reset(seed=seed, options=options)
        self._recorders[0].reset(observation)
        return observation, info

    def close(self) -> None:
        """Send the last steps, stop a private server and close the environment."""
        try:
            self._finish()
        finally:
            self.env.close()


class RecordTransitions(_Wrapper):
    """Sends every step to a run and changes nothing. The arguments are as in `ShapeReward`."""

    _for_vectors, _for_vec_envs = VectorRecordTransitions, "VecRecordTransitions"

    def __init__(
        self,
        env: Env,
        run: Run | None = None,
        *,
        name: str | None = None,
        group: str | None = None,
        config: Mapping[str, Any] | None = None,
        observe: Observe | None = None,
        gamma: float | None = None,
    ) -> None:
        labels = {"name": name, "group": group, "config": config}
        self._recorders = [Recorder(self._wrap(env, run, observe=observe, gamma=gamma, **labels))]

    def step(self, action: Any) -> Step:
        """Step and record."""
        observation, _, terminated, truncated, _ = step = self.env.step(action)
        [recorder] = self._recorders
        if recorder.in_episode:
            recorder.step(action, step)
        elif not (terminated or truncated):  # A wrapper beneath has reset by itself.
            recorder.reset(observation)
        return step


class ShapeReward(Shaped, _Wrapper):
    """Adds `γΦ(next) − Φ(state)` to each reward, which leaves the best policy as it is.

    Φ is diffused novelty until a goal is found, then diffused reward. `info["raw_reward"]` is
    the environment's own reward, and an episode's last step also has `info["raw_return"]`.
    Given a vector environment, Gymnasium's or Stable-Baselines3's, it returns one of that kind.

    Args:
        run: The run to feed. Default: a new one at `$DAVF_ADDRESS`, else on a private server.
            The copies inside a vector environment share it.
        name: In place of `run`, a run to make or to carry on. It is at `$DAVF_ADDRESS`, else
            it lasts in the folder `$DAVF_DATA_DIR`, else in `./davf-data`.
        group, config: What the run is compared with, and what describes it.
        observe: From an observation to what the graph sees: numbers, or tuples or dicts of them.
        gamma: The learner's discount. Default: the run's, else a frozen table's, else 0.99.
        blocking: Wait for each new table as an episode ends, so that seeded runs repeat.
        frozen: Record nothing, and keep to `table` or else to the run's latest shaping table.
        table: A table to start with. It serves until the run has one that knows as much.
        profile: Fields of a new run's reward profile to fix, such as `{"scale": 1e-3}`.
        scale: Multiplies the potentials, which are already in the units of the reward.
        options: For `Run.diffuse`, such as `method="gcn"`.
    """

    _for_vectors, _for_vec_envs = VectorShapeReward, "VecShapeReward"

    def __init__(
        self,
        env: Env,
        run: Run | None = None,
        *,
        name: str | None = None,
        group: str | None = None,
        config: Mapping[str, Any] | None = None,
        observe: Observe | None = None,
        gamma: float | None = None,
        blocking: bool = False,
        frozen: bool = False,
        table: Table | None = None,
        scale: float = 1.0,
        profile: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        settings = {
            "name": name,
            "group": group,
            "config": config,
            "blocking": blocking,
            "frozen": frozen,
            "table": table,
            "scale": scale,
        } | options
        feed = self._wrap(env, run, observe=observe, gamma=gamma, profile=profile, **settings)
        has_goals = env.has_wrapper_attr("compute_reward")
        self._shaping = Shaping(feed, options, blocking, frozen, scale, table, has_goals)
        self._shaper = Shaper(self._shaping)
        self._recorders = [self._shaper]
        in_gymnasium = feed.siblings and feed.siblings.in_gymnasium
        if "stable_baselines3" in sys.modules and not in_gymnasium:
            from davf.wrappers.monitor import marked

            self.env = marked(env)
        self._monitors, self._started = self.env is not env, time.time()

    def step(self, action: Any) -> Step:
        """Step, record and shape. Unless `blocking`, this never waits for the server."""
        observation, reward, terminated, truncated, info = step = self.env.step(action)
        info, shaper = {**info, "raw_reward": reward}, self._shaper
        if shaper.in_episode:
            reward = shaper.step(action, step)
            if terminated or truncated:
                info = self._ending(info)
        elif not (terminated or truncated):  # A wrapper beneath has reset by itself.
            shaper.reset(observation)
        return observation, reward, terminated, truncated, info

    def get_wrapper_attr(self, name: str) -> Any:
        """A hindsight replay buffer asks for `compute_reward` here, and that ends the shaping."""
        found = super().get_wrapper_attr(name)
        self._shaping.relabelled |= name == "compute_reward"
        return found

    def _ending(self, info: dict[str, Any]) -> dict[str, Any]:
        info["raw_return"] = earned = self._shaper.raw_return
        if "episode" in info:
            return info
        info = _Ending(info)
        if self._monitors:
            seconds = time.time() - self._started
            info["episode"] = {"r": earned, "l": self._shaper.length, "t": seconds}
            info.provisional = True
        return info


class _Ending(dict[str, Any]):
    """A last step's info. A monitor above the wrapper files its "episode" here, with the sum of
    shaped rewards, and gets the task's own return in its place."""

    provisional = False
    """Whether "episode" is ours. Gymnasium's monitor would refuse to replace one that it saw."""

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "episode" and isinstance(value, dict):
            value, self.provisional = {**value, "r": self["raw_return"]}, False
        super().__setitem__(key, value)

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) and not (key == "episode" and self.provisional)
