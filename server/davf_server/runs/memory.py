"""Keeps the runs that are in memory within a budget. Only the keeper's thread calls it."""

import sys
import time
from collections import OrderedDict, deque
from typing import Protocol

import numpy as np
import structlog

from davf.errors import LimitExceeded

_CLEARED_SHARE = 7 / 8  # Making a little more room than is needed spares the next batches.

log = structlog.get_logger()


class Resident(Protocol):
    """Something that can leave memory at any time, and come back from the store."""

    name: str

    def weigh(self) -> int:
        """Measure the bytes that it takes."""

    def unload(self) -> None:
        """Let go of them."""


class Memory:
    """The residents, with the one that has gone longest unused first."""

    def __init__(self, budget: int, idle_seconds: float) -> None:
        self.budget, self.idle_seconds = budget, idle_seconds
        self._held: OrderedDict[Resident, tuple[int, float]] = OrderedDict()
        """Each one's weight, or a guess that errs upwards, and when it was last used."""
        self._total = 0

    def hold(self, resident: Resident, weight: int) -> None:
        """Note that a resident is in use and what it weighs. Others leave, if they have to."""
        self.forget(resident)
        if self._total + weight > self.budget:
            self._held = OrderedDict((r, (r.weigh(), used)) for r, (_, used) in self._held.items())
            self._total = sum(weight for weight, _ in self._held.values())
            while self._held and self._total + weight > _CLEARED_SHARE * self.budget:
                self._release_oldest()
        self._held[resident] = weight, time.monotonic()
        self._total += weight

    def forget(self, resident: Resident) -> None:
        """Note that a resident holds nothing."""
        self._total -= self._held.pop(resident, (0, 0))[0]

    def release(self, unused_seconds: float) -> None:
        """Have those leave that have not been used for so long."""
        latest = time.monotonic() - unused_seconds
        while self._held and next(iter(self._held.values()))[1] <= latest:
            self._release_oldest()

    def refusal(self, name: str, weight: int, remedy: str) -> LimitExceeded:
        """Return the error for a run that is too heavy even alone."""
        return LimitExceeded(
            f"run {name!r} would take {weight / 2**20:.0f} MiB of the server's memory, and the "
            f"budget for runs is {self.budget >> 20} MiB. {remedy}"
        )

    def _release_oldest(self) -> None:
        resident = next(iter(self._held))
        self.forget(resident)
        resident.unload()
        log.debug("run left memory", run=resident.name)


def deep_size(root: object) -> int:
    """Return the bytes of an object and of all the arrays that it keeps alive."""
    sizes, unseen = dict[int, int](), [root]
    while unseen:
        if id(item := unseen.pop()) in sizes:
            continue
        sizes[id(item)] = sys.getsizeof(item)
        if isinstance(item, np.ndarray):
            unseen.append(item.base)
        elif isinstance(item, list | tuple | deque):
            unseen += item
        elif isinstance(item, dict):
            unseen += item.values()
        elif type(item).__module__.startswith(("davf_server.", "davf.graph")):
            unseen.append(getattr(item, "__dict__", None))
    return sum(sizes.values())
