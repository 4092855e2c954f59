"""What the server hands to a worker, and what it gets back."""

from dataclasses import dataclass, field

from davf.arrays import AnyArray
from davf.graph import Graph
from davf_server.diffusion.problem import Memo
from davf_server.graph.steps import Steps
from davf_server.options import Options
from davf_server.runs.spec import Spec


@dataclass(frozen=True, eq=False)
class Names:
    """The observations, as rows, that a request gives a part to."""

    sources: AnyArray | None = None
    sinks: AnyArray | None = None
    featured: AnyArray | None = None
    features: AnyArray | None = None
    """A row of node inputs for each of `featured`."""


@dataclass(frozen=True, eq=False)
class Memos:
    """What the last diffusion with the same options left to start from."""

    graph: Memo = field(default_factory=dict)
    solver: Memo = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Task:
    """All that a diffusion depends on."""

    run: str
    run_id: str
    series: str
    spec: Spec
    options: Options
    names: Names
    content: Graph | Steps
    transitions: int
    memos: Memos


@dataclass(frozen=True, eq=False)
class Outcome:
    """A table, encoded as the parts that are stored and sent."""

    parts: list[AnyArray]
    """Arrays of bytes. Unpickling `bytes` would copy them all while calls wait for the GIL."""
    losses: tuple[float, ...]
    memos: Memos
