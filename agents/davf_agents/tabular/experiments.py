"""Every arm on every grid."""

from contextlib import closing
from itertools import accumulate, islice
from typing import Any

import numpy as np

import davf
from davf_agents.envs.grid import Grid
from davf_agents.experiment.plan import Experiment, Outcome, Trial
from davf_agents.runs import Runs
from davf_agents.tabular import figures
from davf_agents.tabular.arms import ALGORITHM_1, ARMS, CELLS
from davf_agents.tabular.convergence import allowance, converge
from davf_agents.tabular.players import Episodes
from davf_agents.tabular.tasks import TASKS
from davf_agents.tabular.tuning import tuned


def play(trial: Trial, runs: Runs) -> Outcome:
    """Count an arm's steps to converge."""
    task = TASKS[trial.task]
    grid = task.grid(trial.seed)
    limit = allowance(task.budget, grid.optimum)
    settings = tuned(trial.task, trial.arm)
    outcome = measure(ARMS[trial.arm].start(grid, runs, trial.seed, limit, **settings), trial, grid)
    if trial.arm in ALGORITHM_1 and (trial.task, trial.seed) == figures.PICTURED:
        outcome.details["picture"] = picture(runs.created[0].table(1), grid)
    return outcome


def measure(episodes: Episodes, trial: Trial, grid: Grid) -> Outcome:
    """Score some episodes, and play on to the end of the learning curve."""
    budget = TASKS[trial.task].budget
    with closing(episodes):
        steps, lengths = converge(episodes, grid.optimum, budget)
        if steps is not None:
            remaining = max(0, figures.EPISODES[-1] - len(lengths))
            lengths += (e.steps for e in islice(episodes, remaining) if e.succeeded)
    totals = list(accumulate(lengths))
    curve = [totals[number - 1] for number in figures.EPISODES if number <= len(totals)]
    return Outcome(steps, {"curve": curve})


def picture(table: davf.Table, grid: Grid) -> list[Any]:
    """Return each open cell's potential, or None where no agent has been."""
    potentials = np.round(table.potential(grid.cells), 3)
    return list(np.where(table.known(grid.cells), potentials.astype(object), np.array(None)))


GRIDS = Experiment(
    cells=CELLS,
    seeds=range(20),
    play=play,
    metric="steps to converge",
    baseline="actor-critic",
    report=figures.report,
)
