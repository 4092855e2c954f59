"""How soon off-policy learners succeed, alone and with a replay buffer that shapes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from davf.options import decode_options
from davf.sb3 import ShapedHerReplayBuffer, ShapedReplayBuffer
from davf_agents.continuous.episodes import Env
from davf_agents.envs import make
from davf_agents.experiment.plan import Experiment, Outcome, Trial
from davf_agents.replay.exams import Exams
from davf_agents.replay.goals import GoalRooms
from davf_agents.replay.learners import hindsight_dqn, stock_sac, zoo_dqn
from davf_agents.runs import Runs


@dataclass(frozen=True)
class Task:
    """An environment, its learner, and the mean return to reach within so many steps."""

    make: Callable[[], Env]
    learner: Callable[..., OffPolicyAlgorithm]
    gamma: float
    target: float
    steps: int
    linger: int = 0
    shaped: type[ReplayBuffer] = ShapedReplayBuffer


_CAR, _CONTINUOUS = "MountainCar-v0", "MountainCarContinuous-v0"
_make = partial(make, disable_env_checker=True)

TASKS = {
    _CAR: Task(partial(_make, _CAR), zoo_dqn, 0.98, -130, 120_000, linger=120_000),
    _CONTINUOUS: Task(partial(_make, _CONTINUOUS), stock_sac, 0.99, 90, 30_000),
    "GoalRooms": Task(GoalRooms, hindsight_dqn, 0.95, -15, 60_000, shaped=ShapedHerReplayBuffer),
}


def play(trial: Trial, runs: Runs) -> Outcome:
    """Count the steps until the first exam is passed. An arm may set `linger` and `budget`."""
    arm, *pairs = trial.arm.split()
    settings, task = decode_options(dict(pair.split("=") for pair in pairs)), TASKS[trial.task]
    env, exams = task.make(), Exams(task.make, task.target, settings.pop("linger", task.linger))
    steps = settings.pop("budget", task.steps)
    buffer: dict[str, Any] = {}
    if arm == "shaped":
        settings |= {"run": runs.create(env, gamma=task.gamma), "blocking": True}
        buffer = {"replay_buffer_class": task.shaped, "replay_buffer_kwargs": settings}
    model = task.learner(env, trial.seed, **buffer).learn(steps, exams)
    if isinstance(model.replay_buffer, ShapedReplayBuffer):
        model.replay_buffer.close()
    return Outcome(exams.passed_at, {"in_training": exams.trained_at, "curve": exams.curve})


REPLAY = Experiment(
    cells=[
        *product([_CAR], ("plain", "shaped linger=5000")),
        *product([_CONTINUOUS], ("plain", "plain budget=6000", "shaped")),
        *product(["GoalRooms"], ("plain", "shaped")),
    ],
    seeds=range(5),
    play=play,
    metric="steps to pass",
    baseline="plain",
)
