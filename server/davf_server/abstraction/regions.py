"""The graph that a planner works on: each state in one node, and each action of one kind.

Landmarks for a table share each state, which is smooth. That would smear a trap over its
neighbours, and a planner must know just where it begins.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import kmeans2, vq
from scipy.sparse import csr_array

from davf.arrays import AnyArray, Bools, Floats, Ints
from davf.graph import Graph
from davf.layout import Layout
from davf.planning.goals import Goals
from davf.table.exact import canonical
from davf.v1 import table_pb2
from davf_server.abstraction.cover import cover
from davf_server.abstraction.lookup import LandmarkLookup, reach_for
from davf_server.abstraction.scales import stride_scales
from davf_server.abstraction.walls import find_walls
from davf_server.experience.steps import Steps
from davf_server.kernels.folding import group
from davf_server.kernels.keys import number

_MOST_NODES, _STEPS_PER_NODE = 4096, 32
_STRIDE = 16
_SAMPLE = 1 << 17
_NEIGHBOURS = 4
_JUMP = 4  # A jump is so many times as long as a long step.
_MOST_KINDS, _KINDS_PER_ELEMENT = 32, 4


class Survey(NamedTuple):
    """Landmarks and their rule, chosen when a run had so many transitions."""

    nodes: AnyArray
    rule: table_pb2.Nearest
    transitions: int


@dataclass(frozen=True, eq=False)
class Regions:
    """N nodes, K kinds of action, and T moves among them."""

    nodes: AnyArray
    nearest: table_pb2.Nearest | None
    kinds: AnyArray
    tails: Ints
    actions: Ints
    heads: Ints
    ended: Bools
    """[T] Whether each move ends the task, whatever its goal."""
    counts: Floats
    changes: AnyArray | None = None
    """[T, width] Each move's scaled change, or 0 for a jump, unless nodes are exact."""
    jumped: Bools | bool = False


def of_graph(graph: Graph, actions: Layout, goals: Goals) -> Regions:
    """Return the regions of an exact graph whose actions can be listed."""
    nodes, labels = _distinct(goals.without_goal(graph.nodes))
    listed, kinds = np.unique(graph.actions, return_inverse=True)
    moves = labels[graph.tails], kinds, labels[graph.heads]
    # Success ends an episode only because of its own goal, and other goals lie beyond.
    ended = graph.terminated & ~((graph.goals[graph.tails] > 0) & bool(len(goals.wanted)))
    return Regions(nodes, None, actions.from_index(listed), *moves, ended, graph.counts)


def of_steps(
    steps: Steps, actions: Layout, goals: Goals, exact: bool, kept: Survey | None = None
) -> Regions:
    """Return the regions of some steps, on those `kept` if they cover them.

    A step whose action is NaN is left out.
    """
    rows, tails = goals.without_goal(steps.observations), steps.tails
    taken = actions.from_index(steps.actions) if steps.actions.ndim == 1 else steps.actions
    ended = steps.terminal & ~(steps.goals & bool(len(goals.wanted)))
    if (unknown := np.isnan(taken[:, 0])).any():
        tails, taken, ended = tails[~unknown], taken[~unknown], ended[~unknown]
    kinds, kind = _kinds(taken.astype(actions.dtype, copy=False))
    if exact:
        nodes, labels = _distinct(rows)
        moves = labels[tails], kind, labels[tails + 1], ended, np.ones(len(tails))
        return Regions(nodes, None, kinds, *moves)
    nodes, rule, labels = (kept and _relabel(rows, kept)) or _landmarks(rows, tails, goals)
    changes = rows[tails + 1] - rows[tails].astype(np.result_type(rows, np.float32))
    changes *= np.array(rule.scales)
    lengths = np.linalg.norm(changes, axis=1)
    jumped = lengths > max(_JUMP * np.quantile(lengths, 0.9), rule.reach)
    changes[jumped] = 0
    patches = group(rows[tails[jumped]] * np.array(rule.scales), rule.reach)
    made, ends, counts = _pool(jumped, patches, 2 * labels[tails + 1] + ended)
    moves = labels[tails[made]], kind[made], ends // 2, ends % 2 == 1, counts
    return Regions(nodes, rule, kinds, *moves, changes[made], jumped[made])


def _pool(jumped: Bools, patches: Ints, ends: Ints) -> tuple[Ints, Ints, Floats]:
    """Return pairs of a step and an end that it might have had, and the chance of that.

    Where a jump lands may be luck, and some node at the rim of a teleporter has only ever been
    lucky. So a jump is taken to end like any of those from its patch of ground.
    """
    plain, jumps = np.flatnonzero(~jumped), np.flatnonzero(jumped)
    shares = 1 / np.bincount(patches)[patches]
    landings = csr_array((shares, (patches, ends[jumps])), (len(jumps), ends.max() + 1))
    pooled = landings[patches].tocoo()
    made, counts = np.append(plain, jumps[pooled.row]), np.append(np.ones(len(plain)), pooled.data)
    return made, np.append(ends[plain], pooled.col), counts


def _distinct(rows: AnyArray) -> tuple[AnyArray, Ints]:
    labels = number(canonical(rows))
    firsts = np.empty(labels.max() + 1, np.intp)
    firsts[labels] = np.arange(len(rows))
    return rows[firsts], labels


def _kinds(taken: AnyArray) -> tuple[AnyArray, Ints]:
    """Return a few of the actions that were taken, and the nearest of those to each."""
    random = np.random.default_rng(0)
    sample = _distinct(taken[random.integers(len(taken), size=4096)])[0]
    if len(sample) <= _MOST_KINDS:
        kinds, labels = _distinct(taken)
        if len(kinds) <= _MOST_KINDS:
            return kinds, labels
    spread = np.ptp(taken, axis=0).astype(np.float32)
    scales = 1 / np.where(spread > 0, spread, 1)
    count = min(_KINDS_PER_ELEMENT * taken.shape[1], _MOST_KINDS, len(sample))
    centres, _ = kmeans2(sample * scales, count, minit="++", seed=random)
    kinds = sample[np.unique(vq(centres, sample * scales)[0])]
    return kinds, vq(taken * scales, kinds * scales)[0]


def _relabel(rows: AnyArray, kept: Survey) -> tuple[AnyArray, table_pb2.Nearest, Ints] | None:
    lookup = LandmarkLookup(kept.rule, kept.nodes)
    gaps, nearest = lookup.in_sight(rows, 1)
    return (kept.nodes, kept.rule, nearest[:, 0]) if lookup.covers(rows, gaps) else None


def _landmarks(
    rows: AnyArray, tails: Ints, goals: Goals
) -> tuple[AnyArray, table_pb2.Nearest, Ints]:
    """Return landmarks, their rule, and the nearest one that each row can see."""
    scales = stride_scales(rows, tails, _STRIDE)
    if len(tails) > _SAMPLE:
        tails = np.sort(np.random.default_rng(0).choice(tails, _SAMPLE, replace=False))
    sample = rows[np.add.outer(tails, [0, 1]).ravel()]
    for column in np.setdiff1d(np.arange(rows.shape[1]), goals.had):  # A copy would count twice.
        scales[column] *= not (sample[:, goals.had] == sample[:, [column]]).all(axis=0).any()
    rule = table_pb2.Nearest(scales=scales, neighbours=_NEIGHBOURS, power=2)
    most = int(np.clip(len(rows) // _STEPS_PER_NODE, 256, _MOST_NODES))
    # A second round fills the holes of the first, through which a node could reach across a wall.
    landmarks = cover(sample, rule, cover(sample, rule, sample[:0], most // 2), most)
    owners = LandmarkLookup(rule, landmarks).share(sample[::2]).nodes
    rule.walls.extend(find_walls(sample, np.arange(0, len(sample), 2), owners, rule, landmarks))
    gaps, nearest = LandmarkLookup(rule, landmarks).in_sight(rows, 1)
    rule.reach = reach_for(gaps)
    return landmarks, rule, nearest[:, 0]
