"""Lays a model out in the order in which value flows: outwards from its rewards."""

from typing import NamedTuple

import numpy as np

from davf.arrays import Bools, Floats
from davf_server.kernels.compiled import AHEAD, Indices, kernel, prefetch
from davf_server.kernels.model import Model, best

BLOCK = 32
"""This many consecutive nodes are swept, or skipped, together."""

_SHAPED = 512  # Nodes are sorted by shape this many at a time, which keeps neighbours near.
_SHAPES = 256


class Schedule(NamedTuple):
    """A model whose nodes are renumbered in sweep order, with its discounts folded into weights."""

    order: Indices
    """[N] The model's node at each place."""
    hops: Indices
    """[N] How far each place is from the reward that it was ordered by."""
    choices: Indices
    """[N + 1] Where each place's choices begin."""
    rewards: Floats
    offsets: Indices
    heads: Indices
    weights: Floats
    read_offsets: Indices
    reads: Indices
    """For each block, the blocks whose values it reads."""
    first_readers: Indices
    """For each block, the first that reads it."""
    circular: Bools
    """For each block, whether it reads itself."""


def schedule(model: Model) -> Schedule:
    """Order the nodes breadth first, against the edges, from those where value arises."""
    nodes, width = model.rewards.shape
    order, hops = np.empty(nodes, np.uint32), np.empty(nodes, np.uint32)
    incoming = _reverse(np.ascontiguousarray(model.offsets[::width]), model.heads)
    _search(*incoming, _origins(model), order, hops)
    del incoming
    rows = np.count_nonzero(model.rewards > -np.inf)
    if nodes < rows < len(model.heads):
        _sort_by_shape(model.offsets, width, order, hops)

    choices, offsets = np.zeros(nodes + 1, np.uint32), np.zeros(rows + 1, np.uint32)
    rewards, heads, weights = np.empty(rows), np.empty_like(model.heads), np.empty(len(model.heads))
    _renumber(
        (model.rewards, model.discounts, model.offsets, model.heads, model.chances),
        order,
        (choices, rewards, offsets, heads, weights),
    )
    reads = _list_reads(choices, offsets, heads, np.empty_like(heads))
    return Schedule(order, hops, choices, rewards, offsets, heads, weights, *reads)


def _origins(model: Model) -> Indices:
    """Return the nodes whose best reward stands well above the rest, latest first, as value flows.

    Where nothing pays, each cost is counted for as long as it would last, so ways out stand out.
    """
    promise = best(model.rewards)
    if (top := promise.max()) > 0:
        bottom = max(promise.min(), 0.0)
    else:
        promise = best(model.rewards / (1 - model.discounts * (1 - model.endings)))
        top, bottom = promise.max(), np.median(promise)
    return np.flatnonzero(promise >= bottom + (top - bottom) / 4)[::-1].astype(np.uint32)


def _reverse(offsets: Indices, targets: Indices) -> tuple[Indices, Indices]:
    """Turn lists of whom each item points to into lists of who points to it."""
    starts, origins = np.zeros(len(offsets) + 1, np.uint32), np.empty_like(targets)
    _sort_by_target(offsets, targets, starts, origins)
    return starts[:-1], origins


@kernel
def _sort_by_target(offsets: Indices, targets: Indices, starts: Indices, origins: Indices) -> None:
    for target in targets:
        starts[target + 2] += 1
    for item in range(2, len(starts)):
        starts[item] += starts[item - 1]
    for item in range(len(offsets) - 1):
        for entry in range(offsets[item], offsets[item + 1]):
            slot = targets[entry] + 1
            origins[starts[slot]] = item
            starts[slot] += 1


@kernel
def _search(
    offsets: Indices, tails: Indices, origins: Indices, order: Indices, hops: Indices
) -> None:
    nodes, placed = len(order), len(origins)
    seen = np.zeros(nodes, np.bool_)
    order[:placed], hops[:placed], seen[origins] = origins, 0, True
    spare = nodes - 1
    for place in range(nodes):
        if place == placed:
            # No route is left. Later nodes tend to lie downstream, so go on from the last.
            while seen[spare]:
                spare -= 1
            order[place], hops[place], seen[spare] = spare, hops[place - 1], True
            placed += 1
        if place + AHEAD < placed:
            prefetch(offsets, order[place + AHEAD])
            prefetch(tails, offsets[order[place + AHEAD // 2]])
        node, further = order[place], hops[place] + 1
        for entry in range(offsets[node], offsets[node + 1]):
            if placed == nodes:
                return
            tail = tails[entry]
            order[placed], hops[placed] = tail, further  # Written over, if it has been seen.
            placed += not seen[tail]
            seen[tail] = True


@kernel
def _sort_by_shape(offsets: Indices, width: int, order: Indices, hops: Indices) -> None:
    """Among nodes equally far out, put together those whose choices have as many outcomes.

    The processor then foresees where each loop of a sweep ends, which makes it three times faster.
    """
    shapes = np.zeros(len(order), np.uint8)
    for node in range(len(order)):
        for row in range(node * width, (node + 1) * width):
            shapes[node] = shapes[node] * 5 + offsets[row + 1] - offsets[row]
    start, slots = 0, np.empty(_SHAPES + 1, np.int64)
    for end in range(1, len(order) + 1):
        if end < len(order) and hops[end] == hops[start] and end - start < _SHAPED:
            continue
        if end - start > BLOCK:
            nodes, slots[:], slots[0] = order[start:end].copy(), 0, start
            for node in nodes:
                slots[shapes[node] + 1] += 1
            for shape in range(_SHAPES):
                slots[shape + 1] += slots[shape]
            for node in nodes:
                order[slots[shapes[node]]] = node
                slots[shapes[node]] += 1
        start = end


@kernel
def _renumber(
    model: tuple[Floats, Floats, Indices, Indices, Floats],
    order: Indices,
    out: tuple[Indices, Floats, Indices, Indices, Floats],
) -> None:
    """Copy the open choices into sweep order, solving for each one's self-loop on the way.

    A walk reaches one head by several actions, and those entries are merged.
    """
    old_rewards, discounts, old_offsets, old_heads, chances = model
    choices, rewards, offsets, heads, weights = out
    nodes, width = old_rewards.shape
    places = np.zeros((nodes, 2), np.uint32)  # Each node's place, and the end of its latest entry.
    for place in range(nodes):
        places[order[place], 0] = place
    row = entry = np.uint32(0)
    for place in range(nodes):
        if place + AHEAD < nodes:
            far, near = order[place + AHEAD] * width, old_offsets[order[place + AHEAD // 2] * width]
            prefetch(old_offsets, far)
            prefetch(old_rewards, far)
            prefetch(discounts, far)
            for step in (0, 7):
                prefetch(old_heads, near + step)
                prefetch(chances, near + step)
        node = order[place]
        for choice in range(width):
            if old_rewards[node, choice] == -np.inf:
                continue
            discount, first, stays = discounts[node, choice], entry, 0.0
            old_row = np.uint32(node * width + choice)
            for old in range(old_offsets[old_row], old_offsets[old_row + np.uint32(1)]):
                head, weight = old_heads[old], discount * chances[old]
                if head == node:
                    stays += weight
                elif weight > 0.0:
                    heads[entry], weights[entry] = places[head, 0], 0.0
                    is_new = np.uint32(places[head, 1] <= first)
                    entry = np.uint32(entry + is_new)
                    end = places[head, 1] = max(places[head, 1], np.uint32(entry * is_new))
                    weights[np.uint32(end - 1)] += weight
            rewards[row] = old_rewards[node, choice]
            if stays > 0.0:
                rewards[row] /= 1.0 - stays
                for new in range(first, entry):
                    weights[new] /= 1.0 - stays
            row = np.uint32(row + 1)
            offsets[row] = entry
        choices[place + 1] = row


@kernel
def _list_reads(
    choices: Indices, offsets: Indices, heads: Indices, reads: Indices
) -> tuple[Indices, Indices, Indices, Bools]:
    """Return the last four fields of a schedule."""
    blocks, listed = -(-(len(choices) - 1) // BLOCK), np.uint64(0)
    read_offsets, circular = np.zeros(blocks + 1, np.uint32), np.zeros(blocks, np.bool_)
    first_readers, last_readers = np.full((2, blocks), blocks, np.uint32)
    for block in range(blocks):
        end = min((block + 1) * BLOCK, len(choices) - 1)
        for entry in range(offsets[choices[block * BLOCK]], offsets[choices[end]]):
            read = reads[listed] = heads[entry] // np.uint32(BLOCK)
            listed += np.uint64(last_readers[read] != block)
            last_readers[read] = block
        for entry in range(read_offsets[block], listed):
            first_readers[reads[entry]] = min(first_readers[reads[entry]], block)
        read_offsets[block + 1], circular[block] = listed, last_readers[block] == block
    return read_offsets, reads, first_readers, circular
