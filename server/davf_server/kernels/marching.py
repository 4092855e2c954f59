"""The cheapest way to a goal from every node, where actions have random outcomes.

This is Dijkstra's search, outwards from the goal. An outcome that leads to a node not yet settled
is a setback, after which the action is tried again. Each pass prices setbacks by the last one's
costs, so what the passes converge to solves Bellman's equation. Sweeps would need as many turns
as a route has steps.
"""

from functools import partial

import numpy as np

from davf.arrays import Floats, Ints
from davf_server.kernels.compiled import Index, Indices, inlined, kernel

Rows = tuple[Indices, Indices, Floats]
"""A sparse matrix: where each row begins, then its columns and its entries."""

_in_loop = partial(kernel, forceinline=True, _nrt=False)  # Counting references would cost the most.


@kernel
def march(
    outcomes: Rows,
    causes: Rows,
    owners: Indices,
    prices: Floats,
    ends: Floats,
    penalties: Floats,
    last: Floats,
) -> tuple[Floats, Ints, Ints, Floats, Floats]:
    """Return each node's cost and steps as two rows, its choice, and its likeliest next node.

    Then come two numbers for each choice, whose ratio is what it would cost from its node.

    A choice is an action at the node `owners[choice]`, and a try of it costs its price. `outcomes`
    has a row of chances for each, without staying put, and `causes` is its transpose. A node may
    finish at its cost in `ends`.

    `last` is the last pass's result. To fall where that has no route costs the node's penalty.
    """
    count, old, (starts, columns, chances) = len(ends), last[0], causes
    sums, forwards = _setbacks(outcomes, owners, prices, penalties, old), np.zeros(len(owners))
    result, best = np.full((2, count), np.inf), ends.copy()
    choices, onwards = np.full(count, -1, np.int32), np.full(count, -1, np.int32)
    heap, places, size = np.empty(count, np.uint32), np.full(count, -1, np.int32), 0
    for end in np.flatnonzero(ends < np.inf):
        _lift(heap, places, best, end, size)
        size += 1
    while size:
        node, size = heap[0], size - 1
        _lift(heap, places, best, heap[size], _sink(heap, places, best, size))
        cost = result[0, node] = result[1, node] = best[node]
        if choices[node] >= 0:
            result[1, node], onwards[node] = _steps(outcomes, choices[node], node, result, last)
        for entry in range(starts[node], starts[node + 1]):
            choice, chance = columns[entry], chances[entry]
            tail = owners[choice]
            if result[0, tail] < np.inf:
                continue
            sums[choice] += chance * (cost - max(old[node] - old[tail], 0.0))
            forwards[choice] += chance
            if sums[choice] < best[tail] * forwards[choice]:
                best[tail], choices[tail] = sums[choice] / forwards[choice], choice
                if places[tail] < 0:
                    places[tail], size = size, size + 1
                _lift(heap, places, best, tail, places[tail])
    return result, choices, onwards, sums, forwards


@_in_loop
def _lift(heap: Indices, places: Ints, keys: Floats, node: Index, place: Index) -> None:
    """Put a node into a hole of the heap, or as far above it as its key belongs."""
    hole = np.int64(place)
    while hole:
        above = heap[(hole - 1) >> 1]
        if keys[above] <= keys[node]:
            break
        heap[hole], places[above] = above, hole
        hole = (hole - 1) >> 1
    heap[hole], places[node] = node, hole


@_in_loop
def _sink(heap: Indices, places: Ints, keys: Floats, size: int) -> int:
    """Move the hole at the top of the heap to the bottom, and return where it is."""
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += (keys[heap[child + 1]] < keys[heap[child]]) & (child + 1 < size)
        heap[hole], places[heap[child]] = heap[child], hole
        hole = child
    return hole


@inlined
def _setbacks(
    outcomes: Rows, owners: Indices, prices: Floats, penalties: Floats, old: Floats
) -> Floats:
    """Return what a try of each choice costs, if none of its outcomes is a step forwards."""
    (starts, heads, chances), sums = outcomes, np.empty(len(owners))
    for choice in range(len(owners)):
        total, here = prices[choice], old[owners[choice]]
        for entry in range(starts[choice], starts[choice + 1]):
            there = old[heads[entry]]
            setback = penalties[heads[entry]] if there == np.inf else max(there - here, 0.0)
            total += chances[entry] * setback
        sums[choice] = total
    return sums


@_in_loop
def _steps(
    outcomes: Rows, choice: Index, node: Index, result: Floats, last: Floats
) -> tuple[float, int]:
    """Return the steps that a choice takes if it does not fail, and its likeliest way forwards."""
    starts, heads, chances = outcomes
    total, forward, likeliest, onward = 1.0, 0.0, 0.0, -1
    for entry in range(starts[choice], starts[choice + 1]):
        head, chance = heads[entry], chances[entry]
        if result[0, head] < np.inf:
            total, forward = total + chance * result[1, head], forward + chance
            if chance > likeliest:
                likeliest, onward = chance, head
        elif last[0, head] < np.inf:
            total += chance * (last[1, head] - last[1, node])
        else:
            total -= chance
    return max(total / forward, 1.0), onward
