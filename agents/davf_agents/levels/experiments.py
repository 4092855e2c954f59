"""Who solves MiniGrid first. An arm is a name, then any settings, as in `bonus beta=0.005`."""

import sys
import time
from contextlib import suppress
from itertools import product
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from davf import Client
from davf.options import decode_options
from davf.sb3 import FollowRoutes
from davf.transport.connection import Connection
from davf.wrappers import ShapeReward
from davf_agents.experiment.plan import Experiment, Outcome, Trial
from davf_agents.levels.learner import ppo
from davf_agents.levels.rivals import EpisodicBonus, RLeXplore
from davf_agents.levels.served import sample_served
from davf_agents.levels.tasks import COPIES, TASKS, make
from davf_agents.runs import Runs
from davf_agents.scoring import Score
from davf_agents.training import Finished


def play(trial: Trial, runs: Runs) -> Outcome:
    """Count the steps until 90 of the last 100 episodes succeed."""
    arm, *pairs = trial.arm.split()
    settings: dict[str, Any] = decode_options(dict(pair.split("=") for pair in pairs))
    task = TASKS[trial.task]
    score = Score(settings.pop("budget", task.budget))
    envs = [make(task, score) for _ in range(COPIES)]
    with suppress(Finished):
        if arm == "served":
            sample_served(envs, runs.create(envs[0]), trial.seed, settings)
        elif arm == "shaped":
            run = runs.create(envs[0])
            envs = [ShapeReward(env, run, blocking=True, **settings) for env in envs]
        elif arm == "bonus":
            envs = [EpisodicBonus(env, settings["beta"]) for env in envs]
        model = ppo(envs, trial.seed)
        callback: BaseCallback | None = None
        if arm == "routes":
            callback = FollowRoutes(runs.create(model.env), **settings)  # type: ignore[arg-type]
        elif arm in ("E3B", "RND"):
            callback = RLeXplore(arm, **settings)
        model.learn(sys.maxsize, callback)
    for writer in list(runs.client.writers):
        writer.close(runs.client.connection.timeout)
    return Outcome(score.solved, {"steps": score.steps, "wins": sum(score.wins)})


def _time(trial: Trial, runs: Runs) -> Outcome:
    """Count the seconds instead, with those of starting a server of the trial's own."""
    started = time.perf_counter()
    with Client(Connection(None, None, None, runs.client.connection.timeout)) as private:
        outcome = play(trial, Runs(private, runs.name))
        seconds = round(time.perf_counter() - started, 1)
    return Outcome(outcome.score and seconds, outcome.details)


def _experiment(cells: list[tuple[str, str]], seeds: range) -> Experiment:
    return Experiment(cells, seeds, play, "steps to solve")


_DOOR, _ROOMS, _CORRIDOR = "DoorKey-8x8", "MultiRoom-N4-S5", "KeyCorridorS3R3"
_HELD_OUT = ("UnlockPickup", "LavaCrossingS9N1", "ObstructedMaze-1Dlh")

# RLeXplore's methods are slow, so they stop once they have had over twice the steps of `routes`.
_RIVALS = {
    task: [
        "shaped",
        f"bonus beta={bonus}",
        *(f"{m} beta=0.007 budget={most}" for m in ("E3B", "RND")),
    ]
    for task, bonus, most in [
        (_DOOR, 0.003, 150_000),
        (_ROOMS, 0.005, 150_000),
        (_CORRIDOR, 0.005, 300_000),
    ]
} | {task: ["bonus beta=0.005"] for task in _HELD_OUT}

MINIGRID = _experiment(
    [(task, arm) for task in TASKS for arm in ("routes", *_RIVALS.get(task, ()))]
    + list(product((_DOOR, _ROOMS), ("served", "served mixing=0"))),
    range(5),
)

SECONDS = Experiment(
    [
        (task, arm)
        for task in (_DOOR, _ROOMS, _CORRIDOR)
        for arm in ("routes", *_RIVALS[task])
        if arm != "shaped"
    ],
    range(5),
    _time,
    "seconds to solve",
)

_BONUSES = (f"{m} beta={b} budget=150000" for m in ("E3B", "RND") for b in (0.0003, 0.0015, 0.007))
TUNING = _experiment(list(product((_DOOR, _ROOMS), _BONUSES)), range(101, 102))

_RACERS = ("plain", "bonus beta=0.003", "routes", "served")
RACE = _experiment([(_DOOR, f"{arm} budget=100000") for arm in _RACERS], range(1))
