"""What ShapeReward costs Stable-Baselines3's PPO, and whether memory stays flat over a long run.

The memory case takes a minute or two; `--only PPO` leaves it out.
"""

import time
from contextlib import closing
from importlib.util import find_spec

import gymnasium as gym
import psutil
import torch
from stable_baselines3 import PPO

import davf
import davf_agents.envs  # noqa: F401  (registers the tasks)
from benchmarks.timing import Benchmark, Row, Timing, measure

ROLLOUT = 2048
TASKS = ["davf/SparseMountainCar-v0", "CartPole-v1"]
if find_spec("mujoco"):
    TASKS.append("davf/SparseHalfCheetah-v0")


def act_at_random(env: gym.Env, steps: int) -> None:
    """Take so many steps, holding each action for a while so that goals are found."""
    env.reset()
    for step in range(steps):
        if step % 20 == 0:
            action = env.action_space.sample()
        if any(env.step(action)[2:4]):
            env.reset()


def time_ppo(task: str, rounds: int, warm_steps: int) -> Row:
    """Time rollouts with their updates, in turns, with and without the wrapper."""
    with closing(davf.wrappers.ShapeReward(gym.make(task))) as shaped:
        shaped.action_space.seed(0)
        act_at_random(shaped, warm_steps)  # A full window is the costliest to diffuse.
        while shaped.table is None:
            act_at_random(shaped, 1000)
        models = [PPO("MlpPolicy", env, seed=0, device="cpu") for env in (shaped, gym.make(task))]
        times: tuple[list[float], list[float]] = [], []
        for _ in range(1 + rounds):
            for model, taken in zip(models, times, strict=True):
                start = time.perf_counter()
                model.learn(ROLLOUT, reset_num_timesteps=False)
                taken.append((time.perf_counter() - start) / ROLLOUT)
    ours, plain = (Timing.of(taken[1:]) for taken in times)
    note = f"a step; the wrapper costs {1 - plain.median / ours.median:.1%} of the steps a second"
    return Row(ours, {"unwrapped": plain}, target=0.9, note=note)


def watch_memory(steps: int) -> Row:
    """Note the resident memory of this process and of its private server after each tenth."""
    here, client, server, times = psutil.Process(), [], [], []
    with closing(davf.wrappers.ShapeReward(gym.make(TASKS[0]))) as env:
        env.action_space.seed(0)
        for _ in range(10):
            taken = measure(lambda: act_at_random(env, steps // 10), repeats=1)
            times.append(taken.median / (steps // 10))
            client.append(here.memory_info().rss)
            server.append(sum(child.memory_info().rss for child in here.children(recursive=True)))
        env.flush()
        status = env.run.status()
    assert status.transitions == steps

    def mebibytes(sizes: list[int]) -> str:
        return " ".join(f"{size / 2**20:.0f}" for size in sizes)

    note = (
        f"a step; {status.table_version:,} tables; MiB after each tenth: "
        f"client {mebibytes(client)}, server and workers {mebibytes(server)}"
    )
    return Row(Timing.of(times), note=note)


def main() -> None:
    bench = Benchmark.from_command_line("wrapper", __doc__)
    torch.set_num_threads(1)
    for task in TASKS[:1] if bench.quick else TASKS:
        if bench.wants(case := f"PPO on {task}"):
            bench.record(case, time_ppo(task, *((2, 2000) if bench.quick else (7, 50_000))))
    steps = 100_000 if bench.quick else 10_000_000
    if bench.wants(case := f"memory over {steps:,} steps"):
        bench.record(case, watch_memory(steps))
    print(bench.table())


if __name__ == "__main__":
    main()
