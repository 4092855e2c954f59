"""Time the same features from Python, from Node, over REST and at the command line."""

import itertools
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx

import davf
from benchmarks import graphs
from benchmarks.callers import BIN, command, from_node, node, shell
from benchmarks.ingest import FLOATS, MOVES
from benchmarks.peers.bare_server import bare_server
from benchmarks.timing import Benchmark, Row, Work
from davf.transport.private import ServerProcess

SEEDS = itertools.count(1)  # The same seed would return the table that exists.


def main() -> None:
    bench = Benchmark.from_command_line("interfaces", __doc__)
    _starting(bench)
    with (
        ServerProcess("--temporary") as server,
        davf.connect(server.address) as client,
        httpx.Client(base_url=f"{server.url}/v1/runs", timeout=60, trust_env=False) as http,
        bare_server() as bare,
        tempfile.TemporaryDirectory() as folder,
    ):
        client.create_run("floats", FLOATS, MOVES)
        for how, what in {"streamed": "stream", "one at a time": "batch"}.items():
            if bench.wants(case := f"Node: durable batches of 17 floats, {how}, per transition"):
                ours, theirs = (node(to, what, "floats") for to in (server.address, bare))
                bench.record(case, Row(ours, {"a server that discards": theirs}, 0.5))
        for side in (31,) if bench.quick else (45, 447):
            graph = graphs.grid(graphs.maze_cells(side, seed=7))
            run = graphs.create_run(client, str(side), graph)
            _features(bench, run, http, Path(folder), f"{len(graph.nodes):,} nodes")
    print(bench.table())


def _starting(bench: Benchmark) -> None:
    python = partial(shell, sys.executable, "-c")
    nothing = {"Python alone": partial(python, "pass")}
    for case, work in {
        "`import davf`": partial(python, "import davf"),
        "`davf --help`": partial(shell, BIN / "davf", "--help"),
        "`davf-agent --help`": partial(shell, BIN / "davf-agent", "--help"),
    }.items():
        if bench.wants(case):
            bench.compare(case, work, nothing)
    if bench.wants(case := "`davf-server`: start, answer a call, stop"):
        bench.compare(case, _first_call, {"`import torch`": partial(python, "import torch")})


def _first_call() -> None:
    with ServerProcess("--temporary", "--only=grpc") as server, davf.connect(server.address) as to:
        to.list_runs()


def _features(bench: Benchmark, run: davf.Run, http: httpx.Client, folder: Path, size: str) -> None:
    def get(path: str) -> Work:
        return lambda: http.get(f"/{run.name}{path}").raise_for_status()

    def diffuse(**options: object) -> Work:
        return lambda: run.diffuse(seed=next(SEEDS), **options)

    cli = partial(command, run)
    cases: dict[str, Callable[[], object]] = {
        "Python: status": run.status,
        "Python: `bellman` and fetch": diffuse(),
        "Python: `bellman` on novelty and fetch": diffuse(signal="novelty"),
        "Python: `pvf` and fetch": diffuse(method="pvf", eigenvectors=8),
        "Python: fetch the graph": run.graph,
        "REST: status": get(""),
        "REST: a thinned learning curve": get("/episodes?thin=true&page_size=500"),
        "REST: a learning curve": get("/curve"),
        "REST: values as JSON": get("/values"),
        "REST: values as CSV": get("/values?format=csv"),
        "REST: values as NPZ": get("/values?format=npz"),
        "REST: `values.png`": get("/values.png"),
        "CLI: `davf status`": partial(cli, "status"),
        "CLI: `davf diffuse`": lambda: cli("diffuse", "--seed", next(SEEDS)),
        "CLI: `davf export` values": partial(cli, "export", "values", folder / "values.csv"),
        "CLI: `davf export` GraphML": partial(cli, "export", "graph", folder / "a.graphml"),
    }
    run.diffuse()
    for label, work in cases.items():
        if bench.wants(case := f"{label}, {size}"):
            work()
            bench.compare(case, work, repeats=3, calls=100 if label.endswith(": status") else 1)
    for label, what in {"status": "status", "`bellman` and fetch": "diffuse"}.items():
        from_node(bench, f"{label}, {size}", run, what)


if __name__ == "__main__":
    main()
