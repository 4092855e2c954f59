"""Where a network on node inputs beats the exact solver: little or noisy data, unvisited states.

Each cell is the median [least, greatest] over the seeds of Spearman's ρ between a table's values
and true closeness to the goal, at states that the data never held. A constant table scores 0.
For each setting, each arm takes the graph that suited it best on other seeds. The fits also choose
their own settings in that way; the network keeps its defaults.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from scipy.stats import spearmanr

import davf
from benchmarks import graphs
from davf.arrays import AnyArray, Bools, Floats, Ints

TUNING_SEEDS = range(100, 105)
ARMS = SOLVER, NEIGHBOURS, SQUARES, NETWORK = (
    "Exact solver",
    "Solver, then nearest neighbours",
    "Solver, then least squares",
    "`gcn` on inputs",
)


@dataclass(frozen=True)
class Data:
    """Episodes to learn from, and unvisited states with their true steps to the goal."""

    space: spaces.Space[Any]
    episodes: list[graphs.Episode]
    unvisited: AnyArray
    steps: Floats
    features: Floats | None
    """A row for each member of a discrete space. Otherwise observations are the inputs."""


def sample(cells: Bools, continuous: bool, count: int, noise: int, seed: int) -> Data:
    """Walk `count` episodes from random cells. The first two are drawn until they find the goal.

    The inputs are a cell's position followed by `noise` columns that mean nothing.
    """
    rng, graph = np.random.default_rng(seed), graphs.grid(cells)
    places, goal = np.argwhere(cells) / len(cells), len(graph.nodes) - 1
    moves = graph.heads.reshape(goal, -1)
    backwards = csr_array((graph.counts, (graph.heads, graph.tails)), shape=(goal + 1,) * 2)
    steps = dijkstra(backwards, indices=goal, unweighted=True)

    def observe(states: Ints) -> Floats:
        blur = rng.uniform(-0.5, 0.5, (len(states), 2)) / len(cells) * continuous
        return np.hstack([places[states] + blur, rng.random((len(states), noise))])

    episodes: list[graphs.Episode] = []
    while len(episodes) < count:
        # Holding each move a few steps gives long, thin trails, as a poor policy does.
        actions = rng.integers(4, size=30).repeat(4)
        states = [rng.integers(goal)]
        while len(states) <= len(actions) and states[-1] != goal:
            states.append(moves[states[-1], actions[len(states) - 1]])
        trail = np.array(states)
        if len(episodes) >= 2 or (trail[-1] == goal and len(trail) > 30):
            episodes.append(
                (trail, actions[: len(trail) - 1], 1.0 * (trail[1:] == goal), states[-1] == goal)
            )
    unvisited = np.setdiff1d(np.arange(goal), np.concatenate([trail for trail, *_ in episodes]))
    if not continuous:
        features = observe(np.arange(goal + 1))
        return Data(spaces.Discrete(goal + 1), episodes, unvisited, steps[unvisited], features)
    observed: list[Any] = [(observe(trail), *rest) for trail, *rest in episodes]
    space = spaces.Box(-1, 2, (2 + noise,), np.float64)
    return Data(space, observed, observe(unvisited), steps[unvisited], None)


def estimates(client: davf.Client, data: Data) -> Iterator[tuple[str, str, Floats]]:
    """Yield each arm, its variant and its values at the unvisited states."""
    features = data.features
    inputs: dict[str, Any] = {"inputs": "observations"}
    if features is not None:
        inputs = {"features": (np.arange(len(features)), features)}
    for nodes in ("landmarks", "radius") if features is None else ("exact",):
        run = client.create_run("features", data.space, spaces.Discrete(4), nodes=nodes)
        with run.writer() as writer:
            for episode in data.episodes:
                writer.add_episode(*episode)
        for size in (16, 64, 256) if nodes == "landmarks" else (0,):
            sizing: dict[str, Any] = {"landmarks": size} if size else {}
            table = run.diffuse(method="gcn", **inputs, **sizing)
            yield NETWORK, f"{nodes} {size}", table.values(data.unvisited)
            table = run.diffuse(**sizing)
            yield SOLVER, f"{nodes} {size}", table.values(data.unvisited)
            known, asked = table.nodes, data.unvisited
            if features is not None:
                known, asked = features[known[:, 0]], features[asked]
            for arm, variant, values in _fits(known, table.node_potentials, asked):
                yield arm, f"{nodes} {size} {variant}", values
        run.delete()


def _fits(inputs: Floats, closeness: Floats, asked: Floats) -> Iterator[tuple[str, str, Floats]]:
    """Yield cheap ways, with no network, to carry the solver's answer to other states."""
    for used, rows in {"routed": closeness > 0, "all": closeness >= 0}.items():
        x, y = inputs[rows], closeness[rows]
        tree = KDTree(x)
        for k in (1, 4, 16, 64):
            nearest = tree.query(asked, range(1, min(k, len(y)) + 1))[1]
            yield NEIGHBOURS, f"{used} {k}", y[nearest].mean(axis=1)
        for degree in (1, 2, 3):
            known, wanted = (np.hstack([z**p for p in range(degree + 1)]) for z in (x, asked))
            yield SQUARES, f"{used} {degree}", wanted @ np.linalg.lstsq(known, y)[0]


def play(
    client: davf.Client, make: Callable[[int], Data], seeds: range
) -> dict[str, dict[str, list[float]]]:
    """Return ρ by arm, variant and seed."""
    scores: dict[str, dict[str, list[float]]] = {}
    for data in map(make, seeds):
        for arm, variant, values in estimates(client, data):
            rho = spearmanr(values, -data.steps)[0] if np.ptp(values) else 0.0
            scores.setdefault(arm, {}).setdefault(variant, []).append(rho)
    return scores


def settings() -> dict[str, Callable[[int], Data]]:
    """Return each setting's maker of data."""
    rooms, maze = graphs.four_rooms_cells(41), graphs.maze_cells(25, seed=1)
    return {
        "FourRooms 41, 5 episodes": partial(sample, rooms, False, 5, 0),
        "FourRooms 41, 5 episodes, 8 noise features": partial(sample, rooms, False, 5, 8),
        "FourRooms 41, 30 episodes": partial(sample, rooms, False, 30, 0),
        "FourRooms 41, 30 episodes, 8 noise features": partial(sample, rooms, False, 30, 8),
        "Maze 25, 10 episodes": partial(sample, maze, False, 10, 0),
        "continuous, 5 episodes": partial(sample, rooms, True, 5, 0),
        "continuous, 5 episodes, 8 noise dimensions": partial(sample, rooms, True, 5, 8),
        "continuous, 30 episodes": partial(sample, rooms, True, 30, 0),
        "continuous, 30 episodes, 8 noise dimensions": partial(sample, rooms, True, 30, 8),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.features", description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="how many seeds to report")
    seeds = range(parser.parse_args().seeds)
    print(
        "| Setting |", " | ".join(ARMS), "| Seeds won against the solver |\n" + "| --- " * 6 + "|"
    )
    with davf.connect() as client:
        for setting, make in settings().items():
            tuning, scores = play(client, make, TUNING_SEEDS), play(client, make, seeds)
            chosen = {
                arm: max(tuning[arm].items(), key=lambda v: np.median(v[1]))[0] for arm in ARMS
            }
            rhos = [np.array(scores[arm][chosen[arm]]) for arm in ARMS]
            cells = [f"{np.median(r):.2f} [{r.min():.2f}, {r.max():.2f}]" for r in rhos]
            wins = f"{np.sum(rhos[-1] > rhos[0])} of {len(seeds)}"
            print(f"| {setting} |", " | ".join([*cells, wins]), "|", flush=True)


if __name__ == "__main__":
    main()
