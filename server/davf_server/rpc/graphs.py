"""The call that sends a graph."""

from collections.abc import AsyncIterator, Iterator

from davf.errors import LimitExceeded
from davf.graph import Graph
from davf.v1 import run_pb2
from davf.v1 import service_pb2 as pb
from davf_server.jobs.request import read_options
from davf_server.jobs.scheduler import Scheduler
from davf_server.runs.registry import Registry

MAX_SENDING_BYTES = 512 << 20
_ALWAYS_SENT = 4
"""So many graphs may be on their way at once, however large."""


class _Transfer:
    """A copy of a graph on its way to one client."""

    def __init__(self, graph: Graph, request: pb.GetGraphRequest) -> None:
        self.size = sum(column.nbytes for column in vars(graph).values())
        self.parts: Iterator[run_pb2.GraphPart] | None = graph.parts(
            as_numbers=request.as_numbers, narrow=request.narrow
        )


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
        transfer = _Transfer(await self._scheduler.graph(run, options), request)
        while transfer.parts is not None:
            if (part := next(transfer.parts, None)) is None:
                return
            self._hold(transfer)
            try:
                yield pb.GetGraphResponse(part=part)
            finally:
                if transfer.parts is not None:
                    self._transfers.remove(transfer)
        raise LimitExceeded(
            f"the server holds {MAX_SENDING_BYTES >> 20} MiB of graphs for their readers, and "
            "dropped this one as the slowest; ask again"
        )

    def _hold(self, transfer: _Transfer) -> None:
        held = self._transfers
        held.append(transfer)
        while len(held) > _ALWAYS_SENT and sum(each.size for each in held) > MAX_SENDING_BYTES:
            held.pop(0).parts = None
