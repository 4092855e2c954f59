"""Plays the trials that have no result yet, then reports on all of them."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from tqdm import tqdm

import davf
from davf_agents.experiment import journal
from davf_agents.experiment.plan import Experiment, Outcome, Trial
from davf_agents.experiment.summary import table
from davf_agents.experiment.workers import in_parallel, on_ray
from davf_agents.runs import Runs, unique_name


def run_experiment(
    experiment: Experiment,
    trials: Sequence[Trial],
    client: davf.Client,
    folder: Path,
    *,
    workers: int,
    keep_runs: bool = False,
    ray_address: str | None = None,
) -> str:
    """Write results.jsonl, table.md and the plots into a folder, and return the table."""
    folder.mkdir(parents=True, exist_ok=True)
    raw = folder / "results.jsonl"
    done = journal.resume(raw)
    pending = [trial for trial in trials if trial not in done]
    launch = secrets.token_hex(6)
    play = partial(_play, experiment.play, client, launch, keep_runs)
    spread = partial(on_ray, ray_address) if ray_address else in_parallel
    with (
        nullcontext() if keep_runs else _sweeping(client, launch),
        tqdm(total=len(trials), initial=len(trials) - len(pending), unit="trial") as bar,
        closing(spread(play, pending, workers)) as finished,
    ):
        for trial, outcome in finished:
            journal.append(raw, trial, outcome)
            bar.update()
    cells = set(experiment.cells)
    results = {trial: outcome for trial, outcome in journal.read(raw).items() if trial[:2] in cells}
    text = table(experiment, results)
    (folder / "table.md").write_text(text, "utf-8")
    if experiment.report:
        experiment.report(results, folder)
    return text


@contextmanager
def _sweeping(client: davf.Client, launch: str) -> Iterator[None]:
    """Afterwards, delete the runs of trials that were interrupted, failed or lost their worker."""
    try:
        yield
    finally:
        with suppress(davf.DavfError):  # If the server has gone, the trials have said so.
            for run in [] if client.connection.private else client.list_runs():
                if run.config.get("launch") == launch:
                    run.delete()


def _play(
    play: Callable[[Trial, Runs], Outcome],
    client: davf.Client,
    launch: str,
    keep_runs: bool,
    trial: Trial,
) -> Outcome:
    labels = {"group": f"{trial.task} {trial.arm}", "config": trial._asdict() | {"launch": launch}}
    runs = Runs(client, unique_name(*trial), settings=labels)
    started = time.monotonic()
    with client:
        outcome = play(trial, runs)
        seconds = round(time.monotonic() - started, 2)
        for run in [] if keep_runs else runs.created:
            run.delete()
    return replace(outcome, details=outcome.details | {"seconds": seconds})
