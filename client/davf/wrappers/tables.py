"""Keeps a run's latest table at hand while its environments go on stepping."""

import logging
import os
import threading
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from davf.errors import DavfError, InvalidInput, NotReady
from davf.run import Run
from davf.table import Table
from davf.writer import Writer

_LOG = logging.getLogger("davf")

_GROWTH = 0.05
_SHORTEST_GAP, _LONGEST_GAP = 32, 5000
_FLUSH_SECONDS = 10.0


class Tables:
    """Asks for a new table whenever the steps so far have grown by a twentieth.

    The wrappers of one process that have the same run and options share one of these.
    """

    def __init__(self, run: Run, options: dict[str, Any], blocking: bool) -> None:
        self.latest: Table | None = None
        self.writers: WeakSet[Writer] = WeakSet()
        self._run, self._options, self._blocking = run, options, blocking
        self._steps = self._asked_at = 0
        self._thread: threading.Thread | None = None
        self._failure: DavfError | None = None
        self._warned = False

    @classmethod
    def shared(cls, run: Run, options: dict[str, Any], blocking: bool) -> "Tables":
        """Return this process's instance for a run and options."""
        key = os.getpid(), id(run.client), run.id, repr(sorted(options.items())), blocking
        return _SHARED.setdefault(key, cls(run, options, blocking))

    def count(self, writer: Writer, steps: int, promising: bool) -> None:
        """Note an episode's end. `promising` says that it may have found a first goal."""
        self._steps += steps
        latest, gap = self.latest, min(_GROWTH * self._steps, _LONGEST_GAP)
        # A large table takes long to fetch, and a few steps change little of it.
        gap = max(gap, _SHORTEST_GAP, len(latest) // 4 if latest else 0)
        exploring = latest is not None and latest.info.signal == "novelty"
        due = self._steps - self._asked_at >= gap or (promising and exploring)
        if self._blocking:
            # Flushing every episode fixes the order in which they arrive, and so the next table.
            if self._failure is None or self._run.client.healthy():
                self._attempt([writer], due)
        elif due and not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(
                target=self._attempt, args=(list(self.writers), due), name="davf-table", daemon=True
            )
            self._thread.start()
        self._report()

    def _attempt(self, writers: list[Writer], due: bool) -> None:
        try:
            if due:
                self._asked_at = self._steps
                self._run.status()  # This fails at once where a flush would wait.
            for writer in writers:
                writer.flush(_FLUSH_SECONDS)
            if due:
                self.latest, self._failure = self._run.diffuse(**self._options), None
        except NotReady:
            self._failure = None
        except DavfError as error:
            self._failure = error

    def _report(self) -> None:
        """Speak on the training thread, which is where a mistake can be raised."""
        failure = self._failure
        if isinstance(failure, InvalidInput):
            raise failure
        if failure is not None and not self._warned:
            _LOG.warning(
                "davf: training goes on %s until run %r is served again: %s",
                "with the last table" if self.latest else "unshaped",
                self._run.name,
                failure,
            )
        self._warned = failure is not None


_SHARED: WeakValueDictionary[tuple[Any, ...], Tables] = WeakValueDictionary()
