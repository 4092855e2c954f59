"""From states to their nearest landmarks, and from steps to the flows among those."""

import numpy as np

from davf.arrays import Floats, Ints
from davf_server.kernels.compiled import kernel, uniform

_STRETCH = 16


def least(table: Floats, count: int) -> Ints:
    """Return the columns of each row's least entries, many times faster than NumPy partitions."""
    columns = np.zeros((len(table), count), np.int64)
    _least(uniform(table, np.float64), columns, np.empty(count))
    return columns


def flows(nodes: Ints, weights: Floats, rows: Ints) -> tuple[Ints, Ints, Ints, Floats]:
    """Carry the weights of each of some rows to those of the next row.

    The weight that both give a node stays there. Mixing that too would make every step, however
    short, a jump among neighbours, and distances would shrink.

    Returns:
        For each flow its place in `rows`, the nodes that it leaves and enters, and its amount.
    """
    most = len(rows) * nodes.shape[1] ** 2
    ends, amounts = np.empty((3, most), np.int32), np.empty(most)
    given = uniform(nodes, np.int64), uniform(weights, np.float64), uniform(rows, np.int64)
    count = _flow(*given, ends, amounts, np.empty((2, nodes.shape[1])))
    return ends[0, :count], ends[1, :count], ends[2, :count], amounts[:count]


@kernel
def _least(table: Floats, columns: Ints, kept: Floats) -> None:
    width, last = table.shape[1], len(kept) - 1
    for row in range(len(table)):
        entries = table[row]
        for place in range(len(kept)):
            kept[place] = np.inf
        for start in range(0, width, _STRETCH):
            if start + _STRETCH <= width:
                bar, below = kept[last], 0
                for offset in range(_STRETCH):  # Without a branch, so that it is vectorised.
                    below += entries[np.uint64(start + offset)] < bar
                if not below:
                    continue
            for column in range(start, min(start + _STRETCH, width)):
                entry, place = entries[column], last
                if entry < kept[last]:
                    while place > 0 and entry < kept[place - 1]:
                        kept[place] = kept[place - 1]
                        columns[row, place] = columns[row, place - 1]
                        place -= 1
                    kept[place], columns[row, place] = entry, column


@kernel
def _flow(
    nodes: Ints, weights: Floats, rows: Ints, ends: Ints, amounts: Floats, moving: Floats
) -> int:
    leaving, entering, near, count = moving[0], moving[1], nodes.shape[1], 0
    for step in range(len(rows)):
        row, total = rows[step], 0.0
        for i in range(near):
            leaving[i], entering[i] = weights[row, i], weights[row + 1, i]
        for i in range(near):
            for j in range(near):
                if nodes[row, i] == nodes[row + 1, j]:
                    staying = min(leaving[i], entering[j])
                    leaving[i] -= staying
                    entering[j] -= staying
        for j in range(near):
            total += entering[j]
        for i in range(near):
            for j in range(near):
                tail, head = nodes[row, i], nodes[row + 1, j]
                amount = leaving[i] * entering[j] / max(total, 1e-300)
                if tail == head:
                    amount = min(weights[row, i], weights[row + 1, j])
                ends[0, count], ends[1, count], ends[2, count] = step, tail, head
                amounts[count] = amount
                count += amount > 0
    return count
