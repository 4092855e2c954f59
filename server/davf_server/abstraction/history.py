"""History features, for a reward that depends on something unobserved.

A hidden position is the running sum of an observed velocity, and a hidden clock is the step
index. One of those, or a linear blend of them all, can then stand in for the observation.
"""

from dataclasses import dataclass

import numpy as np

from davf.arrays import Floats
from davf.v1 import table_pb2
from davf_server.experience.episodes import step_indices
from davf_server.experience.steps import Steps

_WIDEST = 128  # Wider observations have more running sums than a window has episodes to fit them.
_SAMPLE = 10_000
_RIDGE = 1e-3
_DOUBT = 4
"""Jumps in reward that are counted against every feature: a few rewards line up by chance."""
MARGIN = 2
"""How many times less a feature must leave unexplained than a simpler one, to be preferred."""


@dataclass(frozen=True, eq=False)
class Explanation:
    """A feature of the history, and the share of the rewards' variance that it leaves."""

    history: table_pb2.History
    unexplained: float


def explain(steps: Steps, in_use: bool) -> Explanation | None:
    """Return the feature that best explains the rewards, if it does so well enough.

    It must beat each element of the observation, and their best blend. History that is `in_use`
    is held to less, so that it does not flicker.
    """
    tolerated, margin = (0.9, 1) if in_use else (0.3, MARGIN)
    width = steps.observations.shape[1]
    # A running sum is known only if the episode's beginning is still in the window.
    sample = np.flatnonzero(np.repeat(steps.first_steps == 0, steps.lengths))
    if 4 * len(sample) < len(steps.rewards) or width > _WIDEST:
        return None
    # Shuffled, or steps that tie in a feature would stay in time order, where rewards run alike.
    sample = np.random.default_rng(0).permutation(sample)[:_SAMPLE]
    rewards = steps.rewards[sample]
    if _DOUBT * np.ptp(rewards) ** 2 >= 2 * tolerated * len(rewards) * rewards.var():
        return None

    rows, indices = steps.tails[sample] + 1, step_indices(steps)[sample] + 1
    sums = np.cumsum(steps.observations, axis=0, dtype=np.float64)
    running = sums[rows] - sums[rows - indices] + steps.observations[rows - indices]
    features = np.column_stack([steps.observations[rows], running, indices])
    # A blend of many sums fits the first few rewarded episodes by accident; one sum rarely does.
    singles = [_unexplained(column, rewards) for column in features.T[width:]]
    weights, left = np.eye(features.shape[1])[width + np.argmin(singles)], min(singles)
    blend = _ridge(features, rewards)
    if MARGIN * (blend_leaves := _unexplained(features @ blend, rewards)) < left:
        weights, left = blend, blend_leaves

    state = features[:, :width]
    rivals = (*state.T, state @ _ridge(state, rewards))
    if left > tolerated or any(_unexplained(rival, rewards) < margin * left for rival in rivals):
        return None
    current, summed = np.split(weights[:-1], 2)
    history = table_pb2.History(current=current, summed=summed, per_step=weights[-1])
    return Explanation(history, left)


def _unexplained(feature: Floats, rewards: Floats) -> float:
    """Estimate the share of the rewards' variance that no function of `feature` explains.

    In the feature's order, neighbours' rewards differ only by what it leaves out.
    """
    if np.ptp(feature) == 0:
        return 1.0
    jumps = np.square(np.diff(rewards[np.argsort(feature)])).sum() + _DOUBT * np.ptp(rewards) ** 2
    return float(jumps / (2 * len(rewards) * rewards.var()))


def _ridge(features: Floats, targets: Floats) -> Floats:
    """Return the weights of a ridge regression, fitted on standardised features."""
    spread = np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), np.inf)
    standard = (features - features.mean(axis=0)) / spread
    gram = standard.T @ standard + _RIDGE * len(standard) * np.eye(standard.shape[1])
    weights: Floats = np.linalg.solve(gram, standard.T @ targets) / spread
    return weights
