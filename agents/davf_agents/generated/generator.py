"""Draws tasks that cross every way in which rewards, observations and episodes commonly differ."""

from functools import cache

import numpy as np
from scipy.sparse import csgraph, csr_array

from davf.arrays import Bools, Floats, Ints
from davf_agents.envs.layouts import four_rooms, maze
from davf_agents.generated.task import ACTIONS, Task

AXES = {
    "step": ("free", "free", "cost", "varying costs", "alive bonus"),
    "deaths": ("none", "none", "unpunished", "punished"),
    "distractors": ("none", "none", "none", "exits", "coins"),
    "goal": ("ends", "ends", "ends", "recurs", "stays"),
    "scale": ("1e-4", "1e-2", "1", "1e2", "1e4"),
    "gamma": ("0.9", "0.99", "0.999", "0.9999"),
    "observation": ("discrete", "float"),
    "noise": ("none", "slip"),
    "episodes": ("short", "long", "endless"),
}
"""Each task has one kind from each axis. A kind that is listed twice is twice as likely."""


@cache
def draw(number: int) -> Task:
    """Return the task of this number. Its best policy heads for its goal, and mostly arrives."""
    rng = np.random.default_rng(number)
    traits = {axis: kinds[rng.integers(len(kinds))] for axis, kinds in AXES.items()}
    while True:
        task = _build(traits, rng)
        at_goal = 1.0 * (np.arange(len(task.cells)) == task.goal)
        if task.expect(task.best_policy, at_goal, gamma=1.0)[0] > 0.7:
            return task


def _build(traits: dict[str, str], rng: np.random.Generator) -> Task:
    cells, moves = _floor(rng)
    count = len(cells)
    links = csr_array((np.ones(moves.size), moves.ravel(), np.arange(count + 1) * ACTIONS))
    distances = csgraph.shortest_path(links, unweighted=True, indices=0)
    goal = int(rng.choice(np.flatnonzero(distances >= 0.8 * distances.max())))
    distance, gamma = int(distances[goal]), float(traits["gamma"])
    afar = gamma**distance  # What the goal, which pays 1, is worth at the start.

    pay = _step_rewards(traits["step"], count, distance, gamma, rng)
    others = rng.permutation(np.flatnonzero((distances > 1) & (np.arange(count) != goal)))
    pits, lures = others[2 : 2 + (count // 25 + 1) * (traits["deaths"] != "none")], others[:2]
    ends, returns = np.zeros((2, count), bool)
    ends[pits] = True
    pay[pits] = rng.choice([-0.1, -1]) if traits["deaths"] == "punished" else 0.0
    if traits["distractors"] == "exits":
        ends[lures], pay[lures] = True, afar * rng.uniform(0.01, 0.2)
    elif traits["distractors"] == "coins":
        pay[lures] = max(0, pay[0]) + (1 - gamma) * afar * rng.uniform(0.05, 0.3)
    ends[goal], returns[goal] = traits["goal"] == "ends", traits["goal"] == "recurs"
    if traits["episodes"] == "endless":
        ends, returns = np.zeros(count, bool), returns | ends
    # As in MountainCar, the end of the costs may be all that the goal offers.
    if not (pay[goal] < 0 and ends[goal] and rng.random() < 0.5):
        pay[goal] = 1.0

    noisy = traits["noise"] == "slip"
    return Task(
        traits=traits,
        cells=cells,
        moves=moves,
        pay=pay * float(traits["scale"]),
        ends=ends,
        lands=np.where(returns, 0, np.arange(count)),
        goal=goal,
        slip=noisy * rng.uniform(0.1, 0.25),
        jitter=(traits["observation"] == "float") * (0.4 if noisy else 0.1),
        scale=float(traits["scale"]),
        gamma=gamma,
        horizon=4 * distance,
        limit={"short": 4 * distance, "long": 30 * distance}.get(traits["episodes"]),
    )


def _step_rewards(
    kind: str, count: int, distance: int, gamma: float, rng: np.random.Generator
) -> Floats:
    """Return what entering an ordinary cell pays: never so much that the goal is not worth it."""
    share = rng.uniform(0.05, 0.5) * gamma**distance
    if kind == "alive bonus":
        return np.full(count, share * (1 - gamma))
    costs = rng.uniform(0.2, 1.8, count) if kind == "varying costs" else np.ones(count)
    return np.zeros(count) if kind == "free" else -share / distance * costs


def _floor(rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Return the cells and the moves of one room, four rooms or a maze."""
    size = int(rng.integers(9, 15))
    room: Bools = np.pad(np.zeros((size - 2, size - 2), bool), 1, constant_values=True)
    walls = (room, four_rooms(size), maze(size - 2, int(rng.integers(1000))))[rng.integers(3)]
    cells = np.argwhere(~walls)
    numbers = np.full(walls.shape, -1)
    numbers[~walls] = np.arange(len(cells))
    beside = numbers[*(cells[:, None] + [(-1, 0), (0, 1), (1, 0), (0, -1)]).T].T
    return cells, np.where(beside < 0, np.arange(len(cells))[:, None], beside)
