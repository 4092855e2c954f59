"""Checked transitions, and the temporary file that holds them until all are known to be good."""

import hashlib
import os
import tempfile
from bisect import bisect_right
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from davf.arrays import AnyArray, Bools, Floats, Ints
from davf.errors import LimitExceeded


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

    def __len__(self) -> int:
        return self._starts[-1]

    def append(self, rows: Rows) -> None:
        """Add rows at the end."""
        self._starts.append(len(self) + len(rows.rewards))
        self._chunks.append([self._write(column) for column in rows])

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

    def digests(self, lengths: Collection[int]) -> dict[int, str]:
        """Return a digest of the first so many rows, for each of `lengths`, in one pass.

        It depends on the rows alone: not on the file's format, nor on how it was cut into chunks.
        """
        running, digests = hashlib.sha256(), {}
        waiting = sorted(lengths, reverse=True)
        for start, stop in zip(self._starts, self._starts[1:], strict=False):
            *told, _goes_on = self.read(start, stop)
            codes = np.column_stack([_codes(column) for column in told])
            codes, hashed = np.ascontiguousarray(codes), 0
            while waiting and waiting[-1] <= stop:
                length = waiting.pop()
                running.update(codes[hashed : length - start].data)
                digests[length], hashed = running.hexdigest()[:32], length - start
            running.update(codes[hashed:].tobytes())
        return digests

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


def _codes(numbers: AnyArray) -> Ints:
    """Code whole numbers as they are, and the rest as float32, which every format preserves."""
    if numbers.dtype.kind != "f":
        return numbers.astype(np.int64)
    with np.errstate(over="ignore", invalid="ignore"):
        whole = numbers.astype(np.int64)
        rounded = numbers.astype(np.float32).astype(np.float64)
    return np.where(whole == numbers, whole, rounded.view(np.int64))
