"""The paper's figures 1 and 3, drawn from raw results."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from davf_agents.envs.grid import Grid
from davf_agents.experiment.plan import Results
from davf_agents.tabular.arms import ALGORITHM_1, ARMS, BASELINES
from davf_agents.tabular.tasks import STEADY, TASKS

EPISODES = (1, 2, 3, 5, 10, 20, 35, 50, 75, 100)
"""Where learning curves have their points."""

PICTURED = ("fourrooms22", 1)
"""The task and the seed of figure 1, which leaves a quarter of the cells unvisited."""

DPI = 90

_COLOURS = {
    "actor-critic": "#000000",
    "actor-critic-lambda": "#8c564b",
    "optimistic-critic": "#999999",
    "optimistic-q": "#bcbd22",
    "prioritised-sweeping": "#009e73",
    "gcn-paper": "#e69f00",
    "gcn-authors": "#cc79a7",
    "pvf": "#9467bd",
    "laplacian": "#17becf",
    "bellman": "#aec7e8",
    "gcn-feature": "#56b4e9",
    "gcn": "#0072b2",
    "guided": "#d55e00",
}


def report(results: Results, folder: Path) -> None:
    """Write whichever of the figures there are results for."""
    pictures = {t.arm: o.details["picture"] for t, o in results.items() if "picture" in o.details}
    if pictures:
        _figure_1(pictures).savefig(folder / "figure-1.png", dpi=DPI)
    if tasks := [task for task in STEADY if any(trial.task == task for trial in results)]:
        _figure_3(results, tasks).savefig(folder / "figure-3.png", dpi=DPI)


def draw_values(axes: Axes, grid: Grid, values: Sequence[float | None], title: str) -> AxesImage:
    """Draw a value in [0, 1] for each open cell, with walls grey and unvisited cells dark."""
    image = np.full(grid.walls.shape, np.nan)
    image[~grid.walls] = [-1 if value is None else value for value in values]
    colours = colormaps["YlGnBu_r"].with_extremes(bad="#9a9a9a", under="black")
    for cell, marker in ((grid.cells[0], "o"), (grid.cells[grid.goal], "*")):
        axes.plot(cell[1], cell[0], marker, color="#d55e00", markeredgecolor="white", markersize=9)
    axes.set(title=title, xticks=[], yticks=[])
    return axes.imshow(image, colours, vmin=0, vmax=1)


def draw_curves(axes: Axes, results: Results, task: str) -> None:
    """Draw each arm's median cumulative steps. A line ends where most seeds ran out of steps."""
    for arm in ARMS:
        curves = [o.details["curve"] for trial, o in results.items() if trial[:2] == (task, arm)]
        if curves:
            padded = [curve + [math.inf] * (len(EPISODES) - len(curve)) for curve in curves]
            axes.plot(
                EPISODES,
                np.median(padded, axis=0),
                label=arm,
                color=_COLOURS[arm],
                linestyle="--" if arm in BASELINES else "-",
                linewidth=2.2 if arm in ("actor-critic", "gcn", "guided") else 1.1,
            )
    axes.set(title=task, xlabel="episodes", ylabel="cumulative steps (median)", yscale="log")
    axes.grid(alpha=0.3)


def _figure_1(pictures: dict[str, list[float | None]]) -> Figure:
    task, seed = PICTURED
    arms = [arm for arm in ALGORITHM_1 if arm in pictures]
    figure = Figure((1.7 * len(arms) + 1, 2.1), layout="constrained")
    for place, arm in enumerate(arms, 1):
        axes = figure.add_subplot(1, len(arms), place)
        image = draw_values(axes, TASKS[task].grid(seed), pictures[arm], arm)
    figure.colorbar(image, ax=figure.axes, shrink=0.75, pad=0.01)
    return figure


def _figure_3(results: Results, tasks: Sequence[str]) -> Figure:
    figure = Figure((11, 6.6), layout="constrained")
    for place, task in enumerate(tasks, 1):
        draw_curves(figure.add_subplot(2, 3, place), results, task)
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    legend = figure.add_subplot(2, 3, len(tasks) + 1)
    legend.legend(handles=lines.values(), loc="center", frameon=False)
    legend.set_axis_off()
    return figure
