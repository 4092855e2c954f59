"""Replay buffers that keep a task's own rewards, and shape them as they are sampled."""

import sys
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from davf.arrays import Floats
from davf.errors import InvalidInput
from davf.run import Run
from davf.sb3.replay_batches import as_recorded, each, members, pick, unscaled
from davf.sb3.replay_feed import ReplayRecorder, Transition, outcome_of, record_all
from davf.sb3.replay_potentials import outweighing
from davf.table import Table
from davf.wrappers.controls import Recording, Shaped
from davf.wrappers.feed import Feed, Observe
from davf.wrappers.shaper import Shaping


class ShapedReplayBuffer(Shaped, Recording, ReplayBuffer):
    """Records what DQN, SAC, TD3 or the like stores, and adds `γΦ' − Φ` to each sampled reward.

    Φ is that of the latest table, however old the transition. Give these arguments in
    `replay_buffer_kwargs`.

    Args:
        gamma: The learner's discount, which a buffer is not told. Default: the run's, else 0.99.
        n_steps: Sample returns of so many steps.
        others: As in `davf.wrappers.ShapeReward`.
    """

    _recorder_class: ClassVar[type[ReplayRecorder]] = ReplayRecorder
    _base_arguments: ClassVar[tuple[str, ...]] = ()
    """What else the library's own buffer takes."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        """Choose among Stable-Baselines3's buffers, as a learner does when it is given none."""
        if cls is not ShapedReplayBuffer:
            return super().__new__(cls)
        space = arguments[1] if len(arguments) > 1 else keywords.get("observation_space")
        if isinstance(space, spaces.Dict):
            return super().__new__(_ShapedDictBuffer)
        return super().__new__(cls if keywords.get("n_steps", 1) == 1 else _ShapedNStepBuffer)

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        device: torch.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
        *,
        n_steps: int = 1,
        run: Run | None = None,
        observe: Observe | None = None,
        gamma: float | None = None,
        blocking: bool = False,
        frozen: bool = False,
        table: Table | None = None,
        scale: float = 1.0,
        profile: Mapping[str, Any] | None = None,
        name: str | None = None,
        group: str | None = None,
        config: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(
            buffer_size,
            observation_space,
            action_space,
            device=device,
            n_envs=n_envs,
            optimize_memory_usage=optimize_memory_usage,
            handle_timeout_termination=handle_timeout_termination,
            **{key: options.pop(key) for key in self._base_arguments if key in options},
        )
        if not (isinstance(n_steps, int) and n_steps > 0):
            raise InvalidInput(f"n_steps must be a whole number, 1 or more; got {n_steps!r}")
        if n_steps > 1 and (optimize_memory_usage or not isinstance(self, NStepReplayBuffer)):
            raise InvalidInput(
                f"n_steps is {n_steps}, but Stable-Baselines3 has no n-step returns for Dict "
                "observations or with optimize_memory_usage"
            )
        both = observation_space, action_space
        feed = Feed("sb3", both, run, observe, gamma, profile, name, group, config)
        self._shaping = Shaping(feed, options, blocking, frozen, scale, table)
        self._recorders: list[ReplayRecorder] = [
            self._recorder_class(self._shaping) for _ in range(n_envs)
        ]
        self.n_steps, self._is_nameless = n_steps, run is None and name is None
        self._largest_reward = 0.0
        self._in_use: Table | None = None
        # The library's own flags take a time limit for a termination, under some settings.
        self._outcomes = np.zeros((self.buffer_size, n_envs, 3), np.int8)

    def add(self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: Any) -> None:
        """Store and record a step of each environment."""
        outcomes = list(map(outcome_of, done, infos))
        steps = self._transitions(obs, next_obs, action, reward, outcomes)
        if not (self.frozen or self._recorders[0].has_begun):
            self._open(steps[0].observation)
        for recorder, step in zip(self._recorders, steps, strict=True):
            recorder.add(step)
            self._largest_reward = max(self._largest_reward, abs(step.reward))
        # A named run tells its discount only once it is opened.
        self.gamma = self._shaping.feed.gamma or (self.table.info.gamma if self.table else 0.99)
        self._outcomes[self.pos] = outcomes
        super().add(obs, next_obs, action, reward, done, infos)

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> Any:
        """Return transitions with shaped rewards. The sum over n steps needs only its two ends."""
        batch = super().sample(batch_size, env)
        before, after = _arrays(batch.observations), _arrays(batch.next_observations)
        discounts = self.gamma if batch.discounts is None else _arrays(batch.discounts)[:, 0]
        space = self.observation_space
        start, end = self._potentials(members(space, before), members(space, after))
        shaping = discounts * (1 - _arrays(batch.dones)[:, 0]) * end - start
        shaping *= self._shaping.scale * self._normal_scale(env)
        added = self.to_torch(shaping.astype(np.float32)[:, None])
        batch = batch._replace(rewards=batch.rewards + added)
        if env is None:
            return batch
        before, after = (self._tensors(env.normalize_obs(b)) for b in (before, after))
        return batch._replace(observations=before, next_observations=after)

    def close(self) -> None:
        """Send the last steps and stop a private server, as dropping the buffer also does."""
        self._finish()

    @staticmethod
    def _normalize_obs(obs: Any, env: VecNormalize | None = None) -> Any:
        """Leave that to `sample`. Φ needs the task's own observations, which clipping loses."""
        return obs

    def _normal_scale(self, env: VecNormalize | None) -> float:
        """Return what normalising multiplies the largest reward by.

        Until a first reward there is no variance, and only its clipping keeps that in bounds.
        """
        size = self._largest_reward or 1.0
        return float(env.normalize_reward(np.array(size))) / size if env else 1.0

    def _potentials(self, before: Any, after: Any) -> tuple[Floats | float, Floats | float]:
        if self.table is None:
            return 0.0, 0.0
        if self._in_use is None or self._in_use.info != self.table.info:
            rewards, density = self.rewards[: self.size()], self._recorders[0].profile.density
            self._in_use = outweighing(self.table, rewards, self.gamma, density)
        table = self._in_use
        space, observe = table.observations.space, self._shaping.feed.observe
        start, end = (table.potential(as_recorded(space, b, observe)) for b in (before, after))
        return start, end

    def _open(self, observation: Any) -> None:
        """Open the run. If that is empty and this is not, as after loading, fill it from this."""
        feed = self._shaping.feed
        if self._is_nameless and feed.run and feed.run.client.connection.private:
            feed.run = None  # Its server ends with the buffer that this is a copy of.
        earlier, feed.inherited = feed.run, 0
        run = feed.open(feed.observe(observation) if feed.observe else observation)
        # With its memory optimised, a buffer keeps no episode's last observation.
        if not (run is earlier or feed.inherited or self.optimize_memory_usage):
            self._refill(run)
        # So the recorders begin at once, and with a table of what the run holds.
        feed.inherited = max(feed.inherited, self.size() * self.n_envs)
        for recorder in self._recorders:
            recorder.in_episode = False

    def _refill(self, run: Run) -> None:
        count = min(self.size(), (run.window or sys.maxsize) // self.n_envs)
        columns = self.observations, self.next_observations, self.actions, self.rewards
        for index in range(self.n_envs if count else 0):
            rows = np.arange(self.pos - count, self.pos), index
            held = (pick(column, rows) for column in (*columns, self._outcomes))
            record_all(self._shaping.feed, self._transitions(*held))

    def _transitions(self, before: Any, after: Any, actions: Any, *others: Any) -> list[Transition]:
        """Return columns as transitions. The `others` are rewards and outcomes."""
        before, after = (each(members(self.observation_space, b)) for b in (before, after))
        lists = (np.asarray(column).tolist() for column in others)
        return list(map(Transition, before, after, unscaled(self.action_space, actions), *lists))

    def _tensors(self, batch: Any) -> Any:
        if isinstance(batch, dict):
            return {key: self.to_torch(part) for key, part in batch.items()}
        return self.to_torch(batch)


class _ShapedDictBuffer(ShapedReplayBuffer, DictReplayBuffer):
    pass


class _ShapedNStepBuffer(ShapedReplayBuffer, NStepReplayBuffer):
    pass


def _arrays(batch: Any) -> Any:
    if isinstance(batch, dict):
        return {key: _arrays(part) for key, part in batch.items()}
    return batch.cpu().numpy()
