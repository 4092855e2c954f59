"""The queries on diffusions and their tables."""

import sqlite3
from collections.abc import Sequence

from zlib_ng.zlib_ng import crc32

from davf.v1 import table_pb2
from davf_server.store.damage import DIFFUSIONS, Damage, named_table
from davf_server.store.records import Fields, Records, tally
from davf_server.store.retention import KeptTable


class Diffusions:
    """Those that have ended. `run` is always a run's key."""

    def __init__(self, db: sqlite3.Connection, records: Records, damage: Damage) -> None:
        self._db, self._records, self._damage = db, records, damage

    def insert(
        self, run: int, number: int, message: table_pb2.Diffusion, parts: Sequence[bytes]
    ) -> None:
        version, data = message.table.version, message.SerializeToString()
        fields = run, number, message.id, message.series, sum(map(len, parts)), crc32(data)
        self._records.put("diffusions", [(fields, data)], version=version or None)
        tally(self._db, "diffusions", run, 1)
        before = "run = ? AND version = ? - 1 AND part = 0"
        self._records.uncache("table_parts", before, run, version)
        # Only the loss of a table's record can leave parts under a number that is used again.
        self._records.delete("table_parts", "run = ? AND version = ?", run, version)
        self._records.put_parts("table_parts", (run, version), parts)

    def forget(self, run: int, through: int) -> None:
        """Forget those numbered up to `through`, unless their table is kept."""
        query = "DELETE FROM diffusions WHERE run = ? AND number <= ? AND version IS NULL"
        tally(self._db, "diffusions", run, -self._db.execute(query, (run, through)).rowcount)

    def last_number(self, run: int) -> int:
        query = "SELECT max(number) FROM diffusions WHERE run = ? AND number < 1e15"
        return int(self._db.execute(query, (run,)).fetchone()[0] or 0)

    def page(
        self, run: int, before: int, limit: int, kept_only: bool = False
    ) -> list[tuple[int, table_pb2.Diffusion]]:
        """Return those numbered below `before`, newest first, each with its number."""
        condition = "number < ? AND (version IS NOT NULL OR NOT ?) ORDER BY number DESC LIMIT ?"
        return self._whole(run, condition, before, kept_only, limit)

    def find(self, run: int, id: str) -> table_pb2.Diffusion | None:
        return next((found for _, found in self._whole(run, "id = ?", id)), None)

    def kept_tables(self, run: int) -> list[KeptTable]:
        """Return a run's tables, oldest first, but for those whose record is damaged."""
        query = "SELECT version, total(checksum) FROM table_parts WHERE run = ? AND part GROUP BY 1"
        digests, tables = dict(self._db.execute(query, (run,)).fetchall()), []
        for fields, found in self._select(run, "version IS NOT NULL ORDER BY number"):
            if found:
                (_, number, _, series, size, *_), info = fields, found.table
                digest = int(digests.get(info.version, 0))
                tables.append(KeptTable(info.version, series, size, number, info.edges, digest))
        return tables

    def delete_table(self, run: int, table: KeptTable) -> None:
        query = "UPDATE diffusions SET version = NULL WHERE run = ? AND number = ?"
        self._db.execute(query, (run, table.diffusion))
        self._records.delete("table_parts", "run = ? AND version = ?", run, table.version)

    def table_parts(self, run: int, version: int, first: int, limit: int) -> list[bytes]:
        """Return the parts of a table that has more to come, or none if it has been removed."""
        condition = "run = ? AND version = ? AND part >= ? ORDER BY part LIMIT ?"
        records = self._records.select("table_parts", condition, run, version, first, limit)
        parts = [
            data
            for part, (fields, data) in enumerate(records, first)
            if data is not None and fields[:3] == (run, version, part)
        ]
        if records and len(parts) == len(records):
            return parts
        if self._select(run, "version = ?", version):
            raise self._damage.note(run, named_table(version))
        return []

    def damaged(self, run: int) -> list[object]:
        """Return the numbers of a run's damaged records of diffusions."""
        return [fields[1] for fields, found in self._select(run, "1") if not found]

    def delete_damaged(self, run: int) -> None:
        """Delete those records, and the tables that they stood for."""
        query = "DELETE FROM diffusions WHERE run = ? AND number IS ?"
        self._db.executemany(query, [(run, number) for number in self.damaged(run)])
        kept = "SELECT version FROM diffusions WHERE run = ? AND version IS NOT NULL"
        self._records.delete("table_parts", f"run = ? AND version NOT IN ({kept})", run, run)

    def _select(
        self, run: int, condition: str, *values: object
    ) -> list[tuple[Fields, table_pb2.Diffusion | None]]:
        """Return some records' fields, each with its message unless it is damaged."""
        found: list[tuple[Fields, table_pb2.Diffusion | None]] = []
        condition = f"run = ? AND {condition}"
        for fields, data in self._records.select(
            "diffusions", condition, run, *values, more="version"
        ):
            message, version = table_pb2.Diffusion.FromString(data or b""), fields[-1]
            message.table_kept = version is not None
            if data and version in (None, message.table.version or None):
                found.append((fields, message))
            else:
                self._damage.note(run, DIFFUSIONS)
                found.append((fields, None))
        return found

    def _whole(
        self, run: int, condition: str, *values: object
    ) -> list[tuple[int, table_pb2.Diffusion]]:
        records = self._select(run, condition, *values)
        if len(whole := [(fields[1], found) for fields, found in records if found]) < len(records):
            raise self._damage.note(run, DIFFUSIONS)
        return whole
