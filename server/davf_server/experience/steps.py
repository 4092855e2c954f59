"""Pieces of episodes as checked columns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from davf.arrays import AnyArray, Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Steps:
    """P pieces that hold T steps in all. Each piece has one more observation than steps."""

    observations: AnyArray
    """[T + P, width]"""
    actions: AnyArray
    """[T] Indices into the action space or, where actions cannot be listed, [T, width] rows."""
    rewards: Floats
    """[T]"""
    goals: Bools
    """[T] Whether each step reached a goal, as the run's reward profile judged it."""
    lengths: Ints
    """[P] The steps in each piece."""
    episodes: Ints
    """[P] Equal for pieces of one episode, and rising in the order in which episodes began."""
    first_steps: Ints
    """[P] The index of each piece's first step within its episode."""
    terminated: Bools
    """[P] Whether each piece's last step ends the task."""

    @cached_property
    def offsets(self) -> Ints:
        """[P] Where each piece's steps begin."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def tails(self) -> Ints:
        """[T] The row of `observations` that each step leaves. It enters the next row."""
        pieces = np.repeat(np.arange(len(self.lengths)), self.lengths)
        rows: Ints = pieces + np.arange(len(pieces))
        return rows

    @cached_property
    def start_rows(self) -> Ints:
        """The rows of `observations` at which episodes begin."""
        rows: Ints = (self.offsets + np.arange(len(self.lengths)))[self.first_steps == 0]
        return rows

    @cached_property
    def terminal(self) -> Bools:
        """[T] Whether each step ends the task."""
        terminal = np.zeros(len(self.rewards), bool)
        terminal[(self.offsets + self.lengths - 1)[self.terminated]] = True
        return terminal

    @cached_property
    def goal_pieces(self) -> Ints:
        """The piece that each goal is in."""
        return np.searchsorted(self.offsets, np.flatnonzero(self.goals), "right") - 1

    def indexed(self) -> "Steps":
        """Return the steps as a graph counts them, with 0 for actions that cannot be listed."""
        if self.actions.ndim == 1:
            return self
        return replace(self, actions=np.zeros(len(self.actions), np.int32))

    def select(self, chosen: Bools) -> "Steps":
        """Return the pieces that a mask chooses."""
        if chosen.all():
            return self
        masks = dict.fromkeys(("actions", "rewards", "goals"), np.repeat(chosen, self.lengths))
        masks["observations"] = np.repeat(chosen, self.lengths + 1)
        return Steps(**{name: getattr(self, name)[masks.get(name, chosen)] for name in _COLUMNS})

    @staticmethod
    def concatenate(parts: Sequence["Steps"]) -> "Steps":
        """Return the pieces of all the parts, in order."""
        return Steps(**{c: np.concatenate([getattr(part, c) for part in parts]) for c in _COLUMNS})


_COLUMNS = [field.name for field in fields(Steps)]
