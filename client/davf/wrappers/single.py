"""The wrappers of one environment."""

from typing import Any, SupportsFloat

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs

from davf.errors import InvalidInput
from davf.run import Run
from davf.table import Table
from davf.wrappers.controls import Recording, Shaped, task_of
from davf.wrappers.recorder import Recorder
from davf.wrappers.shaper import Shaper, Shaping
from davf.wrappers.source import Observe, Source
from davf.wrappers.vector import VectorRecordTransitions, VectorShapeReward

Env = gym.Env[Any, Any]
Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


class _Wrapper(Recording, gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    _for_vectors: type[Any]

    def __new__(cls, env: Any = None, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(env, gym.vector.VectorEnv):
            return cls._for_vectors(env, *arguments, **keywords)
        return super().__new__(cls)

    def _wrap(self, env: Env, run: Run | None, **arguments: Any) -> Source:
        if not isinstance(env, gym.Env):
            raise InvalidInput(
                f"{type(self).__name__} wraps a Gymnasium environment; got {env!r:.200}. With "
                "Stable-Baselines3, wrap each copy: make_vec_env(..., wrapper_class=...)"
            )
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, run=run, **arguments)
        gym.Wrapper.__init__(self, env)
        spaces = env.observation_space, env.action_space
        return Source(run, arguments["observe"], arguments["gamma"], *spaces, task_of(env))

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

    _for_vectors = VectorRecordTransitions

    def __init__(
        self,
        env: Env,
        run: Run | None = None,
        *,
        observe: Observe | None = None,
        gamma: float | None = None,
    ) -> None:
        self._recorders = [Recorder(self._wrap(env, run, observe=observe, gamma=gamma))]

    def step(self, action: Any) -> Step:
        """Step and record."""
        observation, reward, terminated, truncated, _ = step = self.env.step(action)
        [recorder] = self._recorders
        if recorder.in_episode:
            recorder.step(action, reward, observation, terminated, truncated)
        elif not (terminated or truncated):  # A wrapper beneath has reset by itself.
            recorder.reset(observation)
        return step


class ShapeReward(Shaped, _Wrapper):
    """Adds `γΦ(next) − Φ(state)` to each reward, which leaves the best policy as it is.

    Φ is diffused novelty until a goal is found, then diffused reward. `info["raw_reward"]` is
    the environment's own reward, and an episode's last step also has `info["raw_return"]`.
    Given a Gymnasium vector environment, this returns a `VectorShapeReward`.

    Args:
        run: The run to feed. Default: a new one at `$DAVF_ADDRESS`, else on a private server.
            The copies inside a vector environment share it.
        observe: From an observation to what the graph sees: numbers, or tuples or dicts of them.
        gamma: The learner's discount. Default: the run's, else a frozen table's, else 0.99.
        blocking: Wait for each new table as an episode ends, so that seeded runs repeat.
        frozen: Record nothing, and keep to `table` or else to the run's latest shaping table.
        table: A table to start with.
        scale: Multiplies the potentials, which are already in the units of the reward.
        options: For `Run.diffuse`, such as `method="gcn"`.
    """

    _for_vectors = VectorShapeReward

    def __init__(
        self,
        env: Env,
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
        settings = {"blocking": blocking, "frozen": frozen, "table": table, "scale": scale}
        source = self._wrap(env, run, observe=observe, gamma=gamma, **settings, **options)
        self._shaper = Shaper(source, self._shaping)
        self._recorders = [self._shaper]

    def step(self, action: Any) -> Step:
        """Step, record and shape. Unless `blocking`, this never waits for the server."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        info, shaper = {**info, "raw_reward": reward}, self._shaper
        if shaper.in_episode:
            reward = shaper.step(action, reward, observation, terminated, truncated)
            if terminated or truncated:
                info["raw_return"] = shaper.raw_return
        elif not (terminated or truncated):  # A wrapper beneath has reset by itself.
            shaper.reset(observation)
        return observation, reward, terminated, truncated, info
