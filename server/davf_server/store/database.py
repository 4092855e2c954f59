"""The SQLite file: creating it, opening it, and refusing a bad one."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from importlib.resources import files
from pathlib import Path

from davf.errors import DamagedData, DavfError, LimitExceeded
from davf_server.store.files import FOLDER_NAME, make_private, sync

FORMAT = 5
"""Format 2 brought blobs in files, 3 reward profiles, 4 trails and images, and 5 summaries and a
checksum on every record."""
FILE_NAME = "davf.sqlite"
_APPLICATION_ID = int.from_bytes(b"davf")
SCHEMA = (files("davf_server.store") / "schema.sql").read_text()


def create(path: Path) -> None:
    """Make an empty store. It appears whole, so a file that is cut short is always damage."""
    if Path(f"{path}-wal").exists():  # SQLite would apply it to the new store.
        raise damaged(path, f"it is missing, but its write-ahead log {path.name}-wal is there")
    if any(path.with_name(FOLDER_NAME).glob("*")):
        raise damaged(path, f"it is missing, but its files in {FOLDER_NAME} are there")
    with drafted(path) as db:
        lay_out(db, SCHEMA, FORMAT)


def lay_out(db: sqlite3.Connection, schema: str, format: int, page_size: int = 8192) -> None:
    """Make an empty database a store."""
    db.executescript(f"""
        PRAGMA page_size = {page_size};
        PRAGMA auto_vacuum = INCREMENTAL;
        PRAGMA application_id = {_APPLICATION_ID};
        PRAGMA user_version = {format};
        BEGIN;
        {schema}
        COMMIT;
    """)


def inspect(path: Path) -> None:
    """Refuse a file that cannot be served at all, without changing a byte of it."""
    if not path.stat().st_size:  # SQLite would delete the write-ahead log of an empty file.
        raise damaged(path, "it is empty")
    # Without a write-ahead log to recover, `immutable` keeps SQLite from creating one.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(_connect(path, mode)) as db:
            check_format(db, path)
    except (sqlite3.Error, UnicodeError) as error:
        raise damaged(path, error) from None


def open_writer(path: Path) -> sqlite3.Connection:
    """Connect for writing. Each commit is synced to the disk before it returns."""
    make_private(path, Path(f"{path}-wal"), Path(f"{path}-shm"))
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
    """Refuse another program's database, a format to come, and a store that lacks a table."""
    if pragma(db, "application_id") != _APPLICATION_ID:
        raise damaged(path, "it is not a davf store")
    if not 1 <= (found := pragma(db, "user_version")) <= FORMAT:
        raise DamagedData(
            f"the store {path} has format {found}, but this davf reads formats 1 to {FORMAT}; "
            "it was left untouched. Upgrade to a newer davf"
        )
    for table, column in sorted(missing_columns(db)):
        if found == FORMAT or not (table == "summaries" or column in ("checksum", "seal")):
            raise damaged(path, f"it lacks the column {table}.{column}")


@contextmanager
def drafted(path: Path) -> Iterator[sqlite3.Connection]:
    """Fill a database under another name, and give it its own only once it is durable."""
    draft = Path(f"{path}.draft")
    draft.unlink(missing_ok=True)
    try:
        draft.touch(0o600, exist_ok=False)
        with closing(_connect(draft, "mode=rw")) as db:
            yield db
        sync(draft)
        os.replace(draft, path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def pragma(db: sqlite3.Connection, name: str) -> int:
    """Return one of the numbers in a database's header."""
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


def missing_columns(db: sqlite3.Connection) -> set[tuple[str, str]]:
    """Return the columns of the current format that a database lacks, each with its table."""
    query = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
    with closing(sqlite3.connect(":memory:")) as model:
        model.executescript(SCHEMA)
        return set(model.execute(query)) - set(db.execute(query))


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?{mode}"
    db = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
    db.text_factory = partial(str, encoding="utf-8", errors="replace")  # Seals judge damaged text.
    return db
