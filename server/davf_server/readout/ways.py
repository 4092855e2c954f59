"""Answers for any goal from one chart. A goal is a query: it stores nothing."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from davf.arrays import AnyArray, Floats, Ints
from davf.layout import Layout
from davf.planning.chart import Chart, Way
from davf.table.nearest import NearestLookup
from davf_server.abstraction.regions import Regions
from davf_server.objective.choices import Choices, learn
from davf_server.solvers.ways import Marched, solve_way

_HOMING_RANGE = 4  # In distances between nodes.
_GUESS = 3  # A step that nobody took counts as so many.


@dataclass(frozen=True, eq=False)
class Atlas:
    """A chart, and what its actions do. It is the source of a planner on the server."""

    chart: Chart
    choices: Choices

    @classmethod
    def of(cls, regions: Regions, observations: Layout, actions: Layout) -> "Atlas":
        """Learn from some regions."""
        places = regions.nodes, regions.kinds, regions.nearest
        return cls(Chart(uuid.uuid4().hex, observations, actions, *places), learn(regions))

    @property
    def size(self) -> int:
        """About how many bytes it takes once it is in use."""
        aims = 0 if self.choices.aims is None else self.choices.aims.nbytes
        return int(2 * self.chart.nodes.nbytes + 32 * self.choices.outcomes.nnz + aims)

    def ways(self, goals: Sequence[int]) -> list[Way]:
        """Return the way to each of some nodes."""
        return list(map(self._rough if self.chart.nearest else self._exact, goals))

    def _exact(self, goal: int) -> Way:
        chart, choices, count = self.chart, self.choices, len(self.chart.nodes)
        there = np.arange(count) == goal
        if len(chart.goals.wanted):
            had = chart.nodes[:, chart.goals.had]
            there = (had == had[goal]).all(axis=1)
        found = solve_way(choices, np.tile(np.where(there, 0, np.inf), 2))
        kinds = np.where(found.choices < 0, 0, choices.actions[found.choices])[:count]
        # At the goal, stay as near as can be.
        own = np.flatnonzero(there[choices.owners])
        drifts = choices.outcomes[own] @ np.minimum(found.costs, choices.penalties)
        own = own[np.argsort(-drifts)]
        kinds[choices.owners[own]] = choices.actions[own]
        none = np.empty(0, np.int32)
        return _way(found, kinds[:, None].astype(np.int32), none, none)

    def _rough(self, goal: int) -> Way:
        choices, count = self.choices, len(self.chart.nodes)
        assert choices.aims is not None
        near, guesses = self._homing(goal)
        ends = np.full(count, np.inf)
        ends[near] = guesses
        found = solve_way(choices, np.tile(ends, 2))
        near = near[found.choices[near] < 0].astype(np.int32)
        aims = choices.aims[near][:, :, self.chart.goals.had]
        gains = found.gains(choices.owners).reshape(count, -1)
        return _way(found, gains.astype(np.float32), near, aims)

    def _homing(self, goal: int) -> tuple[Ints, Floats]:
        """Return the nodes that might steer straight for a goal, and what that would cost.

        The goal's own node may be a start, which no recorded step leads into.
        """
        chart, links, aims = self.chart, self.choices.links, self.choices.aims
        assert aims is not None
        assert isinstance(chart.states, NearestLookup)
        assert isinstance(chart.places, NearestLookup)
        places = chart.nodes[:, chart.goals.had].astype(np.float64)
        gaps = (places[goal] - places) * chart.goal_scales
        lengths = np.linalg.norm(gaps, axis=1)
        spacing = chart.states.search(chart.nodes[[goal]], min(4, len(places)))[0].max()
        within = (lengths <= _HOMING_RANGE * spacing) & ~self.choices.perilous
        within[goal] = True
        if goal in chart.places.walls.near:
            within &= ~chart.places.walls.between(goal, places[goal], np.arange(len(places)))
        near = np.flatnonzero(within)
        near = near[breadth_first_order(links[near][:, near], near.searchsorted(goal), True, False)]
        progress = np.einsum("nkg,ng->nk", aims[near][:, :, chart.goals.had], gaps[near]).max(
            axis=1
        )
        able = (progress > 0) | (lengths[near] == 0)
        return near[able], _GUESS * np.square(lengths[near[able]]) / (progress[able] + 1e-300)


def _way(found: Marched, gains: AnyArray, homing: Ints, aims: AnyArray) -> Way:
    count = len(gains)
    return Way(found.steps[:count], found.onwards[:count], gains, homing, aims)
