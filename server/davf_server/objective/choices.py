"""What each action does at each node, learnt from the moves alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array, csr_array
from scipy.sparse.csgraph import connected_components

from davf.arrays import AnyArray, Bools, Floats, Ints
from davf_server.abstraction.regions import Regions

FAILURE = 1e6
"""To fail is as bad as so many steps."""

_PRIOR = 10.0  # What an action does elsewhere counts as so many tries at each node.
_EXITS = 4.0  # Where it points counts as the tries that would leave the node so many times.
_ASTRAY = 0.02  # How often an action leads where it does not point.


@dataclass(frozen=True, eq=False)
class Choices:
    """C pairs of a node and a kind of action. Node N + i is node i as the end of the task."""

    outcomes: csr_array
    """[C, 2N] The chance of going to each other node."""
    owners: Ints
    """[C] Each one's node, in rising order."""
    actions: Ints
    penalties: Floats
    """[2N] What it costs to get to a node from which no route is known."""
    perilous: Bools
    """[N] The nodes at which a step has ended the task, or jumped."""
    aims: AnyArray | None = None
    """[N, K, width] The mean change of the observation, in scaled units, unless nodes are exact."""

    @cached_property
    def causes(self) -> csc_array:
        """`outcomes`, by column."""
        return self.outcomes.tocsc()

    @cached_property
    def links(self) -> csr_array:
        """[N, N] Which nodes some move joins, in either direction."""
        count, moves = len(self.penalties) // 2, self.outcomes.tocoo()
        ends = self.owners[moves.row], moves.col % count
        links = csr_array((moves.data > 0, ends), (count, count))
        return links + links.T


def learn(regions: Regions) -> Choices:
    """Return the choices that some regions offer."""
    count, kinds = len(regions.nodes), len(regions.kinds)
    pairs = regions.tails.astype(np.int64) * kinds + regions.actions
    heads = regions.heads + count * regions.ended
    left, perilous = heads != regions.tails, np.zeros(count, bool)
    perilous[regions.tails[regions.ended | regions.jumped]] = True
    if regions.nearest is None:
        tried, pairs = np.unique(pairs, return_inverse=True)
        chances = regions.counts / np.bincount(pairs, regions.counts)[pairs]
        outcomes = _matrix(chances[left], pairs[left], heads[left], (len(tried), 2 * count))
        owners, actions = np.divmod(tried, kinds)
        penalties = np.full(2 * count, FAILURE)
        return Choices(outcomes, owners.astype(np.int32), actions, penalties, perilous)

    scales = np.array(regions.nearest.scales, np.float32)
    tries = np.bincount(pairs, regions.counts, count * kinds).reshape(count, kinds)
    aims = _aims(regions, pairs, tries, scales)
    keys, edges = np.unique(regions.tails[left] * (2 * count) + heads[left], return_inverse=True)
    tails, heads = np.divmod(keys, 2 * count)
    taken = np.bincount(
        edges * kinds + regions.actions[left], regions.counts[left], len(keys) * kinds
    )
    taken = taken.reshape(-1, kinds)

    # Where data are thin, credit each way out of a node to the kinds that point along it.
    ways = (regions.nodes[heads % count].astype(np.float64) - regions.nodes[tails]) * scales
    along = np.column_stack([np.einsum("ed,ed->e", aims[tails, k], ways) for k in range(kinds)])
    along = np.maximum(along, 0) + _ASTRAY * np.abs(along).max(axis=1, keepdims=True) + 1e-12
    visits = tries.sum(axis=1, keepdims=True)
    evened = (tries + 1 / kinds) * visits / (visits + 1)
    expected = along * (taken.sum(axis=1) / (along * evened[tails]).sum(axis=1))[:, None]
    rows = tails[:, None] * kinds + np.arange(kinds)
    expected /= np.maximum(np.bincount(rows.ravel(), expected.ravel()), 1)[rows]
    imagined = _EXITS * visits[tails] / np.bincount(tails, taken.sum(axis=1))[tails, None]
    chances = (taken + imagined * expected) / (tries[tails] + imagined)
    shape = count * kinds, 2 * count
    outcomes = _matrix(chances.ravel(), rows.ravel(), heads.repeat(kinds), shape)
    owners, actions = np.divmod(np.arange(count * kinds, dtype=np.int32), kinds)
    penalties = _penalties(tails, heads, visits[:, 0])
    return Choices(outcomes, owners, actions, penalties, perilous, aims)


def _aims(regions: Regions, pairs: Ints, tries: AnyArray, scales: AnyArray) -> AnyArray:
    """Fit a change as its node's drift plus its kind's effect, then let plenty of data differ."""
    assert regions.changes is not None
    sums = np.zeros((*tries.shape, len(scales)))
    for axis in np.flatnonzero(scales):
        totals = np.bincount(pairs, regions.changes[:, axis], tries.size)
        sums[:, :, axis] = totals.reshape(tries.shape)
    at_nodes, of_kinds = tries.sum(axis=1)[:, None] + 1, tries.sum(axis=0)[:, None] + 1e-9
    # With the drifts eliminated, the effects solve a system as small as there are kinds.
    gram = np.diag(of_kinds[:, 0]) - tries.T @ (tries / at_nodes)
    effects = np.linalg.solve(gram, sums.sum(axis=0) - tries.T @ (sums.sum(axis=1) / at_nodes))
    drifts = (sums.sum(axis=1) - tries @ effects) / at_nodes
    aims = (sums + _PRIOR * (drifts[:, None] + effects)) / (tries[:, :, None] + _PRIOR)
    return aims.astype(np.float32)  # type: ignore[no-any-return]


def _penalties(tails: Ints, heads: Ints, visits: AnyArray) -> Floats:
    """A dead end is feared as far as it was tried. One that was not is only where a log stops."""
    size = 2 * len(visits)
    _, parts = connected_components(
        _matrix(np.ones(len(tails)), tails, heads, (size, size)), connection="strong"
    )
    stuck = np.bincount(parts, np.append(visits, np.full(len(visits), FAILURE)))[parts]
    return np.minimum(np.square(stuck + 1), FAILURE)  # type: ignore[no-any-return]


def _matrix(entries: AnyArray, rows: Ints, columns: Ints, shape: tuple[int, int]) -> csr_array:
    places = rows.astype(np.int32), columns.astype(np.int32)
    return csr_array((entries.astype(np.float64), places), shape)
