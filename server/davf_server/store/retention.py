"""Which tables and episode records a long run keeps."""

from collections.abc import Sequence
from typing import NamedTuple

RECENT_TABLES = 16
KEPT_SERIES = 64
KEPT_DIFFUSIONS = 1000


class KeptTable(NamedTuple):
    """A stored table."""

    version: int
    series: str
    size: int
    diffusion: int


def surplus_tables(tables: Sequence[KeptTable], budget: int) -> list[KeptTable]:
    """Return those of a run's tables, listed oldest first, that can go.

    The newest stay, and so does the latest of each set of options. Of the rest, half as many
    stay with each doubling of age, so that the whole run can still be played back. Over
    `budget` bytes more go, the oldest first, but never the very latest.
    """
    latest = tables[-1].version
    heads = set(sorted({table.series: table.version for table in tables}.values())[-KEPT_SERIES:])
    surplus: list[KeptTable] = []
    kept: list[KeptTable] = []
    for table in tables[:-1]:
        step = table.version - 1
        spaced = not step or latest - table.version < RECENT_TABLES * (step & -step)
        (kept if spaced or table.version in heads else surplus).append(table)
    excess = sum(table.size for table in kept) - budget
    if excess > 0:
        for table in sorted(kept, key=lambda table: table.version in heads):
            if excess > 0:
                surplus.append(table)
                excess -= table.size
    return surplus


def stride_for(count: int, wanted: int) -> int:
    """Return the least power of two that thins `count` items to `wanted` or fewer.

    Each such stride keeps a subset of what the one before it kept.
    """
    return 1 << max(0, -(-count // max(1, wanted)) - 1).bit_length()
