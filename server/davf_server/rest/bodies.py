"""What the routes answer. The client's records serve wherever they say enough."""

from functools import lru_cache
from typing import Any, Literal

from pydantic import BaseModel, Field

import davf
from davf.arrays import AnyArray
from davf.records import Diffusion, Episode, Status, TableInfo
from davf.spaces import space_from_proto
from davf.v1 import run_pb2, space_pb2
from davf_server.rest.queries import LARGEST_NUMBER


def exact(number: float) -> float | str:
    """Return a number, or its digits if it is an integer that JavaScript would round."""
    return str(number) if isinstance(number, int) and abs(number) >= LARGEST_NUMBER else number


def would_round(numbers: AnyArray) -> bool:
    """Whether any is an integer that JavaScript would round."""
    largest = max(-int(numbers.min(initial=0)), int(numbers.max(initial=0)))
    return numbers.dtype.kind != "f" and largest >= LARGEST_NUMBER


def exact_rows(rows: AnyArray) -> list[list[int | float | str]]:
    """Return rows as lists of `exact` numbers."""
    lists: list[list[Any]] = rows.tolist()
    return [[exact(number) for number in row] for row in lists] if would_round(rows) else lists


@lru_cache(64)  # Printing spaces would be most of the work of listing runs, which often share them.
def _describe(space: bytes) -> str:
    return str(space_from_proto(space_pb2.Space.FromString(space)))


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Connection(BaseModel):
    """How an agent reaches the gRPC server."""

    address: str = Field(description="`--agent-address`, or else as the sidecar dials it.")


class Run(BaseModel):
    """One stream of experience, with its settings and its status."""

    name: str
    id: str = Field(description="Differs between two runs that had the same name.")
    group: str = Field(description="Shared by runs that differ only in their seed. Empty: none.")
    config: dict[str, Any] = Field(description="Whatever its creator noted.")
    observation_space: str = Field(description="As Gymnasium prints it.")
    action_space: str
    gamma: float
    nodes: str = Field(description="`exact`, `landmarks`, `radius` or `images`.")
    reset_every: int
    window: int
    created_at: float = Field(description="Seconds since 1970, as are all times.")
    status: Status

    @classmethod
    def from_proto(cls, client: davf.Client, message: run_pb2.Run) -> "Run":
        """Decode the contract's `Run`."""
        run, settings = davf.Run(client, message), message.settings
        return cls(
            name=run.name,
            id=run.id,
            group=run.group,
            config=run.config,
            observation_space=_describe(settings.observation_space.SerializeToString()),
            action_space=_describe(settings.action_space.SerializeToString()),
            gamma=run.gamma,
            nodes=run.nodes,
            reset_every=run.reset_every,
            window=run.window,
            created_at=run.created_at,
            status=run.last_status,
        )


class Page(BaseModel):
    next_page_token: str = Field(description="Empty on the last page.")


class Runs(Page):
    runs: list[Run]


class Episodes(Page):
    episodes: list[Episode]


class Curve(BaseModel):
    """Every stored episode, summed up in stretches, as columns of equal length."""

    episodes: list[int] = Field(description="How many each stretch holds.")
    transitions: list[int] = Field(description="The run's, when the stretch ended.")
    mean_reward: list[float] = Field(description="Of the episodes' `total_reward`.")
    least_reward: list[float]
    most_reward: list[float]
    mean_steps: list[float]
    least_steps: list[int]
    most_steps: list[int]
    nodes: list[int]
    edges: list[int]


class Diffusions(Page):
    diffusions: list[Diffusion]


class Values(Page):
    """Some of a table's nodes, as columns of equal length."""

    table: TableInfo
    default_value: float = Field(description="Of a state that is not known.")
    default_potential: float
    nodes: list[list[int | float | str]] = Field(
        description="Each node's observation, flattened. Integers from 2^53 on are strings."
    )
    values: list[float]
    potentials: list[float]
    action_values: list[list[float]] | None = Field(description="Null if the method gives none.")
    sources: list[bool]
    sinks: list[bool]


class Axis(BaseModel):
    """Cell `i` begins at `low + i * step`."""

    label: str
    dimension: int
    low: int | float | str
    step: int | float | str
    cells: int
    whole: bool = Field(description="Whether the dimension holds whole numbers.")


class HeatMap(BaseModel):
    """A table seen along two dimensions. Cell (x, y) has the index `y * x.cells + x`."""

    table: TableInfo
    dimensions: int = Field(description="How many there are to choose from.")
    labels: list[str] = Field(description="The name of each.")
    x: Axis
    y: Axis
    grid: bool = Field(description="Whether to draw square cells, with the first row on top.")
    field: Literal["value", "potential"]
    scale: Literal["linear", "log"]
    low: float = Field(description="Values up to this take the lowest colour.")
    high: float
    cells: list[float | None] = Field(description="Null where nothing was visited.")
    sources: list[int] = Field(description="The cells that hold a start.")
    sinks: list[int] = Field(description="The cells from which a goal was reached.")
    goals: list[int] = Field(description="The cells that goals arrived at, or else `sinks`.")
    ends: list[int] = Field(description="The goals that are worth 0, drawn in the top colour.")


class Route(BaseModel):
    """A way through a run's graph."""

    steps: float | None = Field(description="How many to expect. Null if no route is known.")
    waypoints: list[list[int | float | str]] = Field(description="As the `nodes` of `/values`.")
    message: str = Field(description="Why no route is known. Empty if one is.")


class CellRoute(Route):
    cells: list[int] = Field(description="The cell that each waypoint lies in.")
