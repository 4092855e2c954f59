"""A run's best episodes without their detours: what `Run.routes` returns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from davf import limits
from davf.arrays import AnyArray, Bools, Floats, Ints, pack, unpack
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
        return self.layouts[0].members(self.observation_rows[steps]), self.layouts[1].members(
            actions
        )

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
        width = sum(8 * c[:1].size if as_numbers else c[:1].nbytes for c in columns.values())
        step = max(1, limits.PART_BYTES // max(1, width))
        for start in range(0, len(self), step):
            part = run_pb2.RoutesPart(lead=self.lead)
            for name, column in columns.items():
                pack(column[start : start + step], getattr(part, name), as_numbers=as_numbers)
            yield part

    @classmethod
    def from_parts(
        cls, parts: Iterable[run_pb2.RoutesPart], observations: Layout, actions: Layout
    ) -> "Routes":
        """Undo `parts`."""
        given = list(parts)

        def join(name: str, dtype: Any) -> AnyArray:
            return np.concatenate([np.empty(0, dtype), *(unpack(getattr(p, name)) for p in given)])

        return cls(
            (observations, actions),
            join("observations", observations.dtype).reshape(-1, observations.width),
            join("actions", actions.dtype).reshape(-1, actions.width),
            **{name: join(name, dtype) for name, dtype in _COLUMNS.items()},
            lead=given[0].lead if given else 0.0,
        )
