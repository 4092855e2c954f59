"""The one thread that changes runs and writes to the store."""

import asyncio
import os
import queue
import sqlite3
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import structlog

from davf.errors import DavfError
from davf_server.store.database import write_failure
from davf_server.store.store import Store

_Result = TypeVar("_Result")
_GROUP = 64

log = structlog.get_logger()


class Subject(Protocol):
    """State in memory that a change runs ahead of the disk."""

    name: str

    def publish(self) -> None:
        """Show the state to readers: the store now agrees with it."""

    def load(self, store: Store) -> None:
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
    undoes the whole group, in the store and in memory.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._loop = asyncio.get_running_loop()
        self._requests: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="keeper", daemon=True)
        self._thread.start()

    def submit(
        self, change: Callable[[Store], _Result], subject: Subject | None = None
    ) -> asyncio.Future[_Result]:
        """Queue a change. Its result comes once it is durable; cancelling that stops nothing."""
        answer = self._loop.create_future()
        self._requests.put(_Request(change, subject, answer))
        return answer

    def close(self) -> None:
        """Finish what is queued, and close the store."""
        self._requests.put(None)
        self._thread.join()
        self._store.db.close()

    def _work(self) -> None:
        closing = False
        while not closing:
            waiting = [self._requests.get()]
            while len(waiting) < _GROUP and not self._requests.empty():
                waiting.append(self._requests.get())
            group = [request for request in waiting if request]
            closing = len(group) < len(waiting)
            self._commit(group)
            self._loop.call_soon_threadsafe(_answer, group)
            del waiting, group  # An idle thread must not hold on to batches and snapshots.

    def _commit(self, group: list[_Request]) -> None:
        subjects: set[Subject] = set()
        try:
            self._store.db.execute("BEGIN")
            for request in group:
                if request.subject:
                    subjects.add(request.subject)
                try:
                    request.result = request.change(self._store)
                except DavfError as refusal:
                    request.error = refusal
            self._store.commit()
        except Exception as error:
            failure = write_failure(error) if isinstance(error, sqlite3.Error | OSError) else error
            runs = sorted(subject.name for subject in subjects)
            log.error("commit failed", runs=runs, cause=str(error), exc_info=failure is error)
            for request in group:
                request.error = failure
            self._undo(subjects)
        else:
            for subject in subjects:
                subject.publish()

    def _undo(self, subjects: set[Subject]) -> None:
        try:
            self._store.rollback()
            for subject in subjects:
                subject.load(self._store)
        except Exception:
            # Memory may now hold what the disk does not, and serving it would be lying.
            log.critical("cannot read the store back, so stopping", exc_info=True)
            os._exit(1)


def _answer(group: list[_Request]) -> None:
    for request in group:
        if request.answer.cancelled():
            continue
        if request.error:
            request.answer.set_exception(request.error)
        else:
            request.answer.set_result(request.result)
