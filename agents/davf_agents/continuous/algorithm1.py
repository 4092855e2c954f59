"""The paper's Algorithm 1 on continuous states, at its authors' settings."""

from typing import Any

import torch

from davf import Run, Table
from davf.critic import fit_critic
from davf.sb3 import DiffuseCritic
from davf_agents.continuous.actor_critic import ActorCritic
from davf_agents.continuous.episodes import Env
from davf_agents.runs import Runs

# A task that the authors did not run gets an automatic radius.
_EVERY_NEIGHBOUR = {"max_neighbours": 10_000}
_TASKS: dict[str, dict[str, Any]] = {
    "SparseMountainCar": {"radius": 0.02, "weights": [1, 12.86], **_EVERY_NEIGHBOUR},
    "SparseHalfCheetah": {"radius": 5, "hidden": [64, 46], "warmup": 2, **_EVERY_NEIGHBOUR},
}


def radius_run(runs: Runs, env: Env) -> Run:
    """Create a run with a node for each state, whose graph is emptied every three episodes."""
    return runs.create(env, nodes="radius", reset_every=3)


def authors_options(env: Env, seed: int) -> dict[str, Any]:
    """Return the options of the authors' diffusion on a task."""
    task = _TASKS.get(type(env.unwrapped).__name__, {})
    return {"method": "gcn", "preset": "authors", "labelled": 40, "seed": seed, **task}


def ppo_callback(run: Run, options: dict[str, Any]) -> DiffuseCritic:
    """Return what the authors did with PPO: 50 diffusions, stretched, and 100 steps after each."""
    return DiffuseCritic(run, diffusions=50, steps=100, stretch=True, **options)


def teach(agent: ActorCritic, table: Table) -> None:
    """Do what they did with actor-critic: 30 steps of regression, then a tenth of the step size."""
    # These tensors share the critic's memory, so the optimizer changes it in place.
    inner, outer = (torch.from_numpy(layer).requires_grad_() for layer in agent.critic[:2])
    fit_critic(
        lambda features: torch.relu(features @ inner.T) @ outer[0, :-1] + outer[0, -1],
        table,
        torch.optim.RMSprop([inner, outer], agent.step_size, alpha=0.9),
        steps=30,
        encode=lambda states: torch.from_numpy(agent.features(states)),
    )
    agent.step_size /= 10
