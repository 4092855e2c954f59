"""Solves a model by Gauss-Seidel sweeps that leave settled nodes alone."""

import math
from dataclasses import dataclass

import numpy as np

from davf.arrays import AnyArray, Bools, Floats
from davf_server.diffusion.compiled import kernel
from davf_server.diffusion.model import Model, best
from davf_server.diffusion.problem import Report
from davf_server.diffusion.schedule import BLOCK, Schedule, schedule

_UNIT = 2.0**-500
"""A value is `mantissa · _UNIT ** depth`, so none is too small to hold."""

_STRIDE = 16  # Hops by which the horizon advances.
_ROUGH = 1e-2  # It advances once no value moves by more than this share.
_SLICE = 1 << 24  # Nodes swept between reports.


@dataclass(frozen=True, eq=False)
class Values:
    """Each node's value, and its logarithm, which stays right where the value rounds to 0."""

    plain: Floats
    logs: Floats
    """Minus infinity where the value is not positive."""


def logarithms(values: Floats) -> Values:
    """Pair values that cannot have underflowed with their logarithms."""
    return Values(values, np.log(values, out=np.full(len(values), -np.inf), where=values > 0))


def fixed_point(model: Model, gamma: float, tolerance: float, report: Report) -> Values:
    """Return the solution of a model in which every node has an open choice."""
    plan = schedule(model)
    nodes = len(plan.order)
    scale = float(np.abs(plan.rewards).max()) or 1.0
    np.divide(plan.rewards, scale, out=plan.rewards)
    floor = min(0.0, best(model.rewards).min() / scale / (1 - gamma))
    mantissas, depths = np.full(nodes, floor), np.zeros(nodes, np.int32)
    stale = np.ones(-(-nodes // BLOCK), bool)
    state = np.zeros(3, np.int64)
    residual = max(tolerance * (1 - gamma), 4e-15)
    while not _settle(plan, mantissas, depths, stale, state, residual):
        report(state[0] / len(stale))
    plain, logs = np.empty(nodes), np.empty(nodes)
    found = logarithms(mantissas * scale)
    plain[plan.order] = np.ldexp(found.plain, -500 * np.minimum(depths, 4))
    logs[plan.order] = found.logs + math.log(_UNIT) * depths
    return Values(plain, logs)


@kernel
def _settle(
    plan: Schedule,
    values: Floats,
    depths: AnyArray,
    stale: Bools,
    state: AnyArray,
    residual: float,
) -> bool:
    _, hops, choices, rewards, offsets, heads, weights, reader_offsets, readers = plan
    first, horizon, deep = state[0], state[1], state[2]
    nodes, blocks, work = len(values), len(stale), 0
    while first < blocks and work < _SLICE:
        rough = False
        start, first = first, horizon
        for block in range(start, horizon):
            if not stale[block]:
                continue
            stale[block] = moved = False
            work += BLOCK
            for node in range(block * BLOCK, min(nodes, block * BLOCK + BLOCK)):
                old, new = values[node], -np.inf
                if deep:
                    depth = 1 << 30
                    for row in range(choices[node], choices[node + 1]):
                        total = rewards[row]
                        level = 0 if total else 1 << 30
                        for entry in range(offsets[row], offsets[row + 1]):
                            head = heads[entry]
                            if values[head]:
                                top = min(level, depths[head])
                                total = _at(total, level - top)
                                total += weights[entry] * _at(values[head], depths[head] - top)
                                level = top
                        top = min(level, depth)
                        if new == -np.inf or _at(total, level - top) > _at(new, depth - top):
                            new, depth = total, level
                    if new == 0.0:
                        depth = 0
                    elif abs(new) < _UNIT:
                        new, depth = new / _UNIT, depth + 1
                    elif depth and abs(new) >= 1.0:
                        new, depth = new * _UNIT, depth - 1
                    if depth != depths[node]:
                        old = _at(old, depths[node] - depth)
                    if abs(new - old) > residual * abs(new):
                        depths[node] = depth
                else:
                    for row in range(choices[node], choices[node + 1]):
                        total = rewards[row]
                        for entry in range(offsets[row], offsets[row + 1]):
                            total += weights[entry] * values[heads[entry]]
                        new = max(new, total)
                    if 0.0 < abs(new) < _UNIT:
                        deep = 1
                change = abs(new - old)
                if change > residual * abs(new):
                    values[node] = new
                    moved = True
                    rough |= change > _ROUGH * abs(new)
            if moved:
                for entry in range(reader_offsets[block], reader_offsets[block + 1]):
                    stale[readers[entry]] = True
                    first = min(first, np.int64(readers[entry]))
        if not rough and horizon < blocks:
            reach = hops[horizon * BLOCK] + _STRIDE
            while horizon < blocks and hops[horizon * BLOCK] < reach:
                horizon += 1
    state[0], state[1], state[2] = first, horizon, deep
    return bool(first >= blocks)


@kernel
def _at(mantissa: float, deeper: int) -> float:
    """Return a mantissa as it reads `deeper` depths above its own."""
    if deeper == 0:
        return mantissa
    if deeper < 0:
        return mantissa / _UNIT
    return mantissa * _UNIT if deeper == 1 else 0.0
