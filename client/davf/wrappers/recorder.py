"""Records the episodes of one environment, whether it stands alone or in a vector."""

from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from davf.errors import DavfError, InvalidInput
from davf.wrappers.source import Source
from davf.writer import Writer


class Recorder:
    """Writes every step to the source's run, and waits for the server rather than lose one."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.in_episode = False
        self._writer: Writer | None = None
        self._stepped = False

    def __getstate__(self) -> dict[str, Any]:
        """A copy takes up recording at its next reset."""
        return {**vars(self), "in_episode": False, "_writer": None}

    def reset(self, observation: Any) -> None:
        """Begin an episode."""
        seen = self._see(observation)
        self._writer = self._writer or self.source.open(seen).writer()
        self._writer.reset(seen)
        self.in_episode = True

    def step(
        self, action: Any, reward: Any, observation: Any, terminated: bool, truncated: bool
    ) -> float:
        """Record a step of the open episode, and return the reward to pass on."""
        self._write(action, reward, self._see(observation), terminated, truncated)
        self.in_episode = not (terminated or truncated)
        return float(reward)

    def flush(self) -> None:
        """Block until every step so far is durable."""
        if self._writer is not None:
            self._writer.flush()

    def close(self) -> None:
        """Flush, unless the run is about to end with its server."""
        writer, self._writer, self.in_episode = self._writer, None, False
        if writer is not None and self.source.temporary:
            with suppress(DavfError):
                writer.close(0)
        elif writer is not None:
            writer.close()

    def _see(self, observation: Any) -> Any:
        return observation if self.source.observe is None else self.source.observe(observation)

    def _write(
        self, action: Any, reward: Any, seen: Any, terminated: bool, truncated: bool
    ) -> None:
        assert self._writer is not None
        if not self._stepped:
            self._stepped = True
            self.source.begin()
        try:
            self._writer.step(action, reward, seen, terminated, truncated)
        except InvalidInput:
            # Gaussian policies overstep their bounds and count on the environment to clip.
            space = self._writer.run.action_space
            if not isinstance(space, spaces.Box) or np.size(action) != space.low.size:
                raise
            clipped = np.clip(np.reshape(action, space.shape), space.low, space.high)
            self._writer.step(clipped, reward, seen, terminated, truncated)
