"""Draws the README's picture from the raw results in benchmarks/results: `make docs`."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from davf_agents.continuous.figures import BLOCK
from davf_agents.experiment import journal
from davf_agents.experiment.plan import Outcome

_DOCS = Path(__file__).parent
_OURS, _RIVAL, _PLAIN = "#0072b2", "#d55e00", "#666666"
_LEVELS = ("DoorKey-8x8", "MultiRoom-N4-S5", "KeyCorridorS3R3")
_MOST_STEPS = 550_000


def curves() -> Figure:
    """Return three panels, each with davf, the strongest rival and the learner alone."""
    figure = Figure((12, 3.9), layout="constrained")
    levels, car, cheetah = figure.subplots(1, 3)

    levels.set(title="Three MiniGrid tasks, PPO", xlabel="thousands of steps")
    levels.set(ylabel="share of trials solved")
    _solved(levels, "routes", "with FollowRoutes", _OURS)
    _solved(levels, "bonus", "with an episodic bonus", _RIVAL)
    _solved(levels, "plain", "alone", _PLAIN)

    car.set(title="Sparse MountainCar, actor-critic", xlabel="episodes", xscale="log")
    car.set(ylabel="success rate (mean)")
    for arm, label, colour in [
        ("davf", "with ShapeReward", _OURS),
        ("optimistic", "with an optimistic critic", _RIVAL),
        ("plain", "alone", _PLAIN),
    ]:
        episodes, seeds = _curves("mountain-car", arm)
        car.plot(episodes, seeds.mean(0), c=colour, label=f"{label} ({len(seeds)} seeds)")

    cheetah.set(title="Sparse HalfCheetah, normalised PPO", xlabel="thousands of steps")
    cheetah.set(ylabel="return (median and range)")
    for arm, label, colour in [
        ("davf+normalised", "with ShapeReward", _OURS),
        ("history+normalised", "with a regression on history", _RIVAL),
        ("normalised", "alone", _PLAIN),
    ]:
        episodes, seeds = _curves("half-cheetah", arm)  # An episode has a thousand steps.
        cheetah.plot(episodes, np.median(seeds, 0), c=colour, label=f"{label} ({len(seeds)} seeds)")
        cheetah.fill_between(episodes, seeds.min(0), seeds.max(0), color=colour, alpha=0.12, lw=0)

    for axes in figure.axes:
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), frameon=False)
    return figure


def _outcomes(experiment: str, arm: str, tasks: tuple[str, ...] = ()) -> list[Outcome]:
    results = journal.read(_DOCS.parent / "benchmarks/results" / experiment / "results.jsonl")
    return [
        outcome
        for trial, outcome in results.items()
        if trial.arm.split()[0] == arm and (not tasks or trial.task in tasks)
    ]


def _curves(experiment: str, arm: str) -> tuple[np.ndarray, np.ndarray]:
    seeds = np.array([outcome.details["curve"] for outcome in _outcomes(experiment, arm)])
    return BLOCK * np.arange(1, seeds.shape[1] + 1), seeds


def _solved(axes: Axes, arm: str, label: str, colour: str) -> None:
    """MiniGrid's results hold no curves, only the step at which each trial was solved."""
    if outcomes := _outcomes("minigrid", arm, _LEVELS):
        steps = np.arange(0, _MOST_STEPS, 1000)
        solved = np.array([[outcome.score or np.inf] for outcome in outcomes]) <= steps
        axes.plot(steps / 1000, solved.mean(0), c=colour, label=f"{label} ({len(solved)} trials)")


if __name__ == "__main__":
    curves().savefig(_DOCS / "images/curves.png", dpi=100)
