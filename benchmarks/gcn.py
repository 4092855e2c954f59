"""Time `gcn` through the client, and say how good its output is, as `benchmarks.reach` judges it.

`preset="paper"` stands beside a stock PyTorch Geometric loop for the same eq. 3. It is quicker
because it trains only the nodes near a label, which is also why neither is of use on a large graph.
The default network is another model, so it has no peer here.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torch_geometric.nn import GCNConv
from torch_geometric.utils import remove_self_loops, to_undirected

import davf
from benchmarks import graphs
from benchmarks.reach import judge
from benchmarks.timing import Benchmark, Row, Timing, measure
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


def trained_nodes(graph: Graph) -> int:
    """Count the nodes within two edges of a label: eq. 3 gives no other a gradient."""
    trained = (graph.starts > 0) | (graph.goals > 0)
    for _ in range(2):
        touching = trained[graph.tails] | trained[graph.heads]
        trained[graph.tails[touching]] = trained[graph.heads[touching]] = True
    return int(trained.sum())


def compare(
    bench: Benchmark,
    client: davf.Client,
    task: str,
    graph: Graph,
    device: str,
    target: float | None,
) -> None:
    """Record a row for the default network, and one for `paper` beside the stock loop."""
    cases = {"paper": f"gcn preset paper, {task}", None: f"gcn, {task}"}
    cases = {preset: case for preset, case in cases.items() if bench.wants(case)}
    if not cases:
        return
    run = graphs.create_run(client, "gcn-benchmark", graph)
    seeds = count(1)  # A repeated request would be answered with the table already made.
    for preset, case in cases.items():
        diffuse = partial(run.diffuse, method="gcn", preset=preset, sources=[0])
        table = diffuse()
        note = "ρ {:.2f}, reach {:.2f}".format(*judge(graph, table.values(graph.nodes[:, 0])))
        row = Row(measure(lambda diffuse=diffuse: diffuse(seed=next(seeds))), note=note)
        if preset:
            timing, remark = beside_stock(run, table, device)
            row = Row(row.ours, {"stock PyG": timing}, target, f"{note}; {remark}")
        bench.record(case, row)
    run.delete()


def beside_stock(run: davf.Run, table: davf.Table, device: str) -> tuple[Timing, str]:
    """Time the stock loop, and say how it compares with a table of `paper`."""
    # The stock loop numbers its nodes as the server does, so that one seed starts both alike.
    served = run.graph()
    states = served.nodes[:, 0]
    served = replace(served, starts=1.0 * (states == 0))
    loop, outputs = stock_loop(served, 0, device), []
    timing = measure(lambda: outputs.append(loop()), repeats=3)
    going_on = np.unique(served.tails)  # davf gives the goal itself 0, as nothing follows.
    gap = np.abs(table.values(states) - outputs[0])[going_on].max()
    return timing, f"trains {trained_nodes(served)} nodes; outputs differ by at most {gap:.0e}"


def main() -> None:
    bench = Benchmark.from_command_line("gcn", __doc__)
    stock_loop(graphs.path(8), 0)()  # PyG compiles its layers on first use.
    tasks = [("FourRooms 29", graphs.four_rooms_cells(29), "cpu", None)]
    if not bench.quick:
        tasks += [
            ("FourRooms 103", graphs.four_rooms_cells(103), "cpu", 10),
            ("FourRooms 319", graphs.four_rooms_cells(319), "cpu", 10),
            ("Maze 443", graphs.maze_cells(443, seed=7), "cpu", 10),
        ]
    if torch.cuda.is_available() and not bench.quick:
        tasks.append(("CUDA, FourRooms 1003", graphs.four_rooms_cells(1003), "cuda", 3))
    with davf.connect() as client:
        for name, cells, device, target in tasks:
            task = f"{name}, {cells.sum():,} nodes"
            compare(bench, client, task, graphs.grid(cells), device, target)
    print(bench.table())


if __name__ == "__main__":
    main()
