"""Draws a heat map as a PNG. Importing this loads matplotlib, which is slow."""

import io
import math
import textwrap
import threading

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from davf_server.rest.bodies import Axis, HeatMap

_UNVISITED = "#d5d9e0"
_TITLE_LETTERS = 64
_drawing = threading.Lock()  # matplotlib shares its fonts and its formula parser among figures.


def draw(heat: HeatMap) -> bytes:
    """Return the picture, with its colour bar, starts and goals."""
    with _drawing:
        file = io.BytesIO()
        _figure(heat).savefig(file, format="png", dpi=120, pil_kwargs={"compress_level": 3})
        return file.getvalue()


def _figure(heat: HeatMap) -> Figure:
    figure = Figure(figsize=(7, 6))
    axes = figure.add_axes((0.13, 0.16, 0.68, 0.7))
    cells = np.array(heat.cells, float).reshape(heat.y.cells, heat.x.cells)
    cells.flat[heat.ends] = heat.high
    image = axes.imshow(
        cells.clip(heat.low, heat.high),
        cmap=colormaps["viridis"].with_extremes(bad=_UNVISITED),
        norm=(LogNorm if heat.scale == "log" else Normalize)(heat.low, heat.high),
        origin="upper" if heat.grid else "lower",
        aspect="equal" if heat.grid else "auto",
        interpolation="nearest",
    )
    units = heat.table.units if heat.field == "value" else heat.field
    extend = "min" if (cells < heat.low).any() else "neither"
    figure.colorbar(image, figure.add_axes((0.83, 0.16, 0.03, 0.7)), label=units, extend=extend)
    keys = [
        axes.scatter(
            *np.divmod(np.array(places, int), heat.x.cells)[::-1],
            s=size,
            c=colour,
            marker=marker,
            edgecolors="black",
            linewidths=0.7,
            label=label,
        )
        for places, label, marker, colour, size in (
            (heat.sources, "start", "o", "white", 45),
            (heat.goals, "goal", "D", "#ff4d6d", 40),
        )
    ]
    unvisited = Patch(color=_UNVISITED, label="unvisited")
    figure.legend(handles=[*keys, unvisited], loc="lower center", ncols=3, frameon=False)
    for drawn, axis in ((axes.xaxis, heat.x), (axes.yaxis, heat.y)):
        drawn.set_label_text(axis.label, parse_math=False)
        places, labels = _ticks(axis) if axis.label else ([], [])
        drawn.set_ticks(places, labels)
    table = heat.table
    facts = f"table {table.version}, {table.method} on {table.signal}"
    lines = [*textwrap.wrap(table.run, _TITLE_LETTERS), facts]
    # A run's name is text, dollar signs and all.
    title = figure.text(0.5, 0.93, "\n".join(lines), ha="center", va="center", parse_math=False)
    excess = title.get_window_extent().width / (0.9 * figure.bbox.width)
    title.set_fontsize(min(11, title.get_fontproperties().get_size() / excess))
    return figure


def _ticks(axis: Axis) -> tuple[list[float], list[str]]:
    """Return round places along an axis, counted in cells, and their labels."""
    if axis.whole:
        marks = MaxNLocator(6, integer=True, min_n_ticks=1).tick_values(0, axis.cells - 0.5)
        cells = [int(cell) for cell in marks if 0 <= cell < axis.cells]
        return [*cells], [str(int(axis.low) + cell * int(axis.step)) for cell in cells]
    # In units of a power of ten, since the ends of the axis may be the largest floats there are.
    unit = 10 ** math.floor(math.log10(float(axis.step)))
    low, step = float(axis.low) / unit, float(axis.step) / unit
    marks = MaxNLocator(6).tick_values(low, low + axis.cells * step)
    inside = [mark for mark in map(float, marks) if 0 <= (mark - low) / step <= axis.cells]
    return [(mark - low) / step - 0.5 for mark in inside], [f"{m * unit:g}" for m in inside]
