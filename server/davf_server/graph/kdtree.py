"""A KD-tree that finds the nearest neighbours of all its own points, a leaf at a time.

SciPy's tree has no fractional metrics, and its pair search has no cap, so dense data can fill
the memory. Distances here are left as `Σ |difference|^power`, without the root.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from davf.arrays import Floats, Ints
from davf.cpus import granted_cpus
from davf_server.diffusion.compiled import kernel, lean
from davf_server.graph.quickselect import select

_LEAF = 64
_PART = 1 << 22  # The most neighbours in one part of an answer.
_THREAD_WORK = 256  # Leaves times dimensions; less than this does not repay starting a thread.


class Tree(NamedTuple):
    """Box 1 holds every point, box b is split into 2b and 2b + 1, and the last half are leaves."""

    order: Ints
    """[N] The points, leaf by leaf."""
    spans: Ints
    """[boxes, 2] Each box's stretch of `order`."""
    lows: Floats
    """[boxes, width]"""
    highs: Floats
    """[boxes, width]"""
    blocks: Floats
    """[leaves, width, _LEAF] Each leaf's points as columns, padded with infinity."""


def filled_leaves(tree: Tree) -> Ints:
    """Return the leaves that hold points."""
    return np.flatnonzero(np.diff(tree.spans[len(tree.blocks) :]))


class Neighbours(NamedTuple):
    """Each point that asked, in the tree's order, has the next `counts[i]` of `found`."""

    counts: Ints
    found: Ints
    farthest: Floats
    """The distance of the last neighbour where the cap was reached, and otherwise the bound."""


@kernel
def plant(points: Floats) -> Tree:
    """Split [N, width] points near the median of their widest dimension, into full leaves.

    A leaf takes as long to search however few points it has, so the spare leaves are left empty.
    """
    count, width = points.shape
    leaves = 1
    while leaves * _LEAF < count:
        leaves *= 2
    order, keys = np.arange(count).astype(np.int32), np.empty(count)
    spans = np.zeros((2 * leaves, 2), np.int64)
    lows, highs = np.full((2 * leaves, width), np.inf), np.full((2 * leaves, width), -np.inf)
    blocks = _aligned(leaves * width * _LEAF).reshape(leaves, width, _LEAF)
    spans[1, 1] = count
    for box in range(1, 2 * leaves):
        start, end = spans[box]
        widest = 0
        for d in range(width):
            low, high = np.inf, -np.inf
            for i in range(start, end):
                low, high = min(low, points[order[i], d]), max(high, points[order[i], d])
            lows[box, d], highs[box, d] = low, high
            if high - low > highs[box, widest] - lows[box, widest]:
                widest = d
        if box >= leaves:
            for i in range(start, end):
                for d in range(width):
                    blocks[box - leaves, d, i - start] = points[order[i], d]
            continue
        for i in range(start, end):
            keys[i] = points[order[i], widest]
        middle = min(end, start + -(-(end - start) // (2 * _LEAF)) * _LEAF)
        if middle < end:
            select(keys[start:end], order[start:end], middle - start)
        spans[2 * box, 0], spans[2 * box, 1] = start, middle
        spans[2 * box + 1, 0], spans[2 * box + 1, 1] = middle, end
    return Tree(order, spans, lows, highs, blocks)


def search(tree: Tree, power: float, bound: float, cap: int, leaves: Ints) -> Iterator[Neighbours]:
    """Find the nearest others within `bound`, at most `cap`, for the points of some leaves.

    The answer comes in small parts, so that a caller can stop before it fills the memory.
    """
    threads = min(granted_cpus(), len(leaves) * tree.lows.shape[1] // _THREAD_WORK + 1)
    size = max(1, min(_PART // (_LEAF * cap), len(leaves) // (4 * threads)))
    parts = [leaves[start : start + size] for start in range(0, len(leaves), size)]
    answer = partial(_search, tree, power, bound, cap)
    if threads == 1:
        yield from map(answer, parts)
    else:
        with ThreadPoolExecutor(threads) as pool:
            yield from pool.map(answer, parts)


@partial(kernel, nogil=True)
def _search(tree: Tree, power: float, bound: float, cap: int, leaves: Ints) -> Neighbours:
    spans = tree.spans[len(tree.blocks) + leaves]
    count = (spans[:, 1] - spans[:, 0]).sum()
    counts, farthest = np.zeros(count, np.int32), np.full(count, bound)
    found, filled, done = np.empty(count * cap, np.int32), 0, 0
    # Candidates pile up to twice the cap before they are trimmed, which is cheaper than a heap.
    distances = np.empty((_LEAF, 2 * cap + _LEAF + 1))
    candidates = np.empty(distances.shape, np.int32)
    for index, (start, end) in enumerate(spans):
        sizes, bounds = counts[done : done + end - start], farthest[done : done + end - start]
        box = len(tree.blocks) + leaves[index]
        _gather(tree, box, power, cap, distances, candidates, sizes, bounds)
        for i in range(len(sizes)):
            if sizes[i] >= cap:
                sizes[i], bounds[i] = cap, select(distances[i, : sizes[i]], candidates[i], cap - 1)
            for j in range(sizes[i]):
                found[filled + j] = candidates[i, j]
            filled += sizes[i]
        done += len(sizes)
    return Neighbours(counts, found[:filled].copy(), farthest)


@kernel
def _gather(
    tree: Tree,
    leaf: int,
    power: float,
    cap: int,
    distances: Floats,
    candidates: Ints,
    sizes: Ints,
    bounds: Floats,
) -> None:
    """Collect candidates for one leaf's points, from the nearest boxes outwards."""
    order, spans, lows, highs, blocks = tree
    leaves, width = blocks.shape[:2]
    own, sums, gaps = blocks[leaf - leaves], _aligned(_LEAF), _aligned(_LEAF)
    stack, depth, loosest = np.ones(64, np.int64), 1, bounds[0]
    while depth:
        depth -= 1
        box = stack[depth]
        if _gap(lows, highs, leaf, box, power) > loosest:
            continue
        if box < leaves:
            left = _gap(lows, highs, leaf, 2 * box, power)
            right = _gap(lows, highs, leaf, 2 * box + 1, power)
            lies_right = spans[leaf, 0] >= spans[2 * box, 1]
            nearer = 2 * box + (right < left or (right == left and lies_right))
            stack[depth], stack[depth + 1] = nearer ^ 1, nearer
            depth += 2
            continue
        gaps[:] = 0
        for d in range(width):
            low, high = lows[box, d], highs[box, d]
            for i in range(_LEAF):
                gaps[i] += _term(max(low - own[d, i], own[d, i] - high, 0.0), power)
        block, members = blocks[box - leaves], order[spans[box, 0] : spans[box, 1]]
        loosest = -1.0
        for i in range(len(sizes)):
            if gaps[i] <= bounds[i] and _measure(block, own, i, power, bounds[i], sums):
                if box == leaf:
                    sums[i] = np.nan  # Fails every comparison: no point is its own neighbour.
                size, bound = np.uint64(sizes[i]), bounds[i]
                for j in range(len(members)):
                    distances[i, size], candidates[i, size] = sums[j], members[j]
                    size += np.uint64(sums[j] <= bound)
                sizes[i] = size
                if sizes[i] >= 2 * cap:
                    last = select(distances[i, :size], candidates[i], cap - 1)
                    # Ties no longer count, or many copies of one state would take quadratic time.
                    sizes[i], bounds[i] = cap, np.nextafter(last, -np.inf)
            loosest = max(loosest, bounds[i])


@lean
def _measure(block: Floats, own: Floats, i: int, power: float, bound: float, sums: Floats) -> bool:
    """Put the distances from point i to a leaf in `sums`, and return whether any is in bounds."""
    width = len(block)
    for j in range(_LEAF):
        sums[j] = 0
    for d in range(width % 4):
        x = own[d, i]
        for j in range(_LEAF):
            sums[j] += _term(abs(block[d, j] - x), power)
    for group in range(width // 4):  # Four at a time, to read and write `sums` less.
        d = width % 4 + 4 * group
        w, x, y, z = own[d, i], own[d + 1, i], own[d + 2, i], own[d + 3, i]
        for j in range(_LEAF):
            total = sums[j] + _term(abs(block[d, j] - w), power)
            total += _term(abs(block[d + 1, j] - x), power)
            total += _term(abs(block[d + 2, j] - y), power)
            sums[j] = total + _term(abs(block[d + 3, j] - z), power)
    within = 0
    for j in range(_LEAF):
        within += sums[j] <= bound
    return within > 0


@kernel
def _term(gap: float, power: float) -> float:
    if power == 2:
        return gap * gap
    if power == 1:
        return gap
    return float(np.sqrt(gap) if power == 0.5 else gap**power)


@kernel
def _gap(lows: Floats, highs: Floats, a: int, b: int, power: float) -> float:
    """Return the least distance between two boxes."""
    total = 0.0
    for d in range(lows.shape[1]):
        total += _term(max(lows[a, d] - highs[b, d], lows[b, d] - highs[a, d], 0.0), power)
    return total


@kernel
def _aligned(size: int) -> Floats:
    """Return infinities that start on a cache line, so that no wide load straddles two."""
    spare = np.full(size + 8, np.inf)
    skip = 8 - np.int64(spare.ctypes.data % 64) // 8
    return spare[skip : skip + size]
