"""What `Run.planner` returns."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, Protocol, TypeVar

import numpy as np

from davf.arrays import AnyArray, Floats, grouped
from davf.errors import InvalidInput, NoRoute
from davf.planning.chart import Chart, Way
from davf.planning.pilot import Pilot

_Answer = TypeVar("_Answer")


class ChartReplaced(Exception):
    """A source has a new chart, and the old one's nodes mean nothing in it."""


class Source(Protocol):
    """Where a planner's ways come from."""

    @property
    def chart(self) -> Chart:
        """The chart that the ways go through."""

    def ways(self, goals: Sequence[int]) -> list[Way]:
        """Return the way to each of some nodes, or raise `ChartReplaced`."""


class Planner:
    """Knows the way from any state of a run's data to any other. Use it from one thread.

    A goal is an observation. In a goal environment it is a `desired_goal`, by default the
    observation's own. A goal at a new node costs one call to the server, and later steps none.

    To arrive comes first, and speed second: a route that may end in a trap is taken only if every
    other is riskier.
    """

    def __init__(self, source: Source, held_bytes: int = 256 << 20) -> None:
        self._source, self._held_bytes = source, held_bytes
        self._forget()

    def __reduce__(self) -> tuple[Any, ...]:
        return Planner, (self._source, self._held_bytes)

    def __repr__(self) -> str:
        return f"<Planner: {len(self.chart.nodes)} nodes, {len(self.chart.kinds)} kinds of action>"

    @property
    def chart(self) -> Chart:
        """The nodes that routes go through."""
        return self._source.chart

    def act(self, observation: Any, goal: Any = None) -> Any:
        """Return an action of the run's own space, or raise `NoRoute`."""
        row, target = self._one(observation, goal)
        if (action := self.act_on_row(row, target)) is None:
            raise self.no_route(row, target)
        return self.chart.actions.member(action)

    def route(self, observation: Any, goal: Any = None) -> Any:
        """Return waypoints from the observation to the goal, batched, or raise `NoRoute`."""
        row, target = self._one(observation, goal)
        if not len(rows := self.route_of_row(row, target)):
            raise self.no_route(row, target)
        return self.chart.observations.members(rows)

    def distance(self, observations: Any, goals: Any = None) -> Any:
        """Return the expected steps, or inf where no route is known.

        Give one observation or several, and one goal or several. A risky route counts as if it
        went well.
        """
        rows, single = self.chart.observations.rows_of(observations, bounded=False)
        targets, one_goal = self.chart.goals.rows_of(goals, rows)
        distances = self.distance_of_rows(*paired(rows, targets))
        return distances[0] if single and one_goal else distances

    def act_on_row(self, row: AnyArray, goal: AnyArray) -> AnyArray | None:
        """As `act`, on checked rows. None stands for no route."""
        if (pilot := self._pilots.get(key := goal.tobytes())) is None:
            if (way := self._on_one_chart(self._way_to, goal)) is None:
                return None
            pilot = self._pilots[key] = Pilot(self.chart, way)
            self._trim(self._pilots, 4 * way.size)
        return pilot.act(row, goal)

    def route_of_row(self, row: AnyArray, goal: AnyArray) -> AnyArray:
        """As `route`, on checked rows. None of them stands for no route."""
        way, chart = self._on_one_chart(self._way_to, goal), self.chart
        shares = chart.share(row[None])
        nodes = shares.nodes[0, shares.weights[0] > 0]
        if way is None or not shares.known[0] or not np.isfinite(way.steps[nodes]).any():
            return row[None][:0]
        node, path = nodes[np.isfinite(way.steps[nodes])][0], []
        while node >= 0:
            path.append(node % len(chart.nodes))  # Higher numbers are nodes as the task's end.
            node = way.onwards[node] if node < len(chart.nodes) else -1
        rows = np.concatenate([row[None], chart.nodes[path[1:]]])
        if len(chart.goals.wanted):
            rows[:, chart.goals.wanted] = goal
        elif chart.nearest:
            rows = np.concatenate([rows[: max(1, len(rows) - 1)], goal[None]])
        return rows

    def distance_of_rows(self, rows: AnyArray, goals: AnyArray) -> Floats:
        """As `distance`, on checked rows with a goal for each."""
        return self._on_one_chart(self._distances, rows, goals)

    def no_route(self, row: AnyArray, goal: AnyArray) -> NoRoute:
        """Return the error that says why no route is known between two checked rows."""
        chart, cause = self.chart, "no recorded steps lead from the one to the other"
        if chart.locate(goal[None])[0] < 0:
            cause = "the data never came near the goal"
        elif not chart.share(row[None]).known[0]:
            cause = "the data never came near the observation"
        ends = (np.array2string(end, 999, 4, separator=", ", threshold=16) for end in (row, goal))
        return NoRoute(f"no route is known from {' to '.join(ends)}: {cause}; record more steps")

    def _on_one_chart(self, answer: Callable[..., _Answer], *rows: AnyArray) -> _Answer:
        """Work an answer out, from the beginning again if the chart changes on the way."""
        while True:
            try:
                return answer(*rows)
            except ChartReplaced:
                self._forget()

    def _distances(self, rows: AnyArray, goals: AnyArray) -> Floats:
        chart = self.chart
        shares, places = chart.share(rows), chart.locate(goals)
        steps, straight = np.full(shares.nodes.shape, np.inf), np.full(len(rows), np.inf)
        groups = grouped(places, shares.known & (places >= 0))
        at_once = self._held_bytes // (128 * len(chart.nodes)) + 1
        for first in range(0, len(groups), at_once):
            some = dict(groups[first : first + at_once])
            for way, own in zip(self._ways(list(some)), some.values(), strict=True):
                steps[own] = way.steps[shares.nodes[own]]
                homing, homes = np.nonzero(shares.nodes[own, :1] == way.homing)
                if len(own := own[homing]):
                    gaps = (goals[own] - rows[own][:, chart.goals.had]) * chart.goal_scales
                    speeds = np.linalg.norm(way.aims[homes], axis=2).max(axis=1)
                    straight[own] = np.linalg.norm(gaps, axis=1) / np.maximum(speeds, 1e-9)
        weights = shares.weights * np.isfinite(steps)
        totals = weights.sum(axis=1)
        sums = (weights * np.nan_to_num(steps, posinf=0)).sum(axis=1)
        blend = np.divide(sums, totals, out=np.full(len(rows), np.inf), where=totals > 0)
        distances: Floats = np.minimum(blend, straight)
        return distances

    def _way_to(self, goal: AnyArray) -> Way | None:
        [node] = self.chart.locate(goal[None]).tolist()
        return self._ways([node])[0] if node >= 0 else None

    def _ways(self, nodes: list[int]) -> list[Way]:
        held = {node: self._held[node] for node in nodes if node in self._held}
        if missing := [node for node in nodes if node not in held]:
            found = self._source.ways(missing)
            held |= (new := dict(zip(missing, found, strict=True)))
            self._held |= new
            self._trim(self._held, found[0].size)
        return [held[node] for node in nodes]

    def _trim(self, held: dict[Any, Any], each: int) -> None:
        """Drop the oldest, until what is left takes half of the room."""
        for key in list(islice(held, max(0, len(held) - 1 - self._held_bytes // (2 * each)))):
            del held[key]

    def _forget(self) -> None:
        self._held: dict[int, Way] = {}
        self._pilots: dict[bytes, Pilot] = {}

    def _one(self, observation: Any, goal: Any) -> tuple[AnyArray, AnyArray]:
        chart = self.chart
        row = chart.observations.row(observation)
        return row, chart.goals.row(goal, row)


def paired(rows: AnyArray, goals: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Return as many observations as goals, by repeating whichever is alone."""
    if len(rows) != len(goals) and 1 not in (len(rows), len(goals)):
        raise InvalidInput(
            f"got {len(rows)} observations and {len(goals)} goals; give one goal, or one for each"
        )
    count = len(goals) if len(rows) == 1 else len(rows)
    rows, goals = (np.broadcast_to(part, (count, part.shape[1])) for part in (rows, goals))
    return rows, goals
