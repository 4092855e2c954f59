"""Time a planner's new goals and its steps, through Python, raw gRPC, REST and the command."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from gymnasium import spaces
from scipy.sparse import csr_array

import davf
from benchmarks.timing import Benchmark
from davf.arrays import pack
from davf.data.importing import import_log
from davf.transport.private import ServerProcess
from davf.v1 import service_pb2 as pb

_MOVES = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])
_TRIES = 20


def grid(client: davf.Client, side: int, slips: int) -> tuple[davf.Run, Any]:
    """Return a run of a grid with blocked cells, and its chances as [cells × 4, cells].

    Of the tries of each action, so many slip to the left, and as many to the right.
    """
    size, turns = side * side, np.repeat([0, 1, 3], [_TRIES - 2 * slips, slips, slips])
    blocked = np.random.default_rng(side).random(size) < 0.1
    choices = np.arange(4 * size).repeat(len(turns))
    tails, actions = np.divmod(choices, 4)
    moves = _MOVES[(actions + np.tile(turns, 4 * size)) % 4]
    heads = (np.column_stack(np.divmod(tails, side)) + moves).clip(0, side - 1) @ [side, 1]
    heads = np.where(blocked[heads], tails, heads)
    with tempfile.TemporaryDirectory() as folder:
        path, name, none = Path(folder, "grid.npz"), f"grid-{side}-{slips}", np.zeros(len(tails))
        np.savez(
            path, obs=tails, action=actions, next_obs=heads, terminated=none, truncated=none + 1
        )
        import_log(client, name, path)
    chances = csr_array((none + 1 / _TRIES, (choices, heads)), (4 * size, size))
    return client.get_run(name), (chances, np.flatnonzero(~blocked))


def value_iteration(chances: csr_array, goal: int) -> None:
    """Find the expected steps to a goal, to within about a step in a thousand."""
    steps, change = np.zeros(chances.shape[1]), 1.0
    for _ in range(10 * int(len(steps) ** 0.5)):
        new = 1 + np.minimum.reduce((chances @ steps).reshape(-1, 4).T.copy())
        new[goal] = 0
        change, steps = np.quantile(new - steps, 0.99), new
        if change < 1e-3:
            return


def room(client: davf.Client, steps: int) -> tuple[davf.Run, Any]:
    """Return a run of a random walk in three dimensions, and 99 of its places, the first first."""
    pushes = np.random.default_rng(0).uniform(-1, 1, (steps // 4, 3)).repeat(4, axis=0)
    places = abs((np.cumsum([[0, 0, 0], *pushes / 4], axis=0) + 10) % 20 - 10)
    both = spaces.Box(0, 10, (3,)), spaces.Box(-1, 1, (3,))
    run = client.create_run(f"room-{steps}", *both, window=steps)
    with run.writer() as writer:
        writer.add_episode(places, pushes, np.zeros(steps), False)
    return run, places[:: steps // 99].astype(np.float32)


def main() -> None:
    bench = Benchmark.from_command_line("planner", __doc__)
    side, steps = (20, 5000) if bench.quick else (100, 500_000)
    with (
        ServerProcess("--temporary", "--no-preload-torch") as server,
        davf.connect(server.address) as client,
    ):
        for slips, how in ((0, "no slip"), (1, "10% slip"), (3, "30% slip")):
            run, (chances, free) = grid(client, side, slips)
            if bench.wants(case := f"a new goal, {side * side:,} cells, {how}"):
                _new_goals(bench, case, run.planner(), chances, free)
        _steps(bench, server, run, int(free[0]), int(free[-1]), f"{side * side:,} cells")
        run, (start, *places) = room(client, steps)
        planner = run.planner()
        size, goals = f"{len(planner.chart.nodes):,} nodes of 3 floats", iter(places)
        if bench.wants(case := f"a new goal, {size}"):
            bench.compare(case, lambda: planner.act(start, next(goals)), repeats=15)
        _steps(bench, server, run, start, next(goals), size)
    print(bench.table())


def _new_goals(bench: Benchmark, case: str, planner: davf.Planner, chances: Any, free: Any) -> None:
    goals = iter(np.random.default_rng(0).permutation(free))
    peer = {"value iteration in SciPy": lambda: value_iteration(chances, next(goals))}
    bench.compare(case, lambda: planner.act(free[0], next(goals)), peer, target=2, repeats=15)


def _steps(
    bench: Benchmark, server: ServerProcess, run: davf.Run, start: Any, goal: Any, size: str
) -> None:
    planner, texts = run.planner(), [",".join(map(str, np.ravel(end))) for end in (start, goal)]
    observations, goals = (pack(np.ravel(end)) for end in (start, goal))
    request = pb.PlanRequest(run=run.ref, observations=observations, goals=goals)
    command = [Path(sys.executable).with_name("davf"), "route", run.name, *texts]
    with httpx.Client(base_url=f"{server.url}/v1/runs/{run.name}", trust_env=False) as http:
        cases = {
            "`act`": (partial(planner.act, start, goal), 1000),
            "`Plan` over gRPC": (partial(run.client.connection.call, "Plan", request), 50),
            "a route over REST": (
                lambda: http.get(
                    "/route", params=dict(zip(("start", "goal"), texts, strict=True))
                ).raise_for_status(),
                10,
            ),
            "`davf route`": (
                partial(
                    subprocess.run,
                    [*command, "--address", server.address],
                    check=True,
                    capture_output=True,
                ),
                1,
            ),
        }
        for name, (work, calls) in cases.items():
            if bench.wants(case := f"{name}, {size}"):
                work()
                bench.compare(case, work, calls=calls)


if __name__ == "__main__":
    main()
