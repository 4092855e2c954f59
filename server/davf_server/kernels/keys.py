"""Numbers distinct rows in the order in which they are first seen."""

import secrets

import numpy as np
from numpy.typing import NDArray

from davf.arrays import AnyArray
from davf_server.kernels.compiled import AHEAD, inlined, kernel, prefetch

_Words = NDArray[np.uint64]
_Ids = NDArray[np.int32]

_SALT = np.uint64(secrets.randbits(64))  # So that nobody can choose rows that collide.


class KeyIndex:
    """A hash table over rows of `row_bytes` bytes, filled a whole array at a time."""

    def __init__(self, row_bytes: int) -> None:
        self._row_bytes = row_bytes
        self._keys = np.empty((0, -(-row_bytes // 8)), np.uint64)
        self._slots = np.full(1, -1, np.int32)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, rows: AnyArray) -> _Ids:
        """Return each row's id, giving the next free one to a row that is new."""
        words = self._words(rows)
        ids = np.empty(len(words), np.int32)
        done = 0
        while True:
            added, self._count = _probe(
                words[done:], ids[done:], self._keys, self._slots, self._count, _SALT, True
            )
            done += added
            if done == len(words):
                return ids
            self._grow()

    def find(self, rows: AnyArray) -> _Ids:
        """Return each row's id, or -1 for a row that is new."""
        ids = np.empty(len(rows), np.int32)
        _probe(self._words(rows), ids, self._keys, self._slots, self._count, _SALT, False)
        return ids

    def rows(self, dtype: np.dtype[np.generic]) -> AnyArray:
        """Return a view of the rows by id. Later additions leave it as it is."""
        return self._keys[: self._count].view(dtype)[:, : self._row_bytes // dtype.itemsize]

    def _words(self, rows: AnyArray) -> _Words:
        if rows.flags.carray and not self._row_bytes % 8:
            return rows.view(np.uint64)
        words = np.zeros((len(rows), self._keys.shape[1]), np.uint64)
        words.view(rows.dtype)[:, : rows.shape[1]] = rows
        return words

    def _grow(self) -> None:
        old, capacity = self._keys, max(16, 2 * len(self._keys))
        keys = np.empty((capacity, old.shape[1]), np.uint64)
        slots = np.full(4 * capacity, -1, np.int32)
        _probe(old, np.empty(len(old), np.int32), keys, slots, 0, _SALT, True)
        self._keys, self._slots = keys, slots


def number(rows: AnyArray) -> _Ids:
    """Return an id for each row, equal where their bytes are."""
    return KeyIndex(rows.shape[1] * rows.itemsize).add(rows)


@kernel
def _probe(
    words: _Words, ids: _Ids, keys: _Words, slots: _Ids, count: int, salt: np.uint64, insert: bool
) -> tuple[int, int]:
    """Fill `ids` by linear probing. Return how far it got before `keys` filled, and the count."""
    table, width = (keys, slots, count), words.shape[1]
    if width == 1:  # The usual widths are compiled apart, without their inner loops.
        return _probe_at(1, words, ids, table, salt, insert)
    if width == 2:
        return _probe_at(2, words, ids, table, salt, insert)
    return _probe_at(width, words, ids, table, salt, insert)


@inlined
def _probe_at(
    width: int,
    words: _Words,
    ids: _Ids,
    table: tuple[_Words, _Ids, int],
    salt: np.uint64,
    insert: bool,
) -> tuple[int, int]:
    keys, slots, count = table
    mask, rows = np.uint32(len(slots) - 1), len(words)
    for row in range(rows):  # Until a row has its id, `ids` holds its first slot.
        code = salt
        for column in range(width):
            code = (code ^ words[row, column]) * np.uint64(0x9E3779B97F4A7C15)
            code ^= code >> np.uint64(32)
        ids[row] = (code * np.uint64(0xD6E8FEB86659FD93)) >> np.uint64(32) & mask
    for row in range(rows):
        if row + 2 * AHEAD < rows:
            prefetch(slots, ids[row + 2 * AHEAD])
            prefetch(keys, slots[np.uint32(ids[row + AHEAD])] * width)
        slot = np.uint32(ids[row])
        found = slots[slot]
        while found >= 0:
            differ = np.uint64(0)
            for column in range(width):
                differ |= keys[np.uint32(found), column] ^ words[row, column]
            if not differ:
                break
            slot = np.uint32(slot + 1) & mask
            found = slots[slot]
        if found < 0 and insert:
            if count == len(keys):
                return row, count
            for column in range(width):
                keys[count, column] = words[row, column]
            slots[slot] = count
            found = slots[slot]
            count += 1
        ids[row] = found
    return rows, count
