"""What the server hands to a worker, and what it gets back."""

from dataclasses import dataclass
from typing import TypeAlias

from davf.diffusion import Options
from davf.graph import Graph
from davf.records import RewardProfile
from davf.v1 import table_pb2
from davf_server.abstraction.regions import Survey
from davf_server.experience.epochs import Snapshot
from davf_server.experience.kept import Counted
from davf_server.experience.steps import Steps
from davf_server.experience.trail import Recent
from davf_server.objective.named import Names
from davf_server.objective.problem import Memo
from davf_server.runs.spec import Spec


@dataclass(frozen=True, eq=False)
class Task:
    """All that a diffusion depends on."""

    spec: Spec
    options: Options
    names: Names
    snapshot: Snapshot
    memo: Memo


@dataclass(frozen=True, eq=False)
class RoutesTask:
    """All that a run's routes depend on."""

    spec: Spec
    trail: Recent | None
    profile: RewardProfile
    transitions: int
    survey: Survey | None = None
    """In a goal environment, what the last routes were planned on."""


@dataclass(frozen=True, eq=False)
class AtlasTask:
    """All that a run's planner depends on."""

    spec: Spec
    content: Graph | Steps


AnyTask: TypeAlias = Task | RoutesTask | AtlasTask


@dataclass(frozen=True, eq=False)
class Outcome:
    """A table, and what later diffusions start from."""

    header: table_pb2.Table
    """The run completes its `info` with what only it knows."""
    parts: list[bytes]
    losses: tuple[float, ...]
    counted: Counted | None
    memo: Memo
