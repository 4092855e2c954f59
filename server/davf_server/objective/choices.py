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
_AIMED, _DOUBTED = 0.7, 6.0  # A way back needs this cosine, and is so many times slower.
_SNAG = 30.0  # The same state gets the same action, so a blocked step costs as much as so many.
_ASTRAY = 0.02  # How often an action leads where it does not point.


@dataclass(frozen=True, eq=False)
class Choices:
    """C pairs of a node and a kind of action. Node N + i is node i as the end of the task."""

    outcomes: csr_array
    """[C, 2N] The chance of going to each other node."""
    owners: Ints
    """[C] Each one's node, in rising order."""
    actions: Ints
    costs: Floats
    """[C] Of one try, in steps."""
    penalties: Floats
    """[2N] What it costs to get to a node from which no route is known."""
    perilous: Bools
    """[N] The nodes at which a step has ended the task, jumped or been blocked."""
    aims: AnyArray | None = None
    """[N, K, width] The mean change of the observation, in scaled units, unless nodes are exact."""

    @cached_property
    def causes(self) -> csc_array:
        """`outcomes`, by column."""
        return self.outcomes.tocsc()

    @cached_property
    def are_certain(self) -> bool:
        """Whether no choice has two ways out of its node."""
        return bool(np.diff(self.outcomes.indptr).max() <= 1)

    @cached_property
    def links(self) -> csr_array:
        """[N, N] Which nodes some move joins, in either direction."""
        count, moves = len(self.perilous), _moves(self.outcomes, self.owners)
        links = moves[:count, :count] + moves[:count, count:] > 0
        return links + links.T


def learn(regions: Regions) -> Choices:
    """Return the choices that some regions offer."""
    count, kinds = len(regions.nodes), len(regions.kinds)
    pairs = regions.tails.astype(np.int64) * kinds + regions.actions
    heads, perilous = regions.heads + count * regions.ended, np.zeros(count, bool)
    perilous[regions.tails[regions.ended | regions.jumped]] = True
    if regions.nearest is None:
        tried, pairs = np.unique(pairs, return_inverse=True)
        chances = regions.counts / np.bincount(pairs, regions.counts)[pairs]
        left = heads != regions.tails
        outcomes = _matrix(chances[left], pairs[left], heads[left], (len(tried), 2 * count))
        owners, actions = np.divmod(tried, kinds)
        costs, penalties = np.ones(len(tried)), np.full(2 * count, FAILURE)
        return Choices(outcomes, owners.astype(np.int32), actions, costs, penalties, perilous)

    tries = np.bincount(pairs, regions.counts, count * kinds).reshape(count, kinds)
    aims = _aims(regions, pairs, tries)
    outcomes, snags = _outcomes(regions, heads, tries, aims), _snags(regions, pairs, tries, aims)
    outcomes += _ways_back(regions, tries, aims)
    owners, actions = np.divmod(np.arange(count * kinds, dtype=np.int32), kinds)
    costs, penalties = 1 + _SNAG * snags.ravel(), _penalties(outcomes, owners, tries.sum(axis=1))
    return Choices(outcomes, owners, actions, costs, penalties, perilous | snags.any(axis=1), aims)


def _outcomes(regions: Regions, heads: Ints, tries: AnyArray, aims: AnyArray) -> csr_array:
    """Where data are thin, credit each way out of a node to the kinds that point along it."""
    assert regions.nearest is not None
    (count, kinds), left = tries.shape, heads != regions.tails
    keys, edges = np.unique(regions.tails[left] * (2 * count) + heads[left], return_inverse=True)
    tails, heads = np.divmod(keys, 2 * count)
    taken = np.bincount(
        edges * kinds + regions.actions[left], regions.counts[left], keys.size * kinds
    )
    taken = taken.reshape(-1, kinds)
    exits, visits = taken.sum(axis=1), tries.sum(axis=1, keepdims=True)

    points = regions.nodes * np.array(regions.nearest.scales)
    ways = points[heads % count] - points[tails]
    # Where a jump lands says nothing of how to make it, but the kinds that made it do.
    far = (heads >= count) | (np.linalg.norm(ways, axis=1) > regions.nearest.reach)
    ways[far] = np.einsum("ek,ekd->ed", taken[far], aims[tails[far]])
    along = _along(aims, tails, ways)
    along = np.maximum(along, 0) + _ASTRAY * np.abs(along).max(axis=1, keepdims=True) + 1e-12
    evened = (tries + 1 / kinds) * visits / (visits + 1)
    expected = along * (exits / (along * evened[tails]).sum(axis=1))[:, None]
    rows = tails[:, None] * kinds + np.arange(kinds)
    expected /= np.maximum(np.bincount(rows.ravel(), expected.ravel()), 1)[rows]

    imagined = _EXITS * visits[tails] / np.bincount(tails, exits)[tails, None]
    chances = (taken + imagined * expected) / (tries[tails] + imagined)
    return _matrix(chances.ravel(), rows.ravel(), heads.repeat(kinds), (tries.size, 2 * count))


def _ways_back(regions: Regions, tries: AnyArray, aims: AnyArray) -> csr_array:
    """Guess that ground which was crossed one way can be crossed the other, by kinds that point so.

    An expert's log may never turn round in a corridor. If it was tried and failed, it is no guess.
    """
    assert regions.nearest is not None
    (count, kinds), plain = tries.shape, ~(regions.ended | regions.jumped)
    plain &= regions.tails != regions.heads
    known = _matrix(
        np.ones(plain.sum()), regions.tails[plain], regions.heads[plain], (count, count)
    )
    heads, tails = (known.sign() - known.T.sign() > 0).nonzero()
    ways = (regions.nodes[heads].astype(float) - regions.nodes[tails]) * regions.nearest.scales
    lengths = np.linalg.norm(ways, axis=1, keepdims=True)
    along = _along(aims, tails, ways) / lengths
    rates = np.minimum(along / lengths, 1)
    is_aimed = along > _AIMED * np.linalg.norm(aims, axis=2)[tails]
    edges, kind = np.nonzero(is_aimed & (rates * tries[tails] < _EXITS))
    places = tails[edges] * kinds + kind, heads[edges]
    return _matrix(rates[edges, kind] / _DOUBTED, *places, (tries.size, 2 * count))


def _along(aims: AnyArray, tails: Ints, ways: Floats) -> Floats:
    """Return [E, K] each way out of a node times each kind's aim there."""
    kinds = range(aims.shape[1])
    return np.column_stack([np.einsum("ed,ed->e", aims[tails, kind], ways) for kind in kinds])


def _aims(regions: Regions, pairs: Ints, tries: AnyArray) -> AnyArray:
    """Fit a change as its node's drift plus its kind's effect, then let plenty of data differ."""
    assert regions.changes is not None
    totals = [np.bincount(pairs, change, tries.size) for change in regions.changes.T]
    sums = np.stack(totals, axis=1).reshape(*tries.shape, -1)
    at_nodes, of_kinds = tries.sum(axis=1)[:, None] + 1, tries.sum(axis=0)[:, None] + 1e-9
    # With the drifts eliminated, the effects solve a system as small as there are kinds.
    gram = np.diag(of_kinds[:, 0]) - tries.T @ (tries / at_nodes)
    effects = np.linalg.solve(gram, sums.sum(axis=0) - tries.T @ (sums.sum(axis=1) / at_nodes))
    drifts = (sums.sum(axis=1) - tries @ effects) / at_nodes
    aims = (sums + _PRIOR * (drifts[:, None] + effects)) / (tries[:, :, None] + _PRIOR)
    return aims.astype(np.float32)  # type: ignore[no-any-return]


def _snags(regions: Regions, pairs: Ints, tries: AnyArray, aims: AnyArray) -> Floats:
    """Return [N, K] the chance that a step changes nothing, judged also by kinds that aim alike."""
    assert regions.changes is not None
    blocked = ~(regions.changes.any(axis=1) | regions.jumped | regions.ended)
    snags = np.bincount(pairs[blocked], minlength=tries.size).reshape(tries.shape).astype(float)
    nodes = np.flatnonzero(snags.any(axis=1))
    effects = aims.mean(axis=0) - aims.mean(axis=(0, 1))
    effects /= np.linalg.norm(effects, axis=1, keepdims=True) + 1e-30
    alike = np.maximum(effects @ effects.T, np.eye(len(effects))) ** 2
    snags[nodes] = snags[nodes] @ alike / (tries[nodes] @ alike + 1)
    return snags


def _penalties(outcomes: csr_array, owners: Ints, visits: AnyArray) -> Floats:
    """A dead end is feared as far as it was tried. One that was not is only where a log stops."""
    _, parts = connected_components(_moves(outcomes, owners), connection="strong")
    stuck = np.bincount(parts, np.append(visits, np.full(len(visits), FAILURE)))[parts]
    return np.minimum(np.square(stuck + 1), FAILURE)  # type: ignore[no-any-return]


def _moves(outcomes: csr_array, owners: Ints) -> csr_array:
    """Return [2N, 2N] the chances of going from node to node, summed over the choices."""
    moves, size = outcomes.tocoo(), outcomes.shape[1]
    return _matrix(moves.data, owners[moves.row], moves.col, (size, size))


def _matrix(entries: AnyArray, rows: Ints, columns: Ints, shape: tuple[int, int]) -> csr_array:
    places = rows.astype(np.int32), columns.astype(np.int32)
    return csr_array((entries.astype(np.float64), places), shape)
