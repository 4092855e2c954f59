"""Lays a table's nodes out on a plane: which two dimensions, and which cell each falls in."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from davf import InvalidInput, Table
from davf.arrays import AnyArray, Floats, Ints
from davf_server.rest.bodies import Axis, exact
from davf_server.rest.queries import PlaneQuery

_GRID_CELLS = 512  # Along one side. Larger grids put several states in a cell.
_FLOAT_CELLS = 96
_SMALL_GRID = 128
_LEAST_SHARE = 1 / 8  # Nodes that span less of the space than this would be a speck in it.
_SAMPLE = 4096


@dataclass(frozen=True)
class _Binned:
    """An axis, and a function that gives the cell along it of each row."""

    axis: Axis
    place: Callable[[AnyArray], Ints]


class Projection:
    """Cell (x, y) has the index `y * x.cells + x`."""

    def __init__(self, table: Table, query: PlaneQuery) -> None:
        self._across, self._down = _axes(table, query)
        self.x, self.y = self._across.axis, self._down.axis
        self.grid = self.x.whole and self.y.whole
        self.dimensions = sorted({self.x.dimension, self.y.dimension})
        """Those on show: one or two."""

    def cells(self, rows: AnyArray) -> Ints:
        """Return the cell that each row falls in."""
        return self._down.place(rows) * self.x.cells + self._across.place(rows)

    def centres(self) -> Floats:
        """Return the middle of each cell, in the dimensions on show."""
        grid = np.meshgrid(_centres(self.x), _centres(self.y))
        columns = {self.y.dimension: grid[1].ravel(), self.x.dimension: grid[0].ravel()}
        return np.column_stack([columns[dimension] for dimension in self.dimensions])


def labels(table: Table) -> list[str]:
    """Name each dimension after the keys that lead to it, as in `position_0`."""
    names = []
    for leaf, held in zip(table.observations.leaves, table.node_layout.leaves, strict=True):
        keys = leaf.path if leaf.path and isinstance(leaf.path[0], str) else ("obs", *leaf.path)
        name, width = "_".join(map(str, keys)), len(held.low)
        names += [f"{name}_{index}" for index in range(width)] if width > 1 else [name]
    return names


def _axes(table: Table, query: PlaneQuery) -> tuple[_Binned, _Binned]:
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
    spare = sorted(set(_telling_pair(table)) - {query.x, query.y})
    if _is_whole(table, spare[0] if spare else 0):
        spare.reverse()  # A grid's cell is (row, column).
    x = spare.pop(0) if query.x is None else query.x
    y = spare.pop(0) if query.y is None else query.y
    return _bin(table, x, _GRID_CELLS), _bin(table, y, _GRID_CELLS)


def _telling_pair(table: Table) -> list[int]:
    """Return the two dimensions of one array that take the most values, the first among equals.

    An array's elements belong together, as do those of a position. Lone numbers count as one more.
    """
    sample = np.sort(table.nodes[:: len(table) // _SAMPLE + 1], axis=0)
    steps = np.minimum((sample[1:] != sample[:-1]).sum(axis=0), _FLOAT_CELLS)
    everything = np.arange(len(steps))
    parts = table.node_layout.split(everything)
    arrays = [part for part in parts if len(part) > 1]
    arrays.append(np.array([part[0] for part in parts if len(part) == 1], int))
    pairs = [part[np.argsort(-steps[part], kind="stable")[:2]] for part in (*arrays, everything)]
    varying = [pair for pair in pairs[:-1] if len(pair) == 2 and steps[pair].all()]
    best: list[int] = max(varying, key=lambda pair: steps[pair].prod(), default=pairs[-1]).tolist()
    return best


def _line(table: Table, columns: int | None) -> tuple[_Binned, _Binned]:
    """Fold numbered states into rows, as Gymnasium's grids number them. Floats make one strip."""
    line = _bin(table, 0, _GRID_CELLS * (columns or _GRID_CELLS))
    axis = line.axis
    if not axis.whole:
        row = Axis(label="", dimension=0, low=0, step=1, cells=1, whole=False)
        return line, _Binned(row, lambda rows: np.zeros(len(rows), np.int64))
    width = columns or math.isqrt(axis.cells - 1) + 1
    across = {"label": "column", "low": 0, "cells": width}
    step, height = exact(int(axis.step) * width), -(-axis.cells // width)
    down = {"label": f"first {axis.label} of the row", "step": step, "cells": height}
    return (
        _Binned(axis.model_copy(update=across), lambda rows: line.place(rows) % width),
        _Binned(axis.model_copy(update=down), lambda rows: line.place(rows) // width),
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
    else:
        cells = _FLOAT_CELLS
        # Divided first, or it could overflow. A range of next to nothing gets some width.
        step = max(high / cells - low / cells, abs(low) * 1e-14, 1e-300 if high > low else 0.01)

    def place(rows: AnyArray) -> Ints:
        column = rows[:, dimension].clip(low, high)
        if not whole:
            places = np.clip(column.astype(np.float64) / step - low / step, 0, cells - 1)
        else:  # Unsigned differences are exact even between the two ends of int64.
            unsigned = (column.astype("i8") if column.dtype.kind == "f" else column).astype("u8")
            places = (unsigned - np.uint64(low % 2**64)) // np.uint64(step)
        return np.asarray(places, np.int64)

    label = labels(table)[dimension]
    axis = Axis(
        label=label, dimension=dimension, low=exact(low), step=exact(step), cells=cells, whole=whole
    )
    return _Binned(axis, place)


def _centres(axis: Axis) -> Floats:
    low, step = float(axis.low), float(axis.step)
    return low + (step - axis.whole) / 2 + step * np.arange(axis.cells, dtype=np.float64)
