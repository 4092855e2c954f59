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
    diffusions: int = 12,
    actor_step: float = 1000,
    critic_step: float = 0.01,
    clip: float = 3,
    keep_recording: bool = True,
) -> Episodes:
    """Learn for ever, diffusing at the goals numbered 1, 2, 3, 6, 12, ... of each epoch.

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
    left, goals, due = diffusions, 0, 1
    with run.writer() as writer:
        for number in count():
            if run.reset_every and number % run.reset_every == 0:
                left, goals, due = diffusions, 0, 1
            episode = player.play(learner, writer if left or keep_recording else None)
            goals += episode.succeeded
            if goals == due and left:
                writer.flush()
                _, potentials, known, _ = run.diffuse(**options).evaluate(player.rows())
                np.copyto(learner.values[: len(known)], potentials, where=known)
                left, due = left - 1, due + 1 if due < 3 else 2 * due
            yield episode
