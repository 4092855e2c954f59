"""Partial sorting in place, of keys and their items together, for use inside compiled loops."""

import numpy as np

from davf.arrays import Floats, Ints
from davf_server.diffusion.compiled import kernel


@kernel
def select(keys: Floats, items: Ints, rank: int) -> float:
    """Reorder keys and their items so that the smallest come first, and return `keys[rank]`."""
    start, end, turn = 0, len(keys), 1
    while True:
        # A pseudo-random pivot, since trajectories are often sorted or periodic.
        turn = (turn * 1103515245 + 12345) % 2**31
        pivot: float = keys[start + (turn * (end - start) >> 31)]
        below = _partition(keys, items, start, end, pivot, False)
        if rank < below:
            end = below
        elif below > start:
            start = below
        else:
            start = _partition(keys, items, start, end, pivot, True)
            if rank < start:
                return pivot


@kernel
def _partition(keys: Floats, items: Ints, start: int, end: int, pivot: float, ties: bool) -> int:
    """Move the keys below the pivot to the front, without a branch, and return where they end."""
    front = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(end)):
        key, item = keys[i], items[i]
        keys[i], items[i] = keys[front], items[front]
        keys[front], items[front] = key, item
        front += np.uint64(key <= pivot if ties else key < pivot)
    return int(np.int64(front))
