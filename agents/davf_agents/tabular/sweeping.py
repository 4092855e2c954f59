"""Prioritised sweeping (Moore and Atkeson, 1993), with optimism about rarely tried actions."""

from typing import NamedTuple

import numpy as np

from davf.arrays import Floats, Ints
from davf_agents.tabular.learner import best_action, compiled

_NEIGHBOURS = 5  # In a grid, a state is joined to at most itself and four others.
_NEGLIGIBLE = 1e-4  # As a share of a state's value.


class Sweeping(NamedTuple):
    """Learns a model, and after each step backs up the states that it has most put out of date."""

    action_values: Floats
    values: Floats
    gamma: float
    tries: int
    """An action keeps its optimistic value until it has been tried this often."""
    backups: int
    """The most states that one step backs up."""
    counts: Floats
    reward_sums: Floats
    successors: Ints
    """[state, slot] The states reached from each state, then -1."""
    predecessors: Ints
    arrivals: Floats
    """[state, action, slot] How often each successor was reached, terminations aside."""
    queue: Floats
    """A binary tree of maxima, whose leaves are the states' priorities."""

    @classmethod
    def new(
        cls, states: int, actions: int, gamma: float, *, optimism: float, tries: int, backups: int
    ) -> "Sweeping":
        """Return a learner whose action values all begin at `optimism`."""
        return cls(
            np.full((states, actions), float(optimism)),
            np.full(states, float(optimism)),
            gamma,
            tries,
            backups,
            np.zeros((states, actions)),
            np.zeros((states, actions)),
            np.full((states, _NEIGHBOURS), -1),
            np.full((states, _NEIGHBOURS), -1),
            np.zeros((states, actions, _NEIGHBOURS)),
            np.zeros(2 * states),
        )

    @compiled
    def act(self, state: int, luck: float) -> int:
        """Take the best action."""
        return best_action(self.action_values[state], luck)

    @compiled
    def learn(
        self, time: int, state: int, action: int, reward: float, after: int, terminated: bool
    ) -> None:
        """Add the step to the model, then sweep."""
        self.counts[state, action] += 1
        self.reward_sums[state, action] += reward
        if not terminated:
            self.arrivals[state, action, _slot(self.successors[state], after)] += 1
            _slot(self.predecessors[after], state)
        _reconsider(self, state)
        for _ in range(self.backups):
            if self.queue[1] == 0:
                break
            urgent = _most_urgent(self.queue)
            self.values[urgent] = self.action_values[urgent].max()
            _prioritise(self.queue, urgent, 0.0)
            for earlier in self.predecessors[urgent]:
                if earlier >= 0:
                    _reconsider(self, earlier)


@compiled
def _reconsider(learner: Sweeping, state: int) -> None:
    """Recompute a state's action values, and queue it by how far its value now is from them."""
    for action, count in enumerate(learner.counts[state]):
        if count < learner.tries:
            continue
        onward = stays = 0.0
        for slot, after in enumerate(learner.successors[state]):
            if after == state:
                stays = learner.arrivals[state, action, slot]
            elif after >= 0:
                onward += learner.arrivals[state, action, slot] * learner.values[after]
        # Solving for the steps that go nowhere saves the many backups that they would take.
        total = learner.reward_sums[state, action] + learner.gamma * onward
        learner.action_values[state, action] = total / (count - learner.gamma * stays)
    value = learner.values[state]
    gap = abs(learner.action_values[state].max() - value)
    _prioritise(learner.queue, state, gap if gap > _NEGLIGIBLE * abs(value) else 0.0)


@compiled
def _slot(states: Ints, state: int) -> int:
    """Return where a state is listed, after listing it if it is new."""
    for slot, listed in enumerate(states):
        if listed in (state, -1):
            states[slot] = state
            return slot
    raise ValueError("a state has more neighbours than it could in a grid")


@compiled
def _prioritise(queue: Floats, state: int, priority: float) -> None:
    node = len(queue) // 2 + state
    while node and queue[node] != priority:
        queue[node] = priority
        priority = max(priority, queue[node ^ 1])
        node //= 2


@compiled
def _most_urgent(queue: Floats) -> int:
    node, leaves = 1, len(queue) // 2
    while node < leaves:
        node = 2 * node + (queue[2 * node] != queue[node])
    return node - leaves
