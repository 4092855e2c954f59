"""A graph of bounded size over continuous states: a few landmarks share every transition."""

from dataclasses import replace

import numpy as np

from davf.arrays import AnyArray, Floats, Ints
from davf.diffusion import Options
from davf.graph import Graph
from davf.table.history import positions
from davf.table.nearest import NearestLookup, Shares
from davf.v1 import table_pb2
from davf_server.abstraction.cover import cover
from davf_server.abstraction.history import MARGIN, explain
from davf_server.abstraction.nodes import Abstraction
from davf_server.abstraction.scales import step_scales
from davf_server.abstraction.walls import find_walls
from davf_server.experience.steps import Steps
from davf_server.kernels.keys import KeyIndex

_NEIGHBOURS = 4


def on_landmarks(steps: Steps, options: Options, kept: AnyArray, had_history: bool) -> Abstraction:
    """Cover the visited states with landmarks, or their histories if those explain the rewards."""
    found = explain(steps, had_history) if options.history else None
    if found is None or not had_history:
        nodes, rule, shares = _share(steps, steps.observations, kept, options.landmarks)
        # A reward may depend on several elements of the observation, and not linearly.
        if found is None or _unexplained(steps, shares) < MARGIN * found.unexplained:
            return replace(Abstraction.of(_connect(steps, nodes, shares), rule), landmarks=nodes)

    steps = steps.select(steps.first_steps == 0)
    episodes = np.split(steps.observations, steps.start_rows[1:])
    places = np.concatenate([positions(found.history, rows, episode=True) for rows in episodes])
    line, rule, shares = _share(steps, places, places[:0], options.landmarks)
    rule.history.CopyFrom(found.history)
    rule.history.positions.extend(line[:, 0])
    _, rows = NearestLookup(rule, places).search(line, 1)
    return Abstraction.of(_connect(steps, steps.observations[rows[:, 0]], shares), rule)


def _share(
    steps: Steps, places: AnyArray, kept: AnyArray, most: int
) -> tuple[AnyArray, table_pb2.Nearest, Shares]:
    """Return the landmarks of each observation's place, their rule, and each place's shares."""
    scales = step_scales(places, steps.tails)
    rule = table_pb2.Nearest(scales=scales, neighbours=_NEIGHBOURS, power=2)
    landmarks = cover(places, rule, kept, most)
    shares = NearestLookup(rule, landmarks).share(places)
    rule.walls.extend(find_walls(places, steps.tails, shares.nodes[steps.tails], rule, landmarks))
    if rule.walls:
        shares = NearestLookup(rule, landmarks).share(places)
    rule.reach = 2 * max(1.0, shares.gaps.max())
    return landmarks, rule, shares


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
    tails, heads = shares.nodes[steps.tails], shares.nodes[steps.tails + 1]
    leaving, entering = shares.weights[steps.tails], shares.weights[steps.tails + 1]
    staying = np.minimum(leaving[:, :, None], entering[:, None, :])
    staying *= tails[:, :, None] == heads[:, None, :]
    leaving -= np.einsum("tij->ti", staying)
    entering -= np.einsum("tij->tj", staying)
    entering /= np.maximum(entering.sum(axis=1, keepdims=True), 1e-300)
    flows = staying + leaving[:, :, None] * entering[:, None, :]

    step, tail, head = np.nonzero(flows)
    keys = tails[step, tail], steps.indexed().actions[step], heads[step, head], steps.terminal[step]
    index = KeyIndex(16)
    edges, counts = index.add(np.stack(keys, axis=1, dtype=np.int32)), flows[step, tail, head]
    edge_tails, actions, edge_heads, terminated = index.rows(np.dtype(np.int32)).T.copy()

    def visits(rows: Ints) -> Floats:
        weights = shares.weights[rows].ravel()
        return np.bincount(shares.nodes[rows].ravel(), weights, len(nodes)).astype(np.float64)

    return Graph(
        nodes=nodes,
        starts=visits(steps.start_rows),
        goals=visits(steps.tails[steps.goals]),
        tails=edge_tails,
        actions=actions,
        heads=edge_heads,
        terminated=terminated > 0,
        counts=np.bincount(edges, counts).astype(np.float64),
        reward_sums=np.bincount(edges, counts * steps.rewards[step]).astype(np.float64),
    )
