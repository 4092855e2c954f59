"""What ShapeReward costs Stable-Baselines3's PPO, and whether memory stays flat over a long run.

The memory case takes a minute or two; `--only PPO` leaves it out.
"""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
import torch
from minigrid.wrappers import ImgObsWrapper
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv

from benchmarks.timing import Benchmark, Row, Timing, measure
from davf.wrappers import ShapeReward
from davf_agents.envs.grid import FourRooms
from davf_agents.levels.learner import POLICY

CAR, COPIES, ROLLOUT = "davf/SparseMountainCar-v0", 16, 2048


class Tiles(BaseFeaturesExtractor):
    """About the least that could learn from pictures, so that the wrapper's cost shows."""

    def __init__(self, space: gym.spaces.Box) -> None:
        super().__init__(space, 64)
        self.tiles = torch.nn.Linear(16 * space.shape[0], 4)
        self.whole = torch.nn.Linear(space.shape[1] * space.shape[2] // 4, 64)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        tiles = torch.nn.functional.pixel_unshuffle(pictures, 4).flatten(2).mT
        return self.whole(self.tiles(tiles).relu().flatten(1)).relu()


def rooms() -> gym.Env:
    return gym.wrappers.TimeLimit(FourRooms(16), 200)


def drawn_rooms(cell: int, channels: int) -> gym.Env:
    """Return the rooms as a picture, with so many pixels to a cell."""
    env = rooms()
    walls = np.kron(env.unwrapped.walls * 90, np.ones((channels, cell, cell))).astype(np.uint8)

    def draw(place: np.ndarray) -> np.ndarray:
        picture, (top, left) = walls.copy(), cell * place
        picture[:, top : top + cell, left : left + cell] = 255
        return picture

    space = gym.spaces.Box(0, 255, walls.shape, np.uint8)
    return gym.wrappers.TransformObservation(env, draw, space)


TILES = {"features_extractor_class": Tiles, "net_arch": []}
TASKS: dict[str, tuple[Callable[[], gym.Env], dict[str, Any]]] = {
    "a grid": (rooms, {}),
    "MiniGrid": (lambda: ImgObsWrapper(gym.make("MiniGrid-DoorKey-8x8-v0")), POLICY),
    "MountainCar": (partial(gym.make, CAR), {}),
    "grey 32 × 32 pictures": (partial(drawn_rooms, 2, 1), TILES),
    "colour 64 × 64 pictures": (partial(drawn_rooms, 4, 3), TILES),
}
if find_spec("gymnasium_robotics"):
    TASKS["PointMaze"] = partial(gym.make, "gymnasium_robotics:PointMaze_Medium-v3"), {}


def act_at_random(env: gym.Env, steps: int) -> None:
    """Take so many steps, holding each action for a while so that goals are found."""
    env.reset()
    for step in range(steps):
        if step % 20 == 0:
            action = env.action_space.sample()
        if any(env.step(action)[2:4]):
            env.reset()


def time_ppo(task: str, whole: bool, rounds: int, rollouts: int) -> Row:
    """Train with and without the wrapper in turns, and time all but the first round of each."""
    make, policy = TASKS[task]
    plain = DummyVecEnv([make] * COPIES)
    if whole:
        shaped = ShapeReward(DummyVecEnv([make] * COPIES))
    else:
        shaped = DummyVecEnv([lambda: ShapeReward(make())] * COPIES)
    kind = (
        "MultiInputPolicy" if isinstance(plain.observation_space, gym.spaces.Dict) else "MlpPolicy"
    )
    settings = {"n_steps": ROLLOUT // COPIES, "batch_size": 256, "n_epochs": 4, "seed": 0}
    models = [
        PPO(kind, env, policy_kwargs=dict(policy), device="cpu", **settings)
        for env in (shaped, plain)
    ]
    times: tuple[list[float], list[float]] = [], []
    with closing(shaped):
        for _ in range(1 + rounds):
            for model, taken in zip(models, times, strict=True):
                start = time.perf_counter()
                model.learn(rollouts * ROLLOUT, reset_num_timesteps=False)
                taken.append((time.perf_counter() - start) / (rollouts * ROLLOUT))
        table = shaped.table if whole else shaped.get_attr("table")[0]
    ours, alone = (Timing.of(taken[1:]) for taken in times)
    note = (
        f"a step; {ours.median / alone.median - 1:.0%} longer, at {1 / alone.median:,.0f} steps a "
        f"second; {table.version} tables"
    )
    return Row(ours, {"unwrapped": alone}, target=1 / 1.1, note=note)


def watch_memory(steps: int) -> Row:
    """Note the resident memory of this process and of its private server after each tenth."""
    here, client, server, times = psutil.Process(), [], [], []
    with closing(ShapeReward(gym.make(CAR))) as env:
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
    for task in ["MountainCar"] if bench.quick else TASKS:
        for whole in (True, False):
            if bench.wants(
                case := f"PPO on {task}, {'the vector' if whole else 'each copy'} wrapped"
            ):
                bench.record(case, time_ppo(task, whole, 2 if bench.quick else 5, 8))
    steps = 100_000 if bench.quick else 10_000_000
    if bench.wants(case := f"memory over {steps:,} steps"):
        bench.record(case, watch_memory(steps))
    print(bench.table())


if __name__ == "__main__":
    main()
