"""Copies a store into one file, whether or not a server is using it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from davf.errors import AlreadyExists, DamagedData, NotFound, Unavailable
from davf_server.store import database
from davf_server.store.check import check
from davf_server.store.damage import Damage
from davf_server.store.files import Files
from davf_server.store.rebuild import is_corruption, is_sound
from davf_server.store.records import FILED, read_blob
from davf_server.store.store import Store
from davf_server.store.upgrade import upgrade


def backup(data_dir: Path, target: Path) -> None:
    """Write a consistent and verified copy of the database, with its files' blobs inside it."""
    path, files = data_dir / database.FILE_NAME, Files(data_dir)
    if not path.exists():
        raise NotFound(f"there is no store at {path}; name the server's folder with --data-dir")
    if target.exists():
        raise AlreadyExists(f"{target} exists; give the backup a new name")
    try:
        with database.drafted(target) as copy:
            with files.kept(), closing(database.open_reader(path)) as source:
                database.check_format(source, path)
                source.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
                if not is_sound(copy):
                    raise sqlite3.DatabaseError("a page makes no sense")
                _take_in(copy, files)
            _verify(Store(copy, target.parent, Damage(quiet=True)), path)
    except (sqlite3.Error, OSError) as error:
        if is_corruption(error):
            raise DamagedData(
                f"no backup was made: the store {path} is damaged ({error}). Start the server "
                "again, which rebuilds what it can"
            ) from None
        raise Unavailable(f"cannot copy {path} to {target}: {error}") from None


def _take_in(copy: sqlite3.Connection, files: Files) -> None:
    copy.execute("BEGIN")
    for table in FILED:
        places = copy.execute(f"SELECT rowid, data FROM {table} WHERE typeof(data) = 'text'")
        rows = ((read_blob(files, place) or b"", row) for row, place in places.fetchall())
        copy.executemany(f"UPDATE {table} SET data = ? WHERE rowid = ?", rows)
    copy.commit()


def _verify(copy: Store, path: Path) -> None:
    copy.db.execute("BEGIN")
    upgrade(copy.db, copy.files)
    found = []
    for run, name, _ in copy.runs():
        check(copy, run)
        found += [f"run {name!r} ({part})" for part in sorted(copy.damage.of(run))]
    copy.db.rollback()  # The backup keeps its store's format, for going back to an older davf.
    if found:
        raise DamagedData(
            f"no backup was made: the store {path} has damage in {', '.join(found)}. Remove it "
            "with davf repair or davf delete, and try again"
        )
