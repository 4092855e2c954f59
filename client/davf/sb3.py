"""Algorithm 1 as a Stable-Baselines3 callback. This module imports torch and that library."""

from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecNormalize

from davf.critic import fit_critic
from davf.errors import InvalidInput
from davf.layout import Layout
from davf.run import Run
from davf.table import Table
from davf.wrappers.feed import Feed, check_options
from davf.wrappers.recorder import Recorder
from davf.wrappers.values import number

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
        self.run = run
        """The run that is recorded to. Unless one was given, it exists once training begins."""
        self._left, self._scale, self._options = diffusions, number(scale, "scale"), options
        self._regress = partial(fit_critic, steps=steps, stretch=stretch)
        self._feed: Feed | None = None
        check_options(options, run)

    def _init_callback(self) -> None:
        model, env = self.model, self.training_env
        if not isinstance(model.policy, ActorCriticPolicy) or hasattr(model.policy, "lstm_actor"):
            raise InvalidInput(
                "DiffuseCritic needs a critic of single states, as PPO and A2C have; got "
                f"{type(model).__name__}. Use davf.wrappers.ShapeReward instead"
            )
        self._policy = model.policy
        self._normaliser: VecNormalize | None = model.get_vec_normalize_env()
        self._scaled = self._normaliser if self._normaliser and self._normaliser.norm_obs else None
        if self._scaled and self._scaled.observation_space != env.observation_space:
            raise InvalidInput("put VecNormalize outside the wrappers that change observations")
        if self._feed is None:
            if self.run and not self.run.observations.matches(Layout.of(env.observation_space)):
                raise InvalidInput(
                    f"run {self.run.name!r} observes {self.run.observation_space}, but the critic "
                    f"sees {env.observation_space}; create the run with the critic's space"
                )
            gamma = None if self.run else vars(model)["gamma"]
            both = env.observation_space, env.action_space
            self._feed = Feed("sb3", both, self.run, gamma=gamma)

    def _on_training_start(self) -> None:
        assert self._feed is not None
        self.run = self._feed.open(None)
        # A new run knows nothing of its rewards, so look again after the first rollout.
        self._status, self._due = self.run.status(), self.num_timesteps + 1
        # Each sends only when it is flushed, so that the order of their steps never varies.
        self._recorders = [Recorder(self._feed, linger=None) for _ in range(self.model.n_envs)]
        self._first = self._scaled.get_original_obs() if self._scaled else None

    def _on_step(self) -> bool:
        if not self._left:
            return True
        step, normaliser = self.locals, self._normaliser
        observations = self._scaled.get_original_obs() if self._scaled else step["new_obs"]
        rewards = normaliser.get_original_reward() if normaliser else step["rewards"]
        for index, recorder in enumerate(self._recorders):
            if not recorder.in_episode:
                first = step["obs_tensor"] if self._first is None else self._first
                recorder.reset(_pick(first, index))
            observation, info = _pick(observations, index), step["infos"][index]
            done, cut = bool(step["dones"][index]), info.get("TimeLimit.truncated", False)
            action, ends = step["clipped_actions"][index], (done and not cut, done and cut)
            last = self._last_of(info) if done else observation
            paid = recorder.step(action, (last, rewards[index], *ends, info))
            if self._status.profile.is_gain(paid, ends[0]):
                self._due = 0
            if done:
                recorder.reset(observation)
        return True

    def _on_rollout_start(self) -> None:
        if self.run is None or not self._left or self.num_timesteps < self._due:
            return
        for recorder in self._recorders:
            recorder.flush()
        status = self.run.status()
        if status.goals > self._status.goals:
            self.table, self._left = self.run.diffuse(**self._options), self._left - 1
            self.logger.record("davf/critic_error", self._fit(self.table))
        self._status, self._due = status, self.num_timesteps + _HELD_STEPS

    def _on_training_end(self) -> None:
        for recorder in self._recorders:
            recorder.flush()
            recorder.close()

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

    def _last_of(self, info: dict[str, Any]) -> Any:
        """Return an ended episode's last observation, which `VecNormalize` keeps only scaled."""
        last, space = info["terminal_observation"], self.training_env.observation_space
        return _rounded(space, self._scaled.unnormalize_obs(last)) if self._scaled else last


def _rounded(space: spaces.Space[Any], observation: Any) -> Any:
    """Undo the rounding errors that would make fractions of whole numbers."""
    if isinstance(space, spaces.Dict):
        return {key: _rounded(part, observation[key]) for key, part in space.items()}
    return np.rint(observation) if np.issubdtype(space.dtype, np.integer) else observation


def _pick(batch: Any, index: int) -> Any:
    if isinstance(batch, dict):
        return {key: _pick(part, index) for key, part in batch.items()}
    return batch[index].cpu().numpy() if isinstance(batch, torch.Tensor) else batch[index]
