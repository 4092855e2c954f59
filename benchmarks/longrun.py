"""Show that disk, memory and restart time follow a run's graph, and not its length.

A run takes random walks of 50 steps and is diffused every 20,000, under default settings. At 1 and
at 10 million transitions the server is killed and started again. Disk is the data folder as the
kill left it, and memory is the peak of the server's own process since it last started.
"""

import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from gymnasium import spaces

import davf
from benchmarks.timing import Benchmark, Row, Timing
from davf.arrays import AnyArray
from davf.transport.private import ServerProcess
from davf.v1 import run_pb2

_SIDE = 100
_EPISODE_STEPS = 50
_EPISODES_PER_TABLE = 400
_MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
KINDS: dict[str, spaces.Space[AnyArray]] = {
    "exact, 10,000 states": spaces.MultiDiscrete([_SIDE, _SIDE]),
    "landmarks, 2 floats": spaces.Box(0, _SIDE, (2,)),
}


@dataclass(frozen=True)
class Footprint:
    """What a run of some length costs."""

    status: davf.Status
    tables: int
    episode_records: int
    disk_bytes: int
    memory_bytes: int
    restart_seconds: float


def footprints(
    space: spaces.Space[AnyArray], lengths: Sequence[int], *settings: str
) -> Iterator[Footprint]:
    """Feed one run, and yield its footprint as it reaches each length."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory(prefix="davf-longrun-") as folder:
        flags = f"--data-dir={folder}", "--only=grpc", *settings
        for length in lengths:
            with ServerProcess(*flags) as server, davf.connect(server.address) as client:
                _feed(
                    client.create_run("long", space, spaces.Discrete(4), exist_ok=True), length, rng
                )
                report = Path(f"/proc/{server.process.pid}/status").read_text()
                memory = int(report.split("VmHWM:")[1].split()[0]) << 10
                server.process.kill()
            disk, start = (
                sum(f.stat().st_size for f in Path(folder).rglob("*")),
                time.perf_counter(),
            )
            with ServerProcess(*flags) as server, davf.connect(server.address) as client:
                run = client.get_run("long")
                run.writers()  # This loads it.
                seconds = time.perf_counter() - start
                kept = len(run.diffusions(kept_only=True)), len(run.episodes())
            yield Footprint(run.last_status, *kept, disk, memory, seconds)


def _feed(run: davf.Run, length: int, rng: np.random.Generator) -> None:
    shape = _EPISODES_PER_TABLE, _EPISODE_STEPS
    pieces = [run_pb2.Piece(steps=_EPISODE_STEPS, ending=run_pb2.ENDING_TRUNCATED)] * shape[0]
    with run.writer() as writer:
        while run.status().transitions < length:
            actions = rng.integers(4, size=shape)
            starts = rng.uniform(0, _SIDE, (shape[0], 1, 2)).astype(run.observations.dtype)
            places = np.concatenate([starts, _MOVES[actions]], axis=1).cumsum(axis=1) % _SIDE
            writer.add_batch(places, actions, 1.0 * (places[:, 1:] < 3).all(axis=2), pieces)
            writer.flush()
            run.diffuse()


def main() -> None:
    """Measure each kind of run at both lengths. The time in the table is that of a restart."""
    bench = Benchmark.from_command_line("longrun", __doc__)
    lengths = (10**5, 10**6) if bench.quick else (10**6, 10**7)
    for kind, space in KINDS.items():
        cases = [f"restart, {kind}, {length:,} transitions" for length in lengths]
        if not any(map(bench.wants, cases)):
            continue
        for case, found in zip(cases, footprints(space, lengths), strict=True):
            note = (
                f"disk {found.disk_bytes >> 20} MiB, memory {found.memory_bytes >> 20} MiB; "
                f"{found.status.edges:,} edges; "
                f"{found.tables} of {found.status.table_version} tables kept, and "
                f"{found.episode_records:,} of {found.status.episodes:,} episodes"
            )
            bench.record(case, Row(Timing.of([found.restart_seconds]), note=note))
    print(bench.table())


if __name__ == "__main__":
    main()
