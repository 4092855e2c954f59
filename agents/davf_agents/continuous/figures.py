"""The paper's figures 2 and 4, drawn from raw results."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from davf.arrays import Floats
from davf_agents.continuous.arms import ARMS
from davf_agents.experiment.plan import Results

BLOCK = 10
"""Episodes to a point of a learning curve."""

_DPI = 90


def draw_values(results: Results, folder: Path) -> None:
    """Figure 2: MountainCar's diffused values beside a trained critic's, for the first seed."""
    solved = {trial: outcome for trial, outcome in results.items() if outcome.score is not None}
    if not solved:
        return
    details = solved[min(solved)].details
    figure = Figure((11, 3.3), layout="constrained")
    panels = figure.subplots(1, 3, sharex=True, sharey=True)
    titles = {
        "authors": "Authors' GCN, at the first goal",
        "default": "Default method, same graph",
        "critic": "Critic, after 1,000 episodes",
    }
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        figure.colorbar(axes.scatter(*np.transpose(details["states"]), c=details[name], s=9))
        axes.set(title=title, xlabel="position")
    panels[0].set_ylabel("velocity")
    figure.savefig(folder / "figure-2.png", dpi=_DPI)


def draw_successes(results: Results, folder: Path) -> None:
    """Figure 4, MountainCar: the share of episodes that reach the goal."""
    figure, axes = _chart("SparseMountainCar, actor-critic", "episodes", "success rate (mean)")
    for arm, curves in _curves(results).items():
        episodes = BLOCK * np.arange(1, curves.shape[1] + 1)
        _line(axes, arm, len(curves), episodes, curves.mean(0))
    axes.set_xscale("log")
    _save(figure, folder / "figure-4-mountain-car.png")


def draw_returns(results: Results, folder: Path) -> None:
    """Figure 4, HalfCheetah: the median return, with the range of our arms' seeds."""
    figure, axes = _chart("SparseHalfCheetah, PPO", "thousands of steps", "return (median)")
    for arm, curves in _curves(results).items():
        steps = BLOCK * np.arange(1, curves.shape[1] + 1)  # An episode has 1,000.
        colour = _line(axes, arm, len(curves), steps, np.median(curves, 0))
        if arm.startswith("davf"):
            axes.fill_between(steps, curves.min(0), curves.max(0), color=colour, alpha=0.12, lw=0)
    _save(figure, folder / "figure-4-half-cheetah.png")


def _curves(results: Results) -> dict[str, Floats]:
    curves = defaultdict(list)
    for trial, outcome in results.items():
        curves[trial.arm].append(outcome.details["curve"])
    return {arm: np.array(curves[arm]) for arm in ARMS if arm in curves}


def _chart(title: str, x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure((7.5, 3.8), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x, ylabel=y)
    axes.grid(alpha=0.3)
    return figure, axes


def _line(axes: Axes, arm: str, seeds: int, x: Floats, y: Floats) -> str:
    base = "plain" if arm == "normalised" else arm.partition("+")[0]
    colour, style = f"C{list(ARMS).index(base)}", "-" if base == arm else "--"
    axes.plot(x, y, style, c=colour, lw=2.5 if base == "davf" else 1.2, label=f"{arm} ({seeds})")
    return colour


def _save(figure: Figure, path: Path) -> None:
    figure.legend(loc="outside right upper", title="arm (seeds)")
    figure.savefig(path, dpi=_DPI)
