"""Keeps the last of the disk in reserve, since even deleting a run has to write."""

import shutil
import sqlite3
from pathlib import Path

import structlog

from davf.errors import LimitExceeded

RESERVE_BYTES = 128 << 20

log = structlog.get_logger()


class Disk:
    """The file system under a store."""

    def __init__(self, db: sqlite3.Connection, folder: Path) -> None:
        self.tight = False
        """Whether, at the last check, the only room was in the database's unused pages."""
        self._db = db
        self._folder = folder
        self._reserve = min(RESERVE_BYTES, shutil.disk_usage(self._folder).total // 4)
        self._full = False

    def check_room(self, run: str) -> None:
        """Refuse to let a run grow once only the reserve is left."""
        spare = self._spare()
        self.tight = spare < 0
        was_full, self._full = self._full, self.tight and spare + self._unused()[1] < 0
        if self._full:
            if not was_full:
                log.error("the disk is full", run=run)
            raise LimitExceeded(
                f"the server's disk is full but for a reserve of {self._reserve >> 20} MiB, so "
                "nothing of this was stored; delete a run or free some space, and try again"
            )

    def shrink(self) -> None:
        """Give unused pages back, if there is room to move the rest. Otherwise they are reused."""
        pages, size = self._unused()
        if 2 * size < self._spare():
            for _ in range(pages):  # Each step of the vacuum gives back one.
                self._db.execute("PRAGMA incremental_vacuum(1)")

    def _spare(self) -> int:
        return shutil.disk_usage(self._folder).free - self._reserve

    def _unused(self) -> tuple[int, int]:
        """Return how many of the store's pages hold nothing, and their size."""
        query = "SELECT freelist_count, page_size FROM pragma_freelist_count, pragma_page_size"
        [(pages, page_bytes)] = self._db.execute(query)
        return pages, pages * page_bytes
