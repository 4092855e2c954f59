"""The paper's Algorithm 1: actor-critic whose critic is overwritten by diffused values."""

from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np

import davf
from davf_agents.tabular.actor_critic import ActorCritic
from davf_agents.tabular.players import Episodes, GridPlayer, Player

PLAIN: dict[str, Any] = {"diffusions": 0, "actor_step": 30, "critic_step": 0.9, "clip": 5}
"""Settings that leave actor-critic alone, with steps that suit it."""


def algorithm1(
    player: Player | GridPlayer,
    run: davf.Run,
    options: Mapping[str, Any],
    *,
    diffusions: int = 3,
    actor_step: float = 100,
    critic_step: float = 0.1,
    clip: float = 3,
    keep_recording: bool = True,
) -> Episodes:
    """Learn for ever, diffusing at the first few goals of each of the graph's epochs.

    The server empties the graph every `run.reset_every` episodes. The critic takes the table's
    potentials: `gcn`'s own output, and the logarithm of an exact method's values, which far from
    the goal are too small to move an actor.
    """
    learner = ActorCritic.new(
        player.states,
        player.actions,
        run.gamma,
        actor_step=actor_step,
        critic_step=critic_step,
        clip=clip,
    )
    left = diffusions
    with run.writer() as writer:
        for number in count():
            if run.reset_every and number % run.reset_every == 0:
                left = diffusions
            episode = player.play(learner, writer if left or keep_recording else None)
            if episode.succeeded and left:
                writer.flush()
                _, potentials, known, _ = run.diffuse(**options).evaluate(player.rows())
                np.copyto(learner.values[: len(known)], potentials, where=known)
                left -= 1
            yield episode
