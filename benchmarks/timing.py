"""The harness that every benchmark shares: time contenders side by side, keep and print results.

def main() -> None:
    bench = Benchmark.from_command_line("sorting", __doc__)
    for size in (1000,) if bench.quick else (1000, 10**6):
        if bench.wants(case := f"sort {size:,}"):
            data = ...
            bench.compare(case, ours=lambda: ..., peers={"NumPy": lambda: ...}, target=2)
    print(bench.table())
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

Work = Callable[[], object]

RESULTS = Path("results/benchmarks")


@dataclass(frozen=True)
class Timing:
    """Seconds for one call of some work."""

    median: float
    fastest: float
    slowest: float
    repeats: int
    peak_bytes: int = 0
    """The most that the work added to the memory of this process and its children."""
    unfinished: bool = False
    """Whether it was stopped early, which makes the time a lower bound."""

    @classmethod
    def of(cls, times: list[float], peak_bytes: int = 0, unfinished: bool = False) -> "Timing":
        """Summarise the seconds that each repeat took."""
        spread = min(times), max(times), len(times)
        return cls(statistics.median(times), *spread, peak_bytes, unfinished)


@dataclass(frozen=True)
class Row:
    """One case: our timing, each peer's, and how many times faster than the best we aim to be."""

    ours: Timing
    peers: dict[str, Timing] = field(default_factory=dict)
    target: float | None = None
    note: str = ""

    @property
    def speedup(self) -> float | None:
        """The fastest peer's time over ours."""
        times = [peer.median for peer in self.peers.values()]
        return min(times) / self.ours.median if times else None


class Unfinished(Exception):
    """Raised by work that has used up its allowance of time."""


def measure(
    work: Work,
    *,
    repeats: int = 5,
    budget: float = 5.0,
    calls: int = 1,
    before: Work | None = None,
    clock: Callable[[], float] = time.perf_counter,
) -> Timing:
    """Time `work` up to `repeats` times, but start no repeat after `budget` seconds.

    Each repeat is the mean of `calls` calls, and follows an untimed call of `before`. Nothing is
    warmed up here: call the work once first if it compiles or caches.
    """
    times: list[float] = []
    peak, unfinished = 0, False
    while len(times) < repeats and sum(times) * calls < budget and not unfinished:
        if before:
            before()
        resident = _reset_peaks()
        start = clock()
        try:
            for _ in range(calls):
                work()
        except Unfinished:
            unfinished = True
        times.append((clock() - start) / calls)
        peak = max(peak, sum(max(0, _peak(pid) - held) for pid, held in resident.items()))
    return Timing.of(times, peak, unfinished)


class Benchmark:
    """The rows of one benchmark, saved as each is measured, so that a run can be resumed."""

    def __init__(self, name: str, *, quick: bool = False, fresh: bool = False, only: str = ""):
        self.quick = quick
        self.rows: dict[str, Row] = {}
        self._only = only
        self._path = RESULTS / f"{name}{'-quick' if quick else ''}.json"
        if self._path.exists() and not fresh:
            for case, row in json.loads(self._path.read_text()).items():
                peers = {peer: Timing(**timing) for peer, timing in row["peers"].items()}
                self.rows[case] = Row(Timing(**row["ours"]), peers, row["target"], row["note"])

    @classmethod
    def from_command_line(cls, name: str, description: str | None) -> "Benchmark":
        """Read `--quick`, `--fresh` and `--only`."""
        parser = argparse.ArgumentParser(f"python -m benchmarks.{name}", description=description)
        parser.add_argument("--quick", action="store_true", help="use small inputs")
        parser.add_argument("--fresh", action="store_true", help="forget earlier results")
        parser.add_argument(
            "--only", default="", help="measure (again) cases with this in the name"
        )
        return cls(name, **vars(parser.parse_args()))

    def wants(self, case: str) -> bool:
        """Return whether a case is still to be measured. Ask before building its input."""
        return self._only in case if self._only else case not in self.rows

    def compare(
        self,
        case: str,
        ours: Work,
        peers: Mapping[str, Work] | None = None,
        *,
        target: float | None = None,
        note: str = "",
        repeats: int = 5,
        calls: int = 1,
    ) -> None:
        """Measure our work and each peer's in the same way, and record them."""
        timings = [
            measure(work, repeats=repeats, calls=calls) for work in (ours, *(peers or {}).values())
        ]
        self.record(
            case, Row(timings[0], dict(zip(peers or {}, timings[1:], strict=True)), target, note)
        )

    def record(self, case: str, row: Row) -> None:
        """Keep a row, and show it."""
        self.rows[case] = row
        self._path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_suffix(".draft")
        draft.write_text(json.dumps({name: asdict(r) for name, r in self.rows.items()}, indent=1))
        draft.replace(self._path)
        print(_line(case, row), flush=True)

    def table(self) -> str:
        """Return every row as Markdown."""
        header = "\n| Case | davf | Peers | Against the fastest | Target | Note |\n" + "| --- " * 6
        return "\n".join([header + "|", *(_line(case, row) for case, row in self.rows.items())])


def _line(case: str, row: Row) -> str:
    peers = "; ".join(f"{name} {_describe(timing)}" for name, timing in row.peers.items())
    speedup = target = ""
    if row.speedup is not None:
        fastest = min(row.peers.values(), key=lambda timing: timing.median)
        speedup = f"{'≥ ' * fastest.unfinished}{row.speedup:.3g}x"
        if row.target is not None:
            target = f"{row.target:.3g}x, {'met' if row.speedup >= row.target else 'missed'}"
    return f"| {case} | {_describe(row.ours)} | {peers} | {speedup} | {target} | {row.note} |"


def _describe(timing: Timing) -> str:
    units = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
    size, unit = next((pair for pair in units if timing.median >= pair[0]), units[-1])
    memory = f", {timing.peak_bytes / 2**20:,.0f} MiB" if timing.peak_bytes >= 2**20 else ""
    return f"{'> ' * timing.unfinished}{timing.median / size:.3g} {unit}{memory}"


def _reset_peaks() -> dict[int, int]:
    """Restart Linux's high-water marks for this process and its children; return their sizes."""
    pids = [os.getpid(), *(child.pid for child in psutil.Process().children(recursive=True))]
    resident = {}
    for pid in pids:
        try:
            Path(f"/proc/{pid}/clear_refs").write_text("5")
        except OSError:  # It has ended, or this is not Linux.
            continue
        resident[pid] = _peak(pid)
    return resident


def _peak(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    except (OSError, IndexError):  # It has ended.
        return 0
