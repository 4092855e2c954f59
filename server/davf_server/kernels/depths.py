"""Values too small for a float: each is `mantissa · 2 ** (−DEPTH_BITS · depth)`."""

import numpy as np

from davf.arrays import Floats, Ints
from davf_server.kernels.compiled import Index, inlined
from davf_server.kernels.schedule import Schedule

DEPTH_BITS = 500
UNIT = 2.0**-DEPTH_BITS
"""The least mantissa. The greatest is its inverse, so two depths suit each value."""
MIXED = -1
"""The level of a block whose mantissas cannot be summed as they stand."""

_BOTTOMLESS = 1 << 30


@inlined
def back_up_deep(
    plan: Schedule, values: Floats, announced: Floats, depths: Ints, node: int
) -> float:
    """Move a node to a depth that suits the worth of its best choice, and return that."""
    value, depth = _best(plan, values, depths, node)
    before = depths[max(node - 1, 0)]  # Following it makes long stretches of one depth.
    if (not value or (before == depth + 1 and abs(value) < 1.0)) and not _is_paid(plan, node):
        value, depth = value / UNIT, before
    values[node] = _lift(values[node], depths[node] - depth)
    announced[node] = _lift(announced[node], depths[node] - depth)
    depths[node] = depth
    return value


@inlined
def shared_depth(plan: Schedule, depths: Ints, low: Index, high: Index) -> int:
    """Return the depth of some nodes and of all their rewards, or `MIXED`."""
    for node in range(low, high):
        if depths[node] != depths[low] or (depths[node] and _is_paid(plan, node)):
            return MIXED
    return int(depths[low])


@inlined
def _is_paid(plan: Schedule, node: int) -> bool:
    paid = False
    for row in range(plan.choices[node], plan.choices[node + 1]):
        paid |= plan.rewards[row] != 0.0
    return paid


@inlined
def _best(plan: Schedule, values: Floats, depths: Ints, node: int) -> tuple[float, int]:
    """Return the mantissa and the depth of a node's best choice."""
    best, depth = -np.inf, 0
    for row in range(plan.choices[node], plan.choices[node + 1]):
        total = plan.rewards[row]
        level = 0 if total else _BOTTOMLESS
        for entry in range(plan.offsets[row], plan.offsets[row + 1]):
            value, below = _normal(values[plan.heads[entry]], depths[plan.heads[entry]])
            if value:
                top = min(level, below)
                term = plan.weights[entry] * _lift(value, below - top)
                total, level = _lift(total, level - top) + term, top
        top = min(level, depth)
        if best == -np.inf or _lift(total, level - top) > _lift(best, depth - top):
            best, depth = total, level
    return _normal(best, depth if best else 0)


@inlined
def _normal(mantissa: float, depth: int) -> tuple[float, int]:
    """Return a value at the shallower of the depths that suit it."""
    while 0 < abs(mantissa) < UNIT:
        mantissa, depth = mantissa / UNIT, depth + 1
    if depth and abs(mantissa) >= 1.0:
        return mantissa * UNIT, depth - 1
    return mantissa, depth


@inlined
def _lift(mantissa: float, depths: int) -> float:
    """Return a mantissa as it reads that many depths higher. Far off, only its sign survives."""
    if depths == 0:
        return mantissa
    if depths < 0:
        return min(max(mantissa / UNIT, -1 / UNIT), 1 / UNIT)
    return mantissa * UNIT if depths == 1 else np.sign(mantissa) * UNIT * UNIT
