"""Rows that prove themselves whole.

A row's `checksum` is the CRC-32 of its blob, and its `seal` that of its other columns.
"""

import errno
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from zlib_ng.zlib_ng import crc32

from davf_server.store.disk import Disk
from davf_server.store.files import Blob, Files

SEALED = {
    "runs": "key, checksum",
    "summaries": "run, epoch_transitions, graph_bytes, entries, weight, checksum",
    "log": "run, kind, written_at, checksum",
    "checkpoints": "run, part, checksum",
    "episodes": "run, number, epoch, steps, total_reward, ending, transitions, writer, nodes, "
    "edges, ended_at",
    "diffusions": "run, number, id, series, table_bytes, checksum",
    "table_parts": "run, version, part, checksum",
}
"""The columns that each table's seal covers."""

FILED = ("log", "checkpoints", "table_parts")
"""The tables whose blob, `data`, may be in a file. In the others it is `message`."""

_FILED_BYTES = 128 << 10  # Below this, syncing a file costs more than it saves.

COUNTED = ("episodes", "diffusions")
"""The tables whose rows each summary counts, since nothing else would tell that one is missing."""

Fields = tuple[Any, ...]


class Record(NamedTuple):
    """A row that has a blob."""

    fields: Fields
    """Its sealed columns, and any more that were asked for."""
    data: bytes | None
    """None if the row is damaged."""


def seal(fields: Fields) -> int:
    """Return the seal of some numbers and texts, each of which has its column's type."""
    return crc32(ascii(fields).encode())


def is_sealed(row: Fields) -> bool:
    """Whether a row's last column is the seal of those before it."""
    return bool(row[-1] == seal(row[:-1]))


def tally(db: sqlite3.Connection, table: str, run: int, change: int) -> None:
    """Note that a run has gained or lost some rows of a table."""
    if change:
        db.execute(f"UPDATE summaries SET {table} = {table} + ? WHERE run = ?", (change, run))


def tallies(db: sqlite3.Connection, table: str, run: int) -> bool:
    """Whether a run has as many rows in a table as it should, for all that is known."""
    query = f"SELECT 1 FROM summaries WHERE run = :run AND {table} IS NOT {_count(table)}"
    return not db.execute(query, {"run": run}).fetchall()


def recount(db: sqlite3.Connection, run: int) -> None:
    """Take the rows that a run has to be all that it should."""
    for table in COUNTED:
        db.execute(f"UPDATE summaries SET {table} = {_count(table)} WHERE run = :run", {"run": run})


def as_bytes(column: str) -> str:
    """Return SQL for a column's value in which even damaged text can be passed to Python."""
    return f"CASE typeof({column}) WHEN 'text' THEN CAST({column} AS BLOB) ELSE {column} END"


class Records:
    """Writes and reads the rows that have a blob.

    No cursor stays open, since one would hold its connection at an old state of the store.
    """

    def __init__(self, db: sqlite3.Connection, files: Files, disk: Disk) -> None:
        self._db, self._files, self._disk = db, files, disk

    def put(self, table: str, rows: Iterable[tuple[Fields, Any]], **more: object) -> None:
        """Write rows, each as its sealed columns and its blob or the blob's place."""
        columns = ", ".join([SEALED[table], "seal", _blob_of(table), *more])
        marks = "?" + ", ?" * columns.count(",")
        self._db.executemany(
            f"INSERT OR REPLACE INTO {table} ({columns}) VALUES ({marks})",
            ((*fields, seal(fields), held, *more.values()) for fields, held in rows),
        )

    def put_parts(self, table: str, key: Fields, blobs: Sequence[Blob]) -> None:
        """Write a numbered row for each blob. Large ones go to a file of their own."""
        held = self._files.write(blobs) if self.suit_a_file(blobs) else blobs
        fields = ((*key, part, crc32(blob)) for part, blob in enumerate(blobs))
        self.put(table, zip(fields, held, strict=True))

    def suit_a_file(self, blobs: Sequence[Blob]) -> bool:
        """Whether some blobs are better kept outside the database."""
        return sum(map(len, blobs)) >= _FILED_BYTES and not self._disk.tight

    def select(self, table: str, condition: str, *values: object, more: str = "") -> list[Record]:
        """Return the rows that meet a condition."""
        columns = ", ".join(filter(None, [_blob_of(table), SEALED[table], "seal", more]))
        rows = self._db.execute(f"SELECT {columns} FROM {table} WHERE {condition}", values)
        end = SEALED[table].count(",") + 2
        return [
            Record(row[1:end] + row[end + 1 :], self._verified(row[0], row[1 : end + 1]))
            for row in rows.fetchall()
        ]

    def each(self, table: str, condition: str, *values: object) -> Iterator[Record]:
        """As `select`, but hold one blob at a time."""
        ids = self._db.execute(f"SELECT rowid FROM {table} WHERE {condition}", values).fetchall()
        for (rowid,) in ids:
            yield from self.select(table, "rowid = ?", rowid)

    def places(self, table: str, condition: str, *values: object) -> list[str]:
        """Return where those of some rows' blobs are that are in files."""
        query = f"SELECT data FROM {table} WHERE {condition} AND typeof(data) = 'text'"
        return [place for (place,) in self._db.execute(query, values)]

    def uncache(self, table: str, condition: str, *values: object) -> None:
        """Note that some rows' files are unlikely to be read again."""
        for place in self.places(table, condition, *values):
            self._files.uncache(place)

    def delete(self, table: str, condition: str, *values: object) -> None:
        """Delete rows, and with them their files."""
        self._files.release(self.places(table, condition, *values))
        self._db.execute(f"DELETE FROM {table} WHERE {condition}", values)

    def _verified(self, held: object, row: Fields) -> bytes | None:
        data = read_blob(self._files, held) if is_sealed(row) else None
        return data if data is not None and crc32(data) == row[-2] else None


def read_blob(files: Files, held: object) -> bytes | None:
    """Return the blob that a column holds or points to, or None if that is lost."""
    if not isinstance(held, str):
        return held if isinstance(held, bytes) else None
    try:
        return files.read(held)
    except ValueError:
        return None
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.EIO, errno.EINVAL, errno.EISDIR):
            return None
        raise  # Too many open files, say, is no damage.


def _count(table: str) -> str:
    return f"(SELECT count(*) FROM {table} WHERE run = :run)"


def _blob_of(table: str) -> str:
    return "data" if table in FILED else "message"
