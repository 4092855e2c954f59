"""Follows a log's episodes, whose rows may be interleaved and need not chain."""

from typing import NamedTuple

import numpy as np

from davf.arrays import AnyArray, Bools, Ints
from davf.data.rows import Rows
from davf.errors import LimitExceeded
from davf.v1.run_pb2 import ENDING_TERMINATED, ENDING_TRUNCATED, ENDING_UNSPECIFIED, Piece

UNFLAGGED_EPISODES = 2_000_000
"""How many episodes of one log may lack an end flag. Each is held in memory."""


class Batch(NamedTuple):
    """The arguments of `Writer.add_batch`."""

    observations: AnyArray
    actions: AnyArray
    rewards: AnyArray
    pieces: list[Piece]


class Census:
    """The first pass: counts episodes and gaps, and finds the episodes that end with no flag."""

    def __init__(self) -> None:
        self.flagged = 0
        self.gaps = 0
        """Rows that do not begin where their episode's row before ended."""
        self._rows = 0
        self._open: dict[int, tuple[int, int]] = {}  # By id: the last row, and where it ended.

    @property
    def unflagged(self) -> Ints:
        """The last rows of episodes that are neither terminated nor truncated, in order."""
        return np.sort(np.fromiter((row for row, _ in self._open.values()), np.int64))

    def add(self, rows: Rows) -> None:
        """Take in the next rows."""
        ended = rows.terminated | rows.truncated
        order, new_id, gap = _by_episode(rows, ended)
        firsts, lasts = order[new_id], order[np.roll(new_id, -1)]
        for row, key in zip(firsts.tolist(), rows.episodes[firsts].tolist(), strict=True):
            if before := self._open.pop(key, None):
                self.gaps += before[1] != _fingerprint(rows.observations[row])
        lasts = lasts[~ended[lasts]]
        for row, key in zip(lasts.tolist(), rows.episodes[lasts].tolist(), strict=True):
            self._open[key] = self._rows + row, _fingerprint(rows.next_observations[row])
        if len(self._open) > UNFLAGGED_EPISODES:
            raise LimitExceeded(
                f"more than {UNFLAGGED_EPISODES:,} episodes have no end flag. Check the episode "
                "column, or set truncated on each episode's last row"
            )
        self.flagged += int(ended.sum())
        self.gaps += int(gap.sum())
        self._rows += len(order)


class Cutter:
    """The second pass: cuts rows into pieces, each a stretch of one episode whose rows chain."""

    def __init__(self, unflagged: Ints) -> None:
        self._unflagged = unflagged
        self._rows = 0
        self._open: dict[int, tuple[str, int, float]] = {}  # By id: name, steps, last reward.

    def cut(self, rows: Rows) -> Batch:
        """Return the next rows as one batch."""
        count = len(rows.rewards)
        ended = rows.terminated | rows.truncated
        first, last = self._unflagged.searchsorted([self._rows, self._rows + count])
        ended[self._unflagged[first:last] - self._rows] = True
        order, new_id, gap = _by_episode(rows, ended)
        begins = np.flatnonzero(new_id | gap | np.roll(ended[order], 1))
        lengths = np.diff(begins, append=count)

        # Pieces go in the order of their last rows, so that episodes end as they did in the log.
        by_end = order[begins + lengths - 1].argsort()
        begins, lengths = begins[by_end], lengths[by_end]
        offsets = lengths.cumsum() - lengths
        steps = order[np.arange(count) + np.repeat(begins - offsets, lengths)]
        common = np.result_type(rows.observations, rows.next_observations)
        entered = rows.next_observations.take(steps, axis=0).astype(common, copy=False)
        observations = np.insert(entered, offsets, rows.observations[steps[offsets]], axis=0)
        pieces = self._pieces(rows, steps[offsets + lengths - 1], lengths, ended)
        self._rows += count
        return Batch(observations, rows.actions.take(steps, axis=0), rows.rewards[steps], pieces)

    def _pieces(self, rows: Rows, lasts: Ints, lengths: Ints, ended: Bools) -> list[Piece]:
        endings = np.select(
            [rows.terminated[lasts], ended[lasts]],
            [ENDING_TERMINATED, ENDING_TRUNCATED],
            ENDING_UNSPECIFIED,
        )
        columns = (rows.episodes[lasts], lasts + self._rows, lengths, rows.rewards[lasts], endings)
        lists = (column.tolist() for column in (*columns, rows.goes_on[lasts]))
        pieces = []
        for key, row, steps, reward, ending, goes_on in zip(*lists, strict=True):
            # A row's number makes the name, since a log may use an id again once it has ended.
            name, done, before = self._open.pop(key, (str(row), 0, 0.0))
            pieces.append(
                Piece(
                    episode=name,
                    first_step=done,
                    steps=steps,
                    previous_reward=before,
                    ending=ending,
                )
            )
            if goes_on or not ending:
                self._open[key] = name, done + steps, reward
        return pieces


def _by_episode(rows: Rows, ended: Bools) -> tuple[Ints, Bools, Bools]:
    """Order rows by id. In that order, mark each id's first row, and each row after a gap."""
    order = rows.episodes.argsort(kind="stable")
    earlier, later = order[:-1], order[1:]
    same_id = rows.episodes[earlier] == rows.episodes[later]
    jumps = rows.next_observations.take(earlier, axis=0) != rows.observations.take(later, axis=0)
    gap = same_id & ~ended[earlier] & np.asfortranarray(jumps).any(axis=1)
    return order, np.append(True, ~same_id), np.append(False, gap)


def _fingerprint(observation: AnyArray) -> int:
    return hash((observation.astype(np.float64) + 0.0).tobytes())  # -0.0 + 0.0 is 0.0
