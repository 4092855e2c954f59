"""Brings the tables of formats 1 to 4 up to format 5. Their blobs are read as they are."""

import io
import re
import sqlite3
import zipfile

from zlib_ng.zlib_ng import crc32

from davf_server.store import database
from davf_server.store.files import Files
from davf_server.store.records import SEALED, as_bytes, read_blob, seal


def upgrade(db: sqlite3.Connection, files: Files) -> None:
    """Seal every record, within the caller's transaction. The runs work out their summaries."""
    if database.pragma(db, "user_version") == database.FORMAT:
        return
    db.execute(*re.findall(r"CREATE TABLE summaries .*?\n\);", database.SCHEMA, re.DOTALL))
    for table, column in sorted(database.missing_columns(db)):
        db.execute(f"ALTER TABLE {table} ADD COLUMN {column} INTEGER")
    db.create_function("crc32", 1, crc32)
    db.execute("UPDATE diffusions SET checksum = crc32(CAST(coalesce(message, '') AS BLOB))")
    for (run,) in db.execute("SELECT DISTINCT run FROM checkpoints").fetchall():
        _sum_checkpoint(db, files, run)
    db.create_function("seal", -1, _seal)
    for table, columns in SEALED.items():
        fields = ", ".join(map(as_bytes, columns.split(", ")))
        db.execute(f"UPDATE {table} SET seal = seal({fields})")
    db.execute(f"PRAGMA user_version = {database.FORMAT}")


def _seal(*fields: object) -> int:
    return seal(tuple(f.decode(errors="replace") if isinstance(f, bytes) else f for f in fields))


def _sum_checkpoint(db: sqlite3.Connection, files: Files, run: int) -> None:
    """Give checksums to the parts of an NPZ file, unless its own show it to be damaged."""
    query = "SELECT rowid, data FROM checkpoints WHERE run = ? ORDER BY part"
    whole, checksums = io.BytesIO(), []
    for row, held in db.execute(query, (run,)):
        whole.write(part := read_blob(files, held) or b"")
        checksums.append((crc32(part), row))
    try:
        is_whole = zipfile.ZipFile(whole).testzip() is None
    except (zipfile.BadZipFile, EOFError, RuntimeError, ValueError):
        is_whole = False
    if is_whole:
        db.executemany("UPDATE checkpoints SET checksum = ? WHERE rowid = ?", checksums)
