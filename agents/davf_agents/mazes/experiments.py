"""Can the planner reach any goal from a log, and how soon can it learn to online?"""

import sys
import time
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

import davf
from davf.data.importing import import_log
from davf_agents.experiment.plan import Experiment, Outcome, Trial
from davf_agents.mazes.logs import point_maze, saved_log
from davf_agents.mazes.online import follow_planner
from davf_agents.runs import Runs
from davf_agents.scoring import Score, Scored
from davf_agents.training import Finished

_TASKS, _EPISODES = 5, 50  # OGBench's protocol.
_PIECE = 100_000


def reaches(env: gym.Env[Any, Any], planner: davf.Planner, **reset: Any) -> bool:
    """Play an episode, which only its goal can end. With no route known, act at random."""
    seen, info = env.reset(**reset)
    goal, terminated, truncated = info.get("goal"), False, False
    while not (terminated or truncated):
        try:
            action = planner.act(seen, goal)
        except davf.NoRoute:
            action = env.action_space.sample()
        seen, _, terminated, truncated, _ = env.step(action)
    return terminated


def _from_log(trial: Trial, runs: Runs) -> Outcome:
    path, is_ogbench = saved_log(trial.task, trial.seed), "-" in trial.task
    if is_ogbench:
        env = gym.make(f"ogbench:pointmaze-{trial.task.partition('-')[0]}-v0")
    else:
        env = point_maze(trial.task.partition("_")[2])
    env.action_space.seed(trial.seed)
    np.random.seed(trial.seed + 1)  # noqa: NPY002 (OGBench draws from it)
    seen, info = env.reset(seed=trial.seed + 1)
    began = time.perf_counter()
    if is_ogbench:
        run = runs.client.get_run(import_log(runs.client, runs.name, path).run)
        runs.created.append(run)
    else:
        run = _write(env, dict(np.load(path)), runs)
    planner = run.planner()
    planner.act(seen, info.get("goal"))
    seconds = round(time.perf_counter() - began, 1)
    tasks = [{"task_id": task + 1} if is_ogbench else None for task in range(_TASKS)]
    wins = [sum(reaches(env, planner, options=task) for _ in range(_EPISODES)) for task in tasks]
    details = {"wins": wins, "nodes": len(planner.chart.nodes), "seconds to act": seconds}
    return Outcome(100 * sum(wins) / (_TASKS * _EPISODES), details)


def _write(env: gym.Env[Any, Any], log: dict[str, Any], runs: Runs) -> davf.Run:
    """Store a PointMaze log, without its rewards."""
    states, actions = log["observations"], log["actions"][:-1]
    run = runs.create(env, window=len(states))
    with run.writer() as writer:
        for first in range(0, len(actions), _PIECE):
            rows, taken = slice(first, first + _PIECE + 1), actions[first : first + _PIECE]
            seen = {
                "observation": states[rows],
                "achieved_goal": states[rows, :2],
                "desired_goal": log["goals"][rows],
            }
            writer.add_episode(seen, taken, np.zeros(len(taken)), False)
    return run


def _online(trial: Trial, runs: Runs) -> Outcome:
    on_policy = trial.arm.startswith("ppo")
    score = Score(200_000 if on_policy else 100_000)
    envs = [Scored(point_maze("Medium"), score) for _ in range(4 if on_policy else 1)]
    with suppress(Finished):
        if trial.arm == "planner":
            follow_planner(envs[0], runs, trial.seed, {})
        elif on_policy:
            from davf.sb3 import FollowRoutes
            from davf_agents.continuous.ppo import ppo

            callback = FollowRoutes(runs.create(envs[0])) if trial.arm == "ppo+routes" else None
            ppo(envs, trial.seed, callback=callback)
        else:
            _sac_with_her(envs[0], trial.seed)
    return Outcome(score.solved, {"steps": score.steps, "wins": sum(score.wins)})


def _sac_with_her(env: gym.Env[Any, Any], seed: int) -> None:
    import torch
    from stable_baselines3 import SAC, HerReplayBuffer

    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    SAC(
        "MultiInputPolicy",
        env,
        replay_buffer_class=HerReplayBuffer,
        learning_starts=1000,  # It cannot sample until an episode has ended.
        policy_kwargs={"optimizer_kwargs": {"fused": True}},
        seed=seed,
        device="cpu",
    ).learn(sys.maxsize)


_MAZES = ("medium", "large", "giant", "teleport")
_LOGS = [f"{maze}-{kind}" for maze in _MAZES for kind in ("navigate", "stitch")]

LOGS = Experiment(
    cells=[(task, "planner") for task in (*_LOGS, "PointMaze_Large")],
    seeds=range(1),
    play=_from_log,
    metric="success, %",
    lower_is_better=False,
)

ONLINE = Experiment(
    cells=[("PointMaze_Medium", arm) for arm in ("planner", "ppo+routes", "ppo", "sac+her")],
    seeds=range(5),
    play=_online,
    metric="steps to solve",
)
