"""The guided agent, with its defaults, on other people's environments."""

import copy
from collections import deque
from contextlib import closing
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np

import davf
from davf.arrays import Floats
from davf_agents.envs import make
from davf_agents.experiment.plan import Experiment, Outcome, Trial
from davf_agents.runs import Runs
from davf_agents.tabular.convergence import converge
from davf_agents.tabular.guided import Guided
from davf_agents.tabular.tasks import GAMMA

BUDGET = 500_000
TOLERANCE = 0.05

_TOY_TEXT = {
    "taxi": "Taxi-v4",
    "cliffwalking": "CliffWalking-v1",
    "frozenlake8x8": "FrozenLake8x8-v1",
}
_DOOR_KEY = "davf/DoorKey8x8-v0"


class TrueModel:
    """The transition table that a toy-text environment publishes, which no agent sees."""

    def __init__(self, env: Any) -> None:
        self.starts: Floats = env.initial_state_distrib
        self.rewards = np.zeros((len(env.P), len(env.P[0])))
        self.chances = np.zeros((*self.rewards.shape, len(env.P)))
        for state, action in np.ndindex(self.rewards.shape):
            for chance, after, reward, terminated in env.P[state][action]:
                self.rewards[state, action] += chance * reward
                self.chances[state, action, after] += chance * (not terminated)
        values, earlier = np.zeros(len(env.P)), np.full(len(env.P), np.inf)
        while not np.allclose(values, earlier, rtol=1e-9):  # Policy iteration.
            earlier, values = values, self.evaluate(self.rewards + GAMMA * self.chances @ values)
        self.optimum = float(self.starts @ values)

    def evaluate(self, action_values: Floats) -> Floats:
        """Return each state's value under the greedy policy, with ties broken at random."""
        best = action_values == action_values.max(axis=1, keepdims=True)
        policy = best / best.sum(axis=1, keepdims=True)
        onward = GAMMA * np.einsum("sa,sat->st", policy, self.chances)
        return np.linalg.solve(np.eye(len(policy)) - onward, (policy * self.rewards).sum(axis=1))

    def shortfall(self, table: davf.Table) -> float:
        """Return what acting on a table loses, as a share of the best discounted return."""
        values = self.evaluate(table.action_values(np.arange(len(self.starts))))
        return float(self.optimum - self.starts @ values) / abs(self.optimum)


def play(trial: Trial, runs: Runs) -> Outcome:
    """Count the steps until the agent's table is within 5% of the best return.

    DoorKey publishes no model, but it is a goal task, so it is judged as the grids are.
    """
    env = make(_TOY_TEXT.get(trial.task, _DOOR_KEY))
    agent = Guided(env, trial.seed, {})
    with closing(agent.episodes(runs.create(env, gamma=GAMMA))) as episodes:
        if trial.task not in _TOY_TEXT:
            return Outcome(converge(episodes, _shortest_door_key(), BUDGET)[0])
        model, steps, judged = TrueModel(env.unwrapped), 0, None
        while steps <= BUDGET:
            steps += next(episodes).steps
            if agent.table is not None and agent.table is not judged:
                judged = agent.table
                if (shortfall := model.shortfall(judged)) <= TOLERANCE:
                    return Outcome(steps, {"shortfall": round(shortfall, 4)})
    return Outcome(None)


@cache
def _shortest_door_key() -> int:
    """Search breadth first, with every action but dropping the key, which cannot help."""
    start: gym.Env[Any, Any] = make(_DOOR_KEY)
    seen = {start.reset()[0].tobytes()}
    frontier = deque([(start, 0)])
    while True:
        env, steps = frontier.popleft()
        for action in (0, 1, 2, 3, 5):
            branch = copy.deepcopy(env)
            observation, _, terminated, _, _ = branch.step(action)
            if terminated:
                return steps + 1
            if observation.tobytes() not in seen:
                seen.add(observation.tobytes())
                frontier.append((branch, steps + 1))


GYM_TASKS = Experiment(
    cells=[(task, "guided") for task in [*_TOY_TEXT, "doorkey8x8"]],
    seeds=range(20),
    play=play,
    metric="steps to solve",
)
