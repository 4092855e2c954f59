"""Medians with confidence intervals, and the table of them."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from davf_agents.experiment.plan import Experiment, Results


@dataclass(frozen=True)
class Summary:
    """One arm's scores on one task. A failed seed counts as infinitely bad."""

    median: float
    interval: tuple[float, float]
    """Holds the true median with 95% confidence. Below six seeds it is only their range."""
    seeds: int
    failed: tuple[int, ...]

    @classmethod
    def of(cls, scores: Mapping[int, float | None], lower_is_better: bool = True) -> "Summary":
        """Summarise each seed's score."""
        worst = math.inf if lower_is_better else -math.inf
        ranked = sorted(worst if score is None else score for score in scores.values())
        outside = _outside_interval(len(ranked))
        return cls(
            median=statistics.median(ranked),
            interval=(ranked[outside], ranked[-1 - outside]),
            seeds=len(ranked),
            failed=tuple(sorted(seed for seed, score in scores.items() if score is None)),
        )


def summarise(results: Results, lower_is_better: bool = True) -> dict[tuple[str, str], Summary]:
    """Return a summary for each (task, arm)."""
    cells: dict[tuple[str, str], dict[int, float | None]] = defaultdict(dict)
    for (task, arm, seed), outcome in results.items():
        cells[task, arm][seed] = outcome.score
    return {cell: Summary.of(scores, lower_is_better) for cell, scores in cells.items()}


def table(experiment: Experiment, results: Results) -> str:
    """Return the results as a Markdown table that also reads well in a terminal."""
    summaries = summarise(results, experiment.lower_is_better)
    compared = [f"Gain over {experiment.baseline}"] if experiment.baseline else []
    rows = [["Task", "Arm", f"Median {experiment.metric}", "95% interval", *compared, "Failed"]]
    for task, arm in experiment.cells:
        if summary := summaries.get((task, arm)):
            row = [task, arm, _number(summary.median), " to ".join(map(_number, summary.interval))]
            if experiment.baseline:
                baseline = summaries.get((task, experiment.baseline))
                row.append(_gain(summary, baseline, experiment.lower_is_better))
            which = f" (seeds {', '.join(map(str, summary.failed))})" if summary.failed else ""
            rows.append([*row, f"{len(summary.failed)} of {summary.seeds}{which}"])
    few = any(summary.seeds < 6 for summary in summaries.values())
    return markdown(rows) + ("\nWith fewer than six seeds, an interval is their range.\n" * few)


def _outside_interval(count: int) -> int:
    """How many scores at each end fall outside the sign test's interval for the median."""
    outside, tail = 0, 1 + count
    while tail * 40 <= 2**count:
        outside += 1
        tail += math.comb(count, outside + 1)
    return outside


def _gain(summary: Summary, baseline: Summary | None, lower_is_better: bool) -> str:
    if not baseline or not all(0 < s.median < math.inf for s in (summary, baseline)):
        return ""
    ratio = baseline.median / summary.median
    return f"{_number(ratio if lower_is_better else 1 / ratio)}x"


def _number(value: float) -> str:
    if math.isinf(value):
        return "failed"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """Return rows, of which the first has the headings, as a table."""
    # The last column can be very long, so its heading sets its width.
    widths = [*(max(map(len, column)) for column in [*zip(*rows, strict=True)][:-1]), 7]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)
