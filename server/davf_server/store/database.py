"""The SQLite file: creating it, opening it, and refusing a bad one."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path

from davf.errors import DamagedData, DavfError, LimitExceeded
from davf_server.store.files import FOLDER_NAME

FORMAT = 4
"""Format 2 brought blobs in files, 3 reward profiles, and 4 trails and images. Earlier stores are
read as they are, so upgrading only changes the number."""
FILE_NAME = "davf.sqlite"
_APPLICATION_ID = int.from_bytes(b"davf")
_SCHEMA = (files("davf_server.store") / "schema.sql").read_text()


def create(path: Path) -> None:
    """Make an empty store. It appears whole, so a file that is cut short is always damage."""
    if Path(f"{path}-wal").exists():  # SQLite would apply it to the new store.
        raise damaged(path, f"it is missing, but its write-ahead log {path.name}-wal is there")
    if any(path.with_name(FOLDER_NAME).glob("*")):
        raise damaged(path, f"it is missing, but its files in {FOLDER_NAME} are there")
    with drafted(path) as db:
        db.executescript(f"""
            PRAGMA page_size = 8192;
            PRAGMA auto_vacuum = INCREMENTAL;
            PRAGMA application_id = {_APPLICATION_ID};
            PRAGMA user_version = {FORMAT};
            BEGIN;
            {_SCHEMA}
            COMMIT;
        """)


@contextmanager
def inspect(path: Path) -> Iterator[sqlite3.Connection]:
    """Check a store that nobody is serving, and read it without changing a byte."""
    if not path.stat().st_size:  # SQLite would delete the write-ahead log of an empty file.
        raise damaged(path, "it is empty")
    # Without a write-ahead log to recover, `immutable` keeps SQLite from creating one.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(_connect(path, mode)) as db:
            check_format(db, path)
            if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])
            _check_columns(db, path)
            yield db
    except sqlite3.Error as error:
        raise damaged(path, error) from None


def open_writer(path: Path) -> sqlite3.Connection:
    """Connect for writing. Each commit is synced to the disk before it returns."""
    db = _connect(path, "mode=rw")
    db.executescript("""
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = FULL;
        PRAGMA fullfsync = ON;  -- On macOS, nothing less empties the drive's cache.
        PRAGMA secure_delete = OFF;
        -- The log reuses its pages, and a page reaches the main file only once per checkpoint.
        PRAGMA wal_autocheckpoint = 4096;
        PRAGMA journal_size_limit = 41943040;
    """)
    if _format(db) < FORMAT:
        db.execute(f"PRAGMA user_version = {FORMAT}")
    return db


def open_reader(path: Path) -> sqlite3.Connection:
    """Connect for reading what has been committed."""
    return _connect(path, "mode=ro")


def damaged(path: Path, cause: object) -> DamagedData:
    """Return the error for a store that cannot be read."""
    return DamagedData(
        f"the store {path} is damaged ({cause}) and was left untouched; restore a backup, "
        "or choose another --data-dir"
    )


def write_failure(error: sqlite3.Error | OSError) -> DavfError:
    """Return the error for a transaction that could not be committed."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if isinstance(error, OSError) or code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        return LimitExceeded(
            f"the server's disk is full or failing ({error}), so nothing of this was stored; "
            "free some space and try again"
        )
    return DamagedData(f"the server cannot write to its store ({error}); nothing was changed")


def check_format(db: sqlite3.Connection, path: Path) -> None:
    """Refuse another program's database, and a store of a format to come."""
    if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise damaged(path, "it is not a davf store")
    if not 1 <= (found := _format(db)) <= FORMAT:
        raise DamagedData(
            f"the store {path} has format {found}, but this davf reads formats 1 to {FORMAT}; "
            "it was left untouched. Upgrade to a newer davf"
        )


@contextmanager
def drafted(path: Path) -> Iterator[sqlite3.Connection]:
    """Fill a database under another name, and give it its own only once it is complete."""
    draft = Path(f"{path}.draft")
    draft.unlink(missing_ok=True)
    try:
        with closing(_connect(draft, "mode=rwc")) as db:
            yield db
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _format(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _check_columns(db: sqlite3.Connection, path: Path) -> None:
    query = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
    with closing(sqlite3.connect(":memory:")) as model:
        model.executescript(_SCHEMA)
        if missing := set(model.execute(query)) - set(db.execute(query)):
            raise damaged(path, f"it lacks the column {'.'.join(min(missing))}")


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?{mode}"
    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
