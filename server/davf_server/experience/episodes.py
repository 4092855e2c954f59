"""Cutting pieces of episodes apart, and joining them again."""

import numpy as np

from davf.arrays import Bools, Ints
from davf_server.experience.steps import Steps


def step_indices(steps: Steps) -> Ints:
    """Return each step's index within its episode."""
    return _ranges(steps.first_steps, steps.lengths)


def cut(steps: Steps, keep: Bools) -> Steps:
    """Return the steps that a mask chooses, splitting a piece wherever it has a gap."""
    return _regroup(steps, np.flatnonzero(keep))


def stitch(steps: Steps) -> Steps:
    """Return the same steps with one piece for each unbroken stretch of an episode.

    The result does not depend on how writers split their episodes into batches.
    """
    order = np.lexsort((steps.first_steps, steps.episodes))
    return _regroup(steps, _ranges(steps.offsets[order], steps.lengths[order]))


def without(steps: Steps, others: Steps) -> Steps | None:
    """Return the steps that are not among `others` of the same run, stitched, if there are any."""
    episodes, places, turns = np.concatenate([_bounds(steps), _bounds(others)], axis=1)
    order = np.lexsort((places, episodes))
    # From each bound to the next, the piece of either that is there, counted from 1.
    is_own, places, turns = order < 2 * len(steps.lengths), places[order], turns[order]
    own, other = np.cumsum(turns * is_own), np.cumsum(turns * ~is_own)
    lengths = np.diff(places, append=0)
    if not (alone := (own > 0) & (other == 0) & (lengths > 0)).any():
        return None
    starts = places[alone] + (steps.offsets - steps.first_steps)[own[alone] - 1]
    return _regroup(steps, _ranges(starts, lengths[alone]))


def _bounds(steps: Steps) -> Ints:
    """Return the episode and step index of each piece's two ends, and its number with a sign."""
    numbers = np.arange(len(steps.lengths)) + 1
    begins = steps.episodes, steps.first_steps, numbers
    return np.hstack([begins, (steps.episodes, steps.first_steps + steps.lengths, -numbers)])


def _ranges(starts: Ints, lengths: Ints) -> Ints:
    numbers: Ints = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    numbers += np.arange(len(numbers))
    return numbers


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
