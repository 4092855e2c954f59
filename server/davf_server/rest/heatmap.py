"""A table as coloured cells, for the dashboard and for `/values.png`."""

from typing import Literal

import numpy as np

from davf import Table
from davf.arrays import AnyArray, Floats
from davf.table import GOAL, SINK, SOURCE
from davf.v1 import table_pb2
from davf_server.rest.bodies import HeatMap
from davf_server.rest.projection import Projection, labels
from davf_server.rest.queries import HeatMapQuery

_TINY = 0.01
_FEW_ZEROS = 0.02


def heat_map(table: Table, query: HeatMapQuery) -> HeatMap:
    """Return the table's picture."""
    plane = Projection(table, query)
    numbers = table.node_values if query.field == "value" else table.node_potentials
    places = plane.cells(table.nodes)
    cells = paint(table, plane, numbers)
    sources, sinks, goals = (
        np.unique(places[table.node_labels & label > 0]) for label in (SOURCE, SINK, GOAL)
    )
    # Nothing is to come once a task has ended, so its goal is worth 0 but is no poor place to be.
    ends = goals[cells[goals] == 0]
    scale, low, high = _colour_range(np.delete(cells, ends), query.scale)
    return HeatMap(
        table=table.info,
        dimensions=table.nodes.shape[1],
        labels=labels(table),
        x=plane.x,
        y=plane.y,
        grid=plane.grid,
        field=query.field,
        scale=scale,
        low=low,
        high=high,
        cells=np.where(np.isnan(cells), np.array(None), cells).tolist(),
        sources=sources.tolist(),
        sinks=sinks.tolist(),
        goals=(goals if len(goals) else sinks).tolist(),
        ends=ends.tolist(),
    )


def paint(table: Table, plane: Projection, numbers: Floats) -> Floats:
    """Return each cell's number: the best of its nodes', or NaN where it is unvisited."""
    cells = np.full(plane.x.cells * plane.y.cells, np.nan)
    np.fmax.at(cells, plane.cells(table.nodes), numbers)
    if table.nearest is not None and not plane.grid:
        _fill_between(cells, table.nearest, table.nodes, numbers, plane)
    return cells


def _fill_between(
    cells: Floats, rule: table_pb2.Nearest, nodes: AnyArray, numbers: Floats, plane: Projection
) -> None:
    """Give cells near a node the value that the table's own rule gives in these two dimensions."""
    from davf.table.nearest import NearestLookup  # SciPy is slow to import.

    shown = plane.dimensions
    if rule.HasField("history") or not all(rule.scales[dimension] for dimension in shown):
        return  # The graph does not measure distances in this plane.
    if len(shown) < nodes.shape[1]:
        # The reach spans gaps in the hidden dimensions too. In the plane, nodes lie far closer.
        nodes, scales = nodes[:, shown], [rule.scales[dimension] for dimension in shown]
        flat = table_pb2.Nearest(scales=scales, neighbours=rule.neighbours, power=rule.power)
        points = np.unique(nodes, axis=0)
        gaps, _ = NearestLookup(flat, points).search(points, min(rule.neighbours + 1, len(points)))
        flat.reach = min(rule.reach, float(np.median(gaps[:, -1])))
        rule = flat
    shares = NearestLookup(rule, nodes).share(plane.centres())
    blend = (shares.weights * numbers[shares.nodes]).sum(axis=1)
    cells[shares.known] = blend[shares.known]


def _colour_range(cells: Floats, scale: str) -> tuple[Literal["linear", "log"], float, float]:
    seen = cells[~np.isnan(cells)]
    if not len(seen):
        return "linear", 0, 0
    low, high, positive = seen.min(), seen.max(), seen[seen > 0]
    if scale == "auto" and low >= 0 and len(positive) and np.median(positive) < _TINY * high:
        scale = "log"
    if scale == "log" and len(positive):
        return "log", positive.min(), high
    # A dead end is worth 0, and should not squeeze all the rest into the top colours.
    if low == 0 and len(positive) >= (1 - _FEW_ZEROS) * len(seen) and positive.min() < high:
        low = positive.min()
    return "linear", low, high
