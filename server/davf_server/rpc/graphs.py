"""The calls that send a graph, and routes."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any

from davf.errors import LimitExceeded
from davf.graph import Graph
from davf.routes import Routes
from davf.v1 import service_pb2 as pb
from davf_server.jobs.request import read_options
from davf_server.jobs.scheduler import Scheduler
from davf_server.runs.registry import Registry

MAX_SENDING_BYTES = 512 << 20
_ALWAYS_SENT = 4
"""So many graphs may be on their way at once, however large."""


@dataclass(eq=False)
class _Transfer:
    """A copy of some arrays on its way to one client."""

    size: int
    parts: Iterator[Any] | None


class GraphCalls:
    """Sends graphs, without letting clients that stop reading fill the memory with copies."""

    def __init__(self, registry: Registry, scheduler: Scheduler) -> None:
        self._registry = registry
        self._scheduler = scheduler
        self._transfers: list[_Transfer] = []
        """The one that has gone longest without being read comes first."""

    async def GetGraph(
        self, request: pb.GetGraphRequest, _: object
    ) -> AsyncIterator[pb.GetGraphResponse]:
        run = self._registry.find(request.run)
        options = read_options(request.options, run.spec)
        form = {"as_numbers": request.as_numbers, "narrow": request.narrow}
        for part in self._send(await self._scheduler.graph(run, options), **form):
            yield pb.GetGraphResponse(part=part)

    async def GetRoutes(
        self, request: pb.GetRoutesRequest, _: object
    ) -> AsyncIterator[pb.GetRoutesResponse]:
        run = self._registry.find(request.run)
        for part in self._send(await self._scheduler.routes(run), as_numbers=request.as_numbers):
            yield pb.GetRoutesResponse(part=part)

    def _send(self, content: Graph | Routes, **form: bool) -> Iterator[Any]:
        size = sum(getattr(column, "nbytes", 0) for column in vars(content).values())
        transfer = _Transfer(size, content.parts(**form))
        del content  # Dropping the transfer must free it.
        while transfer.parts is not None:
            if (part := next(transfer.parts, None)) is None:
                return
            self._hold(transfer)
            try:
                yield part
            finally:
                if transfer.parts is not None:
                    self._transfers.remove(transfer)
        raise LimitExceeded(
            f"the server holds {self._room >> 20} MiB of graphs for their readers, and "
            "dropped this one as the slowest; ask again"
        )

    @property
    def _room(self) -> int:
        return min(MAX_SENDING_BYTES, self._registry.keeper.memory.budget // 2)

    def _hold(self, transfer: _Transfer) -> None:
        held = self._transfers
        held.append(transfer)
        while len(held) > _ALWAYS_SENT and sum(each.size for each in held) > self._room:
            held.pop(0).parts = None
