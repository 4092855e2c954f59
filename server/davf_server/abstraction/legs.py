"""An episode's own graph. Levels change, so only within one do equal views mean equal states."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from davf.arrays import AnyArray, Bools, Floats, Ints
from davf.table.exact import canonical
from davf.thumbnails import Thumbnails
from davf_server.abstraction.history import explain
from davf_server.abstraction.scales import step_scales
from davf_server.experience.episodes import stitch
from davf_server.experience.trail import Recent
from davf_server.kernels.folding import fold, group, shortest_ways
from davf_server.kernels.keys import number

_LONGEST = 4096  # Of a longer leg, only the end is used.
_LOOKS_BACK = (1, 2, 4, 8)  # Which earlier sights of its observation a visit is compared with.
_SHORT = 16
_PROBES = 32


class Leg(NamedTuple):
    """The steps from an episode's start or last goal, up to its next goal or its end."""

    start: int
    stop: int
    reached: bool
    latest: bool
    """Whether it is in the trail for being recent, and not for its goal."""
    decided: bool
    """Whether it has reached its goal, or its episode has ended."""


class Legs:
    """A trail's episodes, cut at their goals."""

    def __init__(self, trail: Recent, thumbnails: Thumbnails | None, exact: bool) -> None:
        self.steps = stitch(trail.steps)
        self._trail, self._thumbnails, self._exact = trail, thumbnails, exact

    def __iter__(self) -> Iterator[Leg]:
        """Yield the legs, the latest first. What follows an episode's last goal is none."""
        steps = self.steps
        stops = np.union1d(np.flatnonzero(steps.goals) + 1, steps.offsets + steps.lengths)
        starts, reached = np.append(0, stops[:-1]), steps.goals[stops - 1]
        episodes = self.episodes[starts]
        latest, decided = self.latest[starts], reached | ~np.isin(episodes, self._trail.open)
        columns = np.maximum(starts, stops - _LONGEST), stops, reached, latest, decided
        wanted = np.flatnonzero(reached | np.isin(starts, steps.offsets))[::-1]
        return map(Leg, *(column[wanted].tolist() for column in columns))

    @cached_property
    def episodes(self) -> Ints:
        """[T] Each step's episode."""
        return np.repeat(self.steps.episodes, self.steps.lengths)

    @cached_property
    def latest(self) -> Bools:
        """[T] Whether each step is a fair sample, and was not kept for its goal."""
        return np.repeat(np.isin(self.steps.episodes, self._trail.latest), self.steps.lengths)

    @cached_property
    def sights(self) -> Ints:
        """[T + P] A number for each distinct observation, as the graph sees it."""
        return number(canonical(self._rows))

    @cached_property
    def tries(self) -> Ints:
        """[T] A number for each distinct pair of an observation and an action."""
        return number(np.column_stack([self.sights[self.steps.tails], self._actions]))

    @cached_property
    def outcomes(self) -> Ints:
        """[T] A number for each distinct try with what came of it."""
        return number(np.column_stack([self.tries, self.sights[self.steps.tails + 1]]))

    @cached_property
    def moves(self) -> Bools:
        """[T] Whether each step changed the observation, or ended the task."""
        steps = self.steps
        moves: Bools = self.sights[steps.tails] != self.sights[steps.tails + 1]
        return moves | steps.terminal | steps.goals

    def to_goal(self, leg: Leg) -> Ints:
        """Return the steps of the shortest way through a leg that reached its goal.

        Two places may look alike, and a way that jumped from one to the other would skip what
        matters. So a loop is cut only if nothing that was tried at its two ends tells them apart.
        Short loops are the likeliest to be real, and cutting them gathers evidence for the rest.
        If the leg shows that look-alikes exist, a long loop needs some.
        """
        if self.hides_progress:
            return np.arange(leg.start, leg.stop)
        labels = self._labels(leg)
        labels[-1] = -1
        order = np.argsort(labels, kind="stable")
        pairs = np.hstack([[order[:-back], order[back:]] for back in _LOOKS_BACK])
        pairs = pairs[:, labels[pairs[0]] == labels[pairs[1]]]
        pairs = pairs.take(np.argsort(pairs[1] - pairs[0], kind="stable"), axis=1)
        listed = self.steps.actions.ndim == 1
        actions = self._actions[leg.start : leg.stop] if listed else np.full(len(labels) - 1, -1)
        tried = np.column_stack([labels[:-1], actions, labels[1:]])
        is_ambiguous = listed and number(tried).max() > number(tried[:, :2]).max()
        states = fold(labels, actions, pairs[0], pairs[1], _SHORT if is_ambiguous else len(labels))
        steps, beyond = shortest_ways(states, (labels < 0).astype(float))
        return leg.start + steps[beyond > 0]

    def outwards(self, leg: Leg) -> tuple[Ints, Floats]:
        """Return the steps of the shortest ways to all that a leg saw, and how much each opens up.

        Here look-alikes do count as one, or pacing up and down would pass for exploring.
        """
        _, firsts, states = np.unique(self._labels(leg), return_index=True, return_inverse=True)
        news = np.bincount(firsts, minlength=len(states))
        steps, beyond = shortest_ways(states, news.astype(float))
        return leg.start + steps, beyond

    def _labels(self, leg: Leg) -> Ints:
        """Return a label for each of a leg's visits, equal where their observations are alike."""
        first = self.steps.tails[leg.start]
        visits = slice(first, first + leg.stop - leg.start + 1)
        if self._exact:
            return self.sights[visits].astype(np.int64)
        rows = self._rows[visits].astype(np.float64)
        if self._thumbnails:  # An image's pixels share their units, and so their noise.
            leaves = self._thumbnails.layout.split(rows - rows[0])
            points = np.hstack([leaf / (_stride(leaf) or 1) for leaf in leaves])
        else:
            points = (rows - rows[0]) * step_scales(rows, np.arange(len(rows) - 1))
        # The gap to the nearest other visit shows how large the noise is, if states recur at all.
        probes = points[:: len(points) // _PROBES + 1]
        noise = np.median(np.partition(cdist(probes, points, "chebyshev"), 1, axis=1)[:, 1])
        return group(points, min(2 * float(noise), _stride(points) / 2) + 1e-4)

    @cached_property
    def hides_progress(self) -> bool:
        """Whether rewards depend on the past, so that what looks like a loop may be a stride."""
        return not (self._exact or self._thumbnails) and explain(self.steps, False) is not None

    @cached_property
    def _rows(self) -> AnyArray:
        rows = self.steps.observations
        return self._thumbnails.shrink(rows) if self._thumbnails else rows

    @cached_property
    def _actions(self) -> Ints:
        actions = self.steps.actions
        return (actions if actions.ndim == 1 else number(canonical(actions))).astype(np.int64)


def _stride(points: Floats) -> float:
    """Return the largest change of any element in a typical step."""
    return float(np.sqrt(np.square(np.diff(points, axis=0)).max(axis=1).mean()))
