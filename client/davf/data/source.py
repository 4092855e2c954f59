"""What every reader gives: a header, then chunks of cells that are not yet checked."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import Any

from davf.data.columns import Columns
from davf.layout import Layout

CHUNK_CELLS = 1 << 18
"""About how many numbers a reader holds at once."""


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a log."""

    cells: Mapping[int, Any]
    """An Arrow or NumPy array for each position in the header that is used."""
    locate: Callable[[int], str]
    """Says where one of these rows is in the file, such as `line 12`."""
    done: float
    """The share of the file that has been read."""
    environments: int = 1
    """How many environments the rows come from, in turn."""
    place: int | None = None
    """How many rows the file has before these, for a reader that may skip or reorder them."""


@dataclass(frozen=True)
class Source:
    """An open log."""

    columns: Columns
    chunks: Generator[Chunk, None, None]
    delimiter: str = ","
    """What parts the cells, which hints at how numbers are written."""
    layouts: tuple[Layout, Layout] | None = None
    """Of the observations and the actions, if the log declares its spaces."""
    notes: list[str] = field(default_factory=list)
    """What the user should know of how it was read. Reading the chunks may add to it."""


def row_locator(rows_before: int) -> Callable[[int], str]:
    """Return a `Chunk.locate` for files that have no lines."""
    return lambda row: f"row {rows_before + row + 1}"
