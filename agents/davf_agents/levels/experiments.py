"""Who solves MiniGrid first. An arm is a name, then any settings, as in `bonus beta=0.005`."""

import sys
from contextlib import suppress
from itertools import product
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from davf.options import decode_options
from davf.sb3 import FollowRoutes
from davf.wrappers import ShapeReward
from davf_agents.experiment.plan import Experiment, Outcome, Trial
from davf_agents.levels.learner import ppo
from davf_agents.levels.rivals import EpisodicBonus, RLeXplore
from davf_agents.levels.served import sample_served
from davf_agents.levels.tasks import COPIES, TASKS, Score, make
from davf_agents.runs import Runs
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
    return Outcome(score.solved, {"steps": score.steps, "wins": sum(score.wins)})


def _experiment(cells: list[tuple[str, str]], seeds: range) -> Experiment:
    return Experiment(cells, seeds, play, "steps to solve")


MINIGRID = _experiment(list(product(TASKS, ["routes"])), range(5))
