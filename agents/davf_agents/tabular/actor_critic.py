"""Tabular actor-critic with a softmax policy: one-step, or with replacing traces."""

import math
from typing import NamedTuple

import numpy as np

from davf.arrays import Floats, Ints
from davf_agents.tabular.learner import compiled

_FAINTEST_TRACE = 1e-3


class ActorCritic(NamedTuple):
    """The critic is `values`, and the actor is the softmax of `preferences`."""

    values: Floats
    preferences: Floats
    gamma: float
    actor_step: float
    critic_step: float
    clip: float
    """Preferences stay within ±clip, so that no action is ever ruled out."""
    decay: float
    """γλ."""
    trail: Ints
    """The latest states, as a ring. Traces older than this have faded."""
    gradients: Floats
    """For each of those, the gradient of the log-probability of the action taken."""
    visited_at: Ints
    chances: Floats
    """The probability of each action at the latest choice."""

    @classmethod
    def new(
        cls,
        states: int,
        actions: int,
        gamma: float,
        *,
        actor_step: float,
        critic_step: float,
        clip: float,
        trace: float = 0.0,
        optimism: float = 0.0,
    ) -> "ActorCritic":
        """Return a learner with a uniform policy. `trace` is λ; values begin at `optimism`."""
        decay = gamma * trace
        memory = math.ceil(math.log(_FAINTEST_TRACE, decay)) if decay else 1
        return cls(
            # Untouched zeros take no memory, which suits a huge space that is barely visited.
            np.full(states, float(optimism)) if optimism else np.zeros(states),
            np.zeros((states, actions)),
            gamma,
            float(actor_step),
            float(critic_step),
            float(clip),
            decay,
            np.zeros(memory, np.int64),
            np.zeros((memory, actions)),
            np.zeros(states, np.int64),
            np.zeros(actions),
        )

    @compiled
    def act(self, state: int, luck: float) -> int:
        """Draw an action from the policy."""
        chances, total = self.chances, 0.0
        for action in range(len(chances)):
            chances[action] = math.exp(self.preferences[state, action])
            total += chances[action]
        chosen = 0
        for action in range(len(chances)):
            chances[action] /= total
            if luck >= 0:
                chosen = action
            luck -= chances[action]
        return chosen

    @compiled
    def learn(
        self, time: int, state: int, action: int, reward: float, after: int, terminated: bool
    ) -> None:
        """Move the critic and the actor along their traces, by the TD error."""
        values, preferences, memory = self.values, self.preferences, len(self.trail)
        slot = time % memory
        self.trail[slot], self.visited_at[state] = state, time
        for each, chance in enumerate(self.chances):
            self.gradients[slot, each] = (each == action) - chance
        error = reward + (0.0 if terminated else self.gamma * values[after]) - values[state]
        if error == 0:
            return
        for age in range(min(time + 1, memory)):
            past = self.trail[slot - age]
            if self.visited_at[past] == time - age:  # A later visit replaces this one.
                values[past] += self.critic_step * error
                for each in range(len(self.chances)):
                    change = self.actor_step * error * self.gradients[slot - age, each]
                    moved = preferences[past, each] + change
                    preferences[past, each] = min(max(moved, -self.clip), self.clip)
            error *= self.decay
