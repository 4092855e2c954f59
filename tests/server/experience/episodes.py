"""Episodes as `Steps`, for the tests of the window and of the graphs built from it."""

from itertools import pairwise

import numpy as np

from davf_server.experience.steps import Steps


def episode(observations, rewards, number=0, *, terminated=False, first_step=0, before=0.0):
    rewards = np.asarray(rewards, float)
    return Steps(
        observations=np.asarray(observations).reshape(len(rewards) + 1, -1),
        actions=np.arange(first_step, first_step + len(rewards)) % 3,
        rewards=rewards,
        goals=np.diff(np.append(before, rewards) > 0) & (rewards > 0),
        lengths=np.array([len(rewards)]),
        episodes=np.array([number]),
        first_steps=np.array([first_step]),
        terminated=np.array([terminated]),
    )


def split(whole, cuts):
    """Return one episode's pieces, cut at these steps."""
    edges = [0, *cuts, len(whole.rewards)]
    return [
        episode(
            whole.observations[start : end + 1],
            whole.rewards[start:end],
            whole.episodes[0],
            terminated=whole.terminated[0] and end == edges[-1] and end > start,
            first_step=start,
            before=whole.rewards[start - 1] if start else 0.0,
        )
        for start, end in pairwise(edges)
    ]
