"""Time `gcn` through the client, beside a stock PyTorch Geometric loop for the paper's eq. 3."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torch_geometric.nn import GCNConv
from torch_geometric.utils import remove_self_loops, to_undirected

import davf
from benchmarks import graphs
from benchmarks.reach import judge
from benchmarks.timing import Benchmark, Row, measure
from davf.arrays import Floats
from davf.graph import Graph


def stock_loop(graph: Graph, seed: int, device: str = "cpu") -> Callable[[], Floats]:
    """Return eq. 3 as PyG's own examples write it, with sparse features and a cached graph."""
    nodes = len(graph.nodes)
    edges = remove_self_loops(torch.tensor(np.stack([graph.tails, graph.heads])).long())[0]
    edges = to_undirected(edges, num_nodes=nodes).to(device)
    index = torch.arange(nodes + 1)
    with warnings.catch_warnings(action="ignore"):  # torch calls CSR support a beta.
        one_hot = torch.sparse_csr_tensor(index, index[:-1], torch.ones(nodes), device=device)
    labelled = np.flatnonzero((graph.starts > 0) | (graph.goals > 0))
    labels = torch.tensor(graph.goals[labelled] > 0, dtype=torch.long, device=device)

    def loop() -> Floats:
        torch.manual_seed(seed)
        first = GCNConv(nodes, 16, cached=True, bias=False).to(device)
        second = GCNConv(16, 2, cached=True, bias=False).to(device)
        optimiser = torch.optim.Adam([*first.parameters(), *second.parameters()], lr=0.01)
        for _ in range(200):
            optimiser.zero_grad()
            cross_entropy(second(first(one_hot, edges).relu(), edges)[labelled], labels).backward()
            optimiser.step()
        with torch.no_grad():
            return second(first(one_hot, edges).relu(), edges).softmax(1)[:, 1].cpu().numpy()

    return loop


def compare(
    bench: Benchmark,
    client: davf.Client,
    task: str,
    graph: Graph,
    device: str,
    targets: dict[str | None, float | None],
) -> None:
    """Record a row for each preset in `targets`, beside one timing of the stock loop."""
    cases = {preset: f"gcn{f' preset {preset}' * bool(preset)}, {task}" for preset in targets}
    if not any(map(bench.wants, cases.values())):
        return
    run = graphs.create_run(client, "gcn-benchmark", graph)
    # The stock loop numbers its nodes as the server does, so that one seed starts both alike.
    served = run.graph()
    states = served.nodes[:, 0]
    served = replace(served, starts=1.0 * (states == 0))
    loop, outputs = stock_loop(served, 0, device), []
    stock = {"stock PyG": measure(lambda: outputs.append(loop()), repeats=3)}
    seeds = count(1)  # A repeated request would be answered with the table already made.

    for preset, target in targets.items():
        options: dict[str, Any] = {"method": "gcn", "preset": preset, "sources": [0]}
        table = run.diffuse(**options)
        if preset:
            going_on = np.unique(served.tails)  # davf gives the goal itself 0, as nothing follows.
            gap = np.abs(table.values(states) - outputs[0])[going_on].max()
            note = f"outputs differ by at most {gap:.0e}"
        else:
            note = "ρ {:.2f}, reach {:.2f}".format(*judge(graph, table.values(graph.nodes[:, 0])))
        ours = measure(lambda options=options: run.diffuse(**options, seed=next(seeds)))
        bench.record(cases[preset], Row(ours, stock, target, note))
    run.delete()


def main() -> None:
    bench = Benchmark.from_command_line("gcn", __doc__)
    stock_loop(graphs.path(8), 0)()  # PyG compiles its layers on first use.
    tasks = [("FourRooms 29", graphs.four_rooms_cells(29), "cpu", {"paper": None, None: None})]
    if not bench.quick:
        tasks += [
            ("FourRooms 103", graphs.four_rooms_cells(103), "cpu", {"paper": 10, None: None}),
            ("FourRooms 319", graphs.four_rooms_cells(319), "cpu", {"paper": 10, None: 20}),
            ("Maze 443", graphs.maze_cells(443, seed=7), "cpu", {"paper": 10, None: 20}),
        ]
    if torch.cuda.is_available() and not bench.quick:
        tasks.append(("CUDA, FourRooms 1003", graphs.four_rooms_cells(1003), "cuda", {"paper": 3}))
    with davf.connect() as client:
        for name, cells, device, targets in tasks:
            task = f"{name}, {cells.sum():,} nodes"
            compare(bench, client, task, graphs.grid(cells), device, targets)
    print(bench.table())


if __name__ == "__main__":
    main()
