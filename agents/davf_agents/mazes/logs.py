"""Makes a million-step log of a maze, by the recipe that its benchmark publishes."""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from davf.arrays import AnyArray

STEPS = 1_000_000
_NOISE = 0.5
_STITCH_CELLS = 4

Log: TypeAlias = dict[str, AnyArray]
"""OGBench's layout: `terminals` marks each episode's last observation."""


def ogbench_log(maze: str, kind: str, seed: int) -> Log:
    """Return a *navigate* or *stitch* log of an OGBench pointmaze."""
    length = 201 if kind == "stitch" else 2001 if maze == "giant" else 1001
    env = gym.make(f"ogbench:pointmaze-{maze}-v0", length, terminate_at_goal=False)
    inner: Any = env.unwrapped
    cells, apart = _cells(inner.maze_map == 0)
    free = set(cells)
    sides = [
        [(i + a, j + b) in free for a, b in ((1, 0), (-1, 0), (0, 1), (0, -1))] for i, j in cells
    ]
    hallways = ([True, True, False, False], [False, False, True, True])
    corners = [cell for cell, open_ in zip(cells, sides, strict=True) if open_ not in hallways]
    random = np.random.default_rng(seed)
    np.random.seed(seed)  # noqa: NPY002 (the environment draws from it)

    @cache
    def waypoint(cell: tuple[int, int], goal: tuple[int, int]) -> Any:
        return inner.get_oracle_subgoal(inner.ij_to_xy(cell), inner.ij_to_xy(goal))[0]

    def episode() -> Iterator[tuple[Any, Any, bool]]:
        start = random.integers(len(cells))
        near = [cells[other] for other in np.flatnonzero(apart[start] == _STITCH_CELLS)]
        goals = (near or [cells[start]]) if kind == "stitch" else corners
        goal = goals[random.integers(len(goals))]
        place, _ = env.reset(options={"task_info": {"init_ij": cells[start], "goal_ij": goal}})
        for step, noise in enumerate(random.normal(0, _NOISE, (length, 2)), 1):
            way = waypoint(inner.xy_to_ij(place), goal) - place
            action = (way / (np.hypot(*way) + 1e-6) + noise).clip(-1, 1)
            yield place, action, step == length
            place, _, _, _, info = inner.step(action)
            if info["success"] and kind == "navigate":
                goal = goals[random.integers(len(goals))]
                inner.set_goal(goal)

    rows = [row for _ in range(STEPS // (length - 1)) for row in episode()]
    observations, actions, terminals = (np.array(c, np.float32) for c in zip(*rows, strict=True))
    return {"observations": observations, "actions": actions, "terminals": terminals}


def point_maze(name: str, **settings: Any) -> gym.Env[Any, Any]:
    """Return a PointMaze of Gymnasium-Robotics, such as `Large`. A goal ends its episode."""
    return gym.make(f"gymnasium_robotics:PointMaze_{name}-v3", continuing_task=False, **settings)


def point_maze_steps(name: str, seed: int) -> Iterator[tuple[Any, ...]]:
    """Yield D4RL's kind of steps, as `Writer.step` takes them: a noisy controller tours goals."""
    env = gym.make(f"gymnasium_robotics:PointMaze_{name}-v3", STEPS, reset_target=True)
    maze: Any = env.unwrapped.maze  # type: ignore[attr-defined]
    cells, apart = _cells(np.array(maze.maze_map) != 1)
    centres = np.array([maze.cell_rowcol_to_xy(cell) for cell in cells])
    random = np.random.default_rng(seed)

    def steps() -> Iterator[tuple[Any, ...]]:
        seen, _ = env.reset(seed=seed)
        while True:
            place, speed = seen["achieved_goal"], seen["observation"][2:]
            here, there = cdist([place, seen["desired_goal"]], centres).argmin(axis=1)
            onwards = np.where(apart[here] == 1, apart[there], np.inf).argmin()
            target = seen["desired_goal"] if here == there else centres[onwards]
            push = (10 * (target - place) - speed).clip(-1, 1) + random.normal(0, _NOISE, 2)
            action = push.clip(-1, 1).astype(np.float32)
            after, reward, *_ = env.step(action)
            yield seen, action, reward, after
            seen = after

    return islice(steps(), STEPS)


def _cells(free: AnyArray) -> tuple[list[tuple[int, int]], AnyArray]:
    """Return the free cells, and how many moves lie between each two."""
    places = np.argwhere(free)
    apart = shortest_path(cdist(places, places, "cityblock") == 1)
    return [(i, j) for i, j in places.tolist()], apart
