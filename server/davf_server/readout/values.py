"""A solved equation as values, action values and potentials."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from davf.arrays import Floats
from davf.table.network import Network
from davf.v1.table_pb2 import Episodic
from davf_server.kernels.model import best
from davf_server.objective.equation import Equation
from davf_server.objective.problem import Memo
from davf_server.solvers.fixed_point import Values


@dataclass(frozen=True, eq=False)
class Solution:
    """A method's answer for each of N nodes."""

    values: Floats
    """[N] What is still to come from each node."""
    potentials: Floats
    """[N] For shaping."""
    units: Literal["return", "score"]
    signal: Literal["reward", "novelty"]
    default_value: float = 0.0
    """The value, and every action value, of a state that is not in the graph."""
    default_potential: float = 0.0
    action_values: Floats | None = None
    """[N, action_count]"""
    network: Network | None = None
    episodic: Episodic | None = None
    losses: tuple[float, ...] = ()
    memo: Memo = field(default_factory=dict)


def read_out(equation: Equation, values: Values, *, with_actions: bool = False) -> Solution:
    """Return the values with their potentials, units and defaults."""
    default, action_values = equation.default_value, None
    if equation.signal == "novelty":
        potentials, unknown = _of_novelty(values.plain)
    else:
        potentials, unknown = _of_returns(values, default)
    if with_actions:
        action_values = equation.model.back_up(values.plain)
        if (untried := action_values == -np.inf).any():
            worst = -best(np.where(untried, -default, -action_values))
            action_values = np.where(untried, np.minimum(worst, default)[:, None], action_values)
    meaning = equation.units, equation.signal, default, unknown
    return Solution(values.plain, potentials, *meaning, action_values, memo=values.memo)


def _of_returns(values: Values, default_value: float) -> tuple[Floats, float]:
    """Return each node's potential, and that of an unknown state.

    Returns fall off geometrically with distance, so their logarithm, scaled to [0, 1], has the
    same slope near and far. Where some are negative, the returns themselves serve.
    """
    if default_value < 0 or values.plain.min() < 0:
        return values.plain, default_value
    routed = values.logs > -np.inf
    if not routed.any():
        return np.zeros(len(routed)), 0.0
    low, high = values.logs.min(where=routed, initial=np.inf), values.logs.max()
    if high - low < 1e-6:
        return routed.astype(float), 0.0
    return np.maximum((values.logs - low) / (high - low), 0.0), 0.0


def _of_novelty(values: Floats) -> tuple[Floats, float]:
    """Return novelty scaled to [0, 1], and the potential of an unknown state, the most novel."""
    high = values.max()
    low = values.min(where=values != 0, initial=high)  # 0 marks where the task has ended.
    if high - low <= 1e-6 * high:
        return np.zeros(len(values)), 1.0
    return np.maximum((values - low) / (high - low), 0.0), 1.0
