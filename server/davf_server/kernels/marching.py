"""The cheapest way to a goal from every node, where actions have random outcomes.

This is Dijkstra's search, outwards from the goal. An outcome that leads to a node not yet settled
is a setback, after which the action is tried again. Each pass prices setbacks by the last one's
costs, so what the passes converge to solves Bellman's equation. Sweeps would need as many turns
as a route has steps.
"""

import heapq
from functools import partial

import numpy as np

from davf.arrays import AnyArray, Floats, Ints
from davf_server.kernels.compiled import kernel

Rows = tuple[Ints, Ints, AnyArray]
"""A sparse matrix: where each row begins, then its columns and its entries."""


@partial(kernel, nogil=True)
def march(
    outcomes: Rows, causes: Rows, owners: Ints, ends: Floats, penalties: Floats, last: Floats
) -> tuple[Floats, Ints, Ints]:
    """Return each node's cost and steps as two rows, its choice, and its likeliest next node.

    A choice is an action at the node `owners[choice]`. `outcomes` has a row of chances for each,
    without staying put, and `causes` is its transpose. A node may finish at its cost in `ends`.
    `last` is the last pass's result. To fall where that has no route costs the node's penalty.
    """
    count, old = len(ends), last[0]
    sums, forwards = np.ones(len(owners)), np.zeros(len(owners))
    for choice in range(len(owners)):
        here = old[owners[choice]]
        for entry in range(outcomes[0][choice], outcomes[0][choice + 1]):
            head = outcomes[1][entry]
            setback = penalties[head] if old[head] == np.inf else max(old[head] - here, 0.0)
            sums[choice] += outcomes[2][entry] * setback

    result = np.full((2, count), np.inf)
    costs, steps, best = result[0], result[1], ends.copy()
    choices, onwards = np.full(count, -1, np.int32), np.full(count, -1, np.int32)
    heap = [(ends[node], np.int64(node)) for node in np.flatnonzero(ends < np.inf)]
    heapq.heapify(heap)
    while heap:
        cost, node = heapq.heappop(heap)
        if costs[node] < np.inf:
            continue
        costs[node] = steps[node] = cost
        if (choice := choices[node]) >= 0:
            total, likeliest = 1.0, 0.0
            for entry in range(outcomes[0][choice], outcomes[0][choice + 1]):
                head, chance = outcomes[1][entry], outcomes[2][entry]
                if costs[head] < np.inf:
                    total += chance * steps[head]
                    if chance > likeliest:
                        likeliest, onwards[node] = chance, head
                else:
                    total += chance * (last[1, head] - last[1, node] if old[head] < np.inf else -1)
            steps[node] = max(total / forwards[choice], 1.0)
        stop = causes[0][node + 1]
        is_better = False
        for entry in range(causes[0][node], stop):
            choice, chance = causes[1][entry], causes[2][entry]
            if costs[tail := owners[choice]] < np.inf:
                continue
            sums[choice] += chance * (cost - max(old[node] - old[tail], 0.0))
            forwards[choice] += chance
            if sums[choice] < best[tail] * forwards[choice]:
                best[tail], choices[tail], is_better = sums[choice] / forwards[choice], choice, True
            if is_better and (entry + 1 == stop or owners[causes[1][entry + 1]] != tail):
                heapq.heappush(heap, (best[tail], np.int64(tail)))
                is_better = False
    return result, choices, onwards
