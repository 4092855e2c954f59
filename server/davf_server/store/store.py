"""The queries on the store. The caller decides what makes one transaction."""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from zlib_ng.zlib_ng import crc32

from davf.v1 import run_pb2, table_pb2
from davf_server.store.damage import GRAPH, SETTINGS, Damage
from davf_server.store.diffusions import Diffusions
from davf_server.store.disk import Disk
from davf_server.store.episodes import Episodes
from davf_server.store.files import Blob, Files
from davf_server.store.records import FILED, Record, Records, recount, seal


@dataclass(frozen=True)
class Summary:
    """All that the server knows of a run that is not in memory."""

    status: run_pb2.RunStatus = field(default_factory=run_pb2.RunStatus)
    latest: table_pb2.TableInfo | None = None
    epoch_transitions: int = 0
    graph_bytes: int = 0
    """Of the checkpoint and the log together."""
    entries: int = 0
    """In the log."""
    weight: int = 0
    """About how much memory the run takes."""

    def describes(self, graph_bytes: int, entries: int) -> bool:
        """Whether a checkpoint and a log of this size lack nothing."""
        return (graph_bytes, entries) == (self.graph_bytes, self.entries)


class Store:
    """The queries, over one connection. `run` is always a run's key.

    One that meets a damaged record notes it in `damage`, and raises `DamagedData`.
    """

    def __init__(self, db: sqlite3.Connection, data_dir: Path, damage: Damage) -> None:
        self.db, self.data_dir, self.damage = db, data_dir, damage
        self.disk = Disk(db, data_dir)
        self.files = Files(data_dir)
        self.episodes = Episodes(db, damage)
        self._records = Records(db, self.files, self.disk)
        self.diffusions = Diffusions(db, self._records, damage)

    def commit(self) -> None:
        self.files.sync()
        self.db.commit()
        self.files.end(committed=True)

    def rollback(self) -> None:
        self.db.rollback()
        self.files.end(committed=False)

    def tidy(self, files: set[str]) -> None:
        """Remove those of some files that no row points to, which a crash has left."""
        self.files.remove(
            files, (place for table in FILED for place in self._records.places(table, "1"))
        )

    # Runs

    def runs(self) -> list[tuple[int, str, run_pb2.Run | None]]:
        """Return each run's key, its name and, unless that is damaged, its record."""
        runs = []
        for (key, _, name), data in self._records.select("runs", "1", more="name"):
            message = None if data is None else run_pb2.Run.FromString(data)
            self.damage.names[key] = name = message.name if message else str(name)
            if not message:
                self.damage.note(key, SETTINGS)
            runs.append((key, name, message))
        return runs

    def summarised(self) -> set[int]:
        """Return the runs that have a summary."""
        return {run for (run,) in self.db.execute("SELECT run FROM summaries")}

    def insert_run(self, message: run_pb2.Run) -> int:
        self.disk.check_room(message.name)
        query = "INSERT INTO runs (name, checksum, message) VALUES (?, 0, '')"
        run = self.db.execute(query, (message.name,)).lastrowid or 0
        self.damage.names[run] = message.name
        self.update_run(run, message)
        return run

    def update_run(self, run: int, message: run_pb2.Run) -> None:
        query = "UPDATE runs SET checksum = ?, seal = ?, message = ? WHERE key = ?"
        checksum = crc32(data := message.SerializeToString())
        self.db.execute(query, (checksum, seal((run, checksum)), data, run))

    def delete_run(self, run: int) -> None:
        self.db.execute("DELETE FROM runs WHERE key = ?", (run,))
        self._delete_graph(run)
        self._records.delete("table_parts", "run = ?", run)
        for table in ("summaries", "episodes", "diffusions"):
            self.db.execute(f"DELETE FROM {table} WHERE run = ?", (run,))
        self.files.keep_no_spare()
        self.disk.shrink()

    def put_summary(self, run: int, summary: Summary) -> None:
        status = summary.status.SerializeToString()
        latest = summary.latest.SerializeToString() if summary.latest else b""
        data = len(status).to_bytes(4) + status + latest
        sizes = summary.epoch_transitions, summary.graph_bytes, summary.entries, summary.weight
        fields = run, *sizes, crc32(data)
        query = """UPDATE summaries SET epoch_transitions = ?, graph_bytes = ?, entries = ?,
            weight = ?, checksum = ?, seal = ?, message = ? WHERE run = ?"""
        if not self.db.execute(query, (*fields[1:], seal(fields), data, run)).rowcount:
            self._records.put("summaries", [(fields, data)])
            recount(self.db, run)

    def summary(self, run: int) -> Summary | None:
        """Return a run's summary. One that is lost can be worked out again, so is no damage."""
        for (_, *sizes, _), data in self._records.select("summaries", "run = ?", run):
            if data is not None:
                end = 4 + int.from_bytes(data[:4])
                latest = table_pb2.TableInfo.FromString(data[end:]) if data[end:] else None
                return Summary(run_pb2.RunStatus.FromString(data[4:end]), latest, *sizes)
        return None

    # The log and the checkpoint that it follows

    def append_log(self, run: int, kind: str, written_at: float, data: bytes) -> None:
        held = self.files.append(run, data) if self._records.suit_a_file([data]) else data
        self._records.put("log", [((run, kind, written_at, crc32(data)), held)])

    def log(self, run: int) -> Iterator[tuple[str, float, bytes]]:
        for record in self._records.each("log", "run = ? ORDER BY position", run):
            yield record.fields[1], record.fields[2], self._whole(record, run)

    def replace_checkpoint(self, run: int, parts: Sequence[Blob]) -> None:
        """Store a checkpoint in place of the last one and of the log."""
        self._delete_graph(run)
        self._records.put_parts("checkpoints", (run,), parts)

    def checkpoint(self, run: int) -> Iterator[bytes]:
        for record in self._records.each("checkpoints", "run = ? ORDER BY part", run):
            yield self._whole(record, run)

    def _whole(self, record: Record, run: int) -> bytes:
        if record.data is None or record.fields[0] != run:
            raise self.damage.note(run, GRAPH)
        return record.data

    def _delete_graph(self, run: int) -> None:
        self.files.close_log(run)
        self._records.delete("log", "run = ?", run)
        self._records.delete("checkpoints", "run = ?", run)
