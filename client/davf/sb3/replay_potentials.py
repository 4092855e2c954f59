"""The potentials that replay buffers shape with."""

from dataclasses import replace

import numpy as np

from davf.arrays import AnyArray, Floats
from davf.records import RewardProfile
from davf.table import Table

_FARTHEST = 0.99  # Tables look no further ahead.
_COSTLY = 0.95  # The rarest costs are accidents, and not the price of effort.


def outweighing(table: Table, rewards: AnyArray, gamma: float, density: float) -> Table:
    """Return a table in which novelty is worth at least what effort costs for ever.

    An off-policy learner soon finds that to idle is cheapest, and follows no slope that pays less.
    Φ is only ever raised, so that ending the task never looks better for it.
    """
    lowest = float(table.node_potentials.min(initial=table.default_potential))
    span = table.default_potential - lowest
    if table.info.signal != "novelty" or table.episodic or not (span > 0 and rewards.size):
        return table
    effort = (1 - density) * float(np.quantile(-rewards, _COSTLY)) / (1 - min(gamma, _FARTHEST))
    if effort <= span:
        return table
    steeper = lowest + (table.node_potentials - lowest) * effort / span
    return replace(table, node_potentials=steeper, default_potential=lowest + effort)


def of_distances(steps: Floats, gamma: float, profile: RewardProfile, stays: bool) -> Floats:
    """Return what is earned on a way of so many steps to a goal.

    Where steps cost, the goal ends the costs. Otherwise it pays once, or for ever if one `stays`.
    """
    near, cost = gamma**steps, min(profile.step_reward, 0.0)
    prize = 0.0 if cost else (profile.scale or 1.0) / (1 - gamma * stays)
    potentials: Floats = (1 - profile.density) * (cost * (1 - near) / (1 - gamma) + prize * near)
    return potentials
