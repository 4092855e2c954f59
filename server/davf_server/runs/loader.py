"""Brings large runs into memory on a thread of their own, so that the keeper serves the rest."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from davf_server.runs.journal import Journal
from davf_server.runs.keeper import Keeper
from davf_server.store.store import Store, Summary

if TYPE_CHECKING:
    from davf_server.runs.run import Run

_Result = TypeVar("_Result")
_QUICK_BYTES = 16 << 20  # The keeper loads this much itself, as it does whatever this misses.


class Loader:
    """Loads one run at a time."""

    def __init__(self, keeper: Keeper, open_reader: Callable[[], Store]) -> None:
        self._keeper, self._open_reader = keeper, open_reader
        self._turn = asyncio.Lock()
        self._waiting: Counter[int] = Counter()
        self._tasks: set[asyncio.Task[Any]] = set()

    def submit(self, change: Callable[[Store], _Result], run: "Run") -> asyncio.Future[_Result]:
        """As `Keeper.submit`, for a change that needs its run in memory. Their order is kept."""
        if run.key not in self._waiting and (run.loaded or run.view.graph_bytes <= _QUICK_BYTES):
            return self._keeper.submit(change, run)
        self._waiting[run.key] += 1
        self._tasks.add(task := asyncio.create_task(self._submit(change, run)))
        task.add_done_callback(self._tasks.discard)
        return asyncio.shield(task)

    def close(self) -> None:
        """Drop the changes that are waiting, none of which has been acknowledged."""
        for task in self._tasks:
            task.cancel()

    async def _submit(self, change: Callable[[Store], _Result], run: "Run") -> _Result:
        async with self._turn:
            with suppress(Exception):  # The change will meet the same trouble, and report it.
                if not run.loaded and await self._keeper.submit(run.make_room, run):
                    journal = await asyncio.to_thread(self._load, run, summary := run.view)
                    await self._keeper.submit(
                        partial(run.adopt, journal=journal, summary=summary), run
                    )
                    del journal
            self._waiting -= Counter([run.key])
            answer = self._keeper.submit(change, run)
        return await answer

    def _load(self, run: "Run", summary: Summary) -> Journal:
        store = self._open_reader()
        with closing(store.db):
            return Journal.load(store, run.key, run.spec, summary)
