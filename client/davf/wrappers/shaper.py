"""Shapes the rewards of one environment, whether it stands alone or in a vector."""

import math
import os
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from davf.errors import DavfError, InvalidInput
from davf.table import Table
from davf.wrappers.feed import Feed, check_options
from davf.wrappers.recorder import Recorder, Step
from davf.wrappers.tables import FLUSH_SECONDS, RELABELLING, SHORTEST_GAP, Tables
from davf.wrappers.values import fitted, number, success_in
from davf.writer import Writer

_LINGER_SECONDS = 1.0  # Each call costs the learner time, and a refresh flushes anyway.
_LONG_EPISODE = 1000  # It may never end, so from here on it takes up tables as they come.
_WARM_UP = 10_000  # By this step a learner that relabels goals has begun to.


@dataclass
class Shaping:
    """A wrapper's settings, which all its environments share."""

    feed: Feed
    options: dict[str, Any]
    blocking: bool = False
    frozen: bool = False
    scale: float = 1.0
    table: Table | None = None
    """The table that the next episode will use."""
    has_goals: bool = False
    """Whether the environment has `compute_reward`, so that a learner could relabel its goals."""
    relabelled: bool = False

    def __post_init__(self) -> None:
        self.scale = number(self.scale, "scale")
        if not (math.isfinite(self.scale) and self.scale >= 0):
            raise InvalidInput(f"scale must be a finite number, 0 or more; got {self.scale}")
        for name in ("blocking", "frozen"):
            if getattr(self, name) not in (True, False):
                raise InvalidInput(f"{name} must be True or False; got {getattr(self, name)!r}")
        if not isinstance(self.table, Table | None):
            raise InvalidInput(f"table must be a davf.Table; got {self.table!r}")
        if self.table is not None:
            self.feed.check_fits(self.table.observations, "the environment", "the table")
        check_options(self.options, self.feed.run, self.feed.layout)

    @classmethod
    def of(cls, feed: Feed, options: dict[str, Any], has_goals: bool = False) -> "Shaping":
        """Take the wrapper's own settings from among the options of its diffusions."""
        given = options.keys() & {"blocking", "frozen", "scale", "table"}
        own = {name: options.pop(name) for name in given}
        return cls(feed, options, has_goals=has_goals, **own)

    def offer(self, table: Table | None) -> None:
        """Take up a table, unless the one in use was given and knows more."""
        if table is None or table is self.table or self.feed.run is None:
            return
        new, old = table.info, (table if self.table is None else self.table).info
        is_later = (new.run_id, new.series) == (old.run_id, old.series)
        enough = min(old.transitions, self.feed.run.window or math.inf)
        knows = (new.signal == "reward", new.transitions) >= (old.signal == "reward", enough)
        if is_later or knows:
            self.table = table


class Shaper(Recorder):
    """Adds `γΦ' − Φ` to each reward, with one table for a whole episode.

    Training matters more than recording: while the server cannot take steps, they are skipped.
    """

    def __init__(self, shaping: Shaping) -> None:
        # With no time to wait, a full buffer raises at once.
        timeout, linger = (FLUSH_SECONDS, None) if shaping.blocking else (0, _LINGER_SECONDS)
        super().__init__(shaping.feed, timeout=timeout, linger=linger)
        self.shaping = shaping
        self.raw_return, self.length = 0.0, 0
        """Of the last episode that ended, which a vector may have reset already."""
        self._tables: Tables | None = None
        self._pid = os.getpid()
        self._table: Table | None = None
        self._before = self._gamma = self._earned = 0.0
        self._recording = self._promising = False
        self._steps = self._counted = self._began = 0

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_tables": None, "_table": None, "follower": None}

    def reset(self, observation: Any) -> None:
        """Begin an episode, with the latest table."""
        if self._pid != os.getpid():
            vars(self).update(self.__getstate__(), _pid=os.getpid())
        self._count()
        seen, shaping = self._see(observation), self.shaping
        self._recording = False
        if not shaping.frozen:
            self._record_reset(seen)
        elif shaping.table is None:
            shaping.table = self._stored_table(seen)
        self._take_up(seen)
        self.in_episode, self._earned, self._began = True, 0.0, self._steps

    def step(self, action: Any, step: Step) -> float:
        """Record a step of the open episode, and return its shaped reward."""
        observation, reward, terminated, truncated, info = step
        seen, shaped = self._see(observation), number(reward, "a reward")
        if self._recording:
            success = success_in(info)
            try:
                self._write(action, shaped, seen, terminated, truncated, success)
            except InvalidInput:
                raise
            except DavfError:
                self._recording = False
        after = self._rate(seen) if self.follower and not terminated else 0.0
        shaped = self.pass_on(shaped, after, bool(terminated))
        if terminated or truncated:
            self.in_episode = False
            self.raw_return, self.length = self._earned, self._steps - self._began
            self._count()
        elif self._steps - self._began > _LONG_EPISODE and not self._steps % SHORTEST_GAP:
            self._count()
            table = self.shaping.table
            # One that depends on the episode so far would have to begin it again.
            if table is not self._table and not (table and (table.history or table.episodic)):
                self._take_up(seen)
        return shaped

    @property
    def writer(self) -> Writer | None:
        """The one that records the open episode, if any does."""
        return self._writer if self._recording else None

    @property
    def leeway(self) -> float:
        """The steps before the next at which a long episode looks for a new table."""
        earliest = max(self._steps, self._began + _LONG_EPISODE) + 1
        return earliest + -earliest % SHORTEST_GAP - self._steps - 1

    def pass_on(self, reward: float, potential: float, terminated: bool = False) -> float:
        """Count a recorded step that arrived at this potential, and return its shaped reward."""
        self._steps += 1
        self._earned += reward
        if self._recording and self._tables and self._tables.exploring:
            self._promising |= self._tables.profile.is_gain(reward, terminated)
        if self.follower is None:
            return reward
        before, self._before = self._before, potential
        return reward + self.shaping.scale * (self._gamma * potential - before)

    def flush(self) -> None:
        """Block until every recorded step is durable."""
        if self._writer is not None:
            self._writer.flush(self._writer.run.client.connection.timeout)

    def close(self) -> None:
        """Leave the writer to the feed, which does not insist on the server."""
        self._writer, self._tables, self.in_episode = None, None, False

    def _take_up(self, seen: Any) -> None:
        """Shape with the latest table, from this observation on."""
        shaping, self._table, self.follower = self.shaping, None, None
        # Relabelled rewards are not shaped, and a learner that got both kinds would learn neither.
        played = max(self.feed.inherited + self._steps, self._tables.steps if self._tables else 0)
        is_early = played < _WARM_UP
        undecided = shaping.has_goals and not shaping.frozen and is_early
        if (table := shaping.table) is None or undecided or shaping.relabelled:
            return
        self._table = table
        if table.episodic or table.default_potential or table.node_potentials.any():
            # Only the learner's own discount keeps its best policy, whatever made the table.
            self.follower, self._gamma = table.follow(), self.feed.gamma or table.info.gamma
            self._before = self._rate(seen)

    def _rate(self, seen: Any) -> float:
        assert self.follower is not None
        assert self._table is not None
        try:
            return self.follower(seen)
        except InvalidInput:
            return self.follower(fitted(self._table.observations.space, seen))

    def _record_reset(self, seen: Any) -> None:
        shaping, run = self.shaping, self.feed.open(seen)
        if shaping.relabelled and self._writer and not self._writer.id.startswith(RELABELLING):
            # A learner tells only one copy, whose writer's id then tells those in other processes.
            name = RELABELLING + uuid.uuid4().hex
            self._writer = self.feed.writer(seen, **self._settings, id=name)
        self._writer = self._writer or self.feed.writer(seen, **self._settings)
        if self._tables is None:
            options: dict[str, Any] = {"signal": "auto", "shaping": True}
            if run.nodes == "landmarks" and not {"sources", "sinks"} & shaping.options.keys():
                options["history"] = True
            options |= shaping.options
            self._tables = Tables.shared(run, options, shaping.blocking, shaping.has_goals)
        self._tables.writers[self._writer.id] = self._writer
        self._tables.resume(self.feed.inherited)
        shaping.offer(self._tables.latest)
        shaping.relabelled |= self._tables.relabelled
        if self._tables.failure and not self._writer.has_room:
            return
        try:
            self._write_reset(seen)
            self._recording = True
        except InvalidInput:
            raise
        except DavfError:
            pass  # The next refresh meets the same fault, and reports it.

    def _count(self) -> None:
        steps, self._counted = self._steps - self._counted, self._steps
        if steps and self._tables and self._writer and not self.shaping.frozen:
            self._tables.count(self._writer, steps, self._promising)
            self.shaping.offer(self._tables.latest)
            self.shaping.relabelled |= self._tables.relabelled
        self._promising = False

    def _stored_table(self, seen: Any) -> Table | None:
        """Return the latest table that was made for shaping, if the run has one to give."""
        if run := self.feed.find(seen):
            with suppress(DavfError):
                for diffusion in run.diffusions(kept_only=True):
                    if diffusion.table and diffusion.options.get("shaping"):
                        return run.table(series=diffusion.series)
        return None


def label_infos(infos: Sequence[Any], rewards: Any, ended: Any, shapers: Sequence[Shaper]) -> None:
    """Put the task's own rewards and returns in the infos of a vector's copies."""
    for info, reward, done, shaper in zip(infos, rewards, ended, shapers, strict=True):
        info["raw_reward"] = reward
        if done:
            info["raw_return"] = shaper.raw_return
