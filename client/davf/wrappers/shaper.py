"""Shapes the rewards of one environment, whether it stands alone or in a vector."""

import logging
import math
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from davf.errors import DavfError, InvalidInput
from davf.table import Table
from davf.wrappers.recorder import Recorder
from davf.wrappers.source import Source
from davf.wrappers.tables import Tables

_LOG = logging.getLogger("davf")
_PARTING_SECONDS = 1.0
_LINGER_SECONDS = 1.0  # Each call costs the learner time, and a refresh flushes anyway.


@dataclass
class Shaping:
    """A wrapper's settings, which all its environments share."""

    blocking: bool
    frozen: bool
    scale: float
    options: dict[str, Any]
    table: Table | None
    """The table that the next episode will use."""

    def __post_init__(self) -> None:
        if not (math.isfinite(self.scale) and self.scale >= 0):
            raise InvalidInput(f"scale must be a finite number, 0 or more; got {self.scale}")
        if not isinstance(self.table, Table | None):
            raise InvalidInput(f"table must be a davf.Table; got {self.table!r}")


class Shaper(Recorder):
    """Adds `γΦ' − Φ` to each reward, with one table for a whole episode.

    Training matters more than recording: while the server cannot take steps, they are skipped.
    """

    def __init__(self, source: Source, shaping: Shaping) -> None:
        super().__init__(source)
        self.shaping = shaping
        self.raw_return = 0.0
        """Of the last episode that ended, which a vector may have reset already."""
        self._tables: Tables | None = None
        self._pid = os.getpid()
        self._potential: Callable[[Any], float] | None = None
        self._before = self._gamma = self._earned = 0.0
        self._recording = False
        self._steps = 0

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_tables": None, "_potential": None, "_steps": 0}

    def reset(self, observation: Any) -> None:
        """Begin an episode, with the latest table."""
        if self._pid != os.getpid():
            vars(self).update(self.__getstate__(), _pid=os.getpid())
        self._count(promising=False)
        seen, shaping = self._see(observation), self.shaping
        self._recording = False
        if not shaping.frozen:
            self._record_reset(seen)
        elif shaping.table is None:
            shaping.table = self._stored_table()
        table, self._potential = shaping.table, None
        if table is not None and (table.default_potential or table.node_potentials.any()):
            # Only the learner's own discount keeps its best policy, whatever made the table.
            self._potential, self._gamma = table.follow(), self.source.gamma or table.info.gamma
            self._before = self._potential(seen)
        self.in_episode, self._earned = True, 0.0

    def step(
        self, action: Any, reward: Any, observation: Any, terminated: bool, truncated: bool
    ) -> float:
        """Record a step of the open episode, and return its shaped reward."""
        seen = self._see(observation)
        if self._recording:
            try:
                self._write(action, reward, seen, terminated, truncated)
            except InvalidInput:
                raise
            except DavfError:
                self._recording = False
        shaped = float(reward)
        self._earned += shaped
        self._steps += 1
        if self._potential is not None:
            after = 0.0 if terminated else self._potential(seen)
            shaped += self.shaping.scale * (self._gamma * after - self._before)
            self._before = after
        if terminated or truncated:
            self.in_episode, self.raw_return = False, self._earned
            self._count(promising=self.raw_return > 0 or (terminated and self.raw_return < 0))
        return shaped

    def flush(self) -> None:
        """Block until every recorded step is durable."""
        if self._writer is not None:
            self._writer.flush(self._writer.run.client.connection.timeout)

    def close(self) -> None:
        """Flush if the server is there. Its absence must not spoil the end of a training run."""
        writer, self._tables, self._steps = self._writer, None, 0
        if writer is not None and not self.source.temporary:
            try:
                client = writer.run.client
                writer.close(client.connection.timeout if client.healthy() else _PARTING_SECONDS)
            except DavfError as error:
                _LOG.warning("davf: the last steps did not reach %r: %s", writer.run.name, error)
        super().close()

    def _record_reset(self, seen: Any) -> None:
        shaping = self.shaping
        if self._writer is None or self._tables is None:
            run = self.source.open(seen)
            options = {"signal": "auto", "shaping": True}
            if run.nodes == "landmarks":
                options["history"] = True
            # With no time to wait, a full buffer raises at once.
            self._writer = run.writer(
                timeout=0, linger=None if shaping.blocking else _LINGER_SECONDS
            )
            self._tables = Tables.shared(run, options | shaping.options, shaping.blocking)
            self._tables.writers.add(self._writer)
        shaping.table = self._tables.latest or shaping.table
        try:
            self._writer.reset(seen)
            self._recording = True
        except InvalidInput:
            raise
        except DavfError:
            pass  # The next refresh meets the same fault, and reports it.

    def _count(self, promising: bool) -> None:
        steps, self._steps = self._steps, 0
        if steps and self._tables and self._writer and not self.shaping.frozen:
            self._tables.count(self._writer, steps, promising)
            self.shaping.table = self._tables.latest or self.shaping.table

    def _stored_table(self) -> Table | None:
        """Return the latest table that was made for shaping, if the run has one to give."""
        if run := self.source.run:
            with suppress(DavfError):
                for diffusion in run.diffusions(kept_only=True):
                    if diffusion.table and diffusion.options.get("shaping"):
                        return run.table(series=diffusion.series)
        return None
