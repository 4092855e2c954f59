"""The continuous experiments: which arms meet which tasks, with which settings, scored how."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from davf_agents.continuous.arms import ACTOR_CRITIC, ARMS, PPO, learn
from davf_agents.continuous.episodes import WINDOW, Episodes, train
from davf_agents.continuous.figures import BLOCK, draw_returns, draw_successes
from davf_agents.experiment.plan import Experiment, Outcome, Trial
from davf_agents.runs import Runs

CAR, ACROBOT, CHEETAH = "SparseMountainCar", "SparseAcrobot", "SparseHalfCheetah"


def parse_arm(arm: str) -> tuple[str, dict[str, float]]:
    """Split an arm into its name and any settings, such as `step_size=0.1`."""
    name, *pairs = arm.split()
    return name, {key: float(value) for key, value in (pair.split("=") for pair in pairs)}


def _train(learner: str, trial: Trial, runs: Runs, **limits: Any) -> Episodes:
    arm, settings = parse_arm(trial.arm)
    env_id = f"davf/{trial.task}-v0" if trial.task.startswith("Sparse") else trial.task
    helped = partial(learn, learner, arm, runs, settings=settings)
    return train(helped, env_id, trial.seed, **limits)


def curve(episodes: Episodes) -> dict[str, Any]:
    """Return a learning curve, as the details of an outcome."""
    returns = np.array(episodes.returns[: len(episodes.returns) // BLOCK * BLOCK])
    return {"curve": returns.reshape(-1, BLOCK).mean(1).round(1)}


def _play_actor_critic(trial: Trial, runs: Runs) -> Outcome:
    episodes = _train(ACTOR_CRITIC, trial, runs, episodes=1000)
    return Outcome(episodes.solved_at, curve(episodes))


def _play_until_solved(most: int, trial: Trial, runs: Runs) -> Outcome:
    return Outcome(_train(ACTOR_CRITIC, trial, runs, episodes=most, until_solved=True).solved_at)


def _play_goal(trial: Trial, runs: Runs) -> Outcome:
    episodes = _train(PPO, trial, runs, steps=50_000, until_solved=True)
    details = {"episodes": len(episodes.returns), "goals": int(sum(episodes.returns))}
    return Outcome(episodes.steps if episodes.solved_at else None, details)


def _play_return(steps: int, envs: int, trial: Trial, runs: Runs) -> Outcome:
    episodes = _train(PPO, trial, runs, steps=steps, envs=envs)
    return Outcome(round(float(np.mean(episodes.returns[-WINDOW:])), 1), curve(episodes))


def _grid(arm: str, **choices: Sequence[float]) -> list[str]:
    pairs = ([f"{name}={value:g}" for value in values] for name, values in choices.items())
    return [" ".join([arm, *chosen]) for chosen in product(*pairs)]


_STEP_SIZES = (3e-4, 1e-3, 3e-3)

TUNE_ACTOR_CRITIC = Experiment(
    cells=[
        (CAR, arm)
        for arm in (
            *_grid("plain", step_size=(1e-4, *_STEP_SIZES)),
            *_grid("plain", step_size=(1e-3,), entropy=(1e-3,)),
            *_grid("algorithm1", entropy=(0, 1e-3)),
            *_grid("optimistic", step_size=_STEP_SIZES, strength=(1, 3)),
            *_grid("sticky", step_size=_STEP_SIZES, strength=(0.5, 0.75, 0.9)),
            *_grid("count", step_size=_STEP_SIZES, strength=(0.01, 0.1)),
            *_grid("history", step_size=_STEP_SIZES),
        )
    ],
    seeds=range(100, 103),
    play=partial(_play_until_solved, 1000),
    metric="episodes to solve",
)

TUNE_PPO = Experiment(
    cells=list(
        product(
            (CAR, ACROBOT),
            (
                *_grid("optimistic", strength=(1, 3)),
                *_grid("sticky", strength=(0.5, 0.8)),
                *_grid("count", strength=(0.01, 0.1)),
            ),
        )
    ),
    seeds=range(100, 102),
    play=_play_goal,
    metric="steps to solve",
)

MOUNTAIN_CAR = Experiment(
    # The actor-critic's features standardise the observations already.
    cells=[(CAR, arm) for arm in ARMS if "normalised" not in arm and arm != "routes"],
    seeds=range(20),
    play=_play_actor_critic,
    metric="episodes to solve",
    report=draw_successes,
)

AUTHORS_NETWORK = Experiment(
    cells=[(CAR, f"{arm} hidden=400 entropy=0.001") for arm in ("plain", "davf")],
    seeds=range(20),
    play=partial(_play_until_solved, 100),
    metric="episodes to solve",
)

PPO_GOALS = Experiment(
    cells=list(product((CAR, ACROBOT), (arm for arm in ARMS if "+" not in arm))),
    seeds=range(10),
    play=_play_goal,
    metric="steps to solve",
)

HALF_CHEETAH = Experiment(
    cells=[(CHEETAH, arm) for arm in ARMS],
    seeds=range(5),
    play=partial(_play_return, 300_000, 4),
    metric="return at 300,000 steps",
    lower_is_better=False,
    report=draw_returns,
)

DENSE = Experiment(
    cells=list(product(("CartPole-v1", "Pendulum-v1"), ("plain", "davf", "routes"))),
    seeds=range(5),
    play=partial(_play_return, 50_000, 1),
    metric="return at 50,000 steps",
    lower_is_better=False,
)
