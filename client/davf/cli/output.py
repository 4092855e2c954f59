"""What a command shows: a result for people and for programs, and progress on the way."""

import time
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple


class Result(NamedTuple):
    """One outcome, told twice."""

    data: Any
    """For `--json`."""
    lines: list[str]


def printable(text: str) -> str:
    r"""Spell out the characters that a terminal would obey, or that would begin a new line.

    >>> print(printable("maze\x1b[2J\n迷路"))
    maze\x1b[2J\n迷路
    """
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def aligned(rows: Sequence[Sequence[object]]) -> list[str]:
    """Lay out rows as columns. A column that holds whole numbers goes to the right."""
    columns = []
    for column in zip(*rows, strict=True):
        cells = [f"{cell:,}" if isinstance(cell, int) else printable(str(cell)) for cell in column]
        widest = max(map(_width, cells))
        pads = (" " * (widest - _width(cell)) for cell in cells)
        right = all(isinstance(cell, int) for cell in column[1:])
        columns.append([p + c if right else c + p for p, c in zip(pads, cells, strict=True)])
    return ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]


def counted(number: int, noun: str) -> str:
    """Return `1 row` or `2,000 rows`."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def ago(moment: float) -> str:
    """Say how long ago a time was; 0 is never."""
    if not moment:
        return "never"
    seconds = max(0, time.time() - moment)
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit} ago"
    return f"{seconds:.0f} s ago"


@contextmanager
def progress_bars() -> Iterator[Callable[[str, float], None]]:
    """Yield a function from a stage and its share done to a bar, if stderr is a terminal."""
    from tqdm import tqdm

    bars: dict[str, Any] = {}
    shape = "{desc} {percentage:3.0f}% {bar} {elapsed}"

    def show(stage: str, done: float) -> None:
        if stage not in bars:
            shown.close()
            bar = tqdm(desc=stage, total=1, bar_format=shape, miniters=0, leave=False, disable=None)
            bars[stage] = shown.enter_context(bar)
        bars[stage].update(done - bars[stage].n)

    with ExitStack() as shown:
        yield show


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)
