"""A run's ledger in memory, with the checkpoint and the log that it can be rebuilt from."""

import json
import sqlite3
from collections.abc import Iterator

from davf.v1 import run_pb2
from davf_server.abstraction.regions import Survey
from davf_server.experience.kept import Kept
from davf_server.experience.steps import Steps
from davf_server.runs import checkpoint
from davf_server.runs.batch import decode
from davf_server.runs.ledger import Ledger
from davf_server.runs.memory import deep_size
from davf_server.runs.spec import Spec
from davf_server.store.damage import GRAPH
from davf_server.store.store import Store, Summary

# The log may outweigh the checkpoint a few times over before it is folded in. That bounds both
# the time to replay it and the share of writes that go to checkpoints.
_LOG_PER_CHECKPOINT = 8
_LEAST_LOG_BYTES = 8 << 20
_ENTRY_BYTES = 4096
"""What an entry weighs besides its data: even an empty one takes time to replay."""

_LEAST_GUESS = 64 << 20
_WRITER_BYTES = 512  # For a writer or an open episode.
_EXACT_STEP_BYTES, _STEP_BYTES = 160, 32


class Journal:
    """Each change to the ledger is followed by its `record`."""

    def __init__(self, run: int, spec: Spec) -> None:
        self.ledger, self.spec = Ledger(spec), spec
        self.landmarks: dict[int, Kept] = {}
        """For each limit on their number."""
        self.survey: Survey | None = None
        """What a goal environment's last routes were planned on."""
        self.graph_bytes = self.entries = self.weight = 0
        """As in a `Summary`."""
        self._run = run
        self._checkpoint_bytes = self._weighed = 0
        self._replayed = False

    @classmethod
    def load(cls, store: Store, run: int, spec: Spec, summary: Summary | None) -> "Journal":
        """Rebuild a run from its checkpoint and its log, which must be all that `summary` says."""
        journal = cls(run, spec)
        try:
            journal._replay(store)
        except (MemoryError, OSError, sqlite3.Error):
            raise
        except Exception:  # Whatever trips on a run's records stops that run alone.
            raise store.damage.note(run, GRAPH) from None
        if summary and not summary.describes(journal.graph_bytes, journal.entries):
            raise store.damage.note(run, GRAPH)
        journal.weigh()
        return journal

    def weigh(self) -> int:
        """Measure the `weight`, and return it."""
        ledger, layout = self.ledger, self.spec.observations
        arrays = deep_size([ledger.epochs, ledger.trail, self.landmarks, layout.low, layout.high])
        self._weighed = self.weight = arrays + _WRITER_BYTES * ledger.writers_and_open_episodes
        return self.weight

    def growth(self, steps: Steps) -> int:
        """Return the most that some steps add to the weight, in the graph and in the trail."""
        per_step = _STEP_BYTES if self.spec.window else _EXACT_STEP_BYTES
        rows = 2 * (steps.observations.nbytes + steps.actions.nbytes)
        return rows + per_step * len(steps.rewards) + _WRITER_BYTES * (len(steps.lengths) + 8)

    def grow(self, growth: int) -> None:
        """Add a guess to the weight. Measuring takes too long to do for each batch."""
        self.weight += growth
        if self.weight > 2 * self._weighed + _LEAST_GUESS:
            self.weigh()

    def record(self, store: Store, kind: str, data: bytes, now: float) -> None:
        """Make an entry that the ledger has applied durable, by itself or in a checkpoint."""
        self.graph_bytes, self.entries = self.graph_bytes + len(data), self.entries + 1
        log_bytes = self.graph_bytes - self._checkpoint_bytes + _ENTRY_BYTES * self.entries
        # A run that had to be loaded may soon have to be again, so its log is kept short.
        factor, self._replayed = 1 if self._replayed else _LOG_PER_CHECKPOINT, False
        if log_bytes <= max(_LEAST_LOG_BYTES, factor * self._checkpoint_bytes):
            store.append_log(self._run, kind, now, data)
        else:
            self.fold(store)

    def fold(self, store: Store) -> None:
        """Replace the checkpoint and the log with a new checkpoint."""
        parts = checkpoint.split(self.ledger.checkpoint())
        store.replace_checkpoint(self._run, parts)
        self.graph_bytes = self._checkpoint_bytes = sum(map(len, parts))
        self.entries = 0

    def _replay(self, store: Store) -> None:
        if arrays := checkpoint.join(self._counted(store.checkpoint(self._run))):
            self.ledger.restore(arrays)
        del arrays
        self._checkpoint_bytes, self._replayed = self.graph_bytes, True
        for kind, written_at, data in store.log(self._run):
            self.graph_bytes, self.entries = self.graph_bytes + len(data), self.entries + 1
            if kind == "batch":
                batch = run_pb2.Batch.FromString(data)
                self.ledger.add(batch, decode(batch, self.spec), written_at)
            elif kind == "reset":
                self.ledger.reset()
            else:
                self.ledger.mark_diffused(dict(json.loads(data)))

    def _counted(self, parts: Iterator[bytes]) -> Iterator[bytes]:
        for part in parts:
            self.graph_bytes += len(part)
            yield part
