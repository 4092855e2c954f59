"""What an experiment is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from davf.errors import InvalidInput

if TYPE_CHECKING:
    from davf_agents.runs import Runs


class Trial(NamedTuple):
    """One arm on one task with one seed."""

    task: str
    arm: str
    seed: int


@dataclass(frozen=True)
class Outcome:
    """What a trial measured."""

    score: float | None
    """None if the trial failed, which ranks below every score."""
    details: dict[str, Any] = field(default_factory=dict)
    """Whatever the plots need, as JSON values."""


Results = dict[Trial, Outcome]


@dataclass(frozen=True)
class Experiment:
    """Trials to play, and how to report on them."""

    cells: Sequence[tuple[str, str]]
    """Each (task, arm), in the order of the table."""
    seeds: range
    play: Callable[[Trial, "Runs"], Outcome]
    """A module-level function, since it is called in other processes."""
    metric: str
    """What a score is, for the table's heading."""
    lower_is_better: bool = True
    baseline: str | None = None
    """The arm that the table compares the others with."""
    report: Callable[[Results, Path], None] | None = None
    """Writes plots into a folder. It may be given only some of the cells."""

    def trials(self, tasks: Sequence[str], arms: Sequence[str], seeds: range | None) -> list[Trial]:
        """Return the trials of some tasks, arms and seeds; naming none means all."""
        for column, (kind, names) in enumerate([("task", tasks), ("arm", arms)]):
            known = dict.fromkeys(cell[column] for cell in self.cells)
            for name in names:
                if name not in known:
                    raise InvalidInput(f"there is no {kind} {name!r}; use {', '.join(known)}")
        trials = [
            Trial(task, arm, seed)
            for task, arm in self.cells
            if (not tasks or task in tasks) and (not arms or arm in arms)
            for seed in seeds or self.seeds
        ]
        if not trials:
            raise InvalidInput(f"{', '.join(arms)} is not run on {', '.join(tasks)}")
        return trials
