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
from davf_server.diffusion.compiled import kernel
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
    with np.errstate(over="ignore", invalid="ignore"):  # The tree needs finite distances.
        points = np.nan_to_num((rows - rows[0].astype(np.float64)) * scales).clip(-1e100, 1e100)
    tree = kdtree.plant(np.ascontiguousarray(points))
    bound = _typical_bound(tree, power) if options.radius is None else options.radius**power
    graph = _join(steps, tree.order, *_neighbours(tree, power, bound, options.max_neighbours))

    sampled = steps.tails[:: len(steps.tails) // 1024 + 1]
    strides = np.linalg.norm(points[sampled + 1] - points[sampled], power, axis=1)
    nearest = table_pb2.Nearest(
        scales=scales.tolist(),
        neighbours=_BLENDED,
        power=power,
        # A state that is one long step from the data is known too, however small the radius.
        reach=max(bound ** (1 / power), np.quantile(strides, 0.95)),
    )
    return Built(graph, nearest, *_labels(steps, options.labelled))


def warm() -> None:
    """Load or compile the kernels, so that no request waits for that."""
    zero, one = np.zeros(1, np.int64), np.ones(1, np.int64)
    steps = Steps(np.eye(2), zero, np.ones(1), one, zero, zero, np.zeros(1), one > 0)
    build_radius(steps, RadiusOptions())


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
    scales: Floats = np.array(options.weights) ** (1 / options.power)
    return scales


def _typical_bound(tree: kdtree.Tree, power: float) -> float:
    """Return the distance within which half the states have the typical number of neighbours."""
    wanted = min(_TYPICAL_NEIGHBOURS, len(tree.order) - 1)
    leaves = kdtree.filled_leaves(tree)
    every = max(1, len(leaves) // _SAMPLED_LEAVES)
    parts = kdtree.search(tree, power, np.inf, wanted, leaves[every // 2 :: every].copy())
    return float(np.median(np.concatenate([part.farthest for part in parts])))


def _neighbours(tree: kdtree.Tree, power: float, bound: float, cap: int) -> tuple[Ints, Ints]:
    """Return how many neighbours each state of `tree.order` has, and all of them in that order."""
    if not cap:
        return np.zeros_like(tree.order), tree.order[:0]
    parts, total = [], 0
    cap = min(cap, len(tree.order))
    for part in kdtree.search(tree, power, bound, cap, kdtree.filled_leaves(tree)):
        parts.append(part)
        if (total := total + len(part.found)) > MOST_NEIGHBOUR_EDGES:
            raise LimitExceeded(
                f"{len(tree.order):,} states have more than {MOST_NEIGHBOUR_EDGES:,} neighbours "
                f"within {bound ** (1 / power):.4g}; lower radius or max_neighbours"
            )
    counts, found, _ = zip(*parts, strict=True)
    return np.concatenate(counts), np.concatenate(found)


def _join(steps: Steps, order: Ints, sizes: Ints, found: Ints) -> Graph:
    """Return the graph of the steps and the neighbours."""
    count = len(steps.observations)
    leaves = np.zeros(count, bool)
    leaves[steps.tails] = True
    heads, degrees = _heads(order, sizes, found, leaves)
    # A piece's last state has no step of its own. It repeats the one before, unless that ended.
    own = np.cumsum(leaves) - 1
    ended = steps.terminal[own]
    rewards = np.where(ended & ~leaves, 0, steps.rewards[own])

    counts, reward_sums = np.ones(len(heads)), np.repeat(rewards, degrees)
    paths = (np.cumsum(degrees) - degrees)[steps.tails]
    counts[paths] = np.maximum(degrees[steps.tails] - 1, 1)
    reward_sums[paths] *= counts[paths]
    return Graph(
        nodes=steps.observations,
        starts=np.bincount(steps.start_rows, minlength=count).astype(np.float64),
        goals=np.bincount(steps.tails[steps.goals], minlength=count).astype(np.float64),
        tails=np.repeat(np.arange(count, dtype=np.int32), degrees),
        actions=np.repeat(steps.actions[own].astype(np.int32), degrees),
        heads=heads,
        terminated=np.repeat(ended & leaves, degrees),
        counts=counts,
        reward_sums=reward_sums,
    )


@kernel
def _heads(order: Ints, sizes: Ints, found: Ints, leaves: Bools) -> tuple[Ints, Ints]:
    """Return each state's successor and then its other neighbours, and how many those are."""
    ends, places = np.cumsum(sizes), np.empty_like(order)
    places[order] = np.arange(len(order))
    heads, degrees = np.empty(len(found) + len(order), np.int32), np.empty(len(order), np.int64)
    filled = 0
    for state, place in enumerate(places):
        first, successor = filled, state + 1 if leaves[state] else -1
        heads[filled] = successor
        filled += leaves[state]
        for entry in range(ends[place] - sizes[place], ends[place]):
            heads[filled] = found[entry]
            filled += found[entry] != successor
        degrees[state] = filled - first
    return heads[:filled], degrees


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
