"""The one thread that changes runs and writes to the store."""

import asyncio
import os
import queue
import sqlite3
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import structlog

from davf.errors import DavfError, LimitExceeded
from davf_server.runs.memory import Memory
from davf_server.store.database import write_failure
from davf_server.store.rebuild import is_corruption, rebuild
from davf_server.store.store import Store

_Result = TypeVar("_Result")
_GROUP = 64
_REBUILD_PAUSE_SECONDS = 60

log = structlog.get_logger()


class Subject(Protocol):
    """State in memory that a change runs ahead of the disk."""

    name: str

    def save(self, store: Store) -> None:
        """Write what is left to write: the transaction is about to commit."""

    def publish(self) -> None:
        """Show the state to readers: the store now agrees with it."""

    def undo(self) -> None:
        """Go back to what the store holds."""


@dataclass(slots=True)
class _Request:
    change: Callable[[Store], Any]
    subject: Subject | None
    answer: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


class Keeper:
    """Runs changes one at a time, and commits all that are waiting with a single disk sync.

    A change refuses by raising a `DavfError` before it touches anything. Any other failure
    undoes the whole group, in the store and in memory. If it was for lack of memory or for a
    damaged page, the keeper does what it can about that, and runs the group once more.
    """

    def __init__(self, store: Store, memory: Memory) -> None:
        self.memory = memory
        self._store = store
        self._must_rebuild, self._next_rebuild = False, 0.0
        self._loop = asyncio.get_running_loop()
        self._requests: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="keeper", daemon=True)

    def start(self, first: Iterable[tuple[Callable[[Store], object], Subject]]) -> None:
        """Make some changes on the caller's thread, each in a transaction, and then begin."""
        for change, subject in first:
            self._settle([_Request(change, subject, self._loop.create_future())])
        self._thread.start()

    def submit(
        self, change: Callable[[Store], _Result], subject: Subject | None = None
    ) -> asyncio.Future[_Result]:
        """Queue a change. Its result comes once it is durable; cancelling that stops nothing."""
        answer = self._loop.create_future()
        self._requests.put(_Request(change, subject, answer))
        return answer

    @property
    def busy(self) -> bool:
        """Whether enough changes are waiting that more would only take up memory."""
        return self._requests.qsize() >= _GROUP // 2

    def rebuild(self) -> asyncio.Future[None]:
        """Have the database rebuilt, since another connection has found it damaged."""
        self._must_rebuild = True
        return self.submit(lambda _: None)

    def close(self) -> None:
        """Finish what is queued, and close the store."""
        self._requests.put(None)
        self._thread.join()
        self._store.db.close()

    def _work(self) -> None:
        closing = False
        while not closing:
            self.memory.release(self.memory.idle_seconds)
            try:
                waiting = [self._requests.get(timeout=min(self.memory.idle_seconds, 60))]
            except queue.Empty:
                continue
            while len(waiting) < _GROUP and not self._requests.empty():
                waiting.append(self._requests.get())
            group = [request for request in waiting if request]
            closing = len(group) < len(waiting)
            # With its changes together, a run is loaded once even if memory holds no other.
            group.sort(key=lambda request: id(request.subject))
            self._settle(group)
            self._loop.call_soon_threadsafe(_answer, group)
            del waiting, group  # An idle thread must not hold on to batches and snapshots.

    def _settle(self, group: list[_Request]) -> None:
        if self._must_rebuild:
            self._rebuild()
        error = self._commit(group)
        if isinstance(error, MemoryError):
            self.memory.release(0)
        if isinstance(error, MemoryError) or (is_corruption(error) and self._rebuild()):
            self._commit(group)

    def _commit(self, group: list[_Request]) -> Exception | None:
        """Give each request its result or its error. Return what undid the group, if anything."""
        subjects = {request.subject for request in group if request.subject}
        try:
            self._store.db.execute("BEGIN")
            for request in group:
                try:
                    request.result, request.error = request.change(self._store), None
                except DavfError as refusal:
                    request.error = refusal.with_traceback(None)  # Its frames may hold a graph.
            for subject in subjects:
                subject.save(self._store)
            self._store.commit()
        except Exception as error:
            self._undo(subjects)
            failure = _explained(error)
            runs = sorted(subject.name for subject in subjects)
            log.error("commit failed", runs=runs, cause=str(error), exc_info=failure is error)
            for request in group:
                request.result, request.error = None, failure
            traceback.clear_frames(error.__traceback__)  # They may hold a graph.
            return error
        for subject in subjects:
            subject.publish()
        return None

    def _undo(self, subjects: set[Subject]) -> None:
        for subject in subjects:
            subject.undo()
        try:
            self._store.rollback()
        except Exception:
            # The connection now shows what the disk does not hold, and serving it would be lying.
            log.critical("cannot roll the store back, so stopping", exc_info=True)
            os._exit(1)

    def _rebuild(self) -> bool:
        """Rebuild the database, unless that was tried a moment ago. Return whether it worked."""
        self._must_rebuild = False
        if time.monotonic() < self._next_rebuild:
            return False
        try:
            rebuild(self._store.db, self._store.data_dir)
        except (sqlite3.Error, OSError, MemoryError) as error:
            log.error("the database could not be rebuilt", cause=str(error))
            return False
        finally:
            self._next_rebuild = time.monotonic() + _REBUILD_PAUSE_SECONDS
        return True


def _explained(error: Exception) -> Exception:
    if isinstance(error, MemoryError):
        return LimitExceeded("the server ran out of memory, so nothing was changed; try again")
    return write_failure(error) if isinstance(error, sqlite3.Error | OSError) else error


def _answer(group: list[_Request]) -> None:
    for request in group:
        if request.answer.cancelled():
            continue
        if request.error:
            request.answer.set_exception(request.error)
        else:
            request.answer.set_result(request.result)
