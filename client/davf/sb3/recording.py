"""What the callbacks share: recording a learner's steps as its task gave them."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecNormalize

from davf.arrays import Bools, Floats
from davf.errors import InvalidInput
from davf.layout import Layout
from davf.run import Run
from davf.wrappers.copies import Copies
from davf.wrappers.feed import Feed
from davf.wrappers.recorder import Recorder
from davf.wrappers.vec_env import endings

_COUNT_STEPS = 1024  # Rollouts may be a few steps long, and each count costs a disk sync.


class RecordingCallback(BaseCallback):
    """Feeds a run from an on-policy learner, undoing `VecNormalize`."""

    def __init__(self, run: Run | None, **labels: Any) -> None:
        """`labels` are the run's name, group and config."""
        super().__init__()
        self.run = run
        """The run that is recorded to. Unless one was given, it exists once training begins."""
        self._labels = labels
        self._feed: Feed | None = None
        self._inherits = False
        """Whether training has just begun on a named run that held steps already."""
        self._guide: tuple[str, int] | None = None
        """The signal of the table or routes in use, and the learner's step when they came."""

    def _init_callback(self) -> None:
        model, env = self.model, self.training_env
        if not isinstance(model.policy, ActorCriticPolicy) or hasattr(model.policy, "lstm_actor"):
            raise InvalidInput(
                f"{type(self).__name__} needs an actor and a critic of single states, as PPO and "
                f"A2C have; got {type(model).__name__}. Use davf.wrappers.ShapeReward instead"
            )
        self._policy = model.policy
        self._normaliser: VecNormalize | None = model.get_vec_normalize_env()
        self._scaled = self._normaliser if self._normaliser and self._normaliser.norm_obs else None
        if self._scaled and self._scaled.observation_space != env.observation_space:
            raise InvalidInput("put VecNormalize outside the wrappers that change observations")
        if self._feed is None:
            if self.run and not self.run.observations.matches(Layout.of(env.observation_space)):
                raise InvalidInput(
                    f"run {self.run.name!r} observes {self.run.observation_space}, but the learner "
                    f"sees {env.observation_space}; create the run with the learner's space"
                )
            gamma = None if self.run else vars(model)["gamma"]
            both = env.observation_space, env.action_space
            self._feed = Feed("sb3", both, self.run, gamma=gamma, **self._labels)

    def _on_training_start(self) -> None:
        assert self._feed is not None
        earlier, self.run = self.run, self._feed.open(None)
        self._inherits = earlier is None and self._feed.inherited > 0
        self._uncounted = _COUNT_STEPS
        # Each sends only when it is flushed, so that the order of their steps never varies.
        self._recorders = [Recorder(self._feed, linger=None) for _ in range(self.model.n_envs)]
        self._copies = Copies(self._recorders)
        self._first = self._scaled.get_original_obs() if self._scaled else None

    def _on_rollout_end(self) -> None:
        """Write davf's figures to the learner's logger."""
        assert self.run is not None
        if self._uncounted >= _COUNT_STEPS:
            self._flush().status()
            self._uncounted = 0
        self.logger.record("davf/goals", self.run.last_status.goals)
        self.logger.record("davf/nodes", self.run.last_status.nodes)
        if self._guide:
            self.logger.record("davf/signal", self._guide[0])
            self.logger.record("davf/table_age", self.num_timesteps - self._guide[1])

    def _on_training_end(self) -> None:
        self._flush()
        for recorder in self._recorders:
            recorder.close()

    def _record(self) -> tuple[Floats, Bools]:
        """Record a step of each environment. Return the rewards, and which ended their task."""
        step, normaliser = self.locals, self._normaliser
        observations = self._scaled.get_original_obs() if self._scaled else step["new_obs"]
        rewards = normaliser.get_original_reward() if normaliser else step["rewards"]
        if not self._recorders[0].in_episode:
            self._copies.reset(
                _as_numpy(step["obs_tensor"]) if self._first is None else self._first
            )
        infos = [
            {**info, "terminal_observation": self._last_of(info)} if done else info
            for info, done in zip(step["infos"], step["dones"].tolist(), strict=True)
        ]
        terminated, truncated = endings(step["dones"], infos)
        outcome = observations, rewards, terminated, truncated, infos
        self._uncounted += len(infos)
        return self._copies.step(step["clipped_actions"], outcome), np.array(terminated)

    def _flush(self) -> Run:
        assert self.run is not None
        for recorder in self._recorders:  # They share their batches, so the first sends all.
            recorder.flush()
        return self.run

    def _as_input(self, observations: Any) -> Any:
        """Return a batch of the run's observations as the policy takes them."""
        seen = self._scaled.normalize_obs(observations) if self._scaled else observations
        return self._policy.obs_to_tensor(seen)[0]

    def _last_of(self, info: dict[str, Any]) -> Any:
        """Return an ended episode's last observation, which `VecNormalize` keeps only scaled."""
        last, space = info["terminal_observation"], self.training_env.observation_space
        return _rounded(space, self._scaled.unnormalize_obs(last)) if self._scaled else last


def _rounded(space: spaces.Space[Any], observation: Any) -> Any:
    """Undo the rounding errors that would make fractions of whole numbers."""
    if isinstance(space, spaces.Dict):
        return {key: _rounded(part, observation[key]) for key, part in space.items()}
    return np.rint(observation) if np.issubdtype(space.dtype, np.integer) else observation


def _as_numpy(batch: Any) -> Any:
    if isinstance(batch, dict):
        return {key: _as_numpy(part) for key, part in batch.items()}
    return batch.cpu().numpy()
