"""Time an agent's inner loop: refreshing a small table, and reading values from one."""

from functools import partial

import gymnasium
import numpy as np
from gymnasium import spaces

import davf
from benchmarks import graphs
from benchmarks.peers.bare_server import bare_server
from benchmarks.timing import Benchmark
from davf.v1 import service_pb2


def main() -> None:
    bench = Benchmark.from_command_line("tables", __doc__)
    with davf.connect() as client:
        _refresh(bench, client)
        _one_state(bench, client)
        for label, spacing in (("dense", 1), ("scattered", 1_000_003)):
            _many_states(bench, client, label, spacing)
        _floats(bench, client)
    print(bench.table())


def _refresh(bench: Benchmark, client: davf.Client) -> None:
    if not bench.wants(case := "flush, diffuse and fetch, 1,024 nodes"):
        return
    graph = graphs.grid(graphs.open_cells(32))
    run = graphs.create_run(client, "refresh", graph)
    [episode] = graphs.episodes(graph, 1, 50)
    with run.writer() as writer, bare_server() as address, davf.connect(address) as bare:

        def refresh() -> None:
            writer.add_episode(*episode)
            writer.flush()
            run.diffuse()

        empty = partial(bare.connection.call, "GetRun", service_pb2.GetRunRequest())
        refresh(), empty()
        bench.compare(case, refresh, {"one empty gRPC call": empty}, target=1 / 15, calls=200)


def _one_state(bench: Benchmark, client: davf.Client) -> None:
    if not bench.wants(case := "`table.values`, one discrete state"):
        return
    table = graphs.create_run(client, "one", graphs.grid(graphs.open_cells(8))).diffuse()
    lake = gymnasium.make("FrozenLake8x8-v1")
    lake.reset(seed=0)
    peers = {"one FrozenLake step": lambda: lake.step(0)}
    bench.compare(case, lambda: table.values([17]), peers, target=2, calls=20_000)


def _many_states(bench: Benchmark, client: davf.Client, label: str, spacing: int) -> None:
    count = 10_000 if bench.quick else 1_000_000
    if not bench.wants(case := f"`table.values`, {count:,} {label} discrete states"):
        return
    states = np.arange(count) * spacing
    run = client.create_run(label, spaces.Discrete(count * spacing), spaces.Discrete(1))
    with run.writer() as writer:
        writer.add_episode(states, np.zeros(count - 1, int), np.arange(1, count) == count - 1)
    table, asked = run.diffuse(), np.random.default_rng(0).permutation(states)
    table.values(asked)
    peers = {"numpy.searchsorted": lambda: np.searchsorted(states, asked)}
    bench.compare(case, lambda: table.values(asked), peers, target=0.5)


def _floats(bench: Benchmark, client: davf.Client) -> None:
    walk = np.random.default_rng(0).normal(size=(20_001, 17)).cumsum(axis=0)
    run = client.create_run("floats", spaces.Box(-np.inf, np.inf, (17,)), spaces.Discrete(1))
    with run.writer() as writer:
        writer.add_episode(walk, np.zeros(20_000, int), np.arange(20_000) == 19_999)
    table = run.diffuse()
    for label, asked, calls in (("one state", walk[7], 2000), ("20,001 states", walk, 1)):
        if bench.wants(case := f"`table.values` on landmarks, {label} of 17 floats"):
            table.values(asked)
            bench.compare(case, partial(table.values, asked), calls=calls)


if __name__ == "__main__":
    main()
