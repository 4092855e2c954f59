"""Solves a model, so that even its smallest values are right to many digits."""

import math
from dataclasses import dataclass, field

import numpy as np

from davf.arrays import Floats
from davf.errors import LimitExceeded
from davf_server.kernels.depths import DEPTH_BITS
from davf_server.kernels.gauss_seidel import CLOCK, DEEP, FIRST, Iterate, sweep
from davf_server.kernels.model import Model, best
from davf_server.kernels.schedule import BLOCK, Schedule, schedule
from davf_server.objective.problem import Memo, Report
from davf_server.solvers.acceleration import Accelerator

MAX_SWEEPS = 1_000_000
"""How often the average node may be swept. Only a γ within about 1e-5 of 1 can need more."""

_PATIENCE = 6
_FINEST = 1e-30  # Following a value down to 0 takes sweeps for each of its digits.
_HINT_ERROR = 0.03  # How far out a hint is taken to be, as a share of each value.
_HINT_EFFORT = 1.5  # A hint is dropped after this many times the sweeps of a cold start.
_QUICK = 8  # A solve that takes fewer sweeps than this has nothing to gain from a memo.


@dataclass(frozen=True, eq=False)
class Values:
    """Each node's value, and its logarithm, which stays right where the value rounds to 0."""

    plain: Floats
    logs: Floats
    """Minus infinity where the value is not positive."""
    memo: Memo = field(default_factory=dict)


def logarithms(values: Floats) -> Values:
    """Pair values that cannot have underflowed with their logarithms."""
    return Values(values, np.log(values, out=np.full(len(values), -np.inf), where=values > 0))


def fixed_point(
    model: Model, gamma: float, tolerance: float, report: Report, memo: Memo | None = None
) -> Values:
    """Return the solution of a model in which every node has an open choice.

    Sweeps start from the values in `memo`. If those prove much slower than a cold start was,
    they are dropped: values that must fall a long way fall slowly.
    """
    plan = schedule(model)
    nodes = len(plan.order)
    # The best rewards set the size of the values. A penalty that can be avoided says nothing of it.
    one_step = best(model.rewards)
    sizes = np.abs(one_step)
    scale = sizes.max() or 1.0
    with np.errstate(over="ignore"):  # Minus infinity rules a choice out.
        np.divide(plan.rewards, scale, out=plan.rewards)
    floor = min(0.0, one_step.min() / scale / (1 - gamma))
    ceiling = max(0.0, plan.rewards.max() / (1 - gamma))
    # Drift by a value and by those that it reads can add up to four times this in its residual.
    drift = max(tolerance * (1 - gamma) / 4, 4e-15)
    # From below, one sweep finds the shortest routes. Where most steps are free, 0 is nearer.
    cold = floor if 2 * np.count_nonzero(one_step < 0) >= nodes else 0.0
    # Among costs a value may be heading for exactly 0, which it would never come relatively near.
    may_vanish = cold < 0 or (plan.rewards.min() < 0 and len(plan.rewards) > nodes)
    finest = max(sizes.min(where=sizes > 0, initial=scale) / scale, _FINEST) if may_vanish else 0.0
    bounds = floor, ceiling, drift, drift * 1e-3 * finest

    def start(values: Floats, error: float) -> Iterate:
        levels, swept, moved = np.zeros((3, len(plan.first_readers)), np.int64)
        marks = np.zeros(4, np.int64)
        padded = np.concatenate([values, np.zeros(-nodes % BLOCK)])
        by_node = padded, padded.copy(), np.zeros(len(padded), np.int32), np.ones(len(padded), bool)
        return Iterate(*by_node, np.empty(BLOCK), levels, swept, moved, marks, *bounds, error)

    iterate = None
    if memo and "values" in memo and len(memo["values"]) <= nodes:
        hint, effort = np.full(nodes, cold), memo["sweeps"].item()
        hint[: len(memo["values"])] = (memo["values"] / scale).clip(floor, ceiling)
        iterate = _settle(
            plan, start(hint[plan.order], _HINT_ERROR), gamma, _HINT_EFFORT * effort, report
        )
    if iterate is None:
        iterate = _settle(plan, start(np.full(nodes, cold), 1.0), gamma, MAX_SWEEPS, report)
        if iterate is None:
            raise LimitExceeded(
                f"the values did not settle in {MAX_SWEEPS:,} sweeps; use a gamma below {gamma}"
            )
        effort = iterate.marks[CLOCK] / len(iterate.swept)

    mantissas = np.empty(nodes)
    mantissas[plan.order] = iterate.mantissas[:nodes] * scale
    found = logarithms(mantissas)
    if iterate.marks[DEEP]:
        exponents = np.empty(nodes, np.int64)
        exponents[plan.order] = iterate.depths[:nodes].astype(np.int64) * -DEPTH_BITS
        return Values(np.ldexp(mantissas, exponents), found.logs + math.log(2) * exponents)
    if effort < _QUICK:
        return found
    return Values(mantissas, found.logs, {"values": mantissas, "sweeps": np.array([effort])})


def explicit_steps(model: Model, steps: int, step_size: float, report: Report) -> Values:
    """Repeat `V ← V − α(V − r − γPV)`, from 0 everywhere but at the nodes that are held."""
    values = np.where(model.discounts == 0, model.rewards, 0.0)[:, 0]
    for step in range(steps):
        report(step / steps)
        values += step_size * (model.back_up(values)[:, 0] - values)
    return logarithms(values)


def _settle(
    plan: Schedule, iterate: Iterate, gamma: float, sweeps: float, report: Report
) -> Iterate | None:
    """Return the iterate once it has settled, or None if that many sweeps were not enough."""
    accelerator = Accelerator(plan, iterate, gamma)
    marks, blocks = iterate.marks, len(iterate.swept)
    while marks[FIRST] < blocks:
        if marks[CLOCK] > sweeps * blocks:
            return None
        report(float(marks[FIRST] / blocks))
        if sweep(plan, iterate, accelerator.relaxation, _PATIENCE):
            accelerator.step()
    return iterate
