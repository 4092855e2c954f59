"""Which tables and episode records a long run keeps."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

RECENT_TABLES = 16
OLDER_TABLES = 48
KEPT_SERIES = 64
KEPT_DIFFUSIONS = 1000


class KeptTable(NamedTuple):
    """A stored table."""

    version: int
    series: str
    size: int
    diffusion: int
    edges: int
    digest: int
    """The sum of the checksums of its rows."""


def surplus_tables(tables: Sequence[KeptTable], budget: int) -> list[KeptTable]:
    """Return those of a run's tables, listed oldest first, that can go.

    The newest stay, and so does the latest of each set of options. Of the older ones, those stay
    that best play the run back. Over `budget` bytes more go, but never the very latest.
    """
    heads = set(sorted({table.series: table.version for table in tables}.values())[-KEPT_SERIES:])
    older = [table for table in tables[:-RECENT_TABLES] if table.version not in heads]
    surplus = [table for before, table in pairwise(older) if table.digest == before.digest]
    older = [table for table in older if table not in surplus]
    dullest = _dullest_first(older, tables[-1])
    surplus += [next(dullest) for _ in range(len(older) - OLDER_TABLES)]
    excess = sum(table.size for table in tables[:-1]) - sum(t.size for t in surplus) - budget
    if excess > 0:
        rest = [table for table in tables[:-1] if table not in older and table not in surplus]
        for table in (*dullest, *sorted(rest, key=lambda table: table.version in heads)):
            if excess > 0:
                surplus.append(table)
                excess -= table.size
    return surplus


def _dullest_first(older: Sequence[KeptTable], latest: KeptTable) -> Iterator[KeptTable]:
    """Yield, again and again, the table whose loss leaves the least jump in a playback.

    Values change most while the graph does, and a little with time, so a table's place in the
    playback is its share of all the change in edges plus its share of the versions.
    """
    tables = [*older, latest]
    change = [0, *accumulate(abs(b.edges - a.edges) for a, b in pairwise(tables))]
    places = [
        edges / max(1, change[-1]) + table.version / latest.version
        for edges, table in zip(change, tables, strict=True)
    ]
    while len(tables) > 1:
        jumps = [after - before for before, after in zip(places, places[2:], strict=False)]
        index = 1 + jumps.index(min(jumps)) if jumps else 0
        del places[index]
        yield tables.pop(index)


def stride_for(count: int, wanted: int) -> int:
    """Return the least power of two that thins `count` items to `wanted` or fewer.

    Each such stride keeps a subset of what the one before it kept.
    """
    return 1 << max(0, -(-count // max(1, wanted)) - 1).bit_length()
