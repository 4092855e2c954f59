"""A run's latest steps just as they came, which routes are made from."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from davf.arrays import AnyArray, Ints
from davf_server.experience.episodes import cut
from davf_server.experience.steps import Steps

GLIMPSE = 8192
"""Enough of the latest steps to tell what kind of task this is."""

_STEPS, _BYTES = 65_536, 48 << 20
_TINY, _JOINED = 256, 64  # So many parts of so few numbers are joined, to save their headers.


@dataclass(frozen=True, eq=False)
class Recent:
    """A trail at one moment."""

    steps: Steps
    latest: Ints
    """The episodes that are here for being recent, and not for their goals."""
    open: Ints
    """The episodes that have not ended."""


class Trail:
    """The latest steps, and before them up to half as many of episodes that reached a goal.

    Unlike a window, it only ever moves whole batches.
    """

    def __init__(self, step_bytes: int, window: int) -> None:
        """A run that has a `window` keeps no more of its latest steps here than there."""
        self._capacity = min(window or _STEPS, _STEPS, _BYTES // step_bytes)
        self.clear()

    def clear(self) -> None:
        """Forget everything."""
        self._latest, self._won = _Queue(self._capacity), _Queue(self._capacity // 2)

    def add(self, steps: Steps) -> None:
        """Take in a batch."""
        if not len(steps.rewards):
            return
        if old := self._latest.push(steps.select(steps.lengths > 0)):
            winners = np.concatenate(
                [p.episodes[p.goal_pieces] for p in (*old, *self._latest.parts)]
            )
            for part in old:
                if (won := np.isin(part.episodes, winners)).any():
                    self._won.push(part.select(won))

    def forget_goals(self) -> None:
        """Count no step so far as a goal."""
        parts = self._latest.parts
        self.clear()
        for part in parts:
            self._latest.push(replace(part, goals=np.zeros_like(part.goals)))

    def snapshot(self, open_episodes: Sequence[int], most: int | None) -> Recent | None:
        """Return the whole trail or the latest `most` steps, or None if there are none."""
        if not (latest := self._latest.last(most or self._capacity)):
            return None
        won = [] if most else self._won.last(self._won.capacity)
        episodes = np.concatenate([part.episodes for part in latest])
        return Recent(Steps.concatenate(won + latest), episodes, np.array(open_episodes, int))

    def arrays(self) -> dict[str, AnyArray]:
        """Return the trail as arrays named `latest/column` and `won/column`."""
        arrays: dict[str, AnyArray] = {}
        for name, queue in (("latest", self._latest), ("won", self._won)):
            if queue.parts:
                held = Steps.concatenate(queue.last(queue.capacity))
                arrays |= {f"{name}/{f.name}": getattr(held, f.name) for f in fields(held)}
        return arrays

    def restore(self, arrays: dict[str, AnyArray]) -> None:
        """Undo `arrays`, taking those that are the trail's out of the mapping."""
        for name, queue in (("latest", self._latest), ("won", self._won)):
            if f"{name}/rewards" in arrays:
                queue.push(Steps(*(arrays.pop(f"{name}/{f.name}") for f in fields(Steps))))


class _Queue:
    """Parts that hold the latest `capacity` steps, and a few more."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.parts: deque[Steps] = deque()
        self._held = self._tiny = 0

    def push(self, steps: Steps) -> list[Steps]:
        """Add a part, and return those that it pushes out."""
        self.parts.append(steps)
        self._held += len(steps.rewards)
        self._tiny = self._tiny + 1 if steps.observations.size < _TINY else 0
        if self._tiny == _JOINED:
            tiny = [self.parts.pop() for _ in range(min(_JOINED, len(self.parts)))]
            self.parts.append(Steps.concatenate(tiny[::-1]))
            self._tiny = 0
        old = []
        while self._held - len(self.parts[0].rewards) >= self.capacity:
            old.append(self.parts.popleft())
            self._held -= len(old[-1].rewards)
        return old

    def last(self, count: int) -> list[Steps]:
        """Return the parts of the latest steps, oldest first."""
        chosen = []
        for part in reversed(self.parts):
            if (surplus := len(part.rewards) - count) > 0:
                part = cut(part, np.arange(len(part.rewards)) >= surplus)
            chosen.append(part)
            if not (count := count - len(part.rewards)):
                break
        return chosen[::-1]
