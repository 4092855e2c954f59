"""A run's graphs across resets.

An episode fills the graph of the epoch that it began in. An old epoch stays for as long as one
of its episodes is open or one of its goals has not been diffused, so a reset loses neither.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from davf.arrays import AnyArray, Ints
from davf.graph import Graph
from davf.layout import Layout
from davf.records import RewardProfile
from davf_server.experience.exact import ExactGraph
from davf_server.experience.kept import Kept
from davf_server.experience.steps import Steps
from davf_server.experience.trail import Recent
from davf_server.experience.window import Window

MAX_EPOCHS = 256
"""The most that a run keeps. Past it, the oldest goes."""

_Content: TypeAlias = Any
"""An `ExactGraph` or a `Window`. Each can `absorb` a `snapshot` of its own kind."""


@dataclass
class Tally:
    """What one epoch has seen."""

    transitions: int = 0
    goals: int = 0
    diffused_goals: int = 0


@dataclass(frozen=True, eq=False)
class Snapshot:
    """What a diffusion works from."""

    content: Graph | Steps
    profile: RewardProfile
    landmarks: Kept
    revision: int
    transitions: int
    goals: dict[int, int]
    """How many goals each of its epochs had."""
    trail: Recent | None = None
    """If a network is to learn the routes."""
    glimpse: Recent | None = None
    """The latest steps, if shaping must know whether an exact run's level changes."""


class Epochs:
    """The epochs that a run still needs, oldest first."""

    def __init__(self, layout: Layout, window: int) -> None:
        """Graphs are exact if `window` is 0."""
        self.current = 0
        self.cleared_at = 0
        """The epoch that the last requested reset opened."""
        self.tallies = {0: Tally()}
        self._layout = layout
        self._window = window
        self._contents: dict[int, _Content] = {}

    def add(self, steps: Steps, epochs: Ints, in_use: Collection[int]) -> None:
        """Add each piece to its epoch, then drop those that are neither needed nor `in_use`."""
        goals = np.bincount(steps.goal_pieces, minlength=len(epochs))
        for epoch, length, found in zip(
            epochs.tolist(), steps.lengths.tolist(), goals.tolist(), strict=True
        ):
            if epoch > self.current:
                self.current, self.tallies[epoch] = epoch, Tally()
            self.tallies[epoch].transitions += length
            self.tallies[epoch].goals += found
        self.prune(in_use)
        for epoch in self.tallies.keys() & set(epochs.tolist()):
            self._content(epoch).add(steps.select(epochs == epoch))

    def reset(self) -> None:
        """Open a new epoch on request."""
        self.current = self.cleared_at = self.current + 1
        self.tallies[self.current] = Tally()

    def forget_goals(self) -> None:
        """Count no step so far as a goal."""
        self.tallies = {epoch: Tally(tally.transitions) for epoch, tally in self.tallies.items()}
        for content in self._contents.values():
            content.forget_goals()

    def prune(self, in_use: Collection[int]) -> None:
        """Drop the epochs that no diffusion would see and no open episode is filling."""
        if len(self.tallies) == 1:
            return
        visible = self.visible()
        kept = (epoch for epoch in reversed(self.tallies) if epoch in visible or epoch in in_use)
        self.tallies = {epoch: self.tallies[epoch] for epoch in sorted(islice(kept, MAX_EPOCHS))}
        self._contents = {e: content for e, content in self._contents.items() if e in self.tallies}

    def visible(self) -> dict[int, int]:
        """Return the epochs that a diffusion sees, and how many goals each has."""
        # Under periodic resets the last rewarded epoch outlives its diffusion: another agent
        # that reached a goal in it may be about to ask.
        rewarded = [e for e, tally in self.tallies.items() if tally.goals and e >= self.cleared_at]
        always = {self.current, *rewarded[-1:]}
        return {
            epoch: tally.goals
            for epoch, tally in self.tallies.items()
            if epoch in always or tally.goals > tally.diffused_goals
        }

    def snapshot(self) -> Graph | Steps | None:
        """Return the visible epochs as one graph or one window, or None if they are empty."""
        contents = [self._contents[e] for e in self.visible() if self.tallies[e].transitions]
        if len(contents) > 1:
            merged = self._empty()
            for content in contents:
                merged.absorb(content.snapshot())
            contents = [merged]
        return contents[0].snapshot() if contents else None

    def size(self, epoch: int | None = None) -> tuple[int, int]:
        """Return the exact nodes and edges of one epoch, or of all."""
        contents = self._contents.values() if epoch is None else [self._contents.get(epoch)]
        sizes = [content.size for content in contents if isinstance(content, ExactGraph)]
        return sum(nodes for nodes, _ in sizes), sum(edges for _, edges in sizes)

    def growth(self, steps: Steps) -> tuple[int, int]:
        """Return how many exact nodes and edges some steps would add to the current epoch."""
        content = self._content(self.current)
        return content.growth(steps) if isinstance(content, ExactGraph) else (0, 0)

    def arrays(self) -> dict[str, AnyArray]:
        """Return every epoch's content as arrays named `epoch/column`."""
        arrays: dict[str, AnyArray] = {}
        for epoch, tally in self.tallies.items():
            if tally.transitions:
                held = self._contents[epoch].snapshot()
                arrays |= {f"{epoch}/{f.name}": getattr(held, f.name) for f in fields(held)}
        return arrays

    def restore(self, arrays: Mapping[str, AnyArray]) -> None:
        """Undo `arrays`."""
        epochs: dict[int, dict[str, AnyArray]] = {}
        for key in arrays:
            epoch, _, name = key.partition("/")
            epochs.setdefault(int(epoch), {})[name] = arrays[key]
        for number, columns in epochs.items():
            self._content(number).absorb((Steps if self._window else Graph)(**columns))

    def _content(self, epoch: int) -> _Content:
        if epoch not in self._contents:
            self._contents[epoch] = self._empty()
        return self._contents[epoch]

    def _empty(self) -> _Content:
        return Window(self._window) if self._window else ExactGraph(self._layout)
