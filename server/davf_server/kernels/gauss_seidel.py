"""The inner loop of the exact solvers: sweeps that leave settled blocks alone."""

from functools import partial
from typing import NamedTuple

import numpy as np

from davf.arrays import Bools, Floats, Ints
from davf_server.kernels.compiled import Index, inlined, kernel
from davf_server.kernels.depths import MIXED, UNIT, back_up_deep, shared_depth
from davf_server.kernels.schedule import BLOCK, Schedule

FIRST, HORIZON, DEEP, CLOCK = range(4)
"""The entries of `Iterate.marks`."""

_STRIDE, _WALK_STRIDE = 4, 32  # Hops by which the horizon advances. A walk strays further.
_JUMP = 0.01  # The horizon waits while any value moves by more than this share,
_HASTY_JUMP, _HASTY_HOPS = 0.25, 400  # or on a walk by this, unless it has run that far ahead.
_SLICE = 1 << 18  # Blocks to sweep before returning, so that progress can be reported.
_MOVED, _JUMPED, _STRAYED = 1, 2, 4
_ONE = np.uint64(1)  # A plain 1 would make an index signed, and so slower.


class Iterate(NamedTuple):
    """An approximate solution in the order of a schedule, padded with zeros to B whole blocks."""

    mantissas: Floats
    announced: Floats
    """The mantissas as they were when their block last moved."""
    depths: Ints
    rising: Bools
    """Which way each value of a walk last went."""
    totals: Floats
    """Room for one block's backups."""
    levels: Ints
    """[B] The depth that a block's values share, or `MIXED`."""
    swept: Ints
    """[B] When each block was last swept. 0 makes it due."""
    moved: Ints
    """[B] When each block last moved."""
    marks: Ints
    """The first block that may be due; the block where sweeps stop for now; whether any depth is
    in use; and the clock, which counts the blocks swept."""
    floor: float
    ceiling: float
    """Bounds on every value."""
    drift: float
    """A block moves when a value is this share away from the one announced,"""
    slack: float
    """unless that is towards 0 and by less than this."""
    error: float
    """About how far out the first values are, as a share. A jump is measured against it."""


@inlined
def sweep(plan: Schedule, iterate: Iterate, relaxation: float, patience: int) -> bool:
    """Sweep the blocks that are due. Return True if `patience` sweeps did not move the horizon.

    Distant nodes learn nothing from sweeps while the nearer ones are far from right, so they wait
    behind a horizon.
    """
    values, announced, depths, _, totals, levels, swept, moved, marks = iterate[:9]
    first, horizon, deep, clock = marks
    nodes, blocks = len(plan.order), len(swept)
    is_walk = len(plan.rewards) == nodes
    waited = 0
    while first < blocks and waited < patience and (waited or clock < marks[CLOCK] + _SLICE):
        lead = plan.hops[min(horizon * BLOCK, nodes - 1)] - plan.hops[first * BLOCK]
        jump = iterate.error * (_HASTY_JUMP if is_walk and lead < _HASTY_HOPS else _JUMP)
        start, first, seen = first, horizon, 0
        for block in range(start, horizon):
            if not _is_due(plan, iterate, block):
                continue
            clock += 1
            swept[block], level = clock, 0
            if deep:
                level = _level(plan, levels, block)
            low, high = np.uint64(block * BLOCK), np.uint64(min(nodes, (block + 1) * BLOCK))
            if level == MIXED:
                for node in range(low, high):
                    total = back_up_deep(plan, values, announced, depths, int(node))
                    _relax(iterate, node, total, relaxation, depths[node])
                levels[block] = shared_depth(plan, depths, np.int64(low), np.int64(high))
            elif is_walk and high < nodes and not plan.circular[block]:
                # These nodes are independent, so they can be relaxed by vector instructions.
                for step in range(BLOCK):
                    totals[step] = _worth(plan, values, low + np.uint64(step))
                for step in range(BLOCK):
                    _relax(iterate, low + np.uint64(step), totals[step], relaxation, level)
            elif relaxation != 1.0:
                for node in range(low, high):
                    _relax(iterate, node, _best(plan, values, node), relaxation, level)
            else:
                for node in range(low, high):
                    values[node] = _best(plan, values, node)
            verdict = _review(iterate, low, jump)
            if not verdict:
                continue
            seen |= verdict
            for step in range(BLOCK):
                announced[low + np.uint64(step)] = values[low + np.uint64(step)]
            moved[block], first = clock, min(first, np.int64(plan.first_readers[block]))
            if verdict & _STRAYED:
                deep, levels[block] = 1, MIXED
            if verdict & _STRAYED or relaxation != 1.0:  # It is not right yet, whatever it reads.
                swept[block], first = 0, min(first, block)
        waited += 1
        if not seen & _JUMPED and horizon < blocks:
            waited, reach = 0, plan.hops[horizon * BLOCK] + (_WALK_STRIDE if is_walk else _STRIDE)
            while horizon < blocks and plan.hops[horizon * BLOCK] < reach:
                horizon += 1
    marks[FIRST], marks[HORIZON], marks[DEEP], marks[CLOCK] = first, horizon, deep, clock
    return waited == patience and first < blocks


@inlined
def _is_due(plan: Schedule, iterate: Iterate, block: int) -> bool:
    moved, since = iterate.moved, iterate.swept[block]
    entry, end = np.uint64(plan.read_offsets[block]), np.uint64(plan.read_offsets[block + 1])
    while entry < end and moved[plan.reads[entry]] < since:
        entry += _ONE
    return bool(entry < end or not since)


@inlined
def _level(plan: Schedule, levels: Ints, block: int) -> int:
    """Return the depth of a block and of all that it reads, or `MIXED`."""
    level = int(levels[block])
    for entry in range(plan.read_offsets[block], plan.read_offsets[block + 1]):
        level = level if levels[plan.reads[entry]] == level else MIXED
    return level


@inlined
def _worth(plan: Schedule, values: Floats, row: Index) -> float:
    total = plan.rewards[row]
    entry, end = np.uint64(plan.offsets[row]), np.uint64(plan.offsets[row + _ONE])
    while entry < end:
        for _ in range(4):  # Left to itself, the compiler lays the loop out for long rows.
            if entry < end:
                total += plan.weights[entry] * values[plan.heads[entry]]
                entry += _ONE
    return float(total)


@inlined
def _best(plan: Schedule, values: Floats, node: Index) -> float:
    top = -np.inf
    for row in range(plan.choices[node], plan.choices[node + _ONE]):
        total = _worth(plan, values, row)
        top = total if total > top else top
    return top


@inlined
def _relax(iterate: Iterate, node: Index, total: float, relaxation: float, depth: int) -> None:
    """Move a node by `relaxation` times its gap to `total`, but no further if it turns back."""
    floor = np.sign(iterate.floor) * 2 / UNIT if depth else iterate.floor
    ceiling = np.sign(iterate.ceiling) * 2 / UNIT if depth else iterate.ceiling
    change = total - iterate.mantissas[node]
    excess = relaxation - 1 if (change > 0) == iterate.rising[node] else min(relaxation - 1, 0.0)
    total += excess * change
    total = total if total > floor else floor
    total = total if total < ceiling else ceiling
    iterate.mantissas[node], iterate.rising[node] = total, change > 0


@inlined
def _review(iterate: Iterate, low: Index, jump: float) -> int:
    """Return whether a block has moved, jumped, or strayed from the range of mantissas."""
    verdict = 0
    for step in range(BLOCK):  # Free of branches, so that it compiles to vector instructions.
        node = low + np.uint64(step)
        new, old = iterate.mantissas[node], iterate.announced[node]
        size, change = abs(new), abs(new - old)
        moved = (change > iterate.drift * size) & ((change > iterate.slack) | (size > abs(old)))
        strayed = ((size > 0) & (size < UNIT)) | (size >= 1 / UNIT)
        verdict |= _MOVED * moved | _JUMPED * (moved & (change > jump * size)) | _STRAYED * strayed
    return verdict


@partial(kernel, fastmath={"reassoc"})  # Sums in any order can use vector instructions.
def compare(first: Floats, second: Floats, third: Floats) -> tuple[float, float, float]:
    """Return a·a, a·b and b·b for two successive changes a and b, as shares of each value."""
    before = both = after = 0.0
    for node in range(len(first)):
        a, b, c = first[node], second[node], third[node]
        size, least = max(abs(a), abs(b), abs(c)), min(abs(a), abs(b), abs(c))
        jumps = (least > 0) & (least < 1e-100 * size)  # That is only a change of depth.
        scale = 0.0 if jumps | (size < 1e-300) else 1 / size
        a, b = (b - a) * scale, (c - b) * scale
        before, both, after = before + a * a, both + a * b, after + b * b
    return before, both, after
