"""Finds each arm's settings, on seeds that are never reported."""

import json
import math
import statistics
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

_ROUNDS = (range(6), range(6, 18), range(18, 48))
_PATIENCE = 5  # A seed is stopped at this many times the best mean so far, and counted as that.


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

    Each round has new seeds and keeps the best quarter, by the geometric mean of the steps. A
    median would favour settings that are quick on half the seeds and fail on the others.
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

    def cost(scores: list[float]) -> float:
        return statistics.geometric_mean(1 + min(score, patience) for score in scores)

    field = [dict(zip(arm.choices, v, strict=True)) for v in product(*arm.choices.values())]
    for seeds in _ROUNDS:
        race = []
        for settings in field:
            race.append((settings, scores := [steps(settings, trial.seed + n) for n in seeds]))
            patience = min(patience, int(_PATIENCE * cost(scores)))
        race.sort(key=lambda entrant: cost(entrant[1]))
        field = [settings for settings, _ in race[: math.ceil(len(race) / 4)]]
        patience = min(task.budget, 4 * patience)  # The best of many on a few seeds was lucky.
    median = statistics.median(race[0][1])
    return Outcome(median if median < math.inf else None, {"settings": field[0]})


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
