"""Square floor plans. Each is True where there is a wall, and has one all round."""

import numpy as np

from davf.arrays import Bools

_OPENED = 0.05  # The share of a maze's inner walls that are taken out, so that it has loops.


def four_rooms(size: int) -> Bools:
    """Return four rooms, with a door halfway along each wall between them."""
    walls = np.ones((size, size), bool)
    walls[1:-1, 1:-1] = False
    middle = size // 2
    walls[middle] = walls[:, middle] = True
    for door in (middle // 2, (middle + size) // 2):
        walls[middle, door] = walls[door, middle] = False
    return walls


def maze(size: int, seed: int) -> Bools:
    """Return a depth-first maze with a few loops."""
    if size % 2 == 0:
        # Cells and walls alternate, so an even size is an odd one with one wall twice as thick.
        lines = np.insert(np.arange(size - 1), 2, 2)
        return maze(size - 1, seed)[np.ix_(lines, lines)]
    rng = np.random.default_rng(seed)
    walls = np.ones((size, size), bool)
    walls[1, 1] = False
    path = [(1, 1)]
    while path:
        row, column = path[-1]
        around = [(row - 2, column), (row, column + 2), (row + 2, column), (row, column - 2)]
        closed = [(r, c) for r, c in around if 0 < r < size and 0 < c < size and walls[r, c]]
        if not closed:
            path.pop()
            continue
        r, c = closed[rng.integers(len(closed))]
        walls[r, c] = walls[(r + row) // 2, (c + column) // 2] = False
        path.append((r, c))
    inner = np.argwhere(walls[1:-1, 1:-1]) + 1
    between_cells = inner[inner.sum(axis=1) % 2 == 1]
    opened = rng.choice(between_cells, round(_OPENED * len(between_cells)), replace=False)
    walls[tuple(opened.T)] = False
    return walls
