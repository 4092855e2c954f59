"""A run's best episodes without their detours: what `Run.routes` returns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from davf.arrays import AnyArray, Bools, Floats, Ints, in_parts, joined
from davf.errors import NotReady
from davf.layout import Layout
from davf.v1 import run_pb2

_COLUMNS = {"weights": np.float64, "doubts": np.float64, "routes": np.int32, "reached": np.bool_}


@dataclass(frozen=True, eq=False, repr=False)
class Routes:
    """T steps for a policy to imitate. Routes to a goal come first, the latest of them first.

    Those are in order from start to goal. The route of an episode with no goal is a tree: the
    shortest ways to the places that it found, nearest first.
    """

    layouts: tuple[Layout, Layout]
    observation_rows: AnyArray
    action_rows: AnyArray
    weights: Floats
    """[T] Each step's share of a learner's attention."""
    doubts: Floats
    """[T] How often to imitate a random action in place of each step's own; 0 for floats."""
    routes: Ints
    """[T] The number of each step's route, from 0."""
    reached: Bools
    """[T] Whether each step's route reaches a goal."""
    lead: float
    """From 0 to 1, how far the routes are ahead of the latest episodes: imitate so hard."""

    @property
    def observations(self) -> Any:
        """Those that the steps leave, batched as a vector environment would."""
        return self.layouts[0].members(self.observation_rows)

    @property
    def actions(self) -> Any:
        """Batched likewise."""
        return self.layouts[1].members(self.action_rows)

    def __len__(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        return f"<Routes: {len(self)} steps, {self.reached.sum()} towards goals>"

    def sample(self, count: int, random: np.random.Generator) -> tuple[Any, Any]:
        """Draw observations and the actions to imitate at them, by `weights` and `doubts`."""
        steps, actions = self.draw(count, random)
        observations = self.layouts[0].members(self.observation_rows[steps])
        return observations, self.layouts[1].members(actions)

    def draw(self, count: int, random: np.random.Generator) -> tuple[Ints, AnyArray]:
        """As `sample`, but return the indices of the steps, and the actions as rows."""
        if not len(self):
            raise NotReady("there are no routes to sample; write some episodes and flush")
        steps = random.choice(len(self), count, p=self.weights)
        actions, layout = self.action_rows[steps], self.layouts[1]
        doubted = random.random(count) < self.doubts[steps]
        if count := int(doubted.sum()):
            size = count, layout.width
            actions[doubted] = random.integers(layout.low, layout.high, size, layout.dtype, True)
        return steps, actions

    def parts(self, *, as_numbers: bool = False) -> Iterator[run_pb2.RoutesPart]:
        """Yield the steps in messages small enough to send."""
        columns = {"observations": self.observation_rows, "actions": self.action_rows}
        columns |= {name: getattr(self, name) for name in _COLUMNS}
        for part in in_parts(run_pb2.RoutesPart, columns, as_numbers=as_numbers):
            part.lead = self.lead
            yield part

    @classmethod
    def from_parts(
        cls, parts: Iterable[run_pb2.RoutesPart], observations: Layout, actions: Layout
    ) -> "Routes":
        """Undo `parts`."""
        given = list(parts)
        rows = {"observations": observations.dtype, "actions": actions.dtype}
        columns = joined(given, rows | _COLUMNS)
        return cls(
            (observations, actions),
            columns.pop("observations").reshape(-1, observations.width),
            columns.pop("actions").reshape(-1, actions.width),
            **columns,
            lead=given[0].lead if given else 0.0,
        )
