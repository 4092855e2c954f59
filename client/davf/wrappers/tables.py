"""Keeps a run's latest table at hand while its environments go on stepping."""

import os
import threading
from typing import Any
from weakref import WeakValueDictionary

from davf.errors import DavfError, InvalidInput, NotReady
from davf.records import RewardProfile
from davf.run import Run
from davf.table import Table
from davf.wrappers.feed import LOG
from davf.writer import Writer

_GROWTH = 0.05
SHORTEST_GAP, _LONGEST_GAP = 32, 5000
FLUSH_SECONDS = 10.0
_TRIES = 3  # A run may not be ready for a diffusion at first, and that is no fault.
_FUTILE = ("dense_rewards", "states_never_repeat", "flat_potential")
_EVIDENCE = 1000  # Findings on fewer steps may pass by themselves.
RELABELLING = "relabelling-"


class Tables:
    """Asks for a new table whenever the steps so far have grown by a twentieth.

    The wrappers of one process that have the same run and options share one of these.
    """

    def __init__(self, run: Run, options: dict[str, Any], blocking: bool, has_goals: bool) -> None:
        self.latest: Table | None = None
        self.profile = RewardProfile()
        self.exploring = self.relabelled = False
        self.writers: WeakValueDictionary[str, Writer] = WeakValueDictionary()
        """One of each set that shares its batches, by their id."""
        self._run, self._options = run, options
        self._blocking, self._has_goals = blocking, has_goals
        self.steps = self._asked_at = self._unready = 0
        self._thread: threading.Thread | None = None
        self.failure: DavfError | None = None
        self._warned = False
        self._said: set[str] = set()

    @classmethod
    def shared(cls, run: Run, options: dict[str, Any], blocking: bool, has_goals: bool) -> "Tables":
        """Return this process's instance for a run and options."""
        key = os.getpid(), id(run.client), run.id, repr(sorted(options.items())), blocking
        return _SHARED.setdefault(key, cls(run, options, blocking, has_goals))

    def resume(self, steps: int) -> None:
        """If nothing has been counted yet, wait for a table of the steps that the run holds."""
        if steps and not self.steps:
            self.steps = steps
            self._attempt([], due=True)
            self._report()

    def count(self, writer: Writer, steps: int, promising: bool) -> None:
        """Note some steps. `promising` says that they may have found a first goal."""
        self.steps += steps
        latest, gap = self.latest, min(_GROWTH * self.steps, _LONGEST_GAP)
        # A large table takes long to fetch, and a few steps change little of it.
        gap = max(gap, SHORTEST_GAP, len(latest) // 4 if latest else 0)
        due = self.steps - self._asked_at >= gap or promising
        if self._blocking:
            # Flushing every episode fixes the order in which they arrive, and so the next table.
            needed = due or len(self.writers) > 1
            if needed and (self.failure is None or self._run.client.healthy()):
                self._attempt([writer], due)
        elif due and not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(
                target=self._attempt,
                args=([*self.writers.values()], due),
                name="davf-table",
                daemon=True,
            )
            self._thread.start()
        self._report()

    def _attempt(self, writers: list[Writer], due: bool) -> None:
        try:
            if due:
                self._asked_at = self.steps
                self._run.status()  # This fails at once where a flush would wait.
            for writer in writers:
                writer.flush(FLUSH_SECONDS)
            if due and self._has_goals and self._run.writers(RELABELLING):
                self.relabelled = True
                self._say("hindsight", "The learner relabels goals, so rewards pass unchanged.")
            elif due:
                self._fetch()
                self.failure, self._unready = None, 0
        except NotReady as error:
            self._unready += 1
            self.failure = error if self._unready >= _TRIES else None
        except DavfError as error:
            self.failure = error

    def _fetch(self) -> None:
        table, status = self._run.diffuse(**self._options), self._run.status()
        self.latest, self.profile = table, status.profile
        self.exploring = table.info.signal == "novelty"
        for finding in status.findings if status.transitions >= _EVIDENCE else ():
            if finding.code in _FUTILE:
                self._say(finding.code, finding.message)

    def _say(self, code: str, message: str) -> None:
        if code not in self._said:
            self._said.add(code)
            LOG.warning("davf: run %r: %s", self._run.name, message)

    def _report(self) -> None:
        """Speak on the training thread, which is where a mistake can be raised."""
        failure = self.failure
        if isinstance(failure, InvalidInput):
            raise failure
        if failure is not None and not self._warned:
            LOG.warning(
                "davf: training goes on %s until run %r is served again: %s",
                "with the last table" if self.latest else "unshaped",
                self._run.name,
                failure,
            )
        self._warned = failure is not None


_SHARED: WeakValueDictionary[tuple[Any, ...], Tables] = WeakValueDictionary()
