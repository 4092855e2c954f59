"""One run, kept in step with the store. Its graph is in memory only while it is in use."""

import asyncio
import json
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from davf.diffusion import Options
from davf.errors import InvalidInput, LimitExceeded, NotFound, NotReady
from davf.graph import Graph
from davf.records import RewardProfile
from davf.v1 import run_pb2, table_pb2
from davf_server.abstraction.regions import Survey
from davf_server.experience.epochs import Snapshot
from davf_server.experience.kept import Counted, Kept
from davf_server.experience.steps import Steps
from davf_server.experience.trail import GLIMPSE, Recent
from davf_server.runs.batch import check_header, decode
from davf_server.runs.journal import Journal
from davf_server.runs.loader import Loader
from davf_server.runs.memory import Memory
from davf_server.runs.shelf import Shelf
from davf_server.runs.spec import Spec, spec_of
from davf_server.settings import Settings
from davf_server.store import retention
from davf_server.store.check import check, delete_damaged_records
from davf_server.store.damage import GRAPH, SETTINGS, Damage, named_table
from davf_server.store.retention import KeptTable
from davf_server.store.store import Store, Summary

MAX_NODE_BYTES = 4 << 30

_Result = TypeVar("_Result")


class Shared(NamedTuple):
    """What all the runs of a server have in common."""

    settings: Settings
    memory: Memory
    damage: Damage
    loader: Loader


class Run:
    """The methods that take a store are changes: only the keeper's thread calls them."""

    def __init__(
        self, key: int, message: run_pb2.Run, summary: Summary | None, shared: Shared
    ) -> None:
        """Without a `summary`, it needs to `summarise`."""
        self.key, self.message = key, message
        self.name, self.id = message.name, message.id
        self.view = summary or Summary()
        """The run as of its last commit. Any thread may read this and the next two."""
        self.revision = 0
        """Rises with every batch and every reset."""
        self.tables: tuple[KeptTable, ...] | None = None
        """None until its `shelf` has been read."""
        self._settings, self._memory, self._damage, self._loader = shared
        self._spec = message.settings.SerializeToString()
        self._committed = summary
        self._revision = 0
        self.undo()

    @property
    def spec(self) -> Spec:
        """Its settings."""
        self._damage.check(self.key, SETTINGS)
        return journal.spec if (journal := self._journal) else spec_of(self._spec)

    @property
    def loaded(self) -> bool:
        """Whether its graph is in memory."""
        return self._journal is not None

    @property
    def damage(self) -> frozenset[str]:
        """The parts of it that have been found damaged."""
        return self._damage.of(self.key)

    def submit(self, change: Callable[[Store], _Result]) -> asyncio.Future[_Result]:
        """Queue a change that needs the graph."""
        return self._loader.submit(change, self)

    # As a subject of the keeper

    def save(self, store: Store) -> None:
        """Store the summary, if the transaction has changed it."""
        self._summarise()
        if self._summary and self._summary is not self._committed and not self._deleted:
            store.put_summary(self.key, self._summary)

    def publish(self) -> None:
        """Show readers what has been committed."""
        self._committed, self.revision = self._summary, self._revision
        self.tables = self._shelf.tables if self._shelf else self.tables
        self.view = self._summary or self.view
        if self._mended:
            self._damage.forget(self.key, *self._mended)
            self._mended.clear()

    def undo(self) -> None:
        """Go back to the last commit."""
        self._memory.forget(self)
        self._journal: Journal | None = None
        self._shelf: Shelf | None = None
        self._summary = self._committed
        self._changed = self._deleted = False
        self._mended: set[str] = set()

    # As a resident of memory

    def weigh(self) -> int:
        """Measure the memory that it takes."""
        return self._journal.weigh() if self._journal else 0

    def unload(self) -> None:
        """Let go of the graph."""
        self._summarise()
        self._journal = None

    def make_room(self, _: Store) -> bool:
        """Have other runs leave memory so that this can be loaded. Say if it has to be."""
        self._check_exists()
        if self._journal:
            return False
        self._damage.check(self.key, SETTINGS, GRAPH)
        if (weight := self.view.weight) > 2 * self._memory.budget:  # Tables grow by doubling.
            raise self._memory.refusal(self.name, weight, "Raise --memory-mb, or delete the run")
        self._memory.hold(self, weight)
        return True

    def adopt(self, _: Store, journal: Journal, summary: Summary) -> None:
        """Take a journal that has been loaded as of `summary`, unless the run has changed since."""
        if not (self._journal or self._deleted) and self._summary is summary:
            self._journal = journal
            self._memory.hold(self, journal.weight)

    def open(self, store: Store) -> Journal:
        """Return the journal, which is loaded if need be."""
        if self.make_room(store):
            self._journal = Journal.load(store, self.key, self.spec, self._summary)
        assert self._journal
        self._memory.hold(self, self._journal.weight)
        if not self._summary:
            self._summary, self._changed = Summary(latest=self.shelf(store).latest()), True
        return self._journal

    def summarise(self, store: Store) -> None:
        """Work out the summary of a run that has none, and leave nothing in memory."""
        self.open(store)
        self._memory.forget(self)
        self.unload()

    # Transitions

    def add(self, store: Store, batch: run_pb2.Batch) -> int:
        """Apply a batch, unless it is a repeat, and return its sequence number."""
        check_header(batch)
        journal = self.open(store)
        if journal.ledger.is_repeat(batch):
            return batch.sequence
        steps = decode(batch, journal.spec)
        journal.ledger.check_order(batch)
        self._check_size(journal, steps)
        store.disk.check_room(self.name)
        growth = self._claim(journal, steps)
        now = time.time()
        ended = journal.ledger.add(batch, steps, now)
        journal.grow(growth)
        self._revision += 1
        shared = batch.writer, *self._size(journal), now
        store.episodes.insert(self.key, ((*episode, *shared) for episode in ended))
        self._log(store, journal, "batch", batch.SerializeToString(), now)
        self._memory.hold(self, journal.weight)
        return batch.sequence

    def reset(self, store: Store) -> int:
        """Open a new epoch, and return its number."""
        journal = self.open(store)
        journal.ledger.reset()
        self._revision += 1
        self._log(store, journal, "reset", b"", time.time())
        return journal.ledger.epochs.current

    def snapshot(self, store: Store, options: Options) -> Snapshot:
        """Return the graph as it is now, with as much of the trail as the options need."""
        journal = self.open(store)
        ledger, landmarks, content = journal.ledger, journal.landmarks, self._content(journal)
        if (most := options.landmarks) not in landmarks:
            # Starting from the stored ones, a run that has been loaded again renumbers none.
            stored = journal.spec.nodes in ("landmarks", "images")
            landmarks[most] = Kept(self.shelf(store).landmarks()[:most] if stored else np.empty(0))
        return Snapshot(
            content,
            ledger.profile,
            landmarks[most],
            self._revision,
            ledger.counts.transitions,
            ledger.epochs.visible(),
            trail=ledger.recent(None) if options.travels else None,
            glimpse=ledger.recent(GLIMPSE) if options.shaping and not journal.spec.window else None,
        )

    def moves(self, store: Store) -> Graph | Steps:
        """Return what a planner learns from: transitions, each with its action."""
        journal = self.open(store)
        content = self._content(journal)
        if journal.spec.thumbnails:
            raise InvalidInput(
                "a planner cannot measure how near two images are; record an embedding"
            )
        # Actions that cannot be listed are in no graph and not in every window.
        if journal.spec.actions.action_count or content.actions.ndim > 1:
            return content
        if (trail := journal.ledger.recent(None)) is None:
            raise NotReady(
                "this run was stored without its actions; write more steps, then ask again"
            )
        return trail.steps

    def trail(self, store: Store) -> tuple[Recent | None, RewardProfile, int, Survey | None]:
        """Return all that routes are made from, in the order of a `RoutesTask`."""
        ledger = (journal := self.open(store)).ledger
        return ledger.recent(None), ledger.profile, ledger.counts.transitions, journal.survey

    def keep_survey(self, survey: Survey | None) -> None:
        """Have the next routes start from the landmarks that the last were planned on."""
        if journal := self._journal:
            journal.survey = survey

    def keep_landmarks(self, most: int, snapshot: Snapshot, counted: Counted | None) -> None:
        """Have later graphs start from that of a snapshot, unless another job was first."""
        held = journal.landmarks if (journal := self._journal) else {}
        if counted and held.get(most) is snapshot.landmarks:
            assert isinstance(snapshot.content, Steps)
            # One graph for each limit would hold as many windows.
            held |= {limit: Kept(kept.nodes) for limit, kept in list(held.items()) if kept.counted}
            held[most] = Kept(counted.graph.nodes, counted, snapshot.content)

    def sequences(self, store: Store, prefix: str) -> list[tuple[str, int]]:
        """Return the last sequence number of each writer whose id begins with `prefix`."""
        sequences = self.open(store).ledger.sequences
        return [item for item in sequences.items() if item[0].startswith(prefix)]

    # Tables

    def shelf(self, store: Store) -> Shelf:
        """Return the run's tables. This needs no graph."""
        self._check_exists()
        self._damage.check(self.key, SETTINGS)
        self._shelf = self._shelf or Shelf(store, self.key)
        return self._shelf

    def record_failure(self, store: Store, diffusion: table_pb2.Diffusion) -> None:
        """Store a diffusion that made no table."""
        self.shelf(store).add(diffusion, [])

    def record_table(
        self,
        store: Store,
        diffusion: table_pb2.Diffusion,
        header: table_pb2.Table,
        rows: list[bytes],
        goals: dict[int, int],
    ) -> None:
        """Number a table and store it. It uses up `goals`, so many of each epoch."""
        journal, shelf, info = self.open(store), self.shelf(store), header.info
        store.disk.check_room(self.name)
        assert self._summary
        info.version = self._summary.latest.version + 1 if self._summary.latest else 1
        diffusion.table.CopyFrom(info)
        self._summary, self._changed = replace(self._summary, latest=diffusion.table), True
        shelf.add(diffusion, [header.SerializeToString(), *rows])
        budget = self._settings.kept_tables_mb << 20
        self._drop(shelf, retention.surplus_tables(shelf.tables, budget))
        if journal.ledger.mark_diffused(goals):
            entry = json.dumps(list(goals.items())).encode()
            self._log(store, journal, "diffused", entry, time.time())

    # The run as a whole

    def repair(self, store: Store) -> list[str]:
        """Check every record, delete the damaged ones and return what they were part of."""
        self.shelf(store)
        self._damage.forget(self.key, *self.damage)  # A file may have been put back since.
        check(store, self.key)
        if not self._journal:
            self._damage.check(self.key, GRAPH)
        elif GRAPH in self.damage:
            self._journal.fold(store)
            self._changed = True
        delete_damaged_records(store, self.key)
        shelf = self._shelf = Shelf(store, self.key)
        shelf.drop([table for table in shelf.tables if named_table(table.version) in self.damage])
        self._mended |= self.damage
        return sorted(self.damage)

    def delete(self, store: Store) -> None:
        """Remove the run from the store. Changes that are queued behind this one are refused."""
        self._check_exists()
        store.delete_run(self.key)
        self._memory.forget(self)
        self._journal, self._deleted, self._mended = None, True, set(self.damage)

    def _check_exists(self) -> None:
        if self._deleted:
            raise NotFound(f"run {self.name!r} was deleted")

    def _content(self, journal: Journal) -> Graph | Steps:
        if (content := journal.ledger.epochs.snapshot()) is None:
            since = " since its graph was reset" if journal.ledger.counts.transitions else " yet"
            raise NotReady(f"run {self.name!r} has no transitions{since}; write some and flush")
        return content

    def _summarise(self) -> None:
        if not (self._changed and (journal := self._journal) and self._summary):
            return
        counts, epochs, latest = journal.ledger.counts, journal.ledger.epochs, self._summary.latest
        nodes, edges = self._size(journal)
        status = run_pb2.RunStatus(
            transitions=counts.transitions,
            episodes=counts.episodes,
            goals=counts.goals,
            rewarded_transitions=counts.rewarded_transitions,
            epoch=epochs.current,
            nodes=nodes,
            edges=edges,
            table_version=latest.version if latest else 0,
            written_at=counts.written_at,
            profile=run_pb2.RewardProfile(**vars(journal.ledger.profile)),
            mid_episode=counts.mid_episode,
        )
        in_epoch = epochs.tallies[epochs.current].transitions
        sizes = journal.graph_bytes, journal.entries, journal.weight
        self._summary, self._changed = Summary(status, latest, in_epoch, *sizes), False

    def _size(self, journal: Journal) -> tuple[int, int]:
        if journal.spec.window and self._summary and (latest := self._summary.latest):
            return latest.nodes, latest.edges
        return journal.ledger.epochs.size(journal.ledger.epochs.current)

    def _claim(self, journal: Journal, steps: Steps) -> int:
        """Make room in memory for some steps, and return how much."""
        growth, budget = journal.growth(steps), self._memory.budget
        if journal.weight + growth > budget and journal.weigh() + growth > budget:
            remedy = "Diffuse and reset its graph, use a shorter window, or raise --memory-mb"
            raise self._memory.refusal(self.name, journal.weight + growth, remedy)
        self._memory.hold(self, journal.weight + growth)
        return growth

    def _check_size(self, journal: Journal, steps: Steps) -> None:
        spec, epochs = journal.spec, journal.ledger.epochs
        if spec.window:
            return
        most_nodes = MAX_NODE_BYTES // spec.observations.low.nbytes
        limits = min(self._settings.max_nodes, most_nodes), self._settings.max_edges
        held = epochs.size()
        if (
            held[0] + len(steps.observations) <= limits[0]
            and held[1] + len(steps.rewards) <= limits[1]
        ):
            return
        growth = epochs.growth(steps)
        for what, old, new, limit in zip(("nodes", "edges"), held, growth, limits, strict=True):
            if new and old + new > limit:
                raise LimitExceeded(
                    f"this batch would bring run {self.name!r} to {old + new} {what}; the limit "
                    f'is {limit}. Diffuse and reset its graph, or use nodes="landmarks"'
                )

    def _log(self, store: Store, journal: Journal, kind: str, data: bytes, now: float) -> None:
        journal.record(store, kind, data, now)
        self._changed = True
        if not journal.entries:  # It has just made a checkpoint.
            self._mended.add(GRAPH)
            kept = self._settings.kept_episodes
            if (old := journal.ledger.counts.episodes - kept) > 0:
                store.episodes.thin(self.key, old, kept // 10)

    def _drop(self, shelf: Shelf, tables: list[KeptTable]) -> None:
        shelf.drop(tables)
        self._mended.update(named_table(table.version) for table in tables)
