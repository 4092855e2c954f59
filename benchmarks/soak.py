"""Kill the server at random moments under several writers, and check that each step counts once.

Nothing restarts or prompts the writers. Half of them feed an exact run, where each walks a ring
of states of its own, so that the count of every edge is known; the rest feed a landmarks run.
"""

import argparse
import multiprocessing
import random
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from ctypes import c_bool, c_int64
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from gymnasium import spaces

import davf
from davf.transport.private import ServerProcess

RING = 10_000
EPISODE_STEPS = 250
_PATIENCE_SECONDS = 240


@dataclass(frozen=True)
class Tally:
    """What a soak saw. All but the first two should be 0."""

    acknowledged: int
    stored: int
    failed_writers: int
    setbacks: int
    """Restarts after which a run lacked steps or a table that had been acknowledged."""
    miscounted_edges: int

    @property
    def passed(self) -> bool:
        """Whether each step counts once."""
        faults = self.failed_writers + self.setbacks + self.miscounted_edges
        return self.acknowledged == self.stored and not faults


def soak(data_dir: Path, kills: int, writers: int = 4, seed: int = 0) -> Tally:
    """Run the soak on an empty data folder."""
    rng, context = random.Random(seed), multiprocessing.get_context("spawn")
    flags = [f"--data-dir={data_dir}", "--only=grpc"]
    with ExitStack() as stack:
        server = stack.enter_context(ServerProcess(*flags))
        flags.append(f"--port={server.address.rpartition(':')[2]}")
        client = stack.enter_context(davf.connect(server.address, timeout=_PATIENCE_SECONDS))
        states = spaces.Discrete(writers * RING)
        runs = [
            client.create_run("exact", states, spaces.Discrete(1)),
            client.create_run("landmarks", states, spaces.Discrete(1), nodes="landmarks"),
        ]
        stop = context.RawValue(c_bool)
        acknowledged = [context.RawValue(c_int64) for _ in range(writers)]
        processes = [
            context.Process(target=_write, args=(runs[number % 2], number, count, stop))
            for number, count in enumerate(acknowledged)
        ]
        for process in processes:
            process.start()
            stack.callback(process.kill)

        setbacks = 0
        for _ in range(kills):
            _await_progress(acknowledged)
            for run in runs:
                run.start_diffusion()
            time.sleep(rng.uniform(0, 1.5))
            versions = [run.status().table_version for run in runs]
            server.process.kill()
            server.process.wait()
            owed = [sum(count.value for count in acknowledged[first::2]) for first in (0, 1)]
            server = stack.enter_context(ServerProcess(*flags))
            for run, steps, version in zip(runs, owed, versions, strict=True):
                status = _status_once_back(run)
                setbacks += status.transitions < steps or status.table_version < version

        stop.value = True
        for process in processes:
            process.join(_PATIENCE_SECONDS)
        totals = [count.value for count in acknowledged]
        return Tally(
            acknowledged=sum(totals),
            stored=sum(run.status().transitions for run in runs),
            failed_writers=sum(process.exitcode != 0 for process in processes),
            setbacks=setbacks,
            miscounted_edges=_miscounted_edges(runs[0].graph(), totals),
        )


def _write(run: davf.Run, number: int, acknowledged: c_int64, stop: c_bool) -> None:
    """Walk a ring, flushing at random so that kills meet batches in rows and in files."""
    rng, steps = random.Random(number), 0
    with run.writer(timeout=_PATIENCE_SECONDS) as writer:
        while not stop.value:
            for _ in range(rng.choice([1, 7, 300, 5000, 60_000])):
                if steps % EPISODE_STEPS == 0:
                    writer.reset(number * RING + steps % RING)
                steps += 1
                ended = steps % EPISODE_STEPS == 0
                writer.step(0, float(ended), number * RING + steps % RING, ended, False)
            writer.flush()
            acknowledged.value = steps


def _await_progress(acknowledged: Sequence[c_int64]) -> None:
    before, deadline = [count.value for count in acknowledged], time.monotonic() + _PATIENCE_SECONDS
    while any(count.value == old for count, old in zip(acknowledged, before, strict=True)):
        if time.monotonic() > deadline:
            raise TimeoutError("a writer did not carry on")
        time.sleep(0.02)


def _status_once_back(run: davf.Run) -> davf.Status:
    run.client.healthy()  # This call may meet the connection to the server that was killed.
    return run.status()


def _miscounted_edges(graph: davf.Graph, totals: Sequence[int]) -> int:
    expected = np.zeros((len(totals), RING))
    for number in range(0, len(totals), 2):
        laps, rest = divmod(totals[number], RING)
        expected[number] = laps + (np.arange(RING) < rest)
    counted = np.bincount(graph.nodes[graph.tails, 0], graph.counts, expected.size)
    return int((counted != expected.ravel()).sum())


def main() -> None:
    """Soak a new store, and fail unless it passes."""
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--writers", type=int, default=4, choices=range(2, 65), metavar="2..64")
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory(prefix="davf-soak-") as folder:
        tally = soak(Path(folder), **vars(parser.parse_args()))
    print(tally)
    raise SystemExit(not tally.passed)


if __name__ == "__main__":
    main()
