"""What a server costs someone who has just started it: the first answers, and its memory."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

import gymnasium as gym
import psutil

import davf
import davf_agents.envs  # noqa: F401  (registers the tasks)
from benchmarks import graphs
from benchmarks.timing import Benchmark, Row, Timing
from davf.transport.private import ServerProcess

TASKS = {"exact": "Taxi-v4", "landmarks": "davf/SparseMountainCar-v0"}
ROLLOUT = 2048


@contextmanager
def shared_server(patient: bool) -> Iterator["davf.Client"]:
    """Connect to a `davf-server` with its defaults, at once or when all its processes are idle."""
    with ServerProcess("--temporary") as server, davf.connect(server.address) as client:
        spent = 0.0
        while patient and spent + 0.02 < (spent := servers_cost()[1]):
            time.sleep(0.5)
        yield client


def servers_cost() -> tuple[float, float]:
    """Return the resident MiB and the CPU seconds of this process's servers and their workers."""
    family = psutil.Process().children(recursive=True)
    resident = sum(each.memory_info().rss for each in family) / 2**20
    return resident, sum(sum(each.cpu_times()[:4]) for each in family)


def first_table(connect: Callable, side: int, repeats: int) -> Row:
    """Time a fresh server's first table, and then those of other runs with the same graph."""
    graph = graphs.grid(graphs.open_cells(side))
    with davf.connect() as client:  # So that nothing is loaded for the first time here.
        graphs.create_run(client, "small", graphs.path(3)).diffuse()
    firsts, warm, totals = [], [], []
    for _ in range(repeats):
        began = time.perf_counter()
        with connect() as client:
            for number in range(4):
                run = graphs.create_run(client, str(number), graph)
                asked = time.perf_counter()
                run.diffuse(method="bellman")
                (warm if number else firsts).append(time.perf_counter() - asked)
                if not number:
                    totals.append(time.perf_counter() - began)
    note = f"{Timing.of(totals).median:.2f} s from connecting, sending the graph included"
    return Row(Timing.of(firsts), {"a warm server": Timing.of(warm)}, 0.5, note)


def play(env: gym.Env, steps: int) -> Iterator[tuple]:
    """Yield episodes of random actions, each held for a while, until there are so many steps."""
    env.action_space.seed(0)
    while steps > 0:
        seen, actions, rewards, ended = [env.reset(seed=steps)[0]], [], [], [False]
        while not any(ended):
            actions.append(actions[-1] if len(actions) % 8 else env.action_space.sample())
            observation, reward, *ended, _ = env.step(actions[-1])
            seen.append(observation)
            rewards.append(reward)
        steps -= len(actions)
        yield seen, actions, rewards, ended[0]


def first_routes(task: str, rollouts: int, repeats: int) -> Row:
    """Time a private server's first routes, and then ask for more after each further rollout."""
    env, times = gym.make(task), []
    episodes = list(play(env, ROLLOUT))
    for repeat in range(repeats):
        began = time.perf_counter()
        with davf.connect() as client:
            run = client.create_run("routes", env.observation_space, env.action_space)
            for rollout in range(1 if repeat else rollouts):
                with run.writer() as writer:
                    for episode in episodes:
                        writer.add_episode(*episode)
                run.routes()
                if not rollout:
                    times.append(time.perf_counter() - began)
                    cpu = servers_cost()[1]
            if not repeat:
                resident = servers_cost()[0]
    note = f"{cpu:.2f} s of the server's CPU; it holds {resident:.0f} MiB after {rollouts} rollouts"
    return Row(Timing.of(times), note=note)


def shaping(task: str, steps: int) -> Row:
    """Note the private server's memory and CPU while `ShapeReward` is stepped."""
    with closing(davf.wrappers.ShapeReward(gym.make(task))) as env:
        resident = max(servers_cost()[0] for _ in play(env, steps))
        cpu = servers_cost()[1]
    return Row(Timing.of([cpu]), note=f"of the server's CPU; it holds {resident:.0f} MiB at most")


def main() -> None:
    bench = Benchmark.from_command_line("startup", __doc__)
    side, steps, repeats = (30, 10_000, 1) if bench.quick else (300, 120_000, 3)
    servers = {
        "private server": davf.connect,
        "`davf-server` asked at once": partial(shared_server, patient=False),
        "`davf-server` asked once idle": partial(shared_server, patient=True),
    }
    cases = {
        f"first `bellman` table of {side**2:,} states, {kind}": partial(
            first_table, connect, side, repeats
        )
        for kind, connect in servers.items()
    }
    for nodes, task in TASKS.items():
        rollouts = steps // ROLLOUT
        cases[f"from connecting to the first routes, {nodes}"] = partial(
            first_routes, task, rollouts, repeats
        )
        cases[f"ShapeReward for {steps:,} steps, {nodes}"] = partial(shaping, task, steps)
    for case, measure in cases.items():
        if bench.wants(case):
            bench.record(case, measure())
    print(bench.table())


if __name__ == "__main__":
    main()
