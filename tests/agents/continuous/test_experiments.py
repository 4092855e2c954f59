import shutil
from pathlib import Path

import pytest

from davf_agents.catalogue import EXPERIMENTS
from davf_agents.experiment.plan import Trial
from davf_agents.experiment.runner import run_experiment
from davf_agents.runs import Runs

RESULTS = Path(__file__).parents[3] / "benchmarks" / "results"


@pytest.mark.parametrize(
    ("experiment", "figure"),
    [
        ("mountain-car-values", "figure-2.png"),
        ("mountain-car", "figure-4-mountain-car.png"),
        ("half-cheetah", "figure-4-half-cheetah.png"),
    ],
)
def test_the_kept_results_redraw_their_table_and_figure(client, tmp_path, experiment, figure):
    shutil.copy(RESULTS / experiment / "results.jsonl", tmp_path)
    table = run_experiment(EXPERIMENTS[experiment].load(), [], client, tmp_path, workers=1)
    assert table == (RESULTS / experiment / "table.md").read_text("utf-8")
    assert (tmp_path / figure).read_bytes().startswith(b"\x89PNG")


def test_a_tuning_arms_name_carries_its_settings(client, name):
    play, runs = EXPERIMENTS["mountain-car-tuning"].load().play, Runs(client, name)
    quick, slow = (
        play(Trial("SparseMountainCar", f"optimistic step_size={size} strength=1", 100), runs).score
        for size in (1e-3, 1e-5)
    )
    assert quick < min(30, slow or 1000)
