"""A run's tables, and its records of diffusions."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np
from zlib_ng.zlib_ng import crc32

from davf.arrays import AnyArray
from davf.errors import DamagedData
from davf.table import Table
from davf.v1 import table_pb2
from davf_server.store import retention
from davf_server.store.retention import KeptTable
from davf_server.store.store import Store


class Shelf:
    """It knows which tables are kept, and holds none of them."""

    def __init__(self, store: Store, run: int) -> None:
        self._store, self._run = store.diffusions, run
        self._last_number = self._store.last_number(run)
        self.tables = tuple(self._store.kept_tables(run))
        """Oldest first."""

    def latest(self) -> table_pb2.TableInfo | None:
        """Return how the last table was made."""
        if not self.tables:
            return None
        [(_, diffusion)] = self._store.page(self._run, self.tables[-1].diffusion + 1, 1)
        return diffusion.table

    def landmarks(self) -> AnyArray:
        """Return the last table's nodes, if they can be read."""
        with suppress(DamagedData):
            for table in self.tables[-1:]:
                parts = self._store.table_parts(self._run, table.version, 0, -1)
                return Table.from_parts(map(table_pb2.Table.FromString, parts)).nodes
        return np.empty(0)

    def add(self, diffusion: table_pb2.Diffusion, parts: list[bytes]) -> None:
        """Store a diffusion that has ended, with its table's header and rows if it made one."""
        number = self._last_number = self._last_number + 1
        self._store.insert(self._run, number, diffusion, parts)
        self._store.forget(self._run, number - retention.KEPT_DIFFUSIONS)
        if parts:
            info, size, digest = diffusion.table, sum(map(len, parts)), sum(map(crc32, parts[1:]))
            new = KeptTable(info.version, diffusion.series, size, number, info.edges, digest)
            self.tables += (new,)

    def drop(self, tables: Collection[KeptTable]) -> None:
        """Delete some tables."""
        for table in tables:
            self._store.delete_table(self._run, table)
        self.tables = tuple(table for table in self.tables if table not in tables)
