"""The paper's graph for continuous states: a node for each, joined along paths and to neighbours.

A neighbour edge is its tail's own step (the same action, reward and termination) landing on the
neighbour instead, so values stay in the units of return. Each counts 1, so a node's count says
how crowded its place is, and the path edge counts as much as they all do, so time still flows.
"""

import numpy as np

from davf.arrays import Bools, Floats, Ints
from davf.errors import InvalidInput, LimitExceeded
from davf.graph import Graph
from davf.v1 import table_pb2
from davf_server.graph import kdtree
from davf_server.graph.built import Built
from davf_server.graph.episodes import step_indices
from davf_server.graph.radius_options import RadiusOptions
from davf_server.graph.scales import step_scales
from davf_server.graph.steps import Steps

MOST_NEIGHBOUR_EDGES = 1 << 25

_TYPICAL_NEIGHBOURS = 16
_SAMPLED_LEAVES = 32
_BLENDED = 4


def build_radius(steps: Steps, options: RadiusOptions) -> Built:
    """Build the graph of steps that have one piece for each unbroken stretch of an episode."""
    rows, power = steps.observations, options.power
    scales = _scales(steps, options)
    points = np.clip((rows - rows[0].astype(np.float64)) * scales, -1e100, 1e100)
    tree = kdtree.plant(points)
    bound = _typical_bound(tree, power) if options.radius is None else options.radius**power
    tails, heads = _neighbour_edges(tree, power, bound, options.max_neighbours)

    sampled = steps.tails[:: len(steps.tails) // 1024 + 1]
    strides = np.linalg.norm(points[sampled + 1] - points[sampled], power, axis=1)
    nearest = table_pb2.Nearest(
        scales=scales.tolist(),
        neighbours=_BLENDED,
        power=power,
        # A state that is one long step from the data is known too, however small the radius.
        reach=max(bound ** (1 / power), np.quantile(strides, 0.95)),
    )
    return Built(_join(steps, tails, heads), nearest, *_labels(steps, options.labelled))


def _scales(steps: Steps, options: RadiusOptions) -> Floats:
    width = steps.observations.shape[1]
    if options.weights is None:
        automatic = options.radius is None
        return step_scales(steps.observations, steps.tails) if automatic else np.ones(width)
    if len(options.weights) != width or not any(options.weights):
        raise InvalidInput(
            f"option weights needs a number for each of an observation's {width} elements, "
            f"not all 0; got {len(options.weights)}, starting {list(options.weights[:8])}"
        )
    return np.array(options.weights) ** (1 / options.power)


def _typical_bound(tree: kdtree.Tree, power: float) -> float:
    """Return the distance within which half the states have the typical number of neighbours."""
    wanted = min(_TYPICAL_NEIGHBOURS, len(tree.order) - 1)
    every = max(1, len(tree.blocks) // _SAMPLED_LEAVES)
    sample = kdtree.search(tree, power, np.inf, wanted, MOST_NEIGHBOUR_EDGES, every)
    return float(np.median(sample.farthest[sample.counts >= 0]))


def _neighbour_edges(tree: kdtree.Tree, power: float, bound: float, cap: int) -> tuple[Ints, Ints]:
    if not cap:
        return tree.order[:0], tree.order[:0]
    counts, heads, _ = kdtree.search(tree, power, bound, cap, MOST_NEIGHBOUR_EDGES, 1)
    if counts[-1] < 0:
        raise LimitExceeded(
            f"{len(counts)} states within {bound ** (1 / power):.4g} of each other make more than "
            f"{MOST_NEIGHBOUR_EDGES} neighbour edges; lower radius or max_neighbours (now {cap})"
        )
    return np.repeat(tree.order, counts), heads


def _join(steps: Steps, tails: Ints, heads: Ints) -> Graph:
    """Return the graph of the steps and the neighbour edges."""
    count, moving = len(steps.observations), steps.tails
    leaves = np.zeros(count, bool)
    leaves[moving] = True
    distinct = (heads != tails + 1) | ~leaves[tails]
    tails, heads = tails[distinct], heads[distinct]
    path_counts = np.maximum(np.bincount(tails, minlength=count)[moving], 1)

    # A piece's last state has no step of its own. It repeats the one before, unless that ended.
    own = np.cumsum(leaves) - 1
    terminated = steps.terminal[own] & leaves
    rewards = np.where(steps.terminal[own] & ~leaves, 0, steps.rewards[own])
    tails = np.concatenate([moving, tails], dtype=np.int32)
    counts = np.ones(len(tails))
    counts[: len(moving)] = path_counts
    return Graph(
        nodes=steps.observations,
        starts=np.bincount(steps.start_rows, minlength=count).astype(np.float64),
        goals=np.bincount(moving[steps.goals], minlength=count).astype(np.float64),
        tails=tails,
        actions=steps.actions[own].astype(np.int32)[tails],
        heads=np.concatenate([moving + 1, heads], dtype=np.int32),
        terminated=terminated[tails],
        counts=counts,
        reward_sums=rewards[tails] * counts,
    )


def _labels(steps: Steps, labelled: int) -> tuple[Bools, Bools]:
    """Return the sources and the sinks. A state that could be both is what it is nearer to."""
    count = len(steps.rewards)
    indices = np.arange(count)
    next_goal = np.minimum.accumulate(np.where(steps.goals, indices, count)[::-1])[::-1]
    ahead = next_goal < np.repeat(steps.offsets + steps.lengths, steps.lengths)
    to_goal, from_start = np.where(ahead, next_goal - indices, labelled), step_indices(steps)
    sources, sinks = np.zeros((2, len(steps.observations)), bool)
    sinks[steps.tails] = (to_goal < labelled) & (to_goal <= from_start)
    sources[steps.tails] = (from_start < labelled) & (from_start < to_goal)
    return sources, sinks
