"""Speeds up sweeps that have stalled, judging by how two successive ones moved the values.

Neither trick can make an answer wrong, since only an ordinary backup declares a value settled.
Both are given up if they do not help, and plain sweeps always converge.
"""

import math

from davf.arrays import Floats
from davf_server.diffusion.compiled import kernel
from davf_server.diffusion.gauss_seidel import DEEP, FIRST, HORIZON, Iterate, sweep
from davf_server.diffusion.schedule import BLOCK, Schedule

_GAIN = 3.0  # A leap must promise to shrink the next sweep's changes by this factor.
_LEAPS = 200
_ALIGNED = 0.9  # The cosine above which two sweeps went the same way.
_CUT = 1.15
_ROUNDING = 1e-18  # Squared changes this small may be rounding errors.
_AUDIT = 32  # Over-relaxation is cut back if this many steps bring no progress.


class Accelerator:
    """Leaps ahead when one slow mode is left, and over-relaxes a walk that has many."""

    def __init__(self, plan: Schedule, iterate: Iterate, gamma: float) -> None:
        self.relaxation = 1.0
        self._plan, self._iterate, self._gamma = plan, iterate, gamma
        # Young's optimum for a reversible walk. A maximum over choices is never over-relaxed.
        is_walk = len(plan.rewards) == len(plan.order)
        self._limit = self._optimum = 2 / (1 + math.sqrt(1 - gamma**2)) if is_walk else 1.0
        self._leaps = self._steps = self._settled = self._horizon = 0
        self._audited = self._left_over = math.inf

    def step(self) -> None:
        """Take two sweeps, and act on what they show."""
        values, _, _, stale, marks, floor, ceiling, *_ = self._iterate
        first, horizon = int(marks[FIRST]), int(marks[HORIZON])
        window = values[first * BLOCK : horizon * BLOCK]
        earlier = []
        for _ in range(2):
            earlier.append(window.copy())
            if not sweep(self._plan, self._iterate, self.relaxation, 1) or marks[HORIZON] > horizon:
                return
        before, both, after = compare(earlier[0], earlier[1], window)
        self._audit(first, horizon, after)
        if not before or not after:
            return
        ratio, growth = both / before, math.sqrt(after / before)
        left_over = math.sqrt(max(0.0, after - ratio * both) / after)
        closing_in = self.relaxation == 1 and left_over < self._left_over / 2  # On a leap.
        self._left_over = left_over
        may_leap = self._leaps < _LEAPS and not marks[DEEP]
        if may_leap and abs(ratio) > 0.5 and _GAIN * left_over < min(1.0, 1 - ratio):
            # Each change is `ratio` times the last, so the rest of them sum as a geometric series.
            self._leaps, self._left_over = self._leaps + 1, math.inf
            window += ratio / (1 - ratio) * (window - earlier[1])
            window.clip(floor, ceiling, out=window)
            stale[:], marks[FIRST] = True, 0
        elif ratio > _ALIGNED * growth:
            if growth > 0.8 and not closing_in:
                self.relaxation += (self._limit - self.relaxation) / 2
        elif growth > max(0.97, self.relaxation - 1):
            self._cut_back()  # The changes swing about and hardly shrink: the walk has currents.

    def _audit(self, first: int, horizon: int, size: float) -> None:
        if first > self._settled:  # More nodes have settled, which is progress enough.
            self._settled, self._audited = first, math.inf
        if horizon > self._horizon:  # New ground may bear what the old did not.
            self._horizon, self._steps, self._audited = horizon, 0, math.inf
            self._limit = min(self._optimum, 2 - (2 - self._limit) / _CUT)
        self._steps += 1
        if self._steps % _AUDIT == 0:
            if size >= self._audited * self._gamma**_AUDIT:
                self._cut_back()
                if self.relaxation == 1 and size < _ROUNDING:
                    self._limit = self.relaxation = 0.5  # Damp errors that chase round a cycle.
            self._audited = size

    def _cut_back(self) -> None:
        if self.relaxation > 1:
            self._limit = self.relaxation = max(1.0, 2 - _CUT * (2 - self.relaxation))


@kernel
def compare(first: Floats, second: Floats, third: Floats) -> tuple[float, float, float]:
    """Return a·a, a·b and b·b for two successive changes a and b, as shares of each value."""
    before = both = after = 0.0
    for node in range(len(first)):
        sizes = abs(first[node]), abs(second[node]), abs(third[node])
        size = max(sizes)
        if size and not 0 < min(sizes) < 1e-100 * size:  # Such a jump is only a change of depth.
            a, b = (second[node] - first[node]) / size, (third[node] - second[node]) / size
            before, both, after = before + a * a, both + a * b, after + b * b
    return before, both, after
