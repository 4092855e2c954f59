"""The calls on tables."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from functools import partial

from davf.arrays import AnyArray, pack, unpack
from davf.errors import LimitExceeded, NotFound
from davf.table import Table
from davf.v1 import service_pb2 as pb
from davf.v1 import table_pb2
from davf_server.rpc.latest import Latest
from davf_server.runs.registry import Registry
from davf_server.runs.run import Run
from davf_server.store.retention import KeptTable
from davf_server.store.store import Store

MAX_EVALUATED_NUMBERS = 500_000
"""So that an answer fits gRPC's default limit."""
_DECODED_TABLES = 8
_PARTS_AT_ONCE = 16


class TableCalls:
    """Fetching and evaluating tables."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        room = registry.keeper.memory.budget // 8  # An index takes about as much again.
        self._decoded = Latest[tuple[str, KeptTable], Table](_DECODED_TABLES, room)

    async def GetTable(
        self, request: pb.GetTableRequest, _: object
    ) -> AsyncIterator[pb.GetTableResponse]:
        run = self._registry.find(request.run)
        table = await self._choose(run, request.table)
        if table.version == request.known_version:
            yield pb.GetTableResponse(not_modified=True)
            return
        async for part in self._parts(run, table):
            response = pb.GetTableResponse()
            response.part.ParseFromString(part)
            if request.as_numbers:
                columns = (column for rows in response.part.rows for _, column in rows.ListFields())
                for array in (*columns, *response.part.network.parameters):
                    array.CopyFrom(pack(unpack(array), as_numbers=True))
            yield response

    async def EvaluateTable(
        self, request: pb.EvaluateTableRequest, _: object
    ) -> pb.EvaluateTableResponse:
        run = self._registry.find(request.run)
        numbers, layout = unpack(request.observations, "observations"), run.spec.observations
        table = await self._decode(run, await self._choose(run, request.table))
        actions = 0 if table.node_action_values is None else table.node_action_values.shape[1]
        actions += table.trained.widths[-1] - 1 if table.trained else 0
        count = numbers.size // layout.width
        if count > (most := MAX_EVALUATED_NUMBERS // (3 + actions)):
            raise LimitExceeded(
                f"one call evaluates at most {most} observations of this table; got {count}. "
                "Split them, or fetch the table"
            )
        rows = layout.from_flat(numbers, bounded=False)
        return await asyncio.to_thread(_evaluate, table, rows, request.episode)

    async def _parts(self, run: Run, table: KeptTable) -> AsyncIterator[bytes]:
        """Read a few parts at a time, so that a slow client holds neither memory nor the store."""
        first = size = 0
        while size < table.size:
            query = partial(_read, run=run.key, version=table.version, first=first)
            if not (parts := await self._registry.read(query)):
                raise NotFound(f"table {table.version} was removed while it was being read")
            first, size = first + len(parts), size + sum(map(len, parts))
            for part in parts:
                yield part

    async def _decode(self, run: Run, kept: KeptTable) -> Table:
        if (table := self._decoded.get(key := (run.id, kept))) is None:
            parts = map(table_pb2.Table.FromString, [part async for part in self._parts(run, kept)])
            layouts = run.spec.observations, run.spec.actions
            table = await asyncio.to_thread(Table.from_parts, parts, layouts)
            self._decoded.put(key, table, kept.size)
        return table

    async def _choose(self, run: Run, ref: pb.TableRef) -> KeptTable:
        if run.tables is None:
            await self._registry.keeper.submit(run.shelf, run)
        return _choose(run.name, run.tables or (), ref)


def _read(store: Store, run: int, version: int, first: int) -> list[bytes]:
    return store.diffusions.table_parts(run, version, first, _PARTS_AT_ONCE)


def _choose(name: str, tables: Sequence[KeptTable], ref: pb.TableRef) -> KeptTable:
    for table in reversed(tables):
        if ref.version in (0, table.version) and ref.series in ("", table.series):
            return table
    if not tables:
        raise NotFound(f"run {name!r} has no table yet; diffuse first")
    wanted = f"table {ref.version}" if ref.version else "table of that series"
    raise NotFound(f"run {name!r} keeps no {wanted}; its latest is {tables[-1].version}")


def _evaluate(table: Table, rows: AnyArray, episode: bool) -> pb.EvaluateTableResponse:
    values, potentials, known, action_values = table.evaluate(rows, episode)
    return pb.EvaluateTableResponse(
        version=table.version,
        values=values.tolist(),
        potentials=potentials.tolist(),
        known=known.tolist(),
        action_values=() if action_values is None else action_values.ravel().tolist(),
        policy=table.policy(table.observations.members(rows)).ravel() if table.trained else (),
    )
