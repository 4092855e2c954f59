"""Time status calls under 64 writers over 16 runs, with and without a million-node diffusion.

Each time is the 99th percentile of single calls. The aim is that diffusions, asked for and
fetched back to back, make it at most 5 times as long: 0.2x in the table.
"""

import itertools
import multiprocessing
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from gymnasium import spaces

import davf
from benchmarks import graphs
from benchmarks.timing import Benchmark, Row, Timing
from davf.transport.private import ServerProcess

RUNS = 16
WRITERS = 64
PACES = {"500 steps/s each": 0.2, "flat out": 0.0}
"""The seconds that each writer allows for an episode, which it flushes."""
_EPISODE_STEPS = 100
_STATES = 10_000
_WRITER_PROCESSES = 2
_LEAD_SECONDS = 1.0


@dataclass(frozen=True)
class Phase:
    """What was seen while the writers wrote."""

    latencies: list[float]
    acknowledged: int
    stored: int
    diffusions: int

    @property
    def timing(self) -> Timing:
        """The 99th percentile, where a median usually stands."""
        times = self.latencies
        return Timing(float(np.percentile(times, 99)), min(times), max(times), len(times))


class Load:
    """The runs, and the processes that write to them and ask for diffusions."""

    def __init__(self, client: davf.Client, processes: ProcessPoolExecutor, side: int) -> None:
        self._processes = processes
        self._large = graphs.create_run(client, "large", graphs.grid(graphs.open_cells(side)))
        self._runs = [
            client.create_run(f"run-{number}", spaces.Discrete(_STATES), spaces.Discrete(4))
            for number in range(RUNS)
        ]

    def phase(self, seconds: float, pace: float, method: str | None) -> Phase:
        """Call for statuses for some seconds, beside the writers and a method's diffusions."""
        before, end = self._stored(), time.time() + _LEAD_SECONDS + seconds
        share = self._runs * (WRITERS // RUNS // _WRITER_PROCESSES)
        writing = [
            self._processes.submit(_write_all, share, pace, end) for _ in range(_WRITER_PROCESSES)
        ]
        diffusing = self._processes.submit(_diffuse, self._large, method, end)
        time.sleep(_LEAD_SECONDS)
        latencies = list(self._probe(end))
        acknowledged = sum(each.result() for each in writing)
        return Phase(latencies, acknowledged, self._stored() - before, diffusing.result())

    def _probe(self, end: float) -> Iterator[float]:
        for run in itertools.cycle([*self._runs, self._large]):
            start = time.perf_counter()
            run.status()
            yield time.perf_counter() - start
            if time.time() > end:
                return
            time.sleep(0.002)

    def _stored(self) -> int:
        return sum(run.status().transitions for run in self._runs)


def processes() -> ProcessPoolExecutor:
    """Return the pool that a `Load` needs."""
    return ProcessPoolExecutor(_WRITER_PROCESSES + 1, multiprocessing.get_context("spawn"))


def _write_all(runs: Sequence[davf.Run], pace: float, end: float) -> int:
    with runs[0].client, ThreadPoolExecutor(len(runs)) as threads:
        return sum(threads.map(partial(_write, pace=pace, end=end), runs))


def _write(run: davf.Run, pace: float, end: float) -> int:
    rng, steps = np.random.default_rng(), 0
    time.sleep(rng.uniform(0, pace))
    with run.writer() as writer:
        while (start := time.time()) < end or not steps:
            actions = rng.integers(4, size=_EPISODE_STEPS)
            moves = np.append(rng.integers(_STATES), np.array([-100, 1, 100, -1])[actions])
            writer.add_episode(moves.cumsum() % _STATES, actions, np.zeros(_EPISODE_STEPS), False)
            writer.flush()
            steps += _EPISODE_STEPS
            time.sleep(max(0, start + pace - time.time()))
    return steps


def _diffuse(run: davf.Run, method: str | None, end: float) -> int:
    count = 0
    with run.client:
        while method and (time.time() < end or not count):
            run.diffuse(method=method, seed=time.time_ns() % 2**32)  # A new seed starts cold.
            count += 1
    return count


def main() -> None:
    """Measure each pace alone, and under each method."""
    bench = Benchmark.from_command_line("load", __doc__)
    side, seconds = (100, 1.0) if bench.quick else (1000, 8.0)
    with (
        ServerProcess("--temporary", "--only=grpc") as server,
        davf.connect(server.address, timeout=120) as client,
        processes() as pool,
    ):
        load = Load(client, pool, side)
        load.phase(0, 0.2, "gcn")  # Starts the processes, and loads torch.
        for name, pace in PACES.items():
            alone = None
            for method in ("bellman", "gcn"):
                if not bench.wants(case := f"status p99, writers {name}, {method} on {side**2:,}"):
                    continue
                alone = alone or load.phase(seconds, pace, None)
                busy = load.phase(seconds, pace, method)
                if any(each.stored != each.acknowledged for each in (alone, busy)):
                    raise SystemExit("what was stored is not what was acknowledged")
                rates = [
                    f"{each.stored / (seconds + _LEAD_SECONDS):,.0f}" for each in (busy, alone)
                ]
                note = (
                    f"{busy.diffusions} diffusions; slowest call {busy.timing.slowest:.3f} s; "
                    f"{rates[0]} steps/s, against {rates[1]} alone; none lost"
                )
                bench.record(case, Row(busy.timing, {"writers alone": alone.timing}, 0.2, note))
    print(bench.table())


if __name__ == "__main__":
    main()
