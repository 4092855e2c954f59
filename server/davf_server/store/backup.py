"""Copies a store into one file, whether or not a server is using it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from davf.errors import AlreadyExists, NotFound, Unavailable
from davf_server.store import database
from davf_server.store.files import Files
from davf_server.store.store import BLOB_TABLES


def backup(data_dir: Path, target: Path) -> None:
    """Write a consistent copy of the database, with the blobs of its files inside it."""
    path, files = data_dir / database.FILE_NAME, Files(data_dir)
    if not path.exists():
        raise NotFound(f"there is no store at {path}; name the server's folder with --data-dir")
    if target.exists():
        raise AlreadyExists(f"{target} exists; give the backup a new name")
    try:
        with (
            files.kept(),
            closing(database.open_reader(path)) as source,
            database.drafted(target) as copy,
        ):
            database.check_format(source, path)
            source.backup(copy)
            copy.execute("PRAGMA journal_mode = OFF")  # A draft that fails is thrown away.
            for table in BLOB_TABLES:
                query = f"SELECT rowid, data FROM {table} WHERE typeof(data) = 'text'"
                rows = ((files.read(place), row) for row, place in copy.execute(query).fetchall())
                copy.execute("BEGIN")
                copy.executemany(f"UPDATE {table} SET data = ? WHERE rowid = ?", rows)
                copy.commit()
    except (sqlite3.Error, OSError) as error:
        raise Unavailable(f"cannot copy {path} to {target}: {error}") from None
