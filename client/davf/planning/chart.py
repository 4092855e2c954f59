"""What a planner reads: the nodes of a run at one moment, and the ways to them."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from davf.arrays import AnyArray, Floats, Ints, in_parts, joined
from davf.layout import Layout
from davf.planning.goals import Goals
from davf.table.exact import ExactLookup
from davf.table.nearest import NearestLookup, Shares
from davf.v1 import plan_pb2, table_pb2


@dataclass(frozen=True, eq=False)
class Chart:
    """N nodes and K kinds of action."""

    id: str
    observations: Layout
    actions: Layout
    nodes: AnyArray
    """[N, width]"""
    kinds: AnyArray
    """[K, width]"""
    nearest: table_pb2.Nearest | None
    """None where each node is one state."""

    def __reduce__(self) -> tuple[Any, ...]:
        rule = self.nearest and self.nearest.SerializeToString()
        return _restore, (self.id, self.observations, self.actions, self.nodes, self.kinds, rule)

    @cached_property
    def goals(self) -> Goals:
        """What a goal is."""
        return Goals(self.observations)

    @cached_property
    def goal_scales(self) -> Floats:
        """[G] Measure the elements of a goal as those of a state are measured."""
        assert self.nearest is not None
        return np.array(self.nearest.scales)[self.goals.had]

    @cached_property
    def states(self) -> ExactLookup | NearestLookup:
        """Finds the nodes of observations."""
        if self.nearest is None:
            return ExactLookup(self.observations, self.nodes)
        return NearestLookup(self.nearest, self.nodes)

    @cached_property
    def places(self) -> ExactLookup | NearestLookup:
        """Finds the nodes of goals."""
        had = self.goals.had
        if not len(self.goals.wanted):
            return self.states
        if self.nearest is None:
            return ExactLookup(
                self.goals.layout, self.nodes[:, had].astype(self.goals.layout.dtype)
            )
        rule = table_pb2.Nearest(scales=self.goal_scales, power=2, reach=self.nearest.reach)
        for wall in self.nearest.walls:
            normal = np.take(wall.normal, had)
            if np.count_nonzero(normal) == np.count_nonzero(wall.normal):
                rule.walls.add(normal=normal, offset=wall.offset, nodes=wall.nodes)
        return NearestLookup(rule, self.nodes[:, had])

    def share(self, rows: AnyArray) -> Shares:
        """Return the nodes that observations belong to."""
        if isinstance(self.states, NearestLookup):
            return self.states.share(rows)
        nodes = self.states.find(self.goals.without_goal(rows))
        return Shares(nodes[:, None], np.ones((len(rows), 1)), np.zeros(len(rows)), nodes >= 0)

    def locate(self, goals: AnyArray) -> Ints:
        """Return each goal's node, or -1 if nobody has been there."""
        if isinstance(self.places, ExactLookup):
            return self.places.find(goals.astype(self.goals.layout.dtype))
        gaps, nodes = self.places.in_sight(goals, 1)
        return np.where(gaps[:, 0] <= self.places.rule.reach, nodes[:, 0], -1)

    def parts(self) -> Iterator[plan_pb2.ChartPart]:
        """Yield the chart in messages small enough to send."""
        yield plan_pb2.ChartPart(id=self.id, nearest=self.nearest)
        yield from in_parts(plan_pb2.ChartPart, {"nodes": self.nodes, "kinds": self.kinds})

    @classmethod
    def from_parts(
        cls, parts: Sequence[plan_pb2.ChartPart], observations: Layout, actions: Layout
    ) -> "Chart":
        """Undo `parts`."""
        first, *rest = parts
        nodes, kinds = joined(rest, {"nodes": None, "kinds": None}).values()
        nodes, kinds = nodes.reshape(-1, observations.width), kinds.reshape(-1, actions.width)
        nearest = deepcopy(first.nearest) if first.HasField("nearest") else None
        return cls(first.id, observations, actions, nodes, kinds, nearest)


@dataclass(frozen=True, eq=False)
class Way:
    """From every node of a chart to one. The contract's `WayPart` describes the arrays."""

    steps: AnyArray
    onwards: Ints
    gains: AnyArray
    homing: Ints
    aims: AnyArray

    @property
    def size(self) -> int:
        """About how many bytes it takes."""
        return 4096 + sum(array.nbytes for array in vars(self).values())

    def parts(self, goal: int) -> Iterator[plan_pb2.WayPart]:
        """Yield the way in messages small enough to send."""
        for part in in_parts(plan_pb2.WayPart, vars(self)):
            part.goal = goal
            yield part

    @classmethod
    def from_parts(cls, parts: Iterable[plan_pb2.WayPart], chart: Chart) -> "Way":
        """Undo `parts`."""
        columns = joined(parts, {field.name: None for field in fields(cls)})
        steps, onwards, gains, homing, aims = columns.values()
        aims = aims.reshape(-1, len(chart.kinds), len(chart.goals.had))
        return cls(steps, onwards, gains.reshape(len(steps), -1), homing, aims)


def _restore(*given: Any) -> Chart:
    *rest, rule = given
    return Chart(*rest, nearest=rule and table_pb2.Nearest.FromString(rule))  # type: ignore[misc]
