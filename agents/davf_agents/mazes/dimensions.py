"""Where planning on a graph stops working: one room with a wall, in more and more dimensions."""

from typing import Any

import gymnasium as gym
import numpy as np

from davf.arrays import AnyArray
from davf_agents.experiment.plan import Experiment, Outcome, Trial
from davf_agents.mazes.experiments import reaches
from davf_agents.runs import Runs

_SIDE, _STEP, _DOOR, _WALL = 10.0, 0.25, 7.0, 0.5
_WALKS, _LENGTH = 2000, 100
_EPISODES = 50


def move(places: AnyArray, actions: AnyArray) -> AnyArray:
    """A wall halves the first axis, as far as the door on the second. A step into it is lost."""
    to = np.clip(places + _STEP * actions, 0, _SIDE).astype(np.float32)
    return np.where(_is_wall(to)[..., None], places, to)


def _is_wall(places: AnyArray) -> AnyArray:
    return np.asarray((abs(places[..., 0] - _SIDE / 2) < _WALL) & (places[..., 1] < _DOOR))


class Room(gym.Env[AnyArray, AnyArray]):
    """The goal lies behind the wall. Every element must come within 1 of it."""

    def __init__(self, width: int) -> None:
        self.observation_space = gym.spaces.Box(0, _SIDE, (width,))
        self.action_space = gym.spaces.Box(-1, 1, (width,))
        self._width = width

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[AnyArray, Any]:
        """Draw a start and a goal."""
        super().reset(seed=seed)
        ends = self.np_random.uniform(0, _SIDE, (2, self._width)).astype(np.float32)
        ends[:, :2] = self.np_random.uniform([[0, 0], [6, 0]], [[4, 5], [10, 5]])
        self._place, self._goal = ends
        return self._place, {"goal": self._goal}

    def step(self, action: AnyArray) -> tuple[AnyArray, float, bool, bool, Any]:
        """Move."""
        self._place = move(self._place, action)
        return self._place, 0.0, bool(abs(self._place - self._goal).max() < 1), False, {}


def _play(trial: Trial, runs: Runs) -> Outcome:
    width, random = int(trial.task.split()[0]), np.random.default_rng(trial.seed)
    starts = random.uniform(0, _SIDE, (2 * _WALKS, width)).astype(np.float32)
    places, actions = [starts[~_is_wall(starts)][:_WALKS]], [np.zeros((_WALKS, width))]
    for _ in range(_LENGTH):
        actions.append(np.clip(0.8 * actions[-1] + random.normal(0, 0.5, (_WALKS, width)), -1, 1))
        places.append(move(places[-1], actions[-1]))
    env = gym.wrappers.TimeLimit(Room(width), 400)
    run = runs.create(env, window=_WALKS * _LENGTH)
    with run.writer() as writer:
        for seen, taken in zip(np.stack(places, 1), np.stack(actions[1:], 1), strict=True):
            writer.add_episode(seen, taken, np.zeros(_LENGTH), False)
    planner = run.planner()
    env.action_space.seed(trial.seed)
    wins = sum(reaches(env, planner, seed=1000 * trial.seed + n) for n in range(_EPISODES))
    return Outcome(100 * wins / _EPISODES, {"nodes": len(planner.chart.nodes)})


DIMENSIONS = Experiment(
    cells=[(f"{width} dimensions", "planner") for width in (2, 3, 4, 6, 8, 12, 16)],
    seeds=range(3),
    play=_play,
    metric="success, %",
    lower_is_better=False,
)
