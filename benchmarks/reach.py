"""How far each gcn network carries a goal, on grids that are known in full.

Each cell is ρ (Spearman's, against true closeness to the goal) / reach (the share of states from
which always stepping to the best neighbour arrives).
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import depth_first_order, dijkstra
from scipy.stats import spearmanr

import davf
from benchmarks import graphs
from davf.arrays import Bools, Floats
from davf.graph import Graph

NETWORKS: dict[str, dict[str, Any]] = {
    "`paper`": {"preset": "paper"},
    "`paper`, smoothness 0.001": {"preset": "paper", "smoothness": 0.001},
    "`authors`": {"preset": "authors"},
    "default": {},
    "its input feature": {"network": False},
}


def hazardous(cells: Bools, seed: int = 0) -> Graph:
    """Return a grid in which a fifth of the walls are deadly and many moves are one-way.

    Every cell keeps some route to the goal. The deadly cells are numbered after the goal.
    """
    graph, rng = graphs.grid(cells), np.random.default_rng(seed)
    goal = len(graph.nodes) - 1
    _, onwards = depth_first_order(_backwards(graph), goal)
    walls, draws = graph.tails == graph.heads, rng.random(len(graph.tails))
    dies = walls & (draws < 0.2)
    barred = (graph.heads != onwards[graph.tails]) & ~graph.terminated & (draws > 0.7)
    return replace(
        graph,
        nodes=np.arange(goal + 1 + dies.sum())[:, None],
        starts=np.pad(graph.starts, (0, dies.sum())),
        goals=np.pad(graph.goals, (0, dies.sum())),
        heads=np.select([dies, barred], [goal + dies.cumsum(), graph.tails], graph.heads),
        terminated=graph.terminated | dies,
    )


def judge(graph: Graph, values: Floats, gamma: float = 0.99) -> tuple[float, float]:
    """Return ρ and reach on a graph without noise, over the states that have a route."""
    steps = dijkstra(_backwards(graph), indices=np.flatnonzero(graph.goals), min_only=True)
    routed = np.isfinite(steps)
    moves = np.flatnonzero(graph.tails != graph.heads)
    worth = (graph.reward_sums / graph.counts + gamma * values[graph.heads])[moves]
    moves = moves[np.lexsort((worth, graph.tails[moves]))]
    best = moves[np.append(np.diff(graph.tails[moves]) != 0, True)]

    arrived = len(values)
    following = np.arange(arrived + 1)
    following[graph.tails[best]] = np.where(graph.reward_sums[best] > 0, arrived, graph.heads[best])
    for _ in range(arrived.bit_length()):  # Each round doubles the steps taken.
        following = following[following]
    reach = np.mean(following[:-1][routed] == arrived)
    return float(spearmanr(values[routed], -steps[routed])[0]), float(reach)


def _backwards(graph: Graph) -> csr_array:
    ends = (graph.heads, graph.tails)
    return csr_array((np.ones(len(graph.tails), bool), ends), shape=(len(graph.nodes),) * 2)


def main() -> None:
    tasks = {
        "FourRooms 13": graphs.grid(graphs.four_rooms_cells(13)),
        "FourRooms 29": graphs.grid(graphs.four_rooms_cells(29)),
        "Maze 41": graphs.grid(graphs.maze_cells(41, seed=1)),
        "Maze 41, hazards": hazardous(graphs.maze_cells(41, seed=2)),
        "Maze 151": graphs.grid(graphs.maze_cells(151, seed=3)),
        "FourRooms 319": graphs.grid(graphs.four_rooms_cells(319)),
        "Maze 381, hazards": hazardous(graphs.maze_cells(381, seed=4)),
    }
    print("| Task | Nodes |", " | ".join(NETWORKS), "|\n" + "| --- " * (len(NETWORKS) + 2) + "|")
    with davf.connect() as client:
        for number, (task, graph) in enumerate(tasks.items()):
            run = graphs.create_run(client, f"reach-{number}", graph)
            cells = []
            for options in NETWORKS.values():
                table = run.diffuse(method="gcn", sources=[0], **options)
                cells.append(
                    "{:.2f} / {:.2f}".format(*judge(graph, table.values(graph.nodes[:, 0])))
                )
            print(f"| {task} | {len(graph.nodes):,} |", " | ".join(cells), "|", flush=True)
            run.delete()


if __name__ == "__main__":
    main()
