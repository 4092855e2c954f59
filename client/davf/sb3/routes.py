"""Imitating a run's routes, as a callback."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np
import torch

from davf.errors import InvalidInput
from davf.routes import Routes
from davf.run import Run
from davf.sb3.likelihood import log_likelihood
from davf.sb3.recording import RecordingCallback
from davf.wrappers.feed import check_options
from davf.wrappers.values import number

_BATCH = 256
_SHORTEST_GAP = 1024  # Rollouts may be a few steps long, and so few change no route.


class FollowRoutes(RecordingCallback):
    """Records what PPO or A2C does, and has its policy imitate the run's routes between rollouts.

    It does less of that as the learner catches up with them, and none if rewards are dense.
    Rewards are not changed. Unlike shaping, imitation has no guarantee of keeping the best policy.

    Args:
        run: Where to record. Default: a new run at `$DAVF_ADDRESS`, else on a private server.
        name, group, config: As for `davf.wrappers.ShapeReward`. A named run's routes count at once.
        reuse: How many steps of routes are imitated for each step played, at the most.
        learning_rate: Of the Adam that imitates. It is apart from the learner's own.
    """

    def __init__(
        self,
        run: Run | None = None,
        *,
        name: str | None = None,
        group: str | None = None,
        config: Mapping[str, Any] | None = None,
        reuse: float = 2.5,
        learning_rate: float = 1.5e-3,
    ) -> None:
        super().__init__(run, name=name, group=group, config=config)
        check_options({}, run)
        self._reuse = number(reuse, "reuse")
        self._learning_rate = number(learning_rate, "learning_rate")
        if not (0 < self._reuse < np.inf and 0 < self._learning_rate < np.inf):
            raise InvalidInput(
                f"reuse and learning_rate must be above 0; got {reuse!r} and {learning_rate!r}"
            )
        self.routes: Routes | None = None
        """The latest that were fetched."""
        self._coming: Future[Routes] | None = None
        self._played = 0

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self._adam = torch.optim.Adam(self._policy.parameters(), self._learning_rate, fused=True)
        # Its own, so that the learner draws just what it would have drawn alone.
        self._random = np.random.default_rng([self.model.seed or 0, self.num_timesteps])
        if self._inherits:
            self._played = max(_SHORTEST_GAP, vars(self.model)["n_steps"] * self.model.n_envs)

    def _on_step(self) -> bool:
        self._played += len(self._record()[0])
        return True

    def _on_rollout_end(self) -> None:
        """The server finds the routes while the learner updates."""
        super()._on_rollout_end()
        if self._played >= _SHORTEST_GAP:
            thread = ThreadPoolExecutor(1, "davf-routes")
            self._coming = thread.submit(self._flush().routes)
            thread.shutdown(wait=False)

    def _on_training_end(self) -> None:
        if coming := self._coming:
            self._coming = None
            wait([coming])
        super()._on_training_end()

    def _on_rollout_start(self) -> None:
        """Any later, and the rollout would be from another policy than the one it updates."""
        if self._played < _SHORTEST_GAP:
            return
        coming, self._coming = self._coming, None
        self.routes = routes = coming.result() if coming else self._flush().routes()
        for _ in range(round(routes.lead * self._reuse * self._played / _BATCH)):
            self._imitate(routes)
        self._played = 0
        self._guide = "reward" if routes.reached.any() else "novelty", self.num_timesteps
        self.logger.record("davf/lead", routes.lead)

    def _imitate(self, routes: Routes) -> None:
        observations, actions = routes.sample(_BATCH, self._random)
        loss = -log_likelihood(self._policy, self._as_input(observations), actions).mean()
        self._adam.zero_grad()
        torch.autograd.backward(loss)
        self._adam.step()
