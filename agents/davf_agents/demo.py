"""Races three agents on two grids, through a server that lasts as long as the demo."""

from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib.figure import Figure

import davf
from davf.transport.connection import Connection
from davf.transport.private import ServerProcess
from davf_agents.experiment.plan import Outcome, Results, Trial
from davf_agents.experiment.runner import run_experiment
from davf_agents.runs import Runs
from davf_agents.tabular import figures
from davf_agents.tabular.algorithm1 import algorithm1
from davf_agents.tabular.arms import ARMS
from davf_agents.tabular.convergence import allowance
from davf_agents.tabular.experiments import GRIDS, measure, picture
from davf_agents.tabular.players import GridPlayer
from davf_agents.tabular.tasks import GAMMA, TASKS
from davf_agents.tabular.tuning import tuned

_TASKS = ("fourrooms22", "maze25")
_ARMS = {
    "actor-critic": "plain one-step actor-critic, tuned for each grid",
    "gcn": "the paper's Algorithm 1: the same agent, its critic diffused by a GCN at a goal",
    "guided": "acts on served action values, in which novelty is diffused until it is not needed",
}
_SEEDS = range(3)
_RIVALS = """\
One-step actor-critic is the paper's baseline, and a weak one. Actor-critic(λ) comes close to gcn,
and prioritised sweeping beats guided: see docs/results.md."""


def demo(folder: Path, workers: int, *, keep_open: bool) -> None:
    """Print the steps that each agent needs to converge, and save a picture in a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "demo.png"
    race = replace(
        GRIDS,
        cells=list(product(_TASKS, _ARMS)),
        seeds=_SEEDS,
        play=_play,
        report=lambda results, _: _draw(results).savefig(path, dpi=figures.DPI),
    )
    with ServerProcess("--temporary") as server:
        print(f"Dashboard: {server.url}\nServer:    {server.address}\n")
        for arm, about in _ARMS.items():
            print(f"{arm:<14}{about}")
        print(flush=True)
        # `davf.connect` would apply the token and the certificates of the user's own server.
        client = davf.Client(Connection(server.address, None, None, timeout=30.0))
        with client, TemporaryDirectory() as scratch:
            trials = race.trials([], [], None)
            table = run_experiment(
                race, trials, client, Path(scratch), workers=workers, keep_runs=True
            )
        print(f"\n{table}\n{_RIVALS}\n\nLearning curves and values: {path}")
        if not keep_open:
            print("To explore these runs on the dashboard: make demo ARGS=--keep-open")
            return
        print(f"The dashboard stays at {server.url} until Ctrl-C", flush=True)
        with suppress(KeyboardInterrupt):
            server.process.wait()


def _play(trial: Trial, runs: Runs) -> Outcome:
    """As in the experiment, but every step of every arm is sent, for the dashboard to show."""
    task = TASKS[trial.task]
    grid = task.grid(trial.seed)
    limit = allowance(task.budget, grid.optimum)
    if trial.arm == "guided":
        episodes = ARMS["guided"].start(grid, runs, trial.seed, limit)
    else:
        plain = {"diffusions": 0, **tuned(trial.task, "actor-critic")}
        player, run = GridPlayer(grid, trial.seed, limit), runs.create(grid, gamma=GAMMA)
        settings = plain if trial.arm == "actor-critic" else {}
        episodes = algorithm1(player, run, {"method": "gcn"}, **settings)
    outcome = measure(episodes, trial, grid)
    if trial.arm != "actor-critic":
        table = runs.created[0].table(1 if trial.arm == "gcn" else None)
        outcome.details["picture"] = picture(table, grid)
    return outcome


def _draw(results: Results) -> Figure:
    figure = Figure((11, 6.6), layout="constrained")
    rows = figure.subplots(len(_TASKS), 3, squeeze=False)
    titles = {"gcn": "gcn, at its first goal", "guided": "guided, at the end"}
    for task, (curves, *maps) in zip(_TASKS, rows, strict=True):
        figures.draw_curves(curves, results, task)
        curves.legend(fontsize="small")
        for axes, (arm, title) in zip(maps, titles.items(), strict=True):
            values = results[Trial(task, arm, _SEEDS[0])].details["picture"]
            image = figures.draw_values(axes, TASKS[task].grid(_SEEDS[0]), values, title)
        figure.colorbar(image, ax=maps, label="diffused value (black: never visited)")
    return figure
