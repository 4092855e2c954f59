"""Lays a model out in the order in which value flows: outwards from its rewards."""

from typing import NamedTuple

import numpy as np

from davf.arrays import Floats
from davf_server.diffusion.compiled import Indices, kernel
from davf_server.diffusion.model import Model, best

BLOCK = 32
"""This many consecutive nodes are swept, or skipped, together."""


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
    reader_offsets: Indices
    readers: Indices
    """For each block, the blocks that must be swept again when it changes."""


def schedule(model: Model) -> Schedule:
    """Order the nodes breadth first, against the edges, from those where value arises."""
    nodes, width = model.rewards.shape
    order, hops = np.empty(nodes, np.uint32), np.empty(nodes, np.uint32)
    places = np.full(nodes, nodes, np.uint32)
    incoming = _reverse(np.ascontiguousarray(model.offsets[::width]), model.heads)
    _search(*incoming, _origins(model), order, hops, places)
    del incoming

    rows = np.count_nonzero(model.rewards > -np.inf)
    choices, offsets = np.zeros(nodes + 1, np.uint32), np.zeros(rows + 1, np.uint32)
    rewards, heads, weights = np.empty(rows), np.empty_like(model.heads), np.empty(len(model.heads))
    _renumber(
        (model.rewards, model.discounts, model.offsets, model.heads, model.chances),
        order,
        places,
        (choices, rewards, offsets, heads, weights),
    )
    blocks = -(-nodes // BLOCK)
    read_offsets, reads = np.zeros(blocks + 1, np.uint32), np.empty_like(heads)
    _list_reads(choices, offsets, heads, np.full(blocks, -1), read_offsets, reads)
    readers = _reverse(read_offsets, reads[: read_offsets[-1]])
    return Schedule(order, hops, choices, rewards, offsets, heads, weights, *readers)


def _origins(model: Model) -> Indices:
    """Return the nodes whose best reward stands well above the rest.

    Where nothing pays, each cost is counted for as long as it would last, so ways out stand out.
    """
    promise = best(model.rewards)
    if (top := promise.max()) > 0:
        bottom = max(promise.min(), 0.0)
    else:
        promise = best(model.rewards / (1 - model.discounts * (1 - model.endings)))
        top, bottom = promise.max(), np.median(promise)
    return np.flatnonzero(promise >= bottom + (top - bottom) / 4).astype(np.uint32)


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
    offsets: Indices,
    tails: Indices,
    origins: Indices,
    order: Indices,
    hops: Indices,
    places: Indices,
) -> None:
    nodes = len(order)
    placed = 0
    for node in origins:
        order[placed], hops[placed], places[node] = node, 0, placed
        placed += 1
    spare = nodes - 1
    for place in range(nodes):
        if place == placed:
            # No route is left. Later nodes tend to lie downstream, so go on from the last.
            while places[spare] < nodes:
                spare -= 1
            order[place], hops[place], places[spare] = spare, hops[place - 1], place
            placed += 1
        node = order[place]
        for entry in range(offsets[node], offsets[node + 1]):
            tail = tails[entry]
            if places[tail] == nodes:
                order[placed], hops[placed], places[tail] = tail, hops[place] + 1, placed
                placed += 1


@kernel
def _renumber(
    model: tuple[Floats, Floats, Indices, Indices, Floats],
    order: Indices,
    places: Indices,
    out: tuple[Indices, Floats, Indices, Indices, Floats],
) -> None:
    """Copy the open choices into sweep order, solving for each one's self-loop on the way."""
    old_rewards, discounts, old_offsets, old_heads, chances = model
    choices, rewards, offsets, heads, weights = out
    width = old_rewards.shape[1]
    look_back = 32 if width == 1 else 0  # A walk reaches one head by several actions: merge those.
    row = entry = 0
    for place in range(len(order)):
        node = order[place]
        for choice in range(width):
            if old_rewards[node, choice] == -np.inf:
                continue
            discount, first, stays = discounts[node, choice], entry, 0.0
            old_row = node * width + choice
            for old in range(old_offsets[old_row], old_offsets[old_row + 1]):
                weight = discount * chances[old]
                if old_heads[old] == node:
                    stays += weight
                elif weight > 0.0:
                    head, slot = places[old_heads[old]], max(first, entry - look_back)
                    while slot < entry and heads[slot] != head:
                        slot += 1
                    if slot == entry:
                        heads[entry], weights[entry] = head, 0.0
                        entry += 1
                    weights[slot] += weight
            rewards[row] = old_rewards[node, choice]
            if stays > 0.0:
                rewards[row] /= 1.0 - stays
                for new in range(first, entry):
                    weights[new] /= 1.0 - stays
            row += 1
            offsets[row] = entry
        choices[place + 1] = row


@kernel
def _list_reads(
    choices: Indices,
    offsets: Indices,
    heads: Indices,
    last_reader: Indices,
    read_offsets: Indices,
    reads: Indices,
) -> None:
    """List, for each block, the blocks whose values it reads."""
    listed = 0
    for block in range(len(last_reader)):
        end = min((block + 1) * BLOCK, len(choices) - 1)
        for entry in range(offsets[choices[block * BLOCK]], offsets[choices[end]]):
            read = heads[entry] // BLOCK
            if last_reader[read] != block:
                last_reader[read] = block
                reads[listed] = read
                listed += 1
        read_offsets[block + 1] = listed
