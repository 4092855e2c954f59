"""Time radius graphs beside scikit-learn's `radius_neighbors_graph`, for the same pairs."""

from collections.abc import Callable
from itertools import count

import numpy as np
from gymnasium import spaces
from scipy.signal import lfilter
from sklearn.neighbors import NearestNeighbors, radius_neighbors_graph

import davf
from benchmarks.timing import Benchmark, Row, measure
from davf.arrays import AnyArray

LENGTH = 400
"""The states in an episode."""

UNCAPPED = 10_000


def car(states: int) -> AnyArray:
    """Return [episodes, LENGTH, 2] states of MountainCar under random pushes."""
    rng = np.random.default_rng(0)
    x, v = rng.uniform(-0.6, -0.4, states // LENGTH), np.zeros(states // LENGTH)
    path = []
    for _ in range(LENGTH):
        path.append(np.column_stack([x, v * 12.86**0.5]))  # The authors' weight on velocity.
        v = np.clip(v + 0.001 * rng.integers(-1, 2, len(v)) - 0.0025 * np.cos(3 * x), -0.07, 0.07)
        x = np.clip(x + v, -1.2, 0.6)
    return np.stack(path, axis=1).astype(np.float32)


def drift(width: int) -> Callable[[int], AnyArray]:
    """Return a maker of walks that fill all their dimensions: the hardest case for a tree."""

    def walks(states: int) -> AnyArray:
        pushes = np.random.default_rng(0).normal(size=(states // LENGTH, LENGTH, width))
        return lfilter([0.2], [1, -0.98], pushes, axis=1).astype(np.float32)

    return walks


def compare(
    bench: Benchmark, client: davf.Client, case: str, episodes: AnyArray, metric: str
) -> None:
    """Record a row, at the radius within which a typical state has 16 neighbours."""
    points = episodes.reshape(-1, episodes.shape[-1])
    nearest = (
        NearestNeighbors(metric=metric).fit(points).kneighbors(points[:: len(points) // 200], 17)
    )
    radius = float(np.median(nearest[0][:, -1]))
    options = {"radius": radius, "metric": metric}
    space = spaces.Box(-np.inf, np.inf, points.shape[1:])
    run = client.create_run(
        "radius-benchmark", space, spaces.Discrete(1), nodes="radius", window=len(points)
    )
    with run.writer() as writer:
        for episode in episodes:
            writer.add_episode(episode, np.zeros(LENGTH - 1, int), np.zeros(LENGTH - 1), False)

    pairs = []
    peer = measure(lambda: pairs.append(radius_neighbors_graph(points, **options).nnz))
    edges = len(run.graph(**options, max_neighbours=UNCAPPED).tails)
    note = f"{pairs[0]:,} pairs; {edges:,} edges with the paths"
    caps = count(UNCAPPED - 1, -1)  # Each request differs, so that nothing can be remembered.
    served = measure(lambda: run.graph(**options, max_neighbours=next(caps)))
    bench.record(case, Row(served, {"scikit-learn": peer}, note=note))
    run.delete()


def main() -> None:
    bench = Benchmark.from_command_line("radius", __doc__)
    kinds = [
        ("MountainCar", car, "euclidean"),
        ("6-D walks", drift(6), "euclidean"),
        ("6-D walks", drift(6), "manhattan"),
        ("17-D walks", drift(17), "euclidean"),
    ]
    with davf.connect() as client:
        for states in (4000,) if bench.quick else (4000, 100_000):
            for name, make, metric in kinds:
                if bench.wants(case := f"radius graph, {states:,} states, {name}, {metric}"):
                    compare(bench, client, case, make(states), metric)
    print(bench.table())


if __name__ == "__main__":
    main()
