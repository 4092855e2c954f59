"""What a table on landmarks costs after a little more data, beside building its graph afresh."""

import statistics
from collections.abc import Callable
from itertools import count

import numpy as np
from gymnasium import spaces

import davf
from benchmarks.timing import Benchmark, Row, Timing, measure
from davf.arrays import Floats

LENGTH = 500

World = Callable[[np.random.Generator, int], Floats]
"""Makes [episodes, LENGTH + 1, width] observations."""


def rooms(random: np.random.Generator, episodes: int) -> Floats:
    """Walk at random in four rooms of 30 × 30, whose walls have no thickness."""
    places = [random.uniform(0, 60, (episodes, 2))]
    for _ in range(LENGTH):
        here = places[-1]
        there = np.clip(here + random.uniform(-1, 1, here.shape), 0, 60)
        at_door = abs(abs(here[:, ::-1] - 30) - 15) < 3
        blocked = (((here > 30) != (there > 30)) & ~at_door).any(axis=1, keepdims=True)
        places.append(np.where(blocked, here, there))
    return np.stack(places, axis=1)


def joints(random: np.random.Generator, episodes: int) -> Floats:
    """Shake 17 springs."""
    states = [np.zeros((episodes, 17))]
    for _ in range(LENGTH):
        states.append(0.85 * states[-1] + random.normal(size=(episodes, 17)))
    return np.stack(states, axis=1)


def write(run: "davf.Run", episodes: Floats) -> None:
    """Send episodes that are paid where their first two elements have both risen by 4."""
    with run.writer(timeout=600) as writer:
        for seen in episodes.astype(np.float32):
            rewards = (seen[-1, :2] > seen[0, :2] + 4).all() * (np.arange(LENGTH) == LENGTH - 1)
            writer.add_episode(seen, np.arange(LENGTH) % 4, rewards, bool(rewards[-1]))


def refresh(client: "davf.Client", world: World, steps: int, refreshes: int) -> Row:
    """Time the first table of a full window, and then one after each hundredth more."""
    random, names = np.random.default_rng(0), count()
    episodes, runs = world(random, steps // LENGTH), []

    def fill() -> None:
        space = spaces.Box(-np.inf, np.inf, episodes.shape[2:])
        name = f"{world.__name__} {next(names)}"
        runs.append(client.create_run(name, space, spaces.Discrete(4), window=steps))
        write(runs[-1], episodes)

    def diffuse() -> None:
        runs[-1].diffuse(timeout=600)

    def add() -> None:
        write(runs[-1], world(random, steps // LENGTH // 100))

    afresh = measure(diffuse, repeats=3, before=fill)
    times = [measure(diffuse, repeats=1, before=add).median for _ in range(refreshes)]
    for run in runs:
        run.delete()
    note = f"a mean of {statistics.mean(times) * 1e3:.0f} ms over {refreshes} refreshes"
    return Row(Timing.of(times), {"afresh": afresh}, 10, note)


def main() -> None:
    bench = Benchmark.from_command_line("refresh", __doc__)
    steps = 50_000 if bench.quick else 1_000_000
    with davf.connect() as client:
        # The 26th refresh finds a quarter of the window new, and so surveys it again.
        worlds = ("2 dimensions with walls", rooms, 26), ("17 dimensions", joints, 5)
        for name, world, refreshes in worlds:
            if bench.wants(case := f"1% more than {steps:,} steps, {name}"):
                bench.record(case, refresh(client, world, steps, refreshes))
    print(bench.table())


if __name__ == "__main__":
    main()
