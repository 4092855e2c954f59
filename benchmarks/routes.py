"""Time routes and the network that travels, through Python and through raw gRPC."""

from functools import partial

import gymnasium as gym
import numpy as np
import torch
from minigrid.wrappers import ImgObsWrapper

import davf
from benchmarks.timing import Benchmark
from davf.arrays import pack
from davf.v1 import service_pb2 as pb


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
            if bench.wants(case := f"`run.routes()` after {steps:,} steps"):
                run.routes()
                bench.compare(case, run.routes)
        table = run.diffuse(inputs="observations", signal="auto")
        module = table.network()
        for count in (1, 10_000):
            rows = table.nodes[np.arange(count) % len(table)]
            views, calls = table.observations.members(rows), max(1, 200 // count)
            if bench.wants(case := f"`table.policy`, {count:,} views"):
                peers = {"the same network in torch": partial(module, views)}
                bench.compare(case, partial(table.policy, views), peers, calls=calls)
            if bench.wants(case := f"`EvaluateTable` with a network, {count:,} views"):
                request = pb.EvaluateTableRequest(run=run.ref, observations=pack(rows))
                call = partial(client.connection.call, "EvaluateTable", request)
                call()
                bench.compare(case, call, calls=calls)
    print(bench.table())


if __name__ == "__main__":
    main()
