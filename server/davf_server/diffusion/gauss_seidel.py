"""The inner loop of the exact solvers: sweeps that leave settled nodes alone."""

from typing import NamedTuple

import numpy as np

from davf.arrays import Bools, Floats, Ints
from davf_server.diffusion.compiled import kernel
from davf_server.diffusion.schedule import BLOCK, Schedule

DEPTH_BITS = 500
"""A value is `mantissa · 2 ** (−DEPTH_BITS · depth)`, so none is too small to hold."""

FIRST, HORIZON, DEEP, WORK = range(4)
"""The entries of `Iterate.marks`."""

_UNIT = 2.0**-DEPTH_BITS
_BOTTOMLESS = 1 << 30
_ROUGH = 1e-2  # The horizon waits while any value moves by more than this share.
_SLICE = 1 << 23  # Nodes to sweep before returning, so that progress can be reported.


class Iterate(NamedTuple):
    """An approximate solution, in the order of a schedule."""

    mantissas: Floats
    depths: Ints
    rising: Bools
    """Which way each value last moved."""
    stale: Bools
    """For each block, whether a value that it reads has moved since it was swept."""
    marks: Ints
    """The first stale block; the block where sweeps stop for now; whether any depth is in use;
    and how many nodes have been swept."""
    floor: float
    ceiling: float
    """Bounds on every value."""
    residual: float
    """A value has settled when a backup would move it by less than this share,"""
    slack: float
    """or towards 0 by less than this."""


@kernel
def sweep(plan: Schedule, iterate: Iterate, relaxation: float, patience: int) -> bool:
    """Sweep the stale blocks. Return True if `patience` sweeps did not move the horizon.

    Distant nodes learn nothing from sweeps while the nearer ones are far from right, so they wait
    behind a horizon. Each change is multiplied by `relaxation`, unless it reverses the last one.
    """
    _, hops, choices, rewards, offsets, heads, weights, reader_offsets, readers = plan
    values, depths, rising, stale, marks, floor, ceiling, residual, slack = iterate
    first, horizon, deep = marks[FIRST], marks[HORIZON], marks[DEEP]
    nodes, blocks = len(values), len(stale)
    # Hops by which the horizon advances. A walk strays much further than a chosen route does.
    stride = 48 if len(rewards) == nodes else 16
    work = waited = 0
    calm = min(relaxation, 1.0)
    while first < blocks and waited < patience and (waited or work < _SLICE):
        rough = False
        start, first = first, horizon
        for block in range(start, horizon):
            if not stale[block]:
                continue
            stale[block] = moved = False
            work += BLOCK
            for node in range(np.uint32(block * BLOCK), np.uint32(min(nodes, (block + 1) * BLOCK))):
                old, new = values[node], -np.inf
                for row in range(choices[node], choices[node + np.uint32(1)]):
                    total = rewards[row]
                    for entry in range(offsets[row], offsets[row + np.uint32(1)]):
                        total += weights[entry] * values[heads[entry]]
                    new = max(new, total)
                if deep:  # That sum is right only if all its terms are at one depth.
                    depth, mixed = depths[node], 0
                    rows = choices[node], choices[node + np.uint32(1)]
                    for entry in range(offsets[rows[0]], offsets[rows[1]]):
                        mixed |= depths[heads[entry]] ^ depth
                    for row in range(rows[0], rows[1]):
                        mixed |= depth * (rewards[row] != 0.0)
                    if mixed or abs(new) < _UNIT or (depth and abs(new) >= 1.0):
                        new, depths[node] = _deep_backup(plan, values, depths, node)
                        old = values[node] = _lift(old, depth - depths[node])
                size, change = abs(new), abs(new - old)
                if change > residual * size and (change > slack or size > abs(old)):
                    moved = True
                    rough |= change > _ROUGH * size
                    if size < _UNIT:
                        deep |= size > 0.0
                    elif relaxation != 1.0 and change <= size:
                        factor = relaxation if (new > old) == rising[node] else calm
                        rising[node] = new > old
                        new = min(max(old + factor * (new - old), floor), ceiling)
                    values[node] = new
            if moved:
                for entry in range(reader_offsets[block], reader_offsets[block + 1]):
                    stale[readers[entry]] = True
                    first = min(first, np.int64(readers[entry]))
        waited += 1
        if not rough and horizon < blocks:
            waited, reach = 0, hops[horizon * BLOCK] + stride
            while horizon < blocks and hops[horizon * BLOCK] < reach:
                horizon += 1
    marks[FIRST], marks[HORIZON], marks[DEEP] = first, horizon, deep
    marks[WORK] += work
    return waited == patience and first < blocks


@kernel
def _deep_backup(plan: Schedule, values: Floats, depths: Ints, node: int) -> tuple[float, int]:
    """Return the mantissa and the depth of a node's best choice."""
    best, depth = -np.inf, 0
    for row in range(plan.choices[node], plan.choices[node + 1]):
        total = plan.rewards[row]
        level = 0 if total else _BOTTOMLESS
        for entry in range(plan.offsets[row], plan.offsets[row + 1]):
            head = plan.heads[entry]
            if values[head]:
                top = min(level, depths[head])
                term = plan.weights[entry] * _lift(values[head], depths[head] - top)
                total, level = _lift(total, level - top) + term, top
        top = min(level, depth)
        if best == -np.inf or _lift(total, level - top) > _lift(best, depth - top):
            best, depth = total, level
    if best == 0.0:
        return 0.0, int(depths[node])
    if abs(best) < _UNIT:
        return best / _UNIT, depth + 1
    if depth and abs(best) >= 1.0:
        return best * _UNIT, depth - 1
    return best, depth


@kernel
def _lift(mantissa: float, depths: int) -> float:
    """Return a mantissa as it reads that many depths higher. Far off, only its sign survives."""
    if depths == 0:
        return mantissa
    if depths < 0:
        return min(max(mantissa / _UNIT, -1 / _UNIT), 1 / _UNIT)
    return mantissa * _UNIT if depths == 1 else np.sign(mantissa) * _UNIT * _UNIT
