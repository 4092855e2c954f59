"""Projects a table onto two of its dimensions, for the dashboard and for `/values.png`."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from davf import InvalidInput, Table
from davf.arrays import AnyArray, Floats, Ints
from davf.table import SINK, SOURCE
from davf.v1 import table_pb2
from davf_server.rest.bodies import Axis, HeatMap, exact
from davf_server.rest.queries import HeatMapQuery

_GRID_CELLS = 512  # Along one side. Larger grids put several states in a cell.
_FLOAT_CELLS = 96
_SMALL_GRID = 128
_LEAST_SHARE = 1 / 8  # Nodes that span less of the space than this would be a speck in it.
_TINY = 0.01
_FEW_ZEROS = 0.02


@dataclass(frozen=True)
class _Binned:
    """An axis, and the cell along it that each node falls in."""

    axis: Axis
    places: Ints

    def centres(self) -> Floats:
        low, step = float(self.axis.low), float(self.axis.step)
        first = low + (step - self.axis.whole) / 2
        return first + step * np.arange(self.axis.cells, dtype=np.float64)


def heat_map(table: Table, query: HeatMapQuery) -> HeatMap:
    """Return the table's picture. A cell that holds several nodes shows the best of them."""
    x, y = _axes(table, query)
    numbers = table.node_values if query.field == "value" else table.node_potentials
    places = y.places * x.axis.cells + x.places
    cells = np.full(x.axis.cells * y.axis.cells, np.nan)
    np.fmax.at(cells, places, numbers)
    grid = x.axis.whole and y.axis.whole
    if table.nearest is not None and not grid:
        _fill_between(cells, table.nearest, table.nodes, numbers, x, y)
    scale, low, high = _colour_range(cells[~np.isnan(cells)], query.scale)
    return HeatMap(
        table=table.info,
        dimensions=table.nodes.shape[1],
        x=x.axis,
        y=y.axis,
        grid=grid,
        field=query.field,
        scale=scale,
        low=low,
        high=high,
        cells=np.where(np.isnan(cells), np.array(None), cells).tolist(),
        sources=np.unique(places[table.node_labels & SOURCE > 0]).tolist(),
        sinks=np.unique(places[table.node_labels & SINK > 0]).tolist(),
    )


def _axes(table: Table, query: HeatMapQuery) -> tuple[_Binned, _Binned]:
    width = table.nodes.shape[1]
    for name, dimension in (("x", query.x), ("y", query.y)):
        if dimension is not None and dimension >= width:
            raise InvalidInput(f"{name} must be a dimension from 0 to {width - 1}; got {dimension}")
    if width == 1:
        return _line(table, query.columns)
    if query.columns is not None:
        raise InvalidInput(
            f"columns folds states of one dimension; these have {width}: use x and y"
        )
    if query.x is not None and query.x == query.y:
        raise InvalidInput(f"x and y must be different dimensions; got {query.x} for both")
    constant = (table.nodes == table.nodes[0]).all(axis=0)
    best = np.argsort(constant, kind="stable")[:2].tolist()
    spare = sorted(dimension for dimension in best if dimension not in (query.x, query.y))
    if _is_whole(table, spare[0] if spare else 0):
        spare.reverse()  # A grid's cell is (row, column).
    x = spare.pop(0) if query.x is None else query.x
    y = spare.pop(0) if query.y is None else query.y
    return _bin(table, x, _GRID_CELLS), _bin(table, y, _GRID_CELLS)


def _line(table: Table, columns: int | None) -> tuple[_Binned, _Binned]:
    """Fold numbered states into rows, as Gymnasium's grids number them. Floats make one strip."""
    line = _bin(table, 0, _GRID_CELLS * (columns or _GRID_CELLS))
    axis = line.axis
    if not axis.whole:
        row = Axis(label="", dimension=0, low=0, step=1, cells=1, whole=False)
        return line, _Binned(row, np.zeros_like(line.places))
    columns = columns or math.isqrt(axis.cells - 1) + 1
    across = {"label": "column", "low": 0, "cells": columns}
    step, rows = exact(int(axis.step) * columns), -(-axis.cells // columns)
    down = {"label": "first obs of the row", "step": step, "cells": rows}
    return (
        _Binned(axis.model_copy(update=across), line.places % columns),
        _Binned(axis.model_copy(update=down), line.places // columns),
    )


def _is_whole(table: Table, dimension: int) -> bool:
    if table.nodes.dtype.kind != "f":
        return True
    layout, column = table.node_layout, table.nodes[:, dimension]
    # The rows of a mixed space are floats, so its whole parts are known only by their numbers.
    low, high = float(layout.low[dimension]), float(layout.high[dimension])
    return high - low < _GRID_CELLS and bool((np.append(column, [low, high]) % 1 == 0).all())


def _bin(table: Table, dimension: int, grid_cells: int) -> _Binned:
    column, whole = table.nodes[:, dimension], _is_whole(table, dimension)
    number = int if whole else float
    low, high = number(column.min()), number(column.max())
    # The space's own bounds show what is unvisited, and hold still from table to table.
    layout = table.node_layout
    least, most = number(layout.low[dimension]), number(layout.high[dimension])
    if (whole and most - least < _SMALL_GRID) or high - low >= _LEAST_SHARE * (most - least):
        low, high = min(low, least), max(high, most)
    step: float
    if whole:
        step = (high - low) // grid_cells + 1
        cells = int((high - low) // step) + 1
        # Unsigned differences are exact even between the two ends of int64.
        unsigned = (column.astype(np.int64) if column.dtype.kind == "f" else column).astype("u8")
        places = (unsigned - np.uint64(low % 2**64)) // np.uint64(step)
    else:
        cells = _FLOAT_CELLS
        # Divided first, or it could overflow. A range of next to nothing gets some width.
        step = max(high / cells - low / cells, abs(low) * 1e-14, 1e-300 if high > low else 0.01)
        places = np.clip(column.astype(np.float64) / step - low / step, 0, cells - 1)
    label = f"obs_{dimension}" if layout.width > 1 else "obs"
    axis = Axis(
        label=label, dimension=dimension, low=exact(low), step=exact(step), cells=cells, whole=whole
    )
    return _Binned(axis, places.astype(np.int64))


def _fill_between(
    cells: Floats, rule: table_pb2.Nearest, nodes: AnyArray, numbers: Floats, x: _Binned, y: _Binned
) -> None:
    """Give cells near a node the value that the table's own rule gives in these two dimensions."""
    from davf.table.nearest import NearestLookup  # SciPy is slow to import.

    shown = list(dict.fromkeys([x.axis.dimension, y.axis.dimension]))
    if rule.HasField("history") or not all(rule.scales[dimension] for dimension in shown):
        return  # The graph does not measure distances in this plane.
    flat = table_pb2.Nearest()
    flat.CopyFrom(rule)
    flat.scales[:] = [rule.scales[dimension] for dimension in shown]
    centres = np.stack(np.meshgrid(x.centres(), y.centres()), axis=-1).reshape(-1, 2)
    shares = NearestLookup(flat, nodes[:, shown]).share(centres[:, : len(shown)])
    blend = (shares.weights * numbers[shares.nodes]).sum(axis=1)
    cells[shares.known] = blend[shares.known]


def _colour_range(seen: Floats, scale: str) -> tuple[Literal["linear", "log"], float, float]:
    low, high, positive = seen.min(), seen.max(), seen[seen > 0]
    if scale == "auto" and low >= 0 and len(positive) and np.median(positive) < _TINY * high:
        scale = "log"
    if scale == "log" and len(positive):
        return "log", positive.min(), high
    # A goal's own cell is worth 0, and should not squeeze all the rest into the top colours.
    if low == 0 and len(positive) >= (1 - _FEW_ZEROS) * len(seen) and positive.min() < high:
        low = positive.min()
    return "linear", low, high
