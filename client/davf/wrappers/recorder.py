"""Records the episodes of one environment, whether it stands alone or in a vector."""

import math
from typing import Any

from davf.errors import InvalidInput
from davf.table.follower import Follower
from davf.wrappers.feed import Feed
from davf.wrappers.values import fitted, number, success_in
from davf.writer import Writer

Step = tuple[Any, Any, Any, Any, Any]
"""As an environment returns it."""


class Recorder:
    """Writes every step to a feed's run, and waits for the server rather than lose one."""

    follower: Follower | None = None
    """Gives the open episode's potentials, if its rewards are shaped."""

    def __init__(self, feed: Feed, **settings: Any) -> None:
        """`settings` are the writer's."""
        self.feed = feed
        self.in_episode = False
        self._settings = settings
        self._writer: Writer | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy takes up recording at its next reset."""
        return {**vars(self), "in_episode": False, "_writer": None}

    def reset(self, observation: Any) -> None:
        """Begin an episode."""
        self._write_reset(self._see(observation))
        self.in_episode = True

    def step(self, action: Any, step: Step) -> float:
        """Record a step of the open episode, and return the reward to pass on."""
        observation, reward, terminated, truncated, info = step
        paid = number(reward, "a reward")
        self._write(action, paid, self._see(observation), terminated, truncated, success_in(info))
        self.in_episode = not (terminated or truncated)
        return paid

    @property
    def writer(self) -> Writer | None:
        """The one that records the open episode, if any does."""
        return self._writer

    @property
    def leeway(self) -> float:
        """How many uneventful steps it may take in a batch, before it must take one alone."""
        return math.inf

    def pass_on(self, reward: float, potential: float) -> float:
        """Return the reward for the learner, of a step that a batch has recorded."""
        return reward

    def flush(self) -> None:
        """Block until every step so far is durable."""
        if self._writer is not None:
            self._writer.flush()

    def close(self) -> None:
        """Flush, unless the run is about to end with its server."""
        writer, self._writer, self.in_episode = self._writer, None, False
        if writer is not None and not self.feed.temporary:
            writer.close()

    def _see(self, observation: Any) -> Any:
        return observation if self.feed.observe is None else self.feed.observe(observation)

    def _write_reset(self, seen: Any) -> None:
        self._writer = self._writer or self.feed.writer(seen, **self._settings)
        self._writer.reset(fitted(self._writer.run.observation_space, seen))

    def _write(self, action: Any, reward: float, seen: Any, *flags: Any) -> None:
        assert self._writer is not None
        if self.feed.siblings:
            self.feed.begin()
        try:
            self._writer.step(action, reward, seen, *flags)
        except InvalidInput:  # Gaussian policies overstep their bounds, and so do simulators.
            run = self._writer.run
            action, seen = fitted(run.action_space, action), fitted(run.observation_space, seen)
            self._writer.step(action, reward, seen, *flags)
