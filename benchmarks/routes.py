"""Time routes and the network that travels, from Python, from Node and at the command line."""

from functools import partial
from itertools import count

import gymnasium as gym
import numpy as np
import torch
from minigrid.wrappers import ImgObsWrapper

import davf
from benchmarks.callers import command, from_node
from benchmarks.timing import Benchmark
from davf.arrays import pack
from davf.v1 import service_pb2 as pb

NETWORK = {"inputs": "observations", "signal": "auto"}
FLAGS = [f"--{name}={value}" for name, value in NETWORK.items()]
SEEDS = count(1)  # The same seed would return the table that exists.


def played(client: davf.Client, steps: int) -> davf.Run:
    """Return a run of random steps in MiniGrid's Unlock, which nothing was tuned on."""
    env = ImgObsWrapper(gym.make("MiniGrid-Unlock-v0"))
    run = client.create_run(str(steps), env.observation_space, env.action_space)
    env.action_space.seed(0)
    with run.writer() as writer:
        writer.reset(env.reset(seed=0)[0])
        for _ in range(steps):
            seen, reward, *ends, _ = env.step(action := env.action_space.sample())
            writer.step(action, reward, seen, *ends)
            if any(ends):
                writer.reset(env.reset()[0])
    return run


def main() -> None:
    bench = Benchmark.from_command_line("routes", __doc__)
    torch.set_num_threads(1)
    with davf.connect() as client, torch.no_grad():
        for steps in (2000, 5000 if bench.quick else 100_000):
            run = played(client, steps)
            _making(bench, run, f"after {steps:,} steps")
        _evaluating(bench, run)
    print(bench.table())


def _making(bench: Benchmark, run: davf.Run, size: str) -> None:
    cases = {
        "`run.routes()`": run.routes,
        "train the network": lambda: run.diffuse(**NETWORK, seed=next(SEEDS)),
        "CLI: train the network": lambda: command(run, "diffuse", *FLAGS, f"--seed={next(SEEDS)}"),
    }
    for label, work in cases.items():
        if bench.wants(case := f"{label} {size}"):
            work()
            bench.compare(case, work, repeats=3)
    from_node(bench, f"`GetRoutes` {size}", run, "GetRoutes", pb.GetRoutesRequest(run=run.ref))


def _evaluating(bench: Benchmark, run: davf.Run) -> None:
    table = run.diffuse(**NETWORK)
    module = table.network()
    for asked, size in ((1, "one view"), (10_000, "10,000 views")):
        rows = table.nodes[np.arange(asked) % len(table)]
        views, calls = table.observations.members(rows), max(1, 200 // asked)
        if bench.wants(case := f"`table.policy`, {size}"):
            peers = {"the same network in torch": partial(module, views)}
            bench.compare(case, partial(table.policy, views), peers, calls=calls)
        request = pb.EvaluateTableRequest(run=run.ref, observations=pack(rows))
        if bench.wants(case := f"`EvaluateTable` with a network, {size}"):
            call = partial(run.client.connection.call, "EvaluateTable", request)
            call()
            bench.compare(case, call, calls=calls)
        from_node(bench, case, run, "EvaluateTable", request)


if __name__ == "__main__":
    main()
