"""Every query on the store. The caller decides what makes one transaction."""

import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

from zlib_ng.zlib_ng import crc32

from davf.errors import DamagedData
from davf.v1 import run_pb2, table_pb2
from davf_server.store.disk import Disk
from davf_server.store.episodes import Episodes
from davf_server.store.files import Blob, Files
from davf_server.store.retention import KeptTable

BLOB_TABLES = ("log", "checkpoints", "table_parts")

_FILED_BYTES = 128 << 10  # Below this, syncing a file costs more than it saves.
_CHECKPOINT_PART_BYTES = 16 << 20


class Store:
    """The queries, over one connection. `run` is always a run's key.

    Those that serve calls fetch every row before decoding any: a cursor that an error leaves open
    would hold its connection at an old state of the store.
    """

    def __init__(self, db: sqlite3.Connection, data_dir: Path) -> None:
        self.db = db
        self.disk = Disk(db, data_dir)
        self.episodes = Episodes(db)
        self._files = Files(data_dir)

    def commit(self) -> None:
        self._files.sync()
        self.db.commit()
        self._files.end(committed=True)

    def rollback(self) -> None:
        self.db.rollback()
        self._files.end(committed=False)

    def tidy(self) -> None:
        """Remove the files that a crash left. Call it before the first change."""
        self._files.tidy(place for table in BLOB_TABLES for place in self._places(table, "1"))

    # Runs

    def runs(self) -> list[tuple[int, run_pb2.Run]]:
        return [
            (key, run_pb2.Run.FromString(self._verified(data, checksum, "a run's record")))
            for key, checksum, data in self.db.execute("SELECT key, checksum, message FROM runs")
        ]

    def insert_run(self, message: run_pb2.Run) -> int:
        self.disk.check_room(message.name)
        query = "INSERT INTO runs (name, checksum, message) VALUES (?, ?, ?)"
        data = message.SerializeToString()
        return self.db.execute(query, (message.name, crc32(data), data)).lastrowid or 0

    def update_run(self, run: int, message: run_pb2.Run) -> None:
        query = "UPDATE runs SET checksum = ?, message = ? WHERE key = ?"
        data = message.SerializeToString()
        self.db.execute(query, (crc32(data), data, run))

    def delete_run(self, run: int) -> None:
        self.db.execute("DELETE FROM runs WHERE key = ?", (run,))
        self._delete_graph(run)
        self._delete_blobs("table_parts", "run = ?", run)
        for table in ("episodes", "diffusions"):
            self.db.execute(f"DELETE FROM {table} WHERE run = ?", (run,))
        self._files.keep_no_spare()
        self.disk.shrink()

    # The log and the checkpoint that it follows

    def append_log(self, run: int, kind: str, written_at: float, data: bytes) -> None:
        held = self._files.append(run, data) if self._suits_a_file([data]) else data
        self.db.execute(
            "INSERT INTO log (run, kind, written_at, checksum, data) VALUES (?, ?, ?, ?, ?)",
            (run, kind, written_at, crc32(data), held),
        )

    def log(self, run: int) -> Iterator[tuple[str, float, bytes]]:
        query = "SELECT kind, written_at, checksum, data FROM log WHERE run = ? ORDER BY position"
        for kind, written_at, checksum, data in self.db.execute(query, (run,)):
            yield kind, written_at, self._verified(data, checksum, "an entry of the log")

    def replace_checkpoint(self, run: int, data: memoryview) -> None:
        """Store a checkpoint in place of the last one and of the log."""
        self._delete_graph(run)
        size = _CHECKPOINT_PART_BYTES
        parts = self._hold([data[start : start + size] for start in range(0, len(data), size)])
        query = "INSERT INTO checkpoints VALUES (?, ?, ?)"
        self.db.executemany(query, ((run, *part) for part in enumerate(parts)))

    def checkpoint(self, run: int) -> bytes:
        rows = self.db.execute("SELECT data FROM checkpoints WHERE run = ? ORDER BY part", (run,))
        return b"".join(self._read(data) for (data,) in rows)

    # Diffusions and their tables

    def insert_diffusion(
        self, run: int, number: int, message: table_pb2.Diffusion, parts: Sequence[bytes]
    ) -> None:
        version, size = message.table.version or None, sum(map(len, parts))
        self.db.execute(
            "INSERT INTO diffusions VALUES (?, ?, ?, ?, ?, ?, ?)",
            (run, number, message.id, version, message.series, size, message.SerializeToString()),
        )
        before = "run = ? AND version = ? - 1 AND part = 0"
        for place in self._places("table_parts", before, run, message.table.version):
            self._files.uncache(place)
        blobs = zip(map(crc32, parts), self._hold(parts), strict=True)
        self.db.executemany(
            "INSERT INTO table_parts VALUES (?, ?, ?, ?, ?)",
            ((run, version, part, *blob) for part, blob in enumerate(blobs)),
        )

    def delete_diffusions(self, run: int, through: int) -> None:
        """Forget those numbered up to `through`, unless their table is kept."""
        query = "DELETE FROM diffusions WHERE run = ? AND number <= ? AND version IS NULL"
        self.db.execute(query, (run, through))

    def last_diffusion_number(self, run: int) -> int:
        query = "SELECT max(number) FROM diffusions WHERE run = ?"
        return self.db.execute(query, (run,)).fetchone()[0] or 0

    def diffusions(
        self, run: int, before: int, limit: int, kept_only: bool = False
    ) -> list[tuple[int, table_pb2.Diffusion]]:
        """Return those numbered below `before`, newest first, each with its number."""
        rows = self.db.execute(
            "SELECT number, version, message FROM diffusions WHERE run = ? AND number < ? "
            "AND (version IS NOT NULL OR NOT ?) ORDER BY number DESC LIMIT ?",
            (run, before, kept_only, limit),
        ).fetchall()
        return [(number, _diffusion(version, message)) for number, version, message in rows]

    def diffusion(self, run: int, id: str) -> table_pb2.Diffusion | None:
        query = "SELECT version, message FROM diffusions WHERE run = ? AND id = ?"
        row = self.db.execute(query, (run, id)).fetchone()
        return _diffusion(*row) if row else None

    def kept_tables(self, run: int) -> list[KeptTable]:
        rows = self.db.execute(
            "SELECT version, series, table_bytes, number, message, (SELECT total(checksum) "
            "FROM table_parts WHERE run = d.run AND version = d.version AND part > 0) "
            "FROM diffusions d WHERE run = ? AND version IS NOT NULL ORDER BY number",
            (run,),
        ).fetchall()
        return [
            KeptTable._make((*row, _diffusion(None, message).table.edges, int(digest)))
            for *row, message, digest in rows
        ]

    def delete_table(self, run: int, table: KeptTable) -> None:
        query = "UPDATE diffusions SET version = NULL WHERE run = ? AND number = ?"
        self.db.execute(query, (run, table.diffusion))
        self._delete_blobs("table_parts", "run = ? AND version = ?", run, table.version)

    def verify_tables(self) -> None:
        """Raise unless every table of every run is as it was written."""
        query = "SELECT version, checksum, data FROM table_parts"
        for version, checksum, data in self.db.execute(query):
            self._verified(data, checksum, f"table {version}")

    def table_parts(self, run: int, version: int, first: int, limit: int) -> list[bytes]:
        rows = self.db.execute(
            "SELECT checksum, data FROM table_parts WHERE run = ? AND version = ? AND part >= ? "
            "ORDER BY part LIMIT ?",
            (run, version, first, limit),
        ).fetchall()
        try:
            return [self._verified(data, checksum, f"table {version}") for checksum, data in rows]
        except FileNotFoundError:
            if self._places("table_parts", "run = ? AND version = ?", run, version):
                raise
            return []  # It was removed just now.

    # Blobs

    def _suits_a_file(self, blobs: Sequence[Blob]) -> bool:
        return sum(map(len, blobs)) >= _FILED_BYTES and not self.disk.tight

    def _hold(self, blobs: Sequence[Blob]) -> Sequence[Blob | str]:
        """Return what their rows should hold: the blobs, or their places in a new file."""
        return self._files.write(blobs) if self._suits_a_file(blobs) else blobs

    def _read(self, held: bytes | str) -> bytes:
        return self._files.read(held) if isinstance(held, str) else held

    def _verified(self, held: bytes | str, checksum: int, what: str) -> bytes:
        if crc32(data := self._read(held)) != checksum:
            raise DamagedData(f"{what} in the store does not match its checksum")
        return data

    def _places(self, table: str, condition: str, *values: int) -> list[str]:
        query = f"SELECT data FROM {table} WHERE {condition} AND typeof(data) = 'text'"
        return [place for (place,) in self.db.execute(query, values)]

    def _delete_blobs(self, table: str, condition: str, *values: int) -> None:
        self._files.release(self._places(table, condition, *values))
        self.db.execute(f"DELETE FROM {table} WHERE {condition}", values)

    def _delete_graph(self, run: int) -> None:
        self._files.close_log(run)
        self._delete_blobs("log", "run = ?", run)
        self._delete_blobs("checkpoints", "run = ?", run)


def _diffusion(version: int | None, data: bytes) -> table_pb2.Diffusion:
    message = table_pb2.Diffusion.FromString(data)
    message.table_kept = version is not None
    return message
