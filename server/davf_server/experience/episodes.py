"""Cutting pieces of episodes apart, and joining them again."""

import numpy as np

from davf.arrays import Bools, Ints
from davf_server.experience.steps import Steps


def step_indices(steps: Steps) -> Ints:
    """Return each step's index within its episode."""
    shifts = np.repeat(steps.first_steps - steps.offsets, steps.lengths)
    return np.arange(len(steps.rewards)) + shifts


def cut(steps: Steps, keep: Bools) -> Steps:
    """Return the steps that a mask chooses, splitting a piece wherever it has a gap."""
    return _regroup(steps, np.flatnonzero(keep))


def stitch(steps: Steps) -> Steps:
    """Return the same steps with one piece for each unbroken stretch of an episode.

    The result does not depend on how writers split their episodes into batches.
    """
    order = np.lexsort((steps.first_steps, steps.episodes))
    lengths = steps.lengths[order]
    shifts = steps.offsets[order] - (np.cumsum(lengths) - lengths)
    return _regroup(steps, np.arange(len(steps.rewards)) + np.repeat(shifts, lengths))


def _regroup(steps: Steps, chosen: Ints) -> Steps:
    """Return the chosen steps in the order given, in as few pieces as that order allows."""
    pieces = np.repeat(np.arange(len(steps.lengths)), steps.lengths)[chosen]
    episodes = steps.episodes[pieces]
    indices = chosen + (steps.first_steps - steps.offsets)[pieces]
    tails = chosen + pieces
    broken = (np.diff(episodes) != 0) | (np.diff(indices) != 1)
    # Logged data can jump between two pieces whose steps are numbered consecutively.
    seams = np.flatnonzero(~broken & (np.diff(pieces) != 0))
    jumps = steps.observations[tails[seams] + 1] != steps.observations[tails[seams + 1]]
    broken[seams] = jumps.any(axis=1)
    breaks = np.flatnonzero(broken) + 1
    firsts, lasts = np.append(0, breaks), np.append(breaks, len(chosen)) - 1
    return Steps(
        observations=steps.observations.take(np.insert(tails + 1, firsts, tails[firsts]), axis=0),
        actions=steps.actions[chosen],
        rewards=steps.rewards[chosen],
        goals=steps.goals[chosen],
        lengths=lasts - firsts + 1,
        episodes=episodes[firsts],
        first_steps=indices[firsts],
        terminated=steps.terminal[chosen[lasts]],
    )
