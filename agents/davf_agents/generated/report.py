"""Compares the arms on each kind of task."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import stats

from davf_agents.experiment.plan import Outcome, Results, Trial
from davf_agents.experiment.summary import markdown
from davf_agents.generated.generator import AXES, draw

Pairs = dict[int, tuple[Outcome, Outcome]]
"""For each task, the outcome without davf and with it."""

_HEADINGS = ["Kind", "Tasks", "Solved", "Final quality", "Difference", "Times fewer steps"]
_NOTABLE = 0.2


def write_kinds(results: Results, folder: Path) -> None:
    """Write kinds.md: for each learner and wrapped arm, a table and the tasks that went worse."""
    sections = []
    for learner, arm in sorted({trial[:2] for trial in results if trial.arm != "plain"}):
        pairs = {
            trial.seed: (results[plain], outcome)
            for trial, outcome in sorted(results.items())
            if trial[:2] == (learner, arm)
            and (plain := Trial(learner, "plain", trial.seed)) in results
        }
        rows = [_row(name, kind) for name, kind in _kinds(pairs) if len(kind) > 1]
        gains = {n: b.details["final"] - a.details["final"] for n, (a, b) in pairs.items()}
        worse = [str(number) for number, gain in gains.items() if gain < -_NOTABLE]
        better = sum(gain > _NOTABLE for gain in gains.values())
        sections.append(
            f"## {learner}, {arm}\n\n{markdown([_HEADINGS, *rows])}\nFinal quality is over "
            f"{_NOTABLE} higher on {better} tasks, and lower on {len(worse)}: {', '.join(worse)}\n"
        )
    (folder / "kinds.md").write_text("\n".join(sections), "utf-8")


def _kinds(pairs: Pairs) -> Iterator[tuple[str, Pairs]]:
    yield "all", pairs
    for axis, kinds in AXES.items():
        for kind in dict.fromkeys(kinds):
            yield (
                f"{axis}: {kind}",
                {n: p for n, p in pairs.items() if draw(n).traits[axis] == kind},
            )


def _row(name: str, pairs: Pairs) -> list[str]:
    """A task that neither arm solved has no ratio. Otherwise a failure counts as its budget."""
    solved = np.sum([[outcome.score is not None for outcome in pair] for pair in pairs.values()], 0)
    finals = np.array([[outcome.details["final"] for outcome in pair] for pair in pairs.values()])
    gains = finals[:, 1] - finals[:, 0]
    margin = stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains)
    ratios = [
        (plain.score or plain.details["steps"]) / (shaped.score or shaped.details["steps"])
        for plain, shaped in pairs.values()
        if plain.score or shaped.score
    ]
    return [
        name,
        str(len(pairs)),
        "{} → {}".format(*solved),
        "{:.2f} → {:.2f}".format(*finals.mean(axis=0)),
        f"{gains.mean():+.2f} ± {margin:.2f}",
        "{1:.1f} ({0:.1f} to {2:.1f})".format(*np.quantile(ratios, [0.25, 0.5, 0.75]))
        if ratios
        else "",
    ]
