"""Checked transitions, and the temporary file that holds them until all are known to be good."""

import hashlib
import os
import tempfile
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from davf.arrays import AnyArray, Bools, Floats, Ints
from davf.errors import LimitExceeded

_HASHED_CELLS = 1 << 15  # Larger blocks leave the cache, and each takes fresh pages.


class Rows(NamedTuple):
    """Consecutive rows of a log, as columns."""

    episodes: Ints
    observations: AnyArray
    actions: AnyArray
    rewards: Floats
    next_observations: AnyArray
    terminated: Bools
    truncated: Bools
    goes_on: Bools
    """Marks a termination that the trajectory went on from, so that the next row is no start."""

    @classmethod
    def join(cls, parts: Sequence[Sequence[AnyArray]]) -> "Rows":
        """Return the rows of several parts, one after another."""
        return cls._make(np.concatenate(column) for column in zip(*parts, strict=True))

    def take(self, rows: Ints) -> "Rows":
        """Return the rows of these numbers."""
        return Rows._make(column.take(rows, axis=0) for column in self)


class _Column(NamedTuple):
    offset: int
    row: np.dtype[Any]


class Spool:
    """A whole log on disk. What is stored is then what was checked, even if the file changes."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  (`close` closes it.)
        self._chunks: list[list[_Column]] = []
        self._starts = [0]
        self._hashes = [hashlib.sha256()]
        """Of all the rows before each of `_starts`."""

    def __len__(self) -> int:
        return self._starts[-1]

    def append(self, rows: Rows) -> None:
        """Add rows at the end."""
        self._starts.append(len(self) + len(rows.rewards))
        self._chunks.append([self._write(column) for column in rows])
        self._hashes.append(_hashed(self._hashes[-1], rows))

    def read(self, start: int, stop: int) -> Rows:
        """Return the rows from `start` up to `stop`."""
        parts = []
        for chunk in range(bisect_right(self._starts, start) - 1, len(self._chunks)):
            first = self._starts[chunk]
            if first >= stop:
                break
            wanted = range(self._starts[chunk + 1] - first)[max(0, start - first) : stop - first]
            parts.append([self._read(column, wanted) for column in self._chunks[chunk]])
        return Rows.join(parts)

    def digest(self, length: int) -> str:
        """Return a digest of the first so many rows.

        It depends on the rows alone: not on the file's format, nor on how it was cut into chunks.
        """
        chunk = bisect_right(self._starts, length) - 1
        start, running = self._starts[chunk], self._hashes[chunk]
        if start < length:
            running = _hashed(running, self.read(start, length))
        return running.hexdigest()[:32]

    def close(self) -> None:
        """Free the disk."""
        self._file.close()

    def _write(self, column: AnyArray) -> _Column:
        offset = self._file.seek(0, os.SEEK_END)
        try:
            self._file.write(column.tobytes())
        except OSError as error:
            raise LimitExceeded(
                f"cannot keep the checked rows in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room"
            ) from None
        return _Column(offset, np.dtype((column.dtype, column.shape[1:])))

    def _read(self, column: _Column, rows: range) -> AnyArray:
        self._file.seek(column.offset + rows.start * column.row.itemsize)
        return np.frombuffer(self._file.read(len(rows) * column.row.itemsize), column.row)


def _hashed(before: Any, rows: Rows) -> Any:
    """Return a copy of a hash that has taken in more rows."""
    *told, _goes_on = rows
    after, step = before.copy(), max(1, _HASHED_CELLS // sum(column[:1].size for column in told))
    for start in range(0, len(rows.rewards), step):
        codes = np.column_stack([_codes(column[start : start + step]) for column in told])
        after.update(np.ascontiguousarray(codes))
    return after


def _codes(numbers: AnyArray) -> Ints:
    """Code whole numbers as they are, and the rest as float32, which every format preserves."""
    if numbers.dtype.kind != "f":
        return numbers.astype(np.int64)
    with np.errstate(over="ignore", invalid="ignore"):
        whole = numbers.astype(np.int64)
        rounded = numbers.astype(np.float32).astype(np.float64)
    return np.where(whole == numbers, whole, rounded.view(np.int64))
