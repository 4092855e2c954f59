"""The paper's continuous experiments, with its authors' learners as well as their diffusion."""

from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from davf import Table
from davf.critic import fit_critic
from davf.wrappers import RecordTransitions
from davf_agents.continuous import algorithm1
from davf_agents.continuous.actor_critic import ActorCritic, actor_critic
from davf_agents.continuous.episodes import Env, Step, train
from davf_agents.continuous.experiments import CAR, CHEETAH, curve, parse_arm
from davf_agents.continuous.paper_ppo import BaselinesPPO
from davf_agents.experiment.plan import Experiment, Outcome, Trial
from davf_agents.runs import Runs

_LABELS, _EPISODES_A_GRAPH, _DIFFUSIONS = 40, 3, 50
_SCORED_EPISODES = 100


class _LimitEnds(gym.Wrapper[Any, Any, Any, Any]):
    """Reports the time limit as a termination, as Gym did in 2018."""

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated or truncated, False, info


class _Diffuser(gym.Wrapper[Any, Any, Any, Any]):
    """Records a task, and labels as the authors did: the graph's first states and its last."""

    def __init__(self, env: Env, runs: Runs, seed: int) -> None:
        self._run = algorithm1.radius_run(runs, env)
        self._options = algorithm1.authors_options(env, seed)
        self._recorder = RecordTransitions(env, self._run)
        super().__init__(self._recorder)
        self._states: list[Any] = []
        self._episodes = 0

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        if self._episodes % _EPISODES_A_GRAPH == 0:
            self._states.clear()
        self._episodes += 1
        observation, info = self.env.reset(**arguments)
        self._states.append(observation)
        return observation, info

    def step(self, action: Any) -> Step:
        step = self.env.step(action)
        self._states.append(step[0])
        return step

    def diffuse(self) -> Table:
        self._recorder.flush()
        states = np.array(self._states)
        return self._run.diffuse(sources=states[:_LABELS], sinks=states[-_LABELS:], **self._options)


def _drive(arm: str, runs: Runs, envs: Sequence[Env], seed: int) -> None:
    """An arm's settings replace the authors', to find which of them matters."""
    name, changes = parse_arm(arm)
    settings: dict[str, Any] = {"hidden": 400, "entropy": 1e-3, "limit_ends": 1, **changes}
    [env] = envs
    if name == "algorithm1":
        env = diffuser = _Diffuser(env, runs, seed)

        def teach(agent: ActorCritic) -> None:
            algorithm1.teach(agent, diffuser.diffuse())

        settings["at_first_goal"] = teach
    with _LimitEnds(env) if settings.pop("limit_ends") else env as seen:
        actor_critic([seen], seed, **settings)


def _run(arm: str, runs: Runs, envs: Sequence[Env], seed: int) -> None:
    if arm == "plain":
        return BaselinesPPO(envs[0], seed).learn(lambda: None)
    with _Diffuser(envs[0], runs, seed) as env:
        agent, made = BaselinesPPO(env, seed), count()

        def teach() -> None:
            if next(made) < _DIFFUSIONS:
                # A step of its own, but the learner's moments.
                adam = torch.optim.Adam(agent.critic.parameters(), 1e-3, eps=1e-5, fused=True)
                adam.state = agent.adam.state
                fit_critic(agent.critic, env.diffuse(), adam, stretch=True, encode=agent.inputs)

        return agent.learn(teach)


def _play(learner: Any, limit: dict[str, Any], trial: Trial, runs: Runs) -> Outcome:
    """A trial that is never rewarded has failed."""
    env_id = f"davf/{trial.task}-v0"
    episodes = train(partial(learner, trial.arm, runs), env_id, trial.seed, **limit)
    rewarded = np.flatnonzero(episodes.returns)
    first = int(rewarded[0]) + 1 if len(rewarded) else None
    score = round(float(np.mean(episodes.returns[-_SCORED_EPISODES:])), 2)
    return Outcome(first and score, curve(episodes) | {"first_reward": first})


MOUNTAIN_CAR = Experiment(
    cells=[
        (CAR, arm)
        for arm in (
            "plain",
            "algorithm1",
            "algorithm1 hidden=32",
            "algorithm1 limit_ends=0",
            "plain entropy=0",
            "algorithm1 entropy=0",
        )
    ],
    seeds=range(10),
    play=partial(_play, _drive, {"episodes": 1000}),
    metric="success in episodes 901 to 1,000",
    lower_is_better=False,
)

HALF_CHEETAH = Experiment(
    cells=[(CHEETAH, arm) for arm in ("plain", "algorithm1")],
    seeds=range(3),
    play=partial(_play, _run, {"steps": 1_000_000}),
    metric="return in the last 100,000 of a million steps",
    lower_is_better=False,
)
