"""Time a planner's new goals and its steps, from Python, from Node, over REST and as a command."""

import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from gymnasium import spaces
from scipy.sparse import csr_array

import davf
from benchmarks.callers import command, from_node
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


def parted_room(client: davf.Client, steps: int) -> tuple[davf.Run, Any]:
    """Return a run of a random walk on both sides of a thin wall with a door, and its places."""
    pushes = np.random.default_rng(0).uniform(-1, 1, (steps // 4, 2)).repeat(4, axis=0)
    places = np.ones((steps + 1, 2), np.float32)
    for step, push in enumerate(pushes):
        here, there = places[step], np.clip(places[step] + push / 4, 0, 10)
        is_stopped = (here[0] < 5) != (there[0] < 5) and there[1] < 8
        places[step + 1] = here if is_stopped else there
    run = client.create_run("parted", spaces.Box(0, 10, (2,)), spaces.Box(-1, 1, (2,)))
    with run.writer() as writer:
        writer.add_episode(places, pushes, np.zeros(steps), False)
    return run, places


def main() -> None:
    bench = Benchmark.from_command_line("planner", __doc__)
    side, steps = (20, 5000) if bench.quick else (100, 500_000)
    with (
        ServerProcess("--temporary") as server,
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
        run, (_, free) = grid(client, 12, 0)
        _steps(bench, server, run, int(free[0]), int(free[-1]), "144 cells")
        _walls(bench, *parted_room(client, 50_000))
    print(bench.table())


def _new_goals(bench: Benchmark, case: str, planner: davf.Planner, chances: Any, free: Any) -> None:
    goals = iter(np.random.default_rng(0).permutation(free))
    peer = {"value iteration in SciPy": lambda: value_iteration(chances, next(goals))}
    bench.compare(case, lambda: planner.act(free[0], next(goals)), peer, target=2, repeats=15)


def _steps(
    bench: Benchmark, server: ServerProcess, run: davf.Run, start: Any, goal: Any, size: str
) -> None:
    planner, texts = run.planner(), [",".join(map(str, np.ravel(end))) for end in (start, goal)]
    ends = {"observations": pack(np.ravel(start)), "goals": pack(np.ravel(goal))}
    step, route = (pb.PlanRequest(run=run.ref, **ends, with_routes=r) for r in (False, True))
    call, query = run.client.connection.call, dict(zip(("start", "goal"), texts, strict=True))
    with httpx.Client(base_url=f"{server.url}/v1/runs/{run.name}", trust_env=False) as http:
        cases = {
            "`run.planner()` again": (run.planner, 5),
            "`act`": (partial(planner.act, start, goal), 1000),
            "`route`": (partial(planner.route, start, goal), 100),
            "`Plan` over gRPC": (partial(call, "Plan", step), 50),
            "a route over gRPC": (partial(call, "Plan", route), 50),
            "a route over REST": (lambda: http.get("/route", params=query).raise_for_status(), 20),
            "`davf route`": (partial(command, run, "route", *texts), 1),
        }
        for name, (work, calls) in cases.items():
            if bench.wants(case := f"{name}, {size}"):
                work()
                bench.compare(case, work, calls=calls)
    from_node(bench, f"`Plan`, {size}", run, "Plan", step)
    from_node(bench, f"a route, {size}", run, "Plan", route)


def _walls(bench: Benchmark, run: davf.Run, places: Any) -> None:
    table, rows = run.diffuse(sinks=places[:1]), places[:: len(places) // 200]
    if not table.nearest.walls:
        raise SystemExit("the table has no wall")
    if bench.wants(case := f"one value of a table with a wall, {len(table):,} nodes"):
        value, each = table.follow(), cycle(rows)
        bench.compare(case, lambda: value(next(each)), calls=len(rows))
    request = pb.EvaluateTableRequest(run=run.ref, observations=pack(rows))
    from_node(bench, case, run, "evaluate", request)


if __name__ == "__main__":
    main()
