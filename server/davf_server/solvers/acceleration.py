"""Speeds up sweeps that have stalled, judging by how two successive ones moved the values.

Neither trick can make an answer wrong, since only an ordinary backup declares a value settled.
Both are given up if they do not help, and plain sweeps always converge.
"""

import math

from davf_server.kernels.gauss_seidel import CLOCK, DEEP, FIRST, HORIZON, Iterate, compare, sweep
from davf_server.kernels.schedule import BLOCK, Schedule

_GAIN = 3.0  # A leap must promise to shrink the next sweep's changes by this factor.
_LEAPS = 200
_ALIGNED = 0.9  # The cosine above which two sweeps went the same way.
_CUT = 1.15
_SHRINKING = 0.98  # Squared changes must come down to this share from one step to the next.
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
        self._audited = self._left_over = self._size = math.inf

    def step(self) -> None:
        """Take two sweeps, and act on what they show."""
        iterate, marks = self._iterate, self._iterate.marks
        first, horizon = int(marks[FIRST]), int(marks[HORIZON])
        window = iterate.mantissas[first * BLOCK : horizon * BLOCK]
        earlier = []
        for _ in range(2):
            earlier.append(window.copy())
            clock = marks[CLOCK]
            if not sweep(self._plan, self._iterate, self.relaxation, 1) or marks[HORIZON] > horizon:
                return
        before, both, after = compare(earlier[0], earlier[1], window)
        self._audit(first, horizon, after)
        if not before or not after:
            return
        ratio, growth = both / before, math.sqrt(after / before)
        left_over = math.sqrt(max(0.0, after - ratio * both) / after)
        closing_in = self.relaxation == 1 and left_over < self._left_over / 2  # On a leap.
        stuck = after > _SHRINKING * self._size
        self._left_over, self._size = left_over, after
        busy = 2 * (marks[CLOCK] - clock) > horizon - first
        may_leap = self._leaps < _LEAPS and not marks[DEEP]
        if may_leap and abs(ratio) > 0.5 and _GAIN * left_over < min(1.0, 1 - ratio):
            # Each change is `ratio` times the last, so the rest of them sum as a geometric series.
            self._leaps, self._left_over, self._size = self._leaps + 1, math.inf, math.inf
            window += ratio / (1 - ratio) * (window - earlier[1])
            window.clip(iterate.floor, iterate.ceiling, out=window)
            self._begin_again(first, horizon)
        elif busy and after < len(window) * iterate.drift**2:
            # Changes too small to matter add up, and keep waking the blocks that read them.
            self._begin_again(first, horizon)
        elif ratio > _ALIGNED * growth:
            if growth > 0.8 and not closing_in:
                self.relaxation += (self._limit - self.relaxation) / 2
        elif stuck or (self._steps > 1 and growth > max(0.97, self.relaxation - 1)):
            self._cut_back()  # The changes swing about and hardly shrink: the walk has currents.

    def _begin_again(self, first: int, horizon: int) -> None:
        """Announce the values of some blocks, and make them and their readers due."""
        iterate, nodes = self._iterate, slice(first * BLOCK, horizon * BLOCK)
        iterate.announced[nodes] = iterate.mantissas[nodes]
        iterate.swept[first:horizon], iterate.moved[first:horizon] = 0, iterate.marks[CLOCK]
        readers = self._plan.first_readers[first:horizon]
        iterate.marks[FIRST] = min(iterate.marks[FIRST], readers.min(initial=first))

    def _audit(self, first: int, horizon: int, size: float) -> None:
        if first > self._settled:  # More nodes have settled, which is progress enough.
            self._settled, self._audited = first, math.inf
        if horizon > self._horizon:  # New ground may bear what the old did not.
            self._horizon, self._steps, self._audited, self._size = horizon, 0, math.inf, math.inf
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
