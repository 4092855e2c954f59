"""Turns the flags that tools write at an episode's end into terminations and cuts."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from davf.arrays import Bools, Ints
from davf.data.columns import Columns
from davf.errors import InvalidInput

_PATTERN = 3  # Fewer episodes than this may agree by chance.


class Endings(NamedTuple):
    """The fields of `Rows` that say how a row ends."""

    terminated: Bools
    truncated: Bools
    goes_on: Bools


def endings(flags: Mapping[str, Bools], count: int) -> Endings:
    """Combine the flags of `count` rows, which are given by role."""
    never, always = np.zeros(count, bool), np.ones(count, bool)
    terminated = flags.get("terminated", never) | ~flags.get("mask", always)
    truncated = flags.get("truncated", never) | ~flags.get("valid", always)
    if "done" in flags:
        if not flags.keys() & {"terminated", "mask"}:
            terminated = flags["done"] & ~truncated
        truncated |= flags["done"] & ~terminated
    # A mask says where to stop bootstrapping. Where trajectories end is for another flag to say.
    apart = "mask" in flags and flags.keys() & {"truncated", "valid"}
    return Endings(terminated, truncated, terminated & ~truncated if apart else never)


class TimeLimitWatch:
    """Looks for time limits in `terminals` or `dones`, which some tools put there unmarked."""

    def __init__(self, columns: Columns) -> None:
        self._name = columns.unsure
        self._cuts = self._cuts_that_terminate = 0
        self._lengths: Counter[int] = Counter()
        self._open: dict[int, int] = {}

    def add(self, keys: Ints, ends: Endings) -> None:
        """Take in the next rows."""
        if not self._name:
            return
        self._cuts += int(ends.truncated.sum())
        self._cuts_that_terminate += int((ends.truncated & ends.terminated).sum())
        if self._cuts:
            return
        order = keys.argsort(kind="stable")
        keys, ended = keys[order], ends.terminated[order]
        lasts = np.flatnonzero(ended | np.append(keys[1:] != keys[:-1], True))
        stretches = keys[lasts], np.diff(lasts, prepend=-1), ended[lasts]
        for key, steps, end in zip(*(column.tolist() for column in stretches), strict=True):
            steps += self._open.pop(key, 0)
            if end:
                self._lengths[steps] += 1
            else:
                self._open[key] = steps

    def check(self) -> None:
        """Once the whole log has been read, raise if its terminations look like time limits."""
        name, longest = self._name, max(self._lengths, default=0)
        if self._cuts_that_terminate == self._cuts >= _PATTERN:
            raise InvalidInput(
                f"{name} is set at every time limit, so it may mark any episode's end. If so, "
                f"give --column done={name}; if the task ends there, --column terminated={name}"
            )
        at_limit = self._lengths[longest] if longest > 1 and not self._cuts else 0
        if at_limit >= _PATTERN and 2 * at_limit > self._lengths.total():
            raise InvalidInput(
                f"{name} ends {at_limit:,} episodes after exactly {longest:,} steps and none "
                f"later, which looks like a time limit that nothing marks. If so, give --column "
                f"truncated={name}; if the task ends there, --column terminated={name}"
            )
