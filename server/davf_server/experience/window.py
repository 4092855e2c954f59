"""The bounded stock of transitions that landmarks and radius graphs are built from."""

from dataclasses import replace

import numpy as np

from davf.arrays import Bools
from davf_server.experience.episodes import cut, step_indices
from davf_server.experience.steps import Steps

_ACTION_BYTES = 512 << 20  # Actions that would take more are not kept.
_MAX_PARTS = 1024  # Tiny batches cost more in array headers than in data,
_CUT_APART = 32  # and past this many, cutting each costs more than joining them first.


class Window:
    """At most `capacity` transitions: the latest, with up to half kept for those near a goal."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._parts: list[Steps] = []
        self._held = 0

    def add(self, steps: Steps) -> None:
        """Take in a batch. Evicting only at twice the capacity keeps this cheap."""
        if not len(steps.rewards):
            return
        if steps.actions[:1].nbytes * self.capacity > _ACTION_BYTES:
            steps = steps.indexed()
        if self._parts and self._parts[-1].actions.ndim < steps.actions.ndim:
            self._parts = [_unknown_actions(part, steps.actions.shape[1]) for part in self._parts]
        self._parts.append(steps.select(steps.lengths > 0))
        self._held += len(steps.rewards)
        if self._held > 2 * self.capacity:
            self._evict()
        self._join(_MAX_PARTS)

    absorb = add

    def snapshot(self) -> Steps:
        """Return the pieces, of which there must be some, in order of arrival."""
        if self._held > self.capacity:
            self._evict()
        self._join(1)
        return self._parts[0]

    def forget_goals(self) -> None:
        """Count no step so far as a goal."""
        self._parts = [replace(part, goals=np.zeros_like(part.goals)) for part in self._parts]

    def _join(self, most_parts: int) -> None:
        if len(self._parts) > most_parts:
            self._parts = [Steps.concatenate(self._parts)]

    def _evict(self) -> None:
        """Come down to the capacity. Most parts stay or go whole, and so are not copied."""
        self._join(_CUT_APART)
        parts = self._parts
        outline = Steps.concatenate([replace(p, observations=p.observations[:0]) for p in parts])
        ends = np.cumsum([len(part.rewards) for part in parts])
        masks = zip(parts, np.split(self._worth_keeping(outline), ends[:-1]), strict=True)
        self._parts = [p if keep.all() else cut(p, keep) for p, keep in masks if keep.any()]
        self._held = self.capacity

    def _worth_keeping(self, steps: Steps) -> Bools:
        keep = np.zeros(len(steps.rewards), bool)
        reserved = np.flatnonzero(_near_goal(steps, self.capacity // 4))
        reserved = reserved[::-1][: self.capacity // 2]
        keep[reserved] = True
        keep[np.flatnonzero(~keep)[len(reserved) - self.capacity :]] = True
        return keep


def _unknown_actions(steps: Steps, width: int) -> Steps:
    """Stores of format 4 and before hold 0 in place of each action that cannot be listed."""
    return replace(steps, actions=np.full((len(steps.rewards), width), np.nan, np.float32))


def _near_goal(steps: Steps, reach: int) -> Bools:
    """Mark the steps that have a goal within `reach` steps in their episode."""
    # Lay the episodes out on one line, too far apart for a goal to reach from one to the next.
    _, ranks = np.unique(steps.episodes, return_inverse=True)
    indices = step_indices(steps)
    places = np.repeat(ranks * (indices.max() + reach + 1.0), steps.lengths) + indices
    goals = np.append(np.sort(places[steps.goals]), np.inf)
    near: Bools = goals[np.searchsorted(goals, places - reach)] <= places + reach
    return near
