"""History features, for a reward that depends on something unobserved.

A hidden position is the running sum of an observed velocity, and a hidden clock is the step
index. So reward is regressed on those, and the prediction stands in for the observation.
"""

from dataclasses import dataclass

import numpy as np

from davf.arrays import Floats, Ints
from davf.v1 import table_pb2
from davf_server.graph.episodes import step_indices
from davf_server.graph.steps import Steps

_WIDEST = 256  # Wider observations have more running sums than a window has episodes to fit them.
_SAMPLE = 10_000
_RIDGE = 1e-3


@dataclass(frozen=True, eq=False)
class Regression:
    """A sample of a window's steps, each with the state and the history that it arrived at."""

    sample: Ints
    """[S] Indices of steps."""
    features: Floats
    """[S, 2·width + 1] The observation, its running sum and the step index, standardised."""
    factors: Floats
    """What standardising multiplied each feature by."""

    @classmethod
    def of(cls, steps: Steps) -> "Regression | None":
        """Return None where the window cannot support a regression."""
        sample = np.flatnonzero(np.repeat(steps.first_steps == 0, steps.lengths))
        # A running sum is known only if the episode's beginning is still in the window.
        if 4 * len(sample) < len(steps.rewards) or steps.observations.shape[1] > _WIDEST:
            return None
        sample = sample[:: -(-len(sample) // _SAMPLE)]
        if np.ptp(steps.rewards[sample]) == 0:
            return None
        rows, indices = steps.tails[sample] + 1, step_indices(steps)[sample] + 1
        sums = np.cumsum(steps.observations, axis=0, dtype=np.float64)
        running = sums[rows] - sums[rows - indices] + steps.observations[rows - indices]
        features = np.column_stack([steps.observations[rows], running, indices])
        features -= features[0]
        spread = features.std(axis=0)
        factors = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        return cls(sample, (features - features.mean(axis=0)) * factors, factors)

    def gain(self, targets: Floats) -> float:
        """Return how much less squared error is left with history than with the state alone."""
        state = self.features[:, : self.features.shape[1] // 2]
        without, with_history = (
            np.var(targets[self.sample] - features @ _ridge(features, targets[self.sample]))
            for features in (state, self.features)
        )
        return float(without - with_history)

    def fit(self, rewards: Floats) -> table_pb2.History:
        """Return the best prediction of the rewards, up to a constant."""
        weights = _ridge(self.features, rewards[self.sample]) * self.factors
        current, summed = np.split(weights[:-1], 2)
        return table_pb2.History(current=current, summed=summed, per_step=weights[-1])


def _ridge(features: Floats, targets: Floats) -> Floats:
    gram = features.T @ features + _RIDGE * len(features) * np.eye(features.shape[1])
    return np.linalg.solve(gram, features.T @ targets).astype(np.float64)
