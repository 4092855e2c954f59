"""A graph of bounded size over continuous states: a few landmarks share every transition."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from davf.arrays import AnyArray, Floats, Ints
from davf.graph import Graph
from davf.history import positions
from davf.nearest import NearestLookup, Shares
from davf.v1 import table_pb2
from davf_server.diffusion.problem import Memo
from davf_server.graph.built import Built
from davf_server.graph.history import MARGIN, explain
from davf_server.graph.options import GraphOptions
from davf_server.graph.scales import step_scales
from davf_server.graph.steps import Steps

_NEIGHBOURS = 4
_CANDIDATES = 8192


def build_landmarks(steps: Steps, options: GraphOptions, memo: Memo) -> Built:
    """Cover the visited states with landmarks, or their histories if those explain the rewards."""
    was_on = "history" in memo
    found = explain(steps, was_on) if options.history else None
    if found is None or not was_on:
        built, shares = _build(steps, steps.observations, options.landmarks)
        # A reward may depend on several elements of the observation, and not linearly.
        if found is None or _unexplained(steps, shares) < MARGIN * found.unexplained:
            return built
    return _build_on_history(steps, found.history, options.landmarks)


def _build_on_history(steps: Steps, history: table_pb2.History, count: int) -> Built:
    whole = steps.select(steps.first_steps == 0)
    episodes = np.split(whole.observations, whole.start_rows[1:])
    places = np.concatenate([positions(history, episode) for episode in episodes])
    built, _ = _build(whole, places[:, None], count, history)
    return replace(built, memo={"history": np.ones(1)})


def _build(
    steps: Steps, places: AnyArray, count: int, history: table_pb2.History | None = None
) -> tuple[Built, Shares]:
    """Build the graph in which each row of the observations lies at that row of `places`."""
    scales = step_scales(places, steps.tails)
    chosen, gap = _cover(places, scales, count)
    rule = table_pb2.Nearest(scales=scales, neighbours=_NEIGHBOURS, power=2, reach=2 * gap)
    shares = NearestLookup(rule, places[chosen]).share(places)
    if history is not None:
        rule.history.CopyFrom(history)
        rule.history.positions.extend(places[chosen, 0])
    graph = _connect(steps, steps.observations[chosen], shares)
    return Built(graph, rule, sources=graph.starts > 0, sinks=graph.goals > 0), shares


def _cover(rows: AnyArray, scales: Floats, count: int) -> tuple[Ints, float]:
    """Take the row farthest from those taken, `count` times. Also return the gap that is left."""
    candidates = np.arange(len(rows))
    if len(rows) > _CANDIDATES:
        candidates = np.sort(np.random.default_rng(0).choice(len(rows), _CANDIDATES, replace=False))
    points = np.asfortranarray((rows[candidates].astype(np.float64) - rows[0]) * scales)
    norms = np.square(points).sum(axis=1)
    gaps = np.full(len(points), np.inf)
    chosen: list[int] = []
    farthest = 0
    while len(chosen) < count and gaps[farthest] > 1e-6:
        chosen.append(farthest)
        np.minimum(gaps, norms + norms[farthest] - points.dot(2 * points[farthest]), out=gaps)
        farthest = int(gaps.argmax())
    return candidates[np.sort(chosen)], float(np.sqrt(max(gaps[farthest], 1.0)))


def _unexplained(steps: Steps, shares: Shares) -> float:
    """Return the share of the rewards' variance that the landmarks arrived at do not explain."""
    nodes, weights = shares.nodes[steps.tails + 1], shares.weights[steps.tails + 1]
    paid = np.bincount(nodes.ravel(), (weights * steps.rewards[:, None]).ravel())
    means = paid / np.maximum(np.bincount(nodes.ravel(), weights.ravel()), 1e-12)
    residuals = steps.rewards - (weights * means[nodes]).sum(axis=1)
    return float(residuals.var() / steps.rewards.var())


def _connect(steps: Steps, nodes: AnyArray, shares: Shares) -> Graph:
    """Turn each step into edges that carry its weights from one end's landmarks to the other's.

    The weight that both ends give a landmark stays there. Mixing that too would make every
    step, however short, a jump among neighbours, and distances would shrink.
    """
    count = len(nodes)
    tails, heads = shares.nodes[steps.tails], shares.nodes[steps.tails + 1]
    leaving, entering = shares.weights[steps.tails], shares.weights[steps.tails + 1]
    same = tails[:, :, None] == heads[:, None, :]
    staying = np.minimum(leaving, np.einsum("tij,tj->ti", same, entering))
    entering -= np.einsum("tij,ti->tj", same, staying)
    entering /= np.maximum(entering.sum(axis=1, keepdims=True), 1e-300)

    # A row is an action and a tail; a column is whether the task ends, and a head. One complex
    # number sums both of an edge's totals: its count, and as the imaginary part its rewards.
    actions, kinds = np.unique(steps.actions, return_inverse=True)
    rows, ending = tails + count * kinds[:, None], count * steps.terminal[:, None]
    height, width = count * len(actions), 2 * count
    totals = 1 + 1j * steps.rewards[:, None]
    moved = _by_step((leaving - staying) * totals, rows, height).T @ _by_step(
        entering, heads + ending, width
    )
    loops = (staying * totals).ravel(), (rows.ravel(), (tails + ending).ravel())
    edges = (sparse.csr_array(loops, (height, width)) + moved).tocoo()

    def visits(rows: Ints) -> Floats:
        weights = shares.weights[rows].ravel()
        return np.bincount(shares.nodes[rows].ravel(), weights, count).astype(np.float64)

    return Graph(
        nodes=nodes,
        starts=visits(steps.start_rows),
        goals=visits(steps.tails[steps.goals]),
        tails=edges.row % count,
        actions=actions[edges.row // count],
        heads=edges.col % count,
        terminated=edges.col >= count,
        counts=edges.data.real.copy(),
        reward_sums=edges.data.imag.copy(),
    )


def _by_step(weights: AnyArray, columns: Ints, width: int) -> sparse.csr_array:
    pointers = np.arange(len(weights) + 1) * weights.shape[1]
    return sparse.csr_array((weights.ravel(), columns.ravel(), pointers), (len(weights), width))
