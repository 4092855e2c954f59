"""Reads the whole store once after each start, in the background, so that damage has a name."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import structlog

from davf_server.runs.keeper import Keeper
from davf_server.store.check import check
from davf_server.store.rebuild import DAMAGED_NAME, is_sound
from davf_server.store.store import Store

_SHIFT_SECONDS = 0.05

log = structlog.get_logger()


class Scrubber:
    """It rests as long as it works, since it shares the interpreter with the calls."""

    def __init__(self, store: Store, keeper: Keeper, runs: Sequence[int], files: set[str]) -> None:
        """Check some runs, and then remove those of `files` that a crash has left."""
        self._store = store
        self._thread = ThreadPoolExecutor(1, "scrubber")
        self._closing = threading.Event()
        self._rested_at = 0.0
        self._task = asyncio.create_task(self._scrub(keeper, runs, files))

    def close(self) -> None:
        """Stop, wherever it has got to."""
        self._task.cancel()
        self._closing.set()
        self._store.db.interrupt()
        self._thread.shutdown()
        self._store.db.close()

    async def _scrub(self, keeper: Keeper, runs: Sequence[int], files: set[str]) -> None:
        store = self._store
        in_thread: Callable[..., asyncio.Future[object]]
        in_thread = partial(asyncio.get_running_loop().run_in_executor, self._thread)
        try:
            if not await in_thread(is_sound, store.db):
                await keeper.rebuild()
            for run in runs:
                await in_thread(self._check, run)
            damaged = sum(bool(store.damage.of(run)) for run in runs)
            if not damaged and not (store.data_dir / DAMAGED_NAME).exists():
                await in_thread(store.tidy, files)  # A damaged row may have lost its file's name.
            log.info("store checked", runs=len(runs), damaged=damaged)
        except (sqlite3.Error, OSError, MemoryError) as error:
            log.error("the store could not be checked", cause=str(error))

    def _check(self, run: int) -> None:
        with self._store.files.kept():
            self._store.db.execute("BEGIN")
            try:
                check(self._store, run, self._pause)
            finally:
                self._store.db.rollback()
        self._pause()

    def _pause(self) -> None:
        if (worked := time.thread_time() - self._rested_at) > _SHIFT_SECONDS:
            self._rested_at += worked
            self._closing.wait(worked)
        if self._closing.is_set():
            raise sqlite3.OperationalError("interrupted")
