"""The paper's graph for continuous states: a node for each, joined along paths and to neighbours.

A neighbour edge is its tail's own step (the same action, reward and termination) landing on the
neighbour instead, so values stay in the units of return. Each counts 1, so a node's count says
how crowded its place is, and the path edge counts as much as they all do, so time still flows.
"""

import numpy as np

from davf.arrays import AnyArray, Bools, Floats, Ints
from davf.diffusion import Options
from davf.errors import InvalidInput, LimitExceeded
from davf.graph import Graph
from davf.table.exact import canonical
from davf.table.nearest import NearestLookup
from davf.v1 import table_pb2
from davf_server.abstraction.nodes import Abstraction
from davf_server.abstraction.scales import step_scales
from davf_server.experience.episodes import step_indices
from davf_server.experience.steps import Steps
from davf_server.kernels.keys import KeyIndex

MOST_NEIGHBOUR_EDGES = 1 << 25

_TYPICAL_NEIGHBOURS = 16
_SAMPLE = 1024
_BLENDED = 4
_BLOCK = 1 << 20


def within_radius(steps: Steps, options: Options) -> Abstraction:
    """Build the graph of steps that have one piece for each unbroken stretch of an episode."""
    rows = steps.observations
    power = {"euclidean": 2.0, "manhattan": 1.0, "fractional": options.fraction}[options.metric]
    scales = _scales(steps, options, power)
    rule = table_pb2.Nearest(scales=scales, neighbours=_BLENDED, power=power)
    # A tree cannot split copies of one state, and only the first few can be anyone's neighbours.
    eligible = _first_copies(rows * scales, max(options.max_neighbours, _TYPICAL_NEIGHBOURS) + 1)
    lookup = NearestLookup(rule, rows[eligible])
    sampled = steps.tails[:: len(steps.tails) // _SAMPLE + 1]
    if (radius := options.radius) is None:
        distances, _ = lookup.search(rows[sampled], min(_TYPICAL_NEIGHBOURS + 1, len(eligible)))
        radius = float(np.median(distances[:, -1]))
    graph = _join(steps, *_neighbours(lookup, rows, eligible, radius, options.max_neighbours))

    # A state that is one long step from the data is known too, however small the radius.
    strides = (rows[sampled + 1].astype(np.float64) - rows[sampled]) * scales
    rule.reach = max(radius, np.quantile(np.linalg.norm(strides, power, axis=1), 0.95))
    return Abstraction(graph, rule, *_labels(steps, options.labelled))


def _scales(steps: Steps, options: Options, power: float) -> Floats:
    width = steps.observations.shape[1]
    if options.weights is None:
        automatic = options.radius is None
        return step_scales(steps.observations, steps.tails) if automatic else np.ones(width)
    if len(options.weights) != width or not any(options.weights):
        raise InvalidInput(
            f"option weights needs a number for each of an observation's {width} elements, "
            f"not all 0; got {len(options.weights)}, starting {list(options.weights[:8])}"
        )
    scales: Floats = np.array(options.weights) ** (1 / power)
    return scales


def _first_copies(points: Floats, most: int) -> Ints:
    """Return the indices of the first `most` copies of each point."""
    ids = KeyIndex(points[0].nbytes).add(canonical(points))
    order = np.argsort(ids, kind="stable")
    return np.sort(order[np.arange(len(ids)) - np.searchsorted(ids[order], ids[order]) < most])


def _neighbours(
    lookup: NearestLookup, rows: AnyArray, eligible: Ints, radius: float, cap: int
) -> tuple[Ints, Ints]:
    """Return the pairs of each row and its nearest, asking for more wherever all were near."""
    pairs, total = [], 0
    most, count = min(cap + 1, len(eligible)), 2 * _TYPICAL_NEIGHBOURS + 1
    pending = [(np.arange(len(rows)), min(count, most))]
    while pending:
        states, count = pending.pop()
        if len(states) * count > _BLOCK:
            pending += [(half, count) for half in np.array_split(states, 2)]
            continue
        distances, found = lookup.search(rows[states], count)
        near, found = distances <= radius, eligible[found]
        if count < most and (crowded := near[:, -1].copy()).any():
            pending.append((states[crowded], min(4 * count, most)))
            near[crowded] = False
        near &= found != states[:, None]
        near &= near.cumsum(axis=1) <= cap
        pairs.append([np.repeat(states, near.sum(axis=1)), found[near]])
        if (total := total + len(pairs[-1][0])) > MOST_NEIGHBOUR_EDGES:
            raise LimitExceeded(
                f"{len(rows):,} states have more than {MOST_NEIGHBOUR_EDGES:,} neighbours "
                f"within {radius:.4g}; lower radius or max_neighbours"
            )
    tails, heads = np.concatenate(pairs, axis=1, dtype=np.int32)
    return tails, heads


def _join(steps: Steps, tails: Ints, heads: Ints) -> Graph:
    """Return the graph of the steps, and of the pairs of neighbours that are no step."""
    count = len(steps.observations)
    leaves = np.zeros(count, bool)
    leaves[steps.tails] = True
    apart = (heads != tails + 1) | ~leaves[tails]
    paths = np.maximum(np.bincount(tails[apart], minlength=count)[steps.tails], 1)
    counts = np.concatenate([paths, np.ones(np.count_nonzero(apart))])
    tails = np.concatenate([steps.tails, tails[apart]], dtype=np.int32)
    # A piece's last state has no step of its own. It repeats the one before, unless that ended.
    own = np.cumsum(leaves) - 1
    ended = steps.terminal[own]
    rewards = np.where(ended & ~leaves, 0, steps.rewards[own])
    return Graph(
        nodes=steps.observations,
        starts=np.bincount(steps.start_rows, minlength=count).astype(np.float64),
        goals=np.bincount(steps.tails[steps.goals], minlength=count).astype(np.float64),
        tails=tails,
        actions=steps.indexed().actions[own].astype(np.int32)[tails],
        heads=np.concatenate([steps.tails + 1, heads[apart]], dtype=np.int32),
        terminated=(ended & leaves)[tails],
        counts=counts,
        reward_sums=counts * rewards[tails],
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
