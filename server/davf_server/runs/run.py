"""One run: its ledger in memory, kept in step with the store."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from zlib_ng.zlib_ng import crc32

from davf.arrays import AnyArray
from davf.diffusion import Options
from davf.errors import DamagedData, LimitExceeded, NotFound, NotReady
from davf.records import RewardProfile
from davf.table import Table
from davf.v1 import run_pb2, table_pb2
from davf_server.experience.epochs import Snapshot
from davf_server.experience.steps import Steps
from davf_server.experience.trail import GLIMPSE, Recent
from davf_server.runs.batch import check_header, decode
from davf_server.runs.ledger import Ledger
from davf_server.runs.spec import Spec
from davf_server.settings import Settings
from davf_server.store import retention
from davf_server.store.retention import KeptTable
from davf_server.store.store import Store

MAX_NODE_BYTES = 4 << 30

# The log may outweigh the checkpoint a few times over before it is folded in. That bounds both
# the time to replay it and the share of writes that go to checkpoints.
_LOG_PER_CHECKPOINT = 8
_LEAST_LOG_BYTES = 8 << 20
_ENTRY_BYTES = 4096
"""What an entry weighs besides its data: even an empty one takes time to replay."""


@dataclass(frozen=True)
class View:
    """A run as of its last commit. Any thread may read it."""

    revision: int = 0
    """Rises with every batch and every reset."""
    status: run_pb2.RunStatus = field(default_factory=run_pb2.RunStatus)
    epoch_transitions: int = 0
    latest: table_pb2.TableInfo | None = None
    tables: tuple[KeptTable, ...] = ()


class Run:
    """The methods that take a store are changes: only the keeper's thread calls them."""

    _latest: table_pb2.TableInfo | None
    _tables: tuple[KeptTable, ...]
    _log_bytes: int

    def __init__(self, key: int, message: run_pb2.Run, spec: Spec, settings: Settings) -> None:
        self.key, self.message, self.spec = key, message, spec
        self.name, self.id = message.name, message.id
        self.view = View()
        self._settings = settings
        self._revision = 0
        self._landmarks: dict[int, AnyArray] = {}
        """For each limit on their number."""
        self._clear()

    def load(self, store: Store) -> None:
        """Rebuild the run from its checkpoint and its log."""
        self._clear()
        if checkpoint := store.checkpoint(self.key):
            self._ledger.restore(checkpoint)
        self._checkpoint_bytes = len(checkpoint)
        for kind, written_at, data in store.log(self.key):
            self._log_bytes += len(data) + _ENTRY_BYTES
            if kind == "batch":
                batch = run_pb2.Batch.FromString(data)
                self._ledger.add(batch, decode(batch, self.spec), written_at)
            elif kind == "reset":
                self._ledger.reset()
            else:
                self._ledger.mark_diffused(dict(json.loads(data)))
        self._diffusions = store.last_diffusion_number(self.key)
        self._tables = tuple(store.kept_tables(self.key))
        if self._tables:
            [(_, diffusion)] = store.diffusions(self.key, self._tables[-1].diffusion + 1, 1)
            self._latest = diffusion.table
        self.publish()

    def publish(self) -> None:
        """Replace the view."""
        counts, epochs = self._ledger.counts, self._ledger.epochs
        nodes, edges = self._size()
        status = run_pb2.RunStatus(
            transitions=counts.transitions,
            episodes=counts.episodes,
            goals=counts.goals,
            rewarded_transitions=counts.rewarded_transitions,
            epoch=epochs.current,
            nodes=nodes,
            edges=edges,
            table_version=self._latest.version if self._latest else 0,
            written_at=counts.written_at,
            mid_episode=counts.mid_episode,
            profile=run_pb2.RewardProfile(**vars(self._ledger.profile)),
        )
        in_epoch = epochs.tallies[epochs.current].transitions
        self.view = View(self._revision, status, in_epoch, self._latest, self._tables)

    def add(self, store: Store, batch: run_pb2.Batch) -> int:
        """Apply a batch, unless it is a repeat, and return its sequence number."""
        self._check_exists()
        check_header(batch)
        if self._ledger.is_repeat(batch):
            return batch.sequence
        steps = decode(batch, self.spec)
        self._ledger.check_order(batch)
        self._check_room(steps)
        store.disk.check_room(self.name)
        now = time.time()
        ended = self._ledger.add(batch, steps, now)
        self._revision += 1
        shared = batch.writer, *self._size(), now
        store.episodes.insert(self.key, ((*episode, *shared) for episode in ended))
        self._log(store, "batch", batch.SerializeToString(), now)
        return batch.sequence

    def reset(self, store: Store) -> int:
        """Open a new epoch, and return its number."""
        self._check_exists()
        self._ledger.reset()
        self._revision += 1
        self._log(store, "reset", b"", time.time())
        return self._ledger.epochs.current

    def snapshot(self, store: Store, options: Options) -> Snapshot:
        """Return the graph as it is now, with as much of the trail as the options need."""
        self._check_exists()
        epochs, transitions = self._ledger.epochs, self._ledger.counts.transitions
        if (content := epochs.snapshot()) is None:
            since = " since its graph was reset" if transitions else " yet"
            raise NotReady(f"run {self.name!r} has no transitions{since}; write some and flush")
        if (most := options.landmarks) not in self._landmarks:
            self._landmarks[most] = self._stored_landmarks(store)[:most]
        known, trail = (self._ledger.profile, self._landmarks[most]), None
        if options.travels or (options.shaping and not self.spec.window):
            trail = self._ledger.recent(None if options.travels else GLIMPSE)
        return Snapshot(content, *known, self._revision, transitions, epochs.visible(), trail)

    def trail(self, _: Store) -> tuple[Recent | None, RewardProfile, int]:
        """Return all that routes are made from: the trail, the profile and the count of steps."""
        self._check_exists()
        return self._ledger.recent(None), self._ledger.profile, self._ledger.counts.transitions

    def keep_landmarks(self, most: int, old: AnyArray, new: AnyArray | None) -> None:
        """Have later graphs start from `new`, unless another job was first to extend `old`."""
        if new is not None and self._landmarks[most] is old:
            self._landmarks[most] = new

    def sequences(self, _: Store, prefix: str) -> list[tuple[str, int]]:
        """Return the last sequence number of each writer whose id begins with `prefix`."""
        return [item for item in self._ledger.sequences.items() if item[0].startswith(prefix)]

    def record_failure(self, store: Store, diffusion: table_pb2.Diffusion) -> None:
        """Store a diffusion that made no table."""
        self._check_exists()
        self._record(store, diffusion, [])

    def record_table(
        self,
        store: Store,
        diffusion: table_pb2.Diffusion,
        header: table_pb2.Table,
        rows: list[bytes],
        goals: dict[int, int],
    ) -> None:
        """Number a table and store it. It uses up `goals`, so many of each epoch."""
        self._check_exists()
        store.disk.check_room(self.name)
        header.info.version = self._latest.version + 1 if self._latest else 1
        parts, self._latest = [header.SerializeToString(), *rows], header.info
        diffusion.table.CopyFrom(header.info)
        self._record(store, diffusion, parts)
        info, size, digest = header.info, sum(map(len, parts)), sum(map(crc32, rows))
        new = KeptTable(info.version, diffusion.series, size, self._diffusions, info.edges, digest)
        tables = (*self._tables, new)
        surplus = retention.surplus_tables(tables, self._settings.kept_tables_mb << 20)
        for table in surplus:
            store.delete_table(self.key, table)
        self._tables = tuple(table for table in tables if table not in surplus)
        if self._ledger.mark_diffused(goals):
            self._log(store, "diffused", json.dumps(list(goals.items())).encode(), time.time())

    def delete(self, store: Store) -> None:
        """Remove the run from the store. Changes that are queued behind this one are refused."""
        self._check_exists()
        store.delete_run(self.key)
        self._deleted = True

    def _clear(self) -> None:
        self._ledger = Ledger(self.spec)
        self._deleted = False
        self._log_bytes = self._checkpoint_bytes = self._diffusions = 0
        self._latest, self._tables = None, ()

    def _stored_landmarks(self, store: Store) -> AnyArray:
        """Return the latest table's, so that a restart does not renumber them."""
        if self.spec.nodes in ("landmarks", "images") and self._latest:
            with suppress(DamagedData):
                parts = store.table_parts(self.key, self._latest.version, 0, -1)
                return Table.from_parts(map(table_pb2.Table.FromString, parts)).nodes
        return np.empty(0)

    def _size(self) -> tuple[int, int]:
        if self.spec.window and self._latest:
            return self._latest.nodes, self._latest.edges
        return self._ledger.epochs.size(self._ledger.epochs.current)

    def _check_exists(self) -> None:
        if self._deleted:
            raise NotFound(f"run {self.name!r} was deleted")

    def _check_room(self, steps: Steps) -> None:
        if self.spec.window:
            return
        most_nodes = MAX_NODE_BYTES // self.spec.observations.low.nbytes
        limits = min(self._settings.max_nodes, most_nodes), self._settings.max_edges
        held = self._ledger.epochs.size()
        if (
            held[0] + len(steps.observations) <= limits[0]
            and held[1] + len(steps.rewards) <= limits[1]
        ):
            return
        growth = self._ledger.epochs.growth(steps)
        for what, old, new, limit in zip(("nodes", "edges"), held, growth, limits, strict=True):
            if new and old + new > limit:
                raise LimitExceeded(
                    f"this batch would bring run {self.name!r} to {old + new} {what}; the limit "
                    f'is {limit}. Diffuse and reset its graph, or use nodes="landmarks"'
                )

    def _record(self, store: Store, diffusion: table_pb2.Diffusion, parts: list[bytes]) -> None:
        self._diffusions += 1
        store.insert_diffusion(self.key, self._diffusions, diffusion, parts)
        store.delete_diffusions(self.key, self._diffusions - retention.KEPT_DIFFUSIONS)

    def _log(self, store: Store, kind: str, data: bytes, now: float) -> None:
        """Make an entry that the ledger has applied durable, by itself or in a checkpoint."""
        self._log_bytes += len(data) + _ENTRY_BYTES
        if self._log_bytes <= max(_LEAST_LOG_BYTES, _LOG_PER_CHECKPOINT * self._checkpoint_bytes):
            store.append_log(self.key, kind, now, data)
            return
        checkpoint = self._ledger.checkpoint()
        store.replace_checkpoint(self.key, checkpoint)
        self._log_bytes, self._checkpoint_bytes = 0, len(checkpoint)
        kept = self._settings.kept_episodes
        if (old := self._ledger.counts.episodes - kept) > 0:
            store.episodes.thin(self.key, old, kept // 10)
