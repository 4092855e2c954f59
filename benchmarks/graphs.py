"""Seeded graphs to measure on, and the same graphs as steps to send to a server.

A node's observation is its index, so the spaces are `Discrete(nodes)` and `Discrete(actions)`.
"""

from collections.abc import Iterator
from dataclasses import replace

import numba
import numpy as np
from gymnasium import spaces

import davf
from davf.arrays import Bools, Floats, Ints
from davf.graph import Graph
from davf.v1 import run_pb2

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])

_BATCH_STEPS = 1 << 17

Episode = tuple[Ints, Ints, Floats, bool]
"""Observations, actions, rewards and whether it terminated, as `Writer.add_episode` takes them."""


def open_cells(side: int) -> Bools:
    """Return a square room with no walls."""
    return np.ones((side, side), bool)


def four_rooms_cells(side: int) -> Bools:
    """Return four rooms joined by four doors, inside an outer wall."""
    cells = np.pad(open_cells(side - 2), 1)
    middle, near, far = side // 2, side // 4, 3 * side // 4
    cells[middle] = cells[:, middle] = False
    cells[middle, [near, far]] = cells[[near, far], middle] = True
    return cells


def maze_cells(side: int, seed: int = 0, opened: float = 0.05) -> Bools:
    """Return a depth-first maze of odd `side`, with a share of its inner walls opened."""
    rng = np.random.default_rng(seed)
    cells = np.zeros((side, side), bool)
    cells[1, 1] = True
    trail, draws = [(1, 1)], iter(rng.random(side * side).tolist())
    while trail:
        y, x = trail[-1]
        around = ((y - 2, x), (y, x + 2), (y + 2, x), (y, x - 2))
        new = [(v, u) for v, u in around if 0 < v < side - 1 > u > 0 and not cells[v, u]]
        if not new:
            trail.pop()
            continue
        v, u = new[int(next(draws) * len(new))]
        cells[v, u] = cells[(y + v) // 2, (x + u) // 2] = True
        trail.append((v, u))
    between = np.indices(cells.shape).sum(axis=0) % 2 == 1
    cells[1:-1, 1:-1] |= (between & (rng.random(cells.shape) < opened))[1:-1, 1:-1]
    return cells


def grid(cells: Bools, slip: float = 0.0) -> Graph:
    """Return every move among the open cells, from a start in the first to a goal in the last.

    Node i is the cell `np.argwhere(cells)[i]`. With `slip`, a multiple of 0.2, that share of the
    moves go in a random direction.
    """
    places = np.argwhere(cells)
    index = np.full(np.add(cells.shape, 2), -1)
    index[1:-1, 1:-1][cells] = np.arange(len(places))
    tails = np.arange(len(places) - 1)
    ends = index[tuple((places[:-1, None] + 1 + MOVES).transpose(2, 0, 1))]
    ends = np.where(ends < 0, tails[:, None], ends)
    if not slip:
        return _of_outcomes(ends[:, :, None], np.ones((1, 1, 1)))
    tries = np.round(20 * (slip / 4 + (1 - slip) * np.eye(4)))
    return _of_outcomes(np.repeat(ends[:, None], 4, axis=1), tries[None])


def path(steps: int) -> Graph:
    """Return a corridor whose goal is `steps` from its start."""
    return grid(np.ones((1, steps + 1), bool))


def random_graph(nodes: int, actions: int = 4, outcomes: int = 1, seed: int = 0) -> Graph:
    """Return a graph in which each action leads to `outcomes` random nodes. The last is a goal."""
    rng = np.random.default_rng(seed)
    heads = rng.integers(nodes, size=(nodes - 1, actions, outcomes))
    heads[:, 0, 0] = np.arange(1, nodes)  # Every node is seen, and has a route.
    return _of_outcomes(heads, rng.integers(1, 4, heads.shape))


def resample(graph: Graph, tries: Floats | float, seed: int = 0) -> Graph:
    """Return what about `tries` tries of each action would show of a graph's dynamics."""
    rows = graph.tails.astype(np.int64) * action_count(graph) + graph.actions
    chances = graph.counts / np.bincount(rows, graph.counts)[rows]
    counts = np.random.default_rng(seed).poisson(tries * chances).astype(float)
    sampled = replace(graph, counts=counts, reward_sums=graph.reward_sums / graph.counts * counts)
    columns = ("tails", "actions", "heads", "terminated", "counts", "reward_sums")
    return replace(graph, **{name: getattr(sampled, name)[counts > 0] for name in columns})


def action_count(graph: Graph) -> int:
    """Return how many actions a graph uses."""
    return int(graph.actions.max()) + 1


def episodes(graph: Graph, count: int, limit: int, seed: int = 0) -> Iterator[Episode]:
    """Yield random walks of at most `limit` steps from the start of a graph made here."""
    rng = np.random.default_rng(seed)
    offsets = np.searchsorted(graph.tails, np.arange(len(graph.nodes) + 1))
    totals = np.concatenate([[0], np.cumsum(graph.counts)])
    for _ in range(count):
        node, edges = 0, []
        for draw in rng.random(limit):
            low, high = totals[offsets[node]], totals[offsets[node + 1]]
            edges.append(totals.searchsorted(low + draw * (high - low), "right") - 1)
            node = graph.heads[edges[-1]]
            if graph.terminated[edges[-1]]:
                break
        rewards = graph.reward_sums[edges] / graph.counts[edges]
        ended = bool(graph.terminated[edges[-1]])
        yield np.append(0, graph.heads[edges]), graph.actions[edges], rewards, ended


def create_run(client: "davf.Client", name: str, graph: Graph, gamma: float = 0.99) -> "davf.Run":
    """Create a run, and send it a graph."""
    observations, actions = spaces.Discrete(len(graph.nodes)), spaces.Discrete(action_count(graph))
    run = client.create_run(name, observations, actions, gamma=gamma)
    send(run, graph)
    return run


def send(run: "davf.Run", graph: Graph) -> None:
    """Write each edge of a graph made here as often as it was counted, joined up into trails."""
    offsets = np.searchsorted(graph.tails, np.arange(len(graph.nodes) + 1))
    counts = graph.counts.astype(np.int64)
    edges, firsts = _trails(offsets, graph.heads, graph.terminated, counts)
    firsts[::_BATCH_STEPS] = True
    with run.writer(timeout=600) as writer:
        for start in range(0, len(edges), _BATCH_STEPS):
            batch = edges[start : start + _BATCH_STEPS]
            begins = np.flatnonzero(firsts[start : start + _BATCH_STEPS])
            lengths = np.diff(begins, append=len(batch))
            ends = graph.terminated[batch[begins + lengths - 1]]
            starts = graph.starts[graph.tails[batch[begins]]] > 0
            pieces = [
                run_pb2.Piece(
                    episode="trail",
                    first_step=0 if is_start else 1,
                    steps=steps,
                    ending=run_pb2.ENDING_TERMINATED if ended else run_pb2.ENDING_TRUNCATED,
                )
                for is_start, steps, ended in np.column_stack([starts, lengths, ends]).tolist()
            ]
            observations = np.insert(graph.heads[batch], begins, graph.tails[batch[begins]])
            rewards = graph.reward_sums[batch] / graph.counts[batch]
            writer.add_batch(observations, graph.actions[batch], rewards, pieces)


@numba.njit(cache=True)
def _trails(offsets: Ints, heads: Ints, terminated: Bools, left: Ints) -> tuple[Ints, Bools]:
    """Return edges in an order that uses up the counts `left`, and which of them begin a trail."""
    edges, firsts = np.empty(left.sum(), np.int32), np.zeros(left.sum(), np.bool_)
    nexts, taken = offsets[:-1].copy(), 0
    for origin in range(len(nexts)):
        node, first = origin, True
        while True:
            while nexts[node] < offsets[node + 1] and not left[nexts[node]]:
                nexts[node] += 1
            if nexts[node] == offsets[node + 1]:
                if node == origin:
                    break
                node, first = origin, True
                continue
            edge = nexts[node]
            left[edge] -= 1
            edges[taken], firsts[taken] = edge, first
            taken += 1
            node, first = (origin, True) if terminated[edge] else (heads[edge], False)
    return edges, firsts


def _of_outcomes(heads: Ints, counts: Floats | Ints) -> Graph:
    """Make a graph of the [N − 1, actions, outcomes] heads of every node but the last, the goal."""
    goal, actions, outcomes = heads.shape
    weights = np.broadcast_to(counts, heads.shape).astype(float)
    for later in range(1, outcomes):  # Edges are distinct, so equal outcomes merge.
        for earlier in range(later):
            same = heads[..., later] == heads[..., earlier]
            weights[..., earlier][same] += weights[..., later][same]
            weights[..., later][same] = 0
    kept = np.flatnonzero(weights)
    tails = (kept // (actions * outcomes)).astype(np.int32)
    ends, tries = heads.ravel()[kept].astype(np.int32), weights.ravel()[kept]
    arrives = ends == goal
    return Graph(
        nodes=np.arange(goal + 1)[:, None],
        starts=1.0 * (np.arange(goal + 1) == 0),
        goals=np.bincount(tails[arrives], tries[arrives], goal + 1).astype(float),
        tails=tails,
        actions=(kept // outcomes % actions).astype(np.int32),
        heads=ends,
        terminated=arrives,
        counts=tries,
        reward_sums=tries * arrives,
    )
