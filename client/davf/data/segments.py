"""Works out which of a log's rows a run holds already.

An import stores a segment of its log under a writer whose id gives the segment's bounds, its
batches' size and a digest of the log up to the segment's end. The server applies each of a
writer's batches once and remembers how far the writer came, so the run's writers are a complete
record of its imports: nothing is kept beside the file, and nothing can fall out of step.
"""

import re
from dataclasses import dataclass

from davf.data.log import Log
from davf.run import Run

_PREFIX = "import-"
_WRITER = re.compile(_PREFIX + r"([0-9]+)-([0-9]+)-([1-9][0-9]*)-([0-9a-f]+)")
_BATCH_ROWS = 1 << 15
_BATCH_CELLS = 1 << 19


@dataclass(frozen=True)
class Segment:
    """The rows from `start` up to `stop`, of which the first `batches` batches are stored."""

    start: int
    stop: int
    batch_rows: int
    digest: str
    batches: int = 0

    @property
    def writer(self) -> str:
        """The id that the segment is stored under."""
        return f"{_PREFIX}{self.start}-{self.stop}-{self.batch_rows}-{self.digest}"

    @property
    def missing(self) -> int:
        """How many of its rows are not stored."""
        return max(0, self.stop - self.start - self.batches * self.batch_rows)


def plan(log: Log, run: Run | None) -> list[Segment]:
    """Cover the log with segments: those of earlier imports, then one for any rows after them."""
    length = len(log.spool)
    earlier = [segment for segment in _segments(run) if segment.stop <= length] if run else []
    digests = {stop: log.spool.digest(stop) for stop in {length, *(s.stop for s in earlier)}}
    by_stop = {s.stop: s for s in earlier if s.start < s.stop and s.digest == digests[s.stop]}
    if length not in by_stop:
        cells = 2 * log.observations.width + log.actions.width
        batch_rows = min(_BATCH_ROWS, max(1, _BATCH_CELLS // cells))
        by_stop[length] = Segment(max(by_stop, default=0), length, batch_rows, digests[length])
    segments = [by_stop[length]]
    while segments[-1].start in by_stop:
        segments.append(by_stop[segments[-1].start])
    return segments[::-1]


def _segments(run: Run) -> list[Segment]:
    return [
        Segment(int(found[1]), int(found[2]), int(found[3]), found[4], batches)
        for writer, batches in run.writers(_PREFIX).items()
        if (found := _WRITER.fullmatch(writer))
    ]
