"""The agents that the tabular experiments compare, and the settings that each may be tuned to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from gymnasium.wrappers import TimeLimit

from davf_agents.envs.grid import Grid
from davf_agents.runs import Runs
from davf_agents.tabular.actor_critic import ActorCritic
from davf_agents.tabular.algorithm1 import algorithm1
from davf_agents.tabular.guided import Guided
from davf_agents.tabular.learner import Learner
from davf_agents.tabular.players import Episodes, GridPlayer
from davf_agents.tabular.q_learning import QLearning
from davf_agents.tabular.sweeping import Sweeping
from davf_agents.tabular.tasks import GAMMA, STEADY, TASKS


@dataclass(frozen=True)
class Arm:
    """An agent for grids."""

    start: Callable[..., Episodes]
    """Takes a grid, runs, a seed, a limit on steps, and settings by name."""
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """What tuning tries. Likely values come first, which only makes the search quicker."""


def _alone(
    new: Callable[..., Learner], grid: Grid, runs: Runs, seed: int, limit: int, **settings: Any
) -> Episodes:
    player = GridPlayer(grid, seed, limit)
    learner = new(player.states, player.actions, GAMMA, **settings)
    while True:
        yield player.play(learner)


def _diffusing(
    options: Mapping[str, Any], grid: Grid, runs: Runs, seed: int, limit: int, **settings: Any
) -> Episodes:
    run = runs.create(grid, gamma=GAMMA)
    return algorithm1(GridPlayer(grid, seed, limit), run, options, keep_recording=False, **settings)


def _guided(grid: Grid, runs: Runs, seed: int, limit: int) -> Episodes:
    return Guided(TimeLimit(grid, limit), seed, {}).episodes(runs.create(grid, gamma=GAMMA))


_ACTOR = {"actor_step": (30, 300, 10_000, 3), "clip": (3, 5, 2, 50)}

BASELINES = {
    "actor-critic": Arm(
        partial(_alone, ActorCritic.new), _ACTOR | {"critic_step": (0.9, 1, 0.7, 0.3)}
    ),
    "actor-critic-lambda": Arm(
        partial(_alone, ActorCritic.new),
        _ACTOR
        | {
            "critic_step": (0.9, 0.3),
            "trace": (0.97, 0.99, 1, 0.9),
        },
    ),
    "optimistic-critic": Arm(
        partial(_alone, ActorCritic.new),
        _ACTOR | {"critic_step": (0.9, 0.5, 0.1), "optimism": (0.1, 1, 0.01)},
    ),
    "optimistic-q": Arm(
        partial(_alone, QLearning.new),
        {
            "optimism": (0.1, 1, 0.5, 0.01, 1e-4),
            "step": (1, 0.7, 0.5, 0.3, 0.1),
            "epsilon": (0, 0.01, 0.1),
        },
    ),
    "prioritised-sweeping": Arm(
        partial(_alone, Sweeping.new),
        {"optimism": (0.5, 1, 0.25), "tries": (1, 2, 4, 8), "backups": (10, 100)},
    ),
}

# The agent's defaults were chosen for methods that reach far. The others get their own settings.
_SHORT_REACH = {
    "actor_step": (100, 10, 1000),
    "critic_step": (0.1, 0.01, 0.5, 0.9),
    "diffusions": (3, 1),
}

ALGORITHM_1 = {
    "gcn-paper": Arm(partial(_diffusing, {"method": "gcn", "preset": "paper"}), _SHORT_REACH),
    "gcn-authors": Arm(partial(_diffusing, {"method": "gcn", "preset": "authors"}), _SHORT_REACH),
    "pvf": Arm(partial(_diffusing, {"method": "pvf"}), _SHORT_REACH),
    "laplacian": Arm(partial(_diffusing, {"method": "laplacian"})),
    "bellman": Arm(partial(_diffusing, {"method": "bellman"})),
    "gcn-feature": Arm(partial(_diffusing, {"method": "gcn", "network": False})),
    "gcn": Arm(partial(_diffusing, {"method": "gcn"})),
}

ARMS = BASELINES | ALGORITHM_1 | {"guided": Arm(_guided)}

CELLS = [
    (task, arm)
    for task in TASKS
    for arm in ARMS
    if task in STEADY
    or arm in ("gcn", "guided")
    or (task == "maze25-slip" and arm in ("optimistic-q", "prioritised-sweeping"))
]
"""Every arm plays every steady grid. Tuning with slip is slow, so few baselines play there."""
