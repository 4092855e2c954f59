"""Algorithm 1 as a callback."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from davf.critic import fit_critic
from davf.errors import InvalidInput, NotFound, Unavailable
from davf.run import Run
from davf.sb3.recording import RecordingCallback
from davf.table import Table
from davf.wrappers.feed import check_options
from davf.wrappers.values import number

_HELD_STEPS = 2048


class DiffuseCritic(RecordingCallback):
    """Records what PPO or A2C does and, after a goal, regresses its critic on a new table.

    That happens before the next rollout, which waits for it, so seeded runs repeat. The policy
    is not touched. Under `VecNormalize` the run gets the task's own observations and rewards.

    Args:
        run: Where to record. Default: a new run at `$DAVF_ADDRESS`, else on a private server.
        name, group, config: As for `davf.wrappers.ShapeReward`. A named run's goals count at once.
        diffusions: How many to make in all. From then on the callback does nothing.
        steps, stretch, scale: For `davf.critic.fit_critic`.
        options: For `Run.diffuse`.
    """

    def __init__(
        self,
        run: Run | None = None,
        *,
        name: str | None = None,
        group: str | None = None,
        config: Mapping[str, Any] | None = None,
        diffusions: int = 10,
        steps: int = 100,
        stretch: bool = False,
        scale: float = 1.0,
        **options: Any,
    ) -> None:
        super().__init__(run, name=name, group=group, config=config)
        if not all(isinstance(count, int) and count > 0 for count in (diffusions, steps)):
            raise InvalidInput(
                f"diffusions and steps must be at least 1; got {diffusions!r} and {steps!r}"
            )
        self.table: Table | None = None
        """The latest that the critic was fitted to."""
        self._left, self._scale, self._options = diffusions, number(scale, "scale"), options
        self._regress = partial(fit_critic, steps=steps, stretch=stretch)
        check_options(options, run)

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self._status = self._flush().status()
        self._used_goals = 0 if self._inherits else self._status.goals
        # A new run knows nothing of its rewards, so look again after the first rollout.
        self._due = 0 if self._status.goals > self._used_goals else self.num_timesteps + 1

    def _on_step(self) -> bool:
        if self._left and self._status.profile.is_gain(*self._record()).any():
            self._due = 0
        return True

    def _on_rollout_start(self) -> None:
        if not self._left or self.num_timesteps < self._due:
            return
        run = self._flush()
        status = run.status()
        if status.goals > self._used_goals:
            self.table, self._left = self._diffuse(run), self._left - 1
            self._guide = self.table.info.signal, self.num_timesteps
            self.logger.record("davf/critic_error", self._fit(self.table))
        self._status, self._used_goals = status, status.goals
        self._due = self.num_timesteps + _HELD_STEPS

    def _diffuse(self, run: Run) -> Table:
        try:
            return run.diffuse(**self._options)
        except (NotFound, Unavailable):  # Another server may have taken over, without this job.
            return run.diffuse(**self._options)

    def _fit(self, table: Table) -> float:
        policy, normaliser, scale = self._policy, self._normaliser, self._scale
        if normaliser and normaliser.norm_reward:
            scale /= float(np.sqrt(normaliser.ret_rms.var + normaliser.epsilon))
        own = torch.nn.ModuleList([policy.mlp_extractor.value_net, policy.value_net])
        if not policy.share_features_extractor:
            own.append(policy.vf_features_extractor)
        adam = torch.optim.Adam(own.parameters())
        return self._regress(policy.predict_values, table, adam, scale=scale, encode=self._as_input)
