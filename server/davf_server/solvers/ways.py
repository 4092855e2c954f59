"""The best choice at every node, for one goal."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from davf.arrays import Floats, Ints
from davf_server.kernels.marching import Rows, march
from davf_server.objective.choices import Choices

_TOLERANCE = 3e-3
_EXACT_PASSES = 256
_ROUGH_PASSES = 4  # Among regions, setbacks are mostly an artefact. Risks must still be heard of.
_SLOWEST = 1 / 16


class Marched(NamedTuple):
    """For each of 2N nodes; infinite, or -1, where no route is known."""

    costs: Floats
    """Steps, and the penalties of what may go wrong."""
    steps: Floats
    choices: Ints
    onwards: Ints
    sums: Floats
    forwards: Floats
    """[C] Each choice would cost `sums / forwards` from its node."""

    def gains(self, owners: Ints) -> Floats:
        """Return [C] what a try of each choice gains, which is 0 for its node's best."""
        return self.forwards * np.nan_to_num(self.costs, posinf=0)[owners] - self.sums


def solve_way(choices: Choices, ends: Floats) -> Marched:
    """Return the way to wherever `ends`, the cost of finishing at each node, is finite."""
    model = (
        _rows(choices.outcomes),
        _rows(choices.causes),
        choices.owners.view(np.uint32),
        choices.costs,
        ends,
        choices.penalties,
    )
    passes = _EXACT_PASSES if choices.aims is None else _ROUGH_PASSES
    result, chosen, onwards, sums, forwards = march(*model, np.zeros((2, len(ends))))
    last, routed, pace, change = result, np.isfinite(result) & (result > 0), 1.0, np.inf
    for _ in range(0 if choices.are_certain else passes - 1):
        result, chosen, onwards, sums, forwards = march(*model, last)
        earlier, change = change, np.abs(last[routed] / result[routed] - 1).max(initial=0)
        if change < _TOLERANCE:
            break
        # Where setbacks are likelier than progress, passes overshoot.
        pace = max(pace / 2, _SLOWEST) if change > earlier else min(1.0, pace * 1.1)
        last[routed] += pace * (result[routed] - last[routed])
    return Marched(result[0], result[1], chosen, onwards, sums, forwards)


def _rows(matrix: csr_array | csc_array) -> Rows:
    return matrix.indptr.view(np.uint32), matrix.indices.view(np.uint32), matrix.data
