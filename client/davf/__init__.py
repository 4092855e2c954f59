"""The client of davf, a value-diffusion service for reinforcement learning with sparse rewards."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from davf.errors import (
    AlreadyExists,
    Cancelled,
    DamagedData,
    DavfError,
    DeadlineExceeded,
    InvalidInput,
    LimitExceeded,
    NoRoute,
    NotFound,
    NotReady,
    Unauthenticated,
    Unavailable,
    WorkerLost,
)

if TYPE_CHECKING:
    from davf import sb3 as sb3  # Not in `__all__`: it needs torch.
    from davf import wrappers
    from davf.client import Client, connect
    from davf.graph import Graph
    from davf.job import Job
    from davf.planning.planner import Planner
    from davf.records import Diffusion, Episode, Status, TableInfo
    from davf.routes import Routes
    from davf.run import Run
    from davf.table import Table
    from davf.writer import Writer

__all__ = [
    "AlreadyExists",
    "Cancelled",
    "Client",
    "DamagedData",
    "DavfError",
    "DeadlineExceeded",
    "Diffusion",
    "Episode",
    "Graph",
    "InvalidInput",
    "Job",
    "LimitExceeded",
    "NoRoute",
    "NotFound",
    "NotReady",
    "Planner",
    "Routes",
    "Run",
    "Status",
    "Table",
    "TableInfo",
    "Unauthenticated",
    "Unavailable",
    "WorkerLost",
    "Writer",
    "connect",
    "wrappers",
]

_HOMES = {
    "Client": "client",
    "Diffusion": "records",
    "Episode": "records",
    "Graph": "graph",
    "Job": "job",
    "Planner": "planning.planner",
    "Routes": "routes",
    "Run": "run",
    "Status": "records",
    "Table": "table",
    "TableInfo": "records",
    "Writer": "writer",
    "connect": "client",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Import on first use, so that `import davf` waits for neither gRPC nor NumPy."""
        if name in ("sb3", "wrappers"):
            return import_module(f"davf.{name}")
        if name in _HOMES:
            return getattr(import_module(f"davf.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'davf' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
