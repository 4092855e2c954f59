"""Algorithm 1 as a Stable-Baselines3 callback. This module imports torch and that library."""

import secrets
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecNormalize

from davf.client import connect
from davf.critic import fit_critic
from davf.errors import InvalidInput
from davf.layout import Layout
from davf.run import Run
from davf.table import Table

_HELD_STEPS = 2048


class DiffuseCritic(BaseCallback):
    """Records what PPO or A2C does and, after a goal, regresses its critic on a new table.

    That happens before the next rollout, which waits for it, so seeded runs repeat. The policy
    is not touched. Under `VecNormalize` the run gets the task's own observations and rewards.

    Args:
        run: Where to record. Default: a new run at `$DAVF_ADDRESS`, else on a private server.
        diffusions: How many to make in all. From then on the callback does nothing.
        steps, stretch, scale: For `davf.critic.fit_critic`.
        options: For `Run.diffuse`.
    """

    def __init__(
        self,
        run: Run | None = None,
        *,
        diffusions: int = 10,
        steps: int = 100,
        stretch: bool = False,
        scale: float = 1.0,
        **options: Any,
    ) -> None:
        super().__init__()
        if not all(isinstance(count, int) and count > 0 for count in (diffusions, steps)):
            raise InvalidInput(
                f"diffusions and steps must be at least 1; got {diffusions!r} and {steps!r}"
            )
        self.table: Table | None = None
        """The latest that the critic was fitted to."""
        self._run, self._left, self._scale, self._options = run, diffusions, scale, options
        self._regress = partial(fit_critic, steps=steps, stretch=stretch)
        self._new_goal = False

    @property
    def run(self) -> Run:
        """The run that is recorded to. Unless one was given, it exists once training begins."""
        if self._run is None:
            env, name = self.training_env, f"sb3-{secrets.token_hex(4)}"
            self._run = connect().create_run(
                name, env.observation_space, env.action_space, gamma=self._gamma
            )
        return self._run

    def _init_callback(self) -> None:
        model, env = self.model, self.training_env
        if not isinstance(model.policy, ActorCriticPolicy) or hasattr(model.policy, "lstm_actor"):
            raise InvalidInput(
                "DiffuseCritic needs a critic of single states, as PPO and A2C have; got "
                f"{type(model).__name__}. Use davf.wrappers.ShapeReward instead"
            )
        self._policy, self._gamma = model.policy, float(vars(model)["gamma"])
        self._normaliser: VecNormalize | None = model.get_vec_normalize_env()
        self._scaled = self._normaliser if self._normaliser and self._normaliser.norm_obs else None
        if self._scaled and self._scaled.observation_space != env.observation_space:
            raise InvalidInput("put VecNormalize outside the wrappers that change observations")
        if not self.run.observations.matches(Layout.of(env.observation_space)):
            raise InvalidInput(
                f"run {self.run.name!r} observes {self.run.observation_space}, but the critic "
                f"sees {env.observation_space}; create the run with the critic's space"
            )

    def _on_training_start(self) -> None:
        self._writers = [self.run.writer() for _ in range(self.training_env.num_envs)]
        self._unsent: list[list[Callable[[], None]]] = [[] for _ in self._writers]
        self._rewarded = np.zeros(len(self._writers), bool)
        observations = self._unscaled(self.model._last_obs)
        for index, writer in enumerate(self._writers):
            writer.reset(_pick(observations, index))

    def _on_step(self) -> bool:
        if not self._left:
            return True
        step, normaliser = self.locals, self._normaliser
        observations = self._unscaled(step["new_obs"])
        rewards = normaliser.get_original_reward() if normaliser else step["rewards"]
        for index, (writer, unsent) in enumerate(zip(self._writers, self._unsent, strict=True)):
            record = partial(writer.step, step["clipped_actions"][index], float(rewards[index]))
            observation, info = _pick(observations, index), step["infos"][index]
            if step["dones"][index]:
                truncated = info.get("TimeLimit.truncated", False)
                unsent.append(partial(record, self._last_of(info), not truncated, truncated))
                unsent.append(partial(writer.reset, observation))
            else:
                unsent.append(partial(record, observation, False, False))
        self._new_goal |= bool(((rewards > 0) & ~self._rewarded).any())
        self._rewarded = (rewards > 0) & ~step["dones"]
        return True

    def _on_rollout_start(self) -> None:
        if self._new_goal or sum(map(len, self._unsent)) >= _HELD_STEPS:
            self._send()
        if self._new_goal:
            self.table = self.run.diffuse(**self._options)
            self._new_goal, self._left = False, self._left - 1
            self.logger.record("davf/critic_error", self._fit(self.table))

    def _on_training_end(self) -> None:
        self._send()
        for writer in self._writers:
            writer.close()

    def _send(self) -> None:
        """Send one environment's steps after another's, so that their order never varies."""
        for writer, unsent in zip(self._writers, self._unsent, strict=True):
            for record in unsent:
                record()
            unsent.clear()
            writer.flush()

    def _fit(self, table: Table) -> float:
        policy, normaliser, scale = self._policy, self._normaliser, self._scale
        if normaliser and normaliser.norm_reward:
            scale /= float(np.sqrt(normaliser.ret_rms.var + normaliser.epsilon))
        own = torch.nn.ModuleList([policy.mlp_extractor.value_net, policy.value_net])
        if not policy.share_features_extractor:
            own.append(policy.vf_features_extractor)

        def encode(batch: Any) -> Any:
            seen = self._scaled.normalize_obs(batch) if self._scaled else batch
            return policy.obs_to_tensor(seen)[0]

        adam = torch.optim.Adam(own.parameters())
        return self._regress(policy.predict_values, table, adam, scale=scale, encode=encode)

    def _unscaled(self, observations: Any) -> Any:
        return self._scaled.get_original_obs() if self._scaled else observations

    def _last_of(self, info: dict[str, Any]) -> Any:
        """Return an ended episode's last observation, which `VecNormalize` keeps only scaled."""
        last, space = info["terminal_observation"], self.run.observation_space
        return _inside(space, self._scaled.unnormalize_obs(last)) if self._scaled else last


def _inside(space: spaces.Space[Any], observation: Any) -> Any:
    """Undo the rounding errors that would put an observation outside its space."""
    if isinstance(space, spaces.Dict):
        return {key: _inside(part, observation[key]) for key, part in space.items()}
    if not isinstance(space, spaces.Box):
        return observation
    whole = np.issubdtype(space.dtype, np.integer)
    return np.clip(np.rint(observation) if whole else observation, space.low, space.high)


def _pick(batch: Any, index: int) -> Any:
    if isinstance(batch, dict):
        return {key: part[index].copy() for key, part in batch.items()}
    return batch[index].copy()
