"""Finds each arm's settings, on seeds that are never reported."""

import json
import math
import statistics
from contextlib import closing
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from davf_agents.experiment.plan import Experiment, Outcome, Results, Trial
from davf_agents.runs import Runs
from davf_agents.tabular.arms import ARMS, BASELINES, CELLS
from davf_agents.tabular.convergence import allowance, converge
from davf_agents.tabular.tasks import TASKS

_ROUNDS = (range(6), range(6, 18), range(18, 48))
_PATIENCE = 5  # A seed is stopped at this many times the best mean so far, and counted as that.


class _Entrant(NamedTuple):
    settings: dict[str, Any]
    steps: list[float]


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
    """Race every combination of an arm's choices, on seeds from the trial's own upwards.

    Each round keeps the best quarter, by the geometric mean of the steps to converge. A median
    would favour settings that are quick on half the seeds and never converge on the others.
    """
    task, arm = TASKS[trial.task], ARMS[trial.arm]
    grid = cache(task.grid)
    patience = task.budget

    def steps(settings: dict[str, Any], seed: int) -> float:
        limit = allowance(patience, grid(seed).optimum)
        with closing(arm.start(grid(seed), runs, seed, limit, **settings)) as episodes:
            needed, _ = converge(episodes, grid(seed).optimum, patience)
        while runs.created:
            runs.created.pop().delete()
        return math.inf if needed is None else needed

    def cost(entrant: _Entrant) -> float:
        return statistics.geometric_mean(1 + min(each, patience) for each in entrant.steps)

    field = [
        _Entrant(dict(zip(arm.choices, values, strict=True)), [])
        for values in product(*arm.choices.values())
    ]
    for seeds in _ROUNDS:
        for entrant in field:
            entrant.steps.extend(steps(entrant.settings, trial.seed + seed) for seed in seeds)
            patience = min(patience, int(_PATIENCE * cost(entrant)))
        field = sorted(field, key=cost)[: math.ceil(len(field) / 4)]
    median = statistics.median(field[0].steps)
    return Outcome(median if median < math.inf else None, {"settings": field[0].settings})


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
