"""What has been found damaged, run by run."""

import threading
from collections.abc import Collection

import structlog

from davf.errors import DamagedData

SETTINGS, GRAPH = "settings", "graph"
EPISODES, DIFFUSIONS = "episode records", "diffusion records"
FATAL = frozenset({SETTINGS, GRAPH})
"""A run cannot go on without these."""

log = structlog.get_logger()


def named_table(version: int) -> str:
    """Name a table as a part of its run."""
    return f"table {version}"


def describe(parts: Collection[str]) -> str:
    """Say what is damaged in a run, and what to do."""
    remedy = "Delete those with davf repair; the rest of the run goes on"
    if FATAL.intersection(parts):
        remedy = "The run cannot go on: restore a backup, or delete it with davf delete"
    return f"The store's copy of this run's {', '.join(sorted(parts))} is damaged. {remedy}."


class Damage:
    """Any thread may note damage, and read what is noted. A restart finds it afresh."""

    def __init__(self, quiet: bool = False) -> None:
        self._quiet = quiet
        self.names: dict[int, str] = {}
        """Of the runs, for the log."""
        self._parts: dict[int, frozenset[str]] = {}
        self._changing = threading.Lock()

    def of(self, run: int) -> frozenset[str]:
        """Return the damaged parts of a run."""
        return self._parts.get(run, frozenset())

    def note(self, run: int, part: str) -> DamagedData:
        """Remember that a part is damaged, and return the error for a call that needed it."""
        with self._changing:
            if part not in self.of(run):
                self._parts[run] = self.of(run) | {part}
                if not self._quiet:
                    log.error("damage found", run=self.names.get(run), part=part)
        return DamagedData(describe([part]))

    def check(self, run: int, *parts: str) -> None:
        """Raise if any of some parts is known to be damaged."""
        if damaged := self.of(run).intersection(parts):
            raise DamagedData(describe(damaged))

    def forget(self, run: int, *parts: str) -> None:
        """Note that some damaged parts are gone."""
        with self._changing:
            if left := self.of(run).difference(parts):
                self._parts[run] = left
            else:
                self._parts.pop(run, None)
