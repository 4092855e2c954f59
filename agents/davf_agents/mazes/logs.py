"""Makes a million-step log of a maze, by the recipe that its benchmark publishes."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from davf.arrays import AnyArray

STEPS = 1_000_000
_FOLDER = Path("results/logs")
_NOISE = 0.5
_STITCH_CELLS = 4

Log: TypeAlias = dict[str, AnyArray]


def ogbench_log(maze: str, kind: str, seed: int) -> Log:
    """Return a *navigate* or *stitch* log of an OGBench pointmaze, in OGBench's layout."""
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


def point_maze_log(name: str, seed: int) -> Log:
    """Return D4RL's kind of log: one long episode, in which a noisy controller tours goals."""
    env = gym.make(f"gymnasium_robotics:PointMaze_{name}-v3", STEPS, reset_target=True)
    maze: Any = env.unwrapped.maze  # type: ignore[attr-defined]
    cells, apart = _cells(np.array(maze.maze_map) != 1)
    centres = np.array([maze.cell_rowcol_to_xy(cell) for cell in cells])
    random, rows = np.random.default_rng(seed), []
    seen, _ = env.reset(seed=seed)
    for _step in range(STEPS):
        place, speed, goal = seen["achieved_goal"], seen["observation"][2:], seen["desired_goal"]
        here, there = cdist([place, goal], centres).argmin(axis=1)
        onwards = np.where(apart[here] == 1, apart[there], np.inf).argmin()
        target = goal if here == there else centres[onwards]
        push = (10 * (target - place) - speed).clip(-1, 1) + random.normal(0, _NOISE, 2)
        rows.append((seen["observation"], action := push.clip(-1, 1).astype(np.float32), goal))
        seen, *_ = env.step(action)
    observations, actions, goals = map(np.array, zip(*rows, strict=True))
    return {"observations": observations, "actions": actions, "goals": goals}


def saved_log(task: str, seed: int) -> Path:
    """Return the file of a log such as `giant-stitch` or `PointMaze_Large`, made if need be."""
    if not (path := _FOLDER / f"{task}-{seed}.npz").exists():
        if task.startswith("PointMaze"):
            log: Any = point_maze_log(task.partition("_")[2], seed)
        else:
            maze, kind = task.split("-")
            log = ogbench_log(maze, kind, seed)
        _FOLDER.mkdir(parents=True, exist_ok=True)
        np.savez(unfinished := path.with_suffix(".part.npz"), **log)
        unfinished.replace(path)
    return path


def _cells(free: AnyArray) -> tuple[list[tuple[int, int]], AnyArray]:
    """Return the free cells, and how many moves lie between each two."""
    places = np.argwhere(free)
    apart = shortest_path(cdist(places, places, "cityblock") == 1)
    return [(i, j) for i, j in places.tolist()], apart
