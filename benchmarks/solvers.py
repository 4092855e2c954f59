"""The exact solvers through the client, beside QuantEcon, mdpsolver and SciPy.

davf's time is that of `run.diffuse()`: taking a snapshot, building the model, solving it, and
storing and fetching the table. A peer's is its solve alone. All are asked for the same accuracy,
except in the rows that say otherwise.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

import davf
from benchmarks import graphs, solver_peers
from benchmarks.timing import Benchmark, Row, Timing, measure
from davf.arrays import Floats
from davf.graph import Graph

_SEEDS = itertools.count(1)  # A new seed is a new series: no stored table, and no warm start.
_PATIENCE = 3  # A peer is stopped after this many times our own time,
_LEAST_CAP = 2.0  # or this many seconds if that is longer.


def rooms(states: int) -> Graph:
    """Return FourRooms with no noise."""
    return graphs.grid(graphs.four_rooms_cells(math.isqrt(states) + 3))


def noisy_rooms(states: int) -> Graph:
    """Return what five tries of each action, on average, show of FourRooms with 20% slip."""
    return graphs.resample(_slippery(states), tries=5)


def maze(states: int) -> Graph:
    """Return a maze with no noise."""
    return graphs.grid(graphs.maze_cells(math.isqrt(int(states * 1.91)) | 1, seed=7))


GRAPHS: dict[str, Callable[[int], Graph]] = {
    "rooms": rooms,
    "noisy rooms": noisy_rooms,
    "maze": maze,
    "random": lambda states: graphs.random_graph(states, seed=7),
    "noisy random": lambda states: graphs.random_graph(states, outcomes=2, seed=7),
}


def main() -> None:
    """Measure every case that has no result yet."""
    bench = Benchmark.from_command_line("solvers", __doc__)
    small, large = (1000, 10_000) if bench.quick else (100_000, 1_000_000)
    with davf.connect(timeout=600) as client:
        for states, kind in itertools.product((small, large), GRAPHS):
            _beside_peers(bench, client, kind, states)
    for method in ("bellman", "laplacian"):
        for edges in (small, large, 10 * large):
            _growth(bench, method, edges)
    print(bench.table())


def _beside_peers(bench: Benchmark, client: davf.Client, kind: str, states: int) -> None:
    bellman, laplacian, refresh = (
        f"{work}, {kind}, {states:,} states" for work in ("bellman", "laplacian", "refresh")
    )
    cases = [bellman, laplacian, *[refresh] * (kind == "noisy rooms")]
    if not any(map(bench.wants, cases)):
        return
    graph = GRAPHS[kind](states)
    with _served(client, graph) as run:
        if bench.wants(bellman):
            values = run.diffuse(method="bellman").values(graph.nodes[:, 0])
            bench.record(bellman, _race(_cold(run, "bellman"), values, graph, solver_peers.BELLMAN))
        if bench.wants(laplacian):
            for suffix, row in _walk_races(run, graph, kind):
                # The target is set for a million states.
                bench.record(
                    laplacian + suffix, row if states >= 10**6 else replace(row, target=None)
                )
        if refresh in cases and bench.wants(refresh):
            for suffix, row in _refreshes(run, states):
                bench.record(refresh + suffix, row)


def _walk_races(run: davf.Run, graph: Graph, kind: str) -> Iterator[tuple[str, Row]]:
    """Race at davf's accuracy, and again with the peers allowed to get tiny values wrong."""
    values = run.diffuse(method="laplacian").values(graph.nodes[:, 0])
    ours, symmetric = _cold(run, "laplacian"), kind in ("rooms", "maze")
    peers = solver_peers.krylov(values[values > 0].min(), symmetric)
    if "random" in kind:  # Its factors would fill the memory, and no value is tiny.
        yield "", _race(ours, values, graph, peers)
        return
    yield "", _race(ours, values, graph, peers | solver_peers.DIRECT)
    loose = solver_peers.krylov(1.0, symmetric)
    yield ", peers ignoring values below 1e-9", _race(ours, values, graph, loose)


def _race(
    ours: Timing, values: Floats, graph: Graph, peers: Mapping[str, solver_peers.Peer]
) -> Row:
    timings: dict[str, Timing] = {}
    notes: list[str] = []
    for name, peer in peers.items():
        cap = max(_LEAST_CAP, _PATIENCE * ours.median)
        timings[name], theirs = solver_peers.run(peer, graph, cap)
        if theirs is not None:
            notes.extend(_disagreements(name, values, theirs))
    return Row(ours, timings, target=2, note="; ".join(notes))


def _disagreements(name: str, ours: Floats, theirs: Floats) -> Iterator[str]:
    errors = np.abs(ours - theirs)
    if errors.max() > 1e-6:
        yield f"{name} differs by {errors.max():.1e}"
    if (lost := np.mean((errors > ours / 100)[ours > 0])) >= 0.01:
        yield f"{name} has {lost:.0%} of the values over 1% out"


def _refreshes(run: davf.Run, states: int) -> Iterator[tuple[str, Row]]:
    """Add 1% more data everywhere; then as much, but only in the tenth furthest from the goal."""
    truth = _slippery(states)
    far = truth.tails < len(truth.nodes) // 10

    def add_data(tries: Floats | float) -> None:
        graphs.send(run, graphs.resample(truth, tries, seed=next(_SEEDS)))

    for suffix, tries in (("", 0.05), (", new data far from the goal", 0.5 * far)):
        run.diffuse()
        warm = measure(run.diffuse, repeats=3, before=partial(add_data, tries))
        cold = measure(
            lambda: run.diffuse(seed=next(_SEEDS)), repeats=3, before=partial(add_data, tries)
        )
        yield suffix, Row(warm, {"cold": cold}, target=3, note="after 1% more data")


def _growth(bench: Benchmark, method: str, edges: int) -> None:
    if not bench.wants(case := f"growth, {method}, {edges:,} edges"):
        return
    # A server of its own, since a used worker holds freed memory that would hide the peak.
    with davf.connect(timeout=600) as client, _served(client, rooms(edges // 4)) as run:
        graphs.create_run(client, "warm-up", graphs.path(3)).diffuse()
        timing = _cold(run, method)
    each = f"{timing.median / edges * 1e9:.0f} ns, {timing.peak_bytes / edges:.0f} bytes"
    bench.record(case, Row(timing, note=f"{each} an edge"))


def _cold(run: davf.Run, method: str) -> Timing:
    return measure(lambda: run.diffuse(method=method, seed=next(_SEEDS)), repeats=3)


def _slippery(states: int) -> Graph:
    return graphs.grid(graphs.four_rooms_cells(math.isqrt(states) + 3), slip=0.2)


@contextmanager
def _served(client: davf.Client, graph: Graph) -> Iterator[davf.Run]:
    run = graphs.create_run(client, "solvers", graph, solver_peers.GAMMA)
    yield run
    run.delete()


if __name__ == "__main__":
    main()
