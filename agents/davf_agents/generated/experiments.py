"""Each learner with davf and without. A trial's seed is also the number of its task."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np

from davf.wrappers import ShapeReward
from davf_agents.experiment.plan import Experiment, Outcome, Trial
from davf_agents.generated.generator import draw
from davf_agents.generated.learners import LEARNERS, Env
from davf_agents.generated.report import write_kinds
from davf_agents.generated.task import TaskEnv
from davf_agents.runs import Runs

_GOOD = 0.8
_STEADY = 3


def play(least: int, most: int, trial: Trial, runs: Runs) -> Outcome:
    """Learn for `least` steps, and then until the task is solved or there have been `most`.

    It is solved once the policy's quality averages 0.8 over three checks. `final` is the mean
    quality over the last third of the `least` steps.
    """
    arm, *pairs = trial.arm.split()
    settings: dict[str, Any] = {
        name: float(value) for name, value in (pair.split("=") for pair in pairs)
    }
    task = draw(trial.seed)
    bare = TaskEnv(task)
    env: Env = bare
    if arm == "davf":
        env = ShapeReward(bare, runs.create(bare, gamma=task.gamma), blocking=True)
    elif arm == "routes":
        from davf.sb3 import FollowRoutes  # The tabular learners need no torch.

        settings["callback"] = FollowRoutes(runs.create(bare, gamma=task.gamma))
    times, qualities, solved = [], [], None
    with env:
        for steps, policy in LEARNERS[trial.task](env, bare, trial.seed, **settings):
            times.append(steps)
            qualities.append(task.quality(policy, bare.cell))
            if not solved and sum(qualities[-_STEADY:]) >= _GOOD * _STEADY:
                solved = times[-2]
            if steps >= (least if solved else most):
                break
    late = [q for at, q in zip(times, qualities, strict=True) if 2 * least / 3 < at <= least]
    return Outcome(solved, {"final": round(float(np.mean(late)), 3), "steps": times[-1]})


def _experiment(cells: list[tuple[str, str]], seeds: range, most: int) -> Experiment:
    return Experiment(
        cells, seeds, partial(play, 20_000, most), "steps to solve", report=write_kinds
    )


_ARMS = ("plain", "davf")

TABULAR = _experiment(list(product(("q-learning", "actor-critic"), _ARMS)), range(200), 60_000)
DEEP = _experiment(list(product(("ppo", "dqn"), _ARMS)), range(12), 20_000)
ROUTES = _experiment([("ppo", "plain"), ("ppo", "routes")], range(12), 20_000)

_SETTINGS = [
    *(("q-learning", f"step={step}") for step in (0.25, 0.5)),
    *(
        ("actor-critic", f"actor_step={actor} critic_step={critic}")
        for actor, critic in [(3, 0.7), (10, 0.5), (10, 0.25), (30, 0.25)]
    ),
]
TUNING = Experiment(
    cells=[(learner, f"{arm} {settings}") for learner, settings in _SETTINGS for arm in _ARMS],
    seeds=range(1000, 1030),
    play=partial(play, 20_000, 20_000),
    metric="steps to solve",
)
