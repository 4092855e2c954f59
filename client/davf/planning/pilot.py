"""Turns the way to one goal into actions."""

import math

import numpy as np

from davf.arrays import AnyArray, Floats
from davf.planning.chart import Chart, Way
from davf.table.nearest import NearestLookup

_FORESIGHT = 4  # In homing, allow for so many steps of drift.


class Pilot:
    """Blends the best kinds of action of the nearest nodes, and at the end steers for the goal."""

    def __init__(self, chart: Chart, way: Way) -> None:
        self._chart, self._way = chart, way
        self._homing = {node: index for index, node in enumerate(way.homing.tolist())}
        self._mixes = all(leaf.low.dtype.kind == "f" for leaf in chart.actions.leaves)
        kinds = chart.kinds.astype(np.float64)
        self._least, self._most = kinds.min(axis=0), kinds.max(axis=0)
        self._middle = (self._least + self._most) / 2
        offsets = kinds - self._middle
        self._pushes = np.column_stack([offsets, np.linalg.norm(offsets, axis=1)])
        """Each kind's offset from the middle, and the length of that."""
        if chart.nearest:
            self._votes = _votes(way.gains) * np.isfinite(way.steps)[:, None]

    def act(self, row: AnyArray, goal: AnyArray) -> AnyArray | None:
        """Return an action as a row, or None if no route is known."""
        chart, way = self._chart, self._way
        if not isinstance(chart.states, NearestLookup):
            node = chart.states.find(chart.goals.without_goal(row[None])).item()
            is_routed = node >= 0 and way.steps[node] < math.inf
            return chart.kinds[way.gains[node, 0]].copy() if is_routed else None
        nodes, weights, known = chart.states.share_one(row)
        if (home := self._homing.get(nodes[weights.index(max(weights))])) is None:
            votes = np.dot(weights, self._votes.take(nodes, axis=0))
        else:
            drift = way.aims[home].mean(axis=0)
            wish = (goal - row[chart.goals.had]) * chart.goal_scales - _FORESIGHT * drift
            votes = _votes((way.aims[home] - drift) @ wish)
        if not (known and (total := sum(votes.tolist()))):
            return None
        if not self._mixes:
            return chart.kinds[votes.argmax()].copy()  # type: ignore[no-any-return]
        # A plain mean of pushes that differ would be weaker than any of them.
        push = votes.dot(self._pushes)
        *offset, length = push.tolist()
        action = self._middle + push[:-1] * (length / total / (math.hypot(*offset) or 1))
        return np.minimum(np.maximum(action, self._least), self._most)  # type: ignore[no-any-return]


def _votes(gains: AnyArray) -> Floats:
    """Share a vote among the kinds of action that gain more than the middle one."""
    middle = np.sort(gains, axis=-1)[..., (gains.shape[-1] - 1) // 2, None]
    votes = np.square(np.maximum(gains - middle, 0), dtype=np.float64) + 1e-30 * (gains >= middle)
    return votes / votes.sum(axis=-1, keepdims=True)  # type: ignore[no-any-return]
