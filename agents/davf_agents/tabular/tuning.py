"""Finds each arm's settings, on seeds that are never reported."""

import json
import math
from contextlib import closing
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from davf_agents.experiment.plan import Experiment, Outcome, Results, Trial
from davf_agents.runs import Runs
from davf_agents.tabular.arms import ARMS, BASELINES, CELLS
from davf_agents.tabular.convergence import allowance, converge
from davf_agents.tabular.tasks import TASKS

_SEEDS = 15


def tuned(task: str, arm: str) -> dict[str, Any]:
    """Return the settings that `davf-agent experiment tabular-tuning` found."""
    task, arm = _tuned_on(task, arm)
    return _winners()[f"{arm} {task}"] if ARMS[arm].choices else {}


def _tuned_on(task: str, arm: str) -> tuple[str, str]:
    """A baseline is tuned on each task. Networks cost more, so one size stands for the rest."""
    if arm in BASELINES:
        return task, arm
    return "maze25" if TASKS[task].maze else "fourrooms22", arm


@cache
def _winners() -> dict[str, dict[str, Any]]:
    return dict(json.loads(Path(__file__).with_name("tuned.json").read_bytes()))


def search(trial: Trial, runs: Runs) -> Outcome:
    """Try every combination of an arm's choices on 15 seeds from the trial's, for the best median.

    A seed is stopped once it is slower than the best median so far, and a combination once most
    of its seeds are. Neither changes the winner.
    """
    task, arm = TASKS[trial.task], ARMS[trial.arm]
    grids = {seed: task.grid(seed) for seed in range(trial.seed, trial.seed + _SEEDS)}

    def median(settings: dict[str, Any], budget: int) -> float:
        scores: list[float] = []
        for seed, grid in grids.items():
            limit = allowance(budget, grid.optimum)
            with closing(arm.start(grid, runs, seed, limit, **settings)) as episodes:
                steps, _ = converge(episodes, grid.optimum, budget)
            while runs.created:
                runs.created.pop().delete()
            scores.append(math.inf if steps is None else steps)
            if scores.count(math.inf) > _SEEDS // 2:
                return math.inf
        return sorted(scores)[_SEEDS // 2]

    best, winner = math.inf, None
    for values in product(*arm.choices.values()):
        settings = dict(zip(arm.choices, values, strict=True))
        if (score := median(settings, int(min(best, task.budget)))) < best:
            best, winner = score, settings
    return Outcome(best if winner else None, {"settings": winner})


def _write_settings(results: Results, folder: Path) -> None:
    winners = {f"{arm} {task}": o.details["settings"] for (task, arm, _), o in results.items()}
    lines = (f"  {json.dumps(key)}: {json.dumps(winners[key])}" for key in sorted(winners))
    (folder / "tuned.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


TUNING = Experiment(
    cells=sorted({_tuned_on(*cell) for cell in CELLS if ARMS[cell[1]].choices}),
    seeds=range(100, 101),
    play=search,
    metric="steps to converge, at the best settings",
    report=_write_settings,
)
