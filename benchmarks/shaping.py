"""Time shaping after the fact: `table.shape`, `davf shape`, and the replay buffer."""

import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from stable_baselines3.common.buffers import ReplayBuffer

import davf
from benchmarks.callers import command, from_node
from benchmarks.data import walks, write
from benchmarks.timing import Benchmark
from davf.arrays import AnyArray, pack
from davf.data.importing import import_log
from davf.sb3 import ShapedReplayBuffer
from davf.v1 import service_pb2 as pb

BATCH = 256


def transitions(log: pa.Table) -> list[AnyArray]:
    """Return a log's columns as `table.shape` takes them."""
    before, after = (
        np.column_stack([log[name] for name in log.column_names if name.startswith(prefix)])
        for prefix in ("obs_", "next_obs_")
    )
    return [before, np.array(log["reward"]), after, np.array(log["terminated"])]


def main() -> None:
    bench = Benchmark.from_command_line("shaping", __doc__)
    torch.set_num_threads(1)
    rows = 10_000 if bench.quick else 10**6
    with davf.connect() as client, tempfile.TemporaryDirectory() as folder:
        for floats, kind in ((False, "a grid"), (True, "4 floats")):
            log, path = pa.concat_tables(walks(rows, floats)), Path(folder, "log.parquet")
            write(path, iter([log]))
            import_log(client, kind, path)
            run = client.get_run(kind)
            table = run.diffuse(shaping=True)
            what = f"{kind}, {len(table):,} nodes"
            _arrays(bench, run, table, transitions(log), what)
            _files(bench, run, log, Path(folder), what)
            _buffers(bench, run, table, transitions(log), what)
    print(bench.table())


def _arrays(
    bench: Benchmark, run: davf.Run, table: davf.Table, columns: list[AnyArray], what: str
) -> None:
    for count, calls in ((BATCH, 50), (len(columns[0]), 1)):
        if bench.wants(case := f"`table.shape`, {count:,} transitions of {what}"):
            work = partial(table.shape, *(column[:count] for column in columns))
            bench.compare(case, work, repeats=3, calls=calls)
    # Another language asks for the potentials of both ends.
    ends = pack(np.concatenate([columns[0][:BATCH], columns[2][:BATCH]]))
    request = pb.EvaluateTableRequest(run=run.ref, observations=ends)
    case = f"`EvaluateTable`, {BATCH} transitions of {what}"
    from_node(bench, case, run, "EvaluateTable", request)


def _files(bench: Benchmark, run: davf.Run, log: pa.Table, folder: Path, what: str) -> None:
    for count, form in ((1000, "csv"), (len(log), "csv"), (len(log), "parquet")):
        if bench.wants(case := f"`davf shape`, {count:,} rows of {what}, {form}"):
            path, copy = folder / f"log.{form}", folder / f"shaped.{form}"
            write(path, iter([log.slice(0, count)]))
            bench.compare(case, partial(command, run, "shape", path, copy), repeats=1)


def _buffers(
    bench: Benchmark, run: davf.Run, table: davf.Table, columns: list[AnyArray], what: str
) -> None:
    cases = f"replay buffer: add a step of {what}", f"replay buffer: sample {BATCH} of {what}"
    if not any(map(bench.wants, cases)):
        return
    before, rewards, after, _ = (column[:10_000, None] for column in columns)
    cuts = (before[1:] != after[:-1]).any(axis=2)
    action, infos = np.zeros(1, int), [{"TimeLimit.truncated": True}]
    steps = [(before[i], after[i], action, rewards[i], cut, infos) for i, cut in enumerate(cuts)]

    def adder(buffer: ReplayBuffer) -> Any:
        stream = cycle(steps)
        buffer.add(*next(stream))  # This opens the run.
        return lambda: buffer.add(*next(stream))

    shared = 10**6, run.observation_space, run.action_space, "cpu"
    ours, plain = ShapedReplayBuffer(*shared, run=run, table=table), ReplayBuffer(*shared)
    peer = "Stable-Baselines3's own"
    bench.compare(cases[0], adder(ours), {peer: adder(plain)}, calls=len(steps) // 5)
    samples = [partial(buffer.sample, BATCH) for buffer in (ours, plain)]
    bench.compare(cases[1], samples[0], {peer: samples[1]}, calls=200)
    ours.close()


if __name__ == "__main__":
    main()
