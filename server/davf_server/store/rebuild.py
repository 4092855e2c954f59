"""Gets past damage to SQLite's own pages, which runs share and which cannot even be deleted."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import structlog

from davf_server.store import database
from davf_server.store.records import SEALED, as_bytes

DAMAGED_NAME = f"{database.FILE_NAME}.damaged"

_NUMBERED = ("episodes", "diffusions")
"""The tables without a rowid."""

log = structlog.get_logger()


def is_corruption(error: BaseException | None) -> bool:
    """Whether an error is SQLite's word that its pages make no sense."""
    return type(error) is sqlite3.DatabaseError


def is_sound(db: sqlite3.Connection) -> bool:
    """Whether every page can be read, and every row found by its key."""
    try:
        if db.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
            return False
        for table in _NUMBERED:  # SQLite checks the order of these only from version 3.42.
            with closing(db.execute(f"SELECT run + 0, number + 0 FROM {table}")) as keys:
                if not all(before < after for before, after in pairwise(keys)):
                    return False
    except sqlite3.DatabaseError as error:
        if not is_corruption(error):
            raise
        return False
    return True


def rebuild(db: sqlite3.Connection, data_dir: Path) -> None:
    """Write the database afresh from the rows that can be read, and keep a copy of the old one."""
    kept = data_dir / DAMAGED_NAME
    log.error("the database is damaged, so it is being rebuilt", copy=str(kept))
    with database.drafted(kept) as copy:
        db.backup(copy)
    query = "SELECT sql || ';' FROM sqlite_master WHERE sql NOT LIKE '%sqlite_sequence%'"
    schema = "\n".join(sql for (sql,) in db.execute(query))
    with (
        TemporaryDirectory(prefix="rebuilding-", dir=data_dir) as folder,
        closing(sqlite3.connect(Path(folder, "new"), isolation_level=None)) as new,
    ):
        header = (database.pragma(db, name) for name in ("user_version", "page_size"))
        database.lay_out(new, schema, *header)
        new.execute("BEGIN")
        _fill(db, new)
        new.commit()
        new.backup(db)  # One transaction, so readers and a crash see either the old or the new.


def _fill(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    held = {name for (name,) in new.execute("SELECT name FROM sqlite_master")}
    tables = [table for table in SEALED if table in held]
    broken = [table for table in tables if not _copy(old, new, table, "1")]
    # A run whose own row is lost gets a blank one, by which it can be named and deleted.
    owners = " UNION ".join(f"SELECT run FROM {t}" for t in tables[1:] if t not in _NUMBERED)
    new.execute(
        "INSERT OR IGNORE INTO runs (key, name, checksum, message) "
        f"SELECT run, 'damaged-' || run, -1, '' FROM ({owners}) WHERE typeof(run) = 'integer'"
    )
    # Between two damaged pages, rows can still be reached by their run.
    for (run,) in new.execute("SELECT key FROM runs").fetchall():
        for table in set(broken) - {"runs"}:
            _copy(old, new, table, f"run = {run}")
    for table in _NUMBERED:
        new.execute(f"DELETE FROM {table} WHERE run NOT IN (SELECT key FROM runs)")


def _copy(old: sqlite3.Connection, new: sqlite3.Connection, table: str, condition: str) -> bool:
    """Copy rows up to any damage, and back to it from the last. Return whether there was none."""
    columns = [name for _, name, *_ in new.execute(f"PRAGMA table_info({table})")]
    order = "run {0}, number {0}" if table in _NUMBERED else "rowid {0}"
    insert = f"INSERT OR IGNORE INTO {table} VALUES (?{', ?' * (len(columns) - 1)})"

    def keep(*pairs: object) -> None:
        row = list(_untagged(pairs))
        with suppress(sqlite3.IntegrityError):
            if not new.execute(insert, row).rowcount and table == "runs":  # Its name may clash.
                new.execute(insert, [row[0], f"damaged-{row[0]}", *row[2:]])

    # A cursor reads a row ahead, and would lose the last before the damage. A function sees it.
    old.create_function("keep", -1, keep)
    fields = (f"typeof({c}), {as_bytes(c)}" for c in columns)
    query = f"SELECT keep({', '.join(fields)}) FROM {table} WHERE {condition} ORDER BY {order}"
    for direction in ("ASC", "DESC"):
        try:
            old.execute(query.format(direction)).fetchall()
        except sqlite3.DatabaseError as error:
            if not is_corruption(error):
                raise
        else:
            return direction == "ASC"
    return False


def _untagged(pairs: tuple[Any, ...]) -> Iterator[object]:
    """Undo `as_bytes`, given each value's type before it."""
    for kind, value in zip(pairs[::2], pairs[1::2], strict=True):
        yield value.decode(errors="replace") if kind == "text" else value
