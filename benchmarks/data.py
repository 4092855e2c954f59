"""Time `davf import`, checked and durable, beside Arrow merely reading the same file."""

import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import davf
from benchmarks.timing import Benchmark, Row, measure

EPISODE_STEPS = 200
BLOCK_ROWS = 200_000
SIDE = 300

# Runs the command, then reports its own peak memory, apart from the server's.
COMMAND = """
import sys, davf.cli
status = davf.cli.main()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
sys.exit(status)
"""


def walks(rows: int, floats: bool) -> Iterator[pa.Table]:
    """Yield random walks on a torus: over its cells, or through four dimensions of floats."""
    random = np.random.default_rng(0)
    moves = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
    for first in range(0, rows, BLOCK_ROWS):
        count = min(BLOCK_ROWS, rows - first)
        shape = (count // EPISODE_STEPS, EPISODE_STEPS + 1)
        actions = random.integers(4, size=shape)
        steps = random.normal(size=(*shape, 4)) if floats else moves[actions]
        states = (steps.cumsum(axis=1) + random.integers(SIDE, size=(shape[0], 1, 1))) % SIDE
        states = states.astype(np.float32) if floats else states
        numbers = first + np.arange(count)
        columns = {"episode": numbers // EPISODE_STEPS, "action": actions[:, 1:].ravel()}
        for axis in range(states.shape[2]):
            columns[f"obs_{axis}"] = states[:, :-1, axis].ravel()
            columns[f"next_obs_{axis}"] = states[:, 1:, axis].ravel()
        columns["reward"] = (columns["next_obs_0"] < 1).astype(float)
        columns["terminated"] = np.zeros(count, bool)
        columns["truncated"] = numbers % EPISODE_STEPS == EPISODE_STEPS - 1
        yield pa.table(columns)


def write(path: Path, blocks: Iterator[pa.Table]) -> None:
    """Write a log a block at a time."""
    first = next(blocks)
    kind = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    with kind(str(path), first.schema) as writer:
        writer.write_table(first)
        for block in blocks:
            writer.write_table(block)


def read_only(path: Path) -> None:
    """Decode the file in bounded memory, and throw the rows away."""
    csv = path.suffix == ".csv"
    for _ in pyarrow.csv.open_csv(path) if csv else pa.parquet.ParquetFile(path).iter_batches():
        pass


def time_import(client: davf.Client, path: Path, rows: int) -> Row:
    """Import a log into a new run through the command, start-up included."""
    name, peaks = uuid.uuid4().hex, []

    def command() -> None:
        arguments = ["import", name, str(path), "--address", client.address]
        output = subprocess.check_output([sys.executable, "-c", COMMAND, *arguments])
        peaks.append(int(output.split()[-1]) >> 10)

    ours = measure(command, repeats=1)
    run = client.get_run(name)
    if run.last_status.transitions != rows:
        raise SystemExit(f"{run.last_status.transitions} of {rows} rows were stored")
    run.delete()
    note = (
        f"{rows / ours.median:,.0f} rows/s from {path.stat().st_size / 2**20:,.0f} MiB; "
        f"the command peaked at {peaks[0]} MiB"
    )
    return Row(
        ours, {"Arrow, reading only": measure(partial(read_only, path), repeats=1)}, note=note
    )


def main() -> None:
    """Measure each case that is wanted."""
    bench = Benchmark.from_command_line("data", __doc__)
    small, large = (10_000, 100_000) if bench.quick else (10**6, 10**7)
    cases = [(rows, False, "csv") for rows in (1000, small, large)] + [(large, False, "parquet")]
    cases += [(small, True, "csv"), (small, True, "parquet")]
    with davf.connect() as client, tempfile.TemporaryDirectory() as folder:
        for rows, floats, form in cases:
            if bench.wants(
                case := f"import {rows:,} rows of {'floats' if floats else 'a grid'}, {form}"
            ):
                path = Path(folder, f"log.{form}")
                write(path, walks(rows, floats))
                bench.record(case, time_import(client, path, rows))
    print(bench.table())


if __name__ == "__main__":
    main()
