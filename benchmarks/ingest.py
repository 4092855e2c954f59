"""Time writing transitions durably, step by step and in batches. Times are per transition."""

import os
import subprocess
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from gymnasium import spaces

import davf
from benchmarks.peers.bare_server import bare_server
from benchmarks.timing import Benchmark, Row, Timing, measure
from davf.arrays import AnyArray
from davf.v1 import service_pb2

EPISODE = 1000
FLOATS = spaces.Box(-np.inf, np.inf, (17,), np.float32)
MOVES = spaces.Discrete(4)
REVERB_PYTHON = Path(os.environ.get("REVERB_PYTHON", ".venv-reverb/bin/python"))


def main() -> None:
    bench = Benchmark.from_command_line("ingest", __doc__)
    steps, batched = (10_000, 50_000) if bench.quick else (200_000, 2_000_000)
    rng = np.random.default_rng(0)
    inputs: dict[str, tuple[spaces.Space[AnyArray], Callable[[int], AnyArray]]] = {
        "17 floats": (FLOATS, lambda count: rng.normal(size=(count, 17)).astype(np.float32)),
        "a 30 × 30 grid": (spaces.MultiDiscrete([30, 30]), partial(_walk, rng, 30)),
        "a 1,000 × 1,000 grid": (spaces.MultiDiscrete([1000, 1000]), partial(_walk, rng, 1000)),
    }
    with davf.connect() as client, bare_server() as address, davf.connect(address) as bare:
        for label, (space, draw) in inputs.items():
            run = client.create_run(label, space, MOVES)
            if bench.wants(case := f"`writer.step`, {label}"):
                ours = _per_step(partial(_step_by_step, run, draw(steps + 1)), steps)
                if space is not FLOATS:
                    bench.record(case, Row(ours))
                elif reverb := _reverb(steps // 4):
                    bench.record(case, Row(ours, {"Reverb, in memory": reverb}, 5))
                else:
                    bench.record(case, Row(ours, note=f"Reverb not run: no {REVERB_PYTHON}"))
            if bench.wants(case := f"`writer.add_episode`, {label}"):
                described = client.connection.call("GetRun", service_pb2.GetRunRequest(run=run.ref))
                observations = draw(batched + 1)
                ours, theirs = (
                    _per_step(partial(_by_episode, target, observations), batched)
                    for target in (run, davf.Run(bare, described.run))
                )
                bench.record(case, Row(ours, {"a server that discards": theirs}, 0.5))
            run.delete()
    print(bench.table())


def _walk(rng: np.random.Generator, side: int, count: int) -> AnyArray:
    moves = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])[rng.integers(4, size=count)]
    moves[::EPISODE] = rng.integers(side, size=(len(moves[::EPISODE]), 2))
    places: AnyArray = moves.cumsum(axis=0) % side
    return places


def _step_by_step(run: davf.Run, observations: AnyArray) -> None:
    with run.writer() as writer:
        for first in range(0, len(observations) - 1, EPISODE):
            writer.reset(observations[first])
            for observation in observations[first + 1 : first + EPISODE + 1]:
                writer.step(1, 0.0, observation, False, False)


def _by_episode(run: davf.Run, observations: AnyArray) -> None:
    actions, rewards = np.ones(EPISODE, int), np.zeros(EPISODE)
    with run.writer() as writer:
        for first in range(0, len(observations) - 1, EPISODE):
            writer.add_episode(observations[first : first + EPISODE + 1], actions, rewards)


def _per_step(work: Callable[[], None], steps: int) -> Timing:
    work()
    whole = measure(work, budget=10)
    return replace(
        whole,
        median=whole.median / steps,
        fastest=whole.fastest / steps,
        slowest=whole.slowest / steps,
    )


def _reverb(steps: int) -> Timing | None:
    if not REVERB_PYTHON.exists():
        return None
    isolated = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && "$@"', "-"]
    script = Path(__file__).parent / "peers" / "reverb_writer.py"
    command = [*isolated, str(REVERB_PYTHON), str(script), str(steps), "4"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return Timing.of(list(map(float, output.split()))[1:])  # The first repeat warms up.


if __name__ == "__main__":
    main()
