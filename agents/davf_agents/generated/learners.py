"""Four learners, each paused now and then so that its policy can be judged."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any

import gymnasium as gym
from scipy.special import softmax

from davf.arrays import Floats
from davf_agents.generated.task import ACTIONS, EPSILON, TaskEnv, greedy
from davf_agents.tabular.actor_critic import ActorCritic
from davf_agents.tabular.learner import Learner
from davf_agents.tabular.players import choices
from davf_agents.tabular.q_learning import QLearning

Env = gym.Env[Any, Any]
Policies = Iterator[tuple[int, Floats]]
"""The steps so far, and the chance of each action in each cell."""

_ROLLOUT = 512


def q_learning(env: Env, task: TaskEnv, seed: int, step: float = 0.5) -> Policies:
    """ε-greedy, from action values of 0. `env` is `task`, perhaps wrapped."""
    learner = QLearning.new(
        len(task.task.cells), ACTIONS, task.task.gamma, optimism=0, step=step, epsilon=EPSILON
    )
    return ((steps, greedy(learner.action_values)) for steps in _play(learner, env, task, seed))


def actor_critic(
    env: Env, task: TaskEnv, seed: int, actor_step: float = 3, critic_step: float = 0.7
) -> Policies:
    """One-step. It is told the scale of the rewards, as a user who had tuned it would know."""
    learner = ActorCritic.new(
        len(task.task.cells),
        ACTIONS,
        task.task.gamma,
        actor_step=actor_step / task.task.scale,
        critic_step=critic_step,
        clip=5,
    )
    return ((steps, softmax(learner.preferences, 1)) for steps in _play(learner, env, task, seed))


def _play(learner: Learner, env: Env, task: TaskEnv, seed: int) -> Iterator[int]:
    """A tabular learner rounds a float observation to its cell."""
    luck, due = choices(seed).random, 200
    env.reset(seed=seed)
    for steps in count(1):
        cell = task.cell
        action = learner.act(cell, luck())
        _, reward, terminated, truncated, _ = env.step(action)
        learner.learn(0, cell, action, float(reward), task.cell, terminated)
        if terminated or truncated:
            env.reset()
        if steps == due:
            due += min(max(steps // 1000, 1), 10) * 100
            yield steps


def _deep(name: str, env: Env, task: TaskEnv, seed: int, callback: Any = None) -> Policies:
    """Stable-Baselines3's learners, with settings that suit so short a run."""
    import stable_baselines3 as sb3
    import torch

    torch.set_num_threads(1)
    shared: dict[str, Any] = {"gamma": task.task.gamma, "seed": seed, "learning_rate": 1e-3}
    model: sb3.PPO | sb3.DQN
    if name == "ppo":
        model = sb3.PPO("MlpPolicy", env, n_steps=_ROLLOUT, ent_coef=0.01, device="cpu", **shared)
    else:
        shared |= {"exploration_initial_eps": EPSILON, "exploration_final_eps": EPSILON}
        model = sb3.DQN("MlpPolicy", env, target_update_interval=200, device="cpu", **shared)
    cells = torch.as_tensor(task.centres())
    while True:
        model.learn(2 * _ROLLOUT, callback, reset_num_timesteps=False)
        with torch.no_grad():
            if isinstance(model, sb3.DQN):
                policy = greedy(model.q_net(cells).numpy())
            else:
                actions: Any = model.policy.get_distribution(cells).distribution
                policy = actions.probs.numpy()
        yield model.num_timesteps, policy


LEARNERS: dict[str, Callable[..., Policies]] = {
    "q-learning": q_learning,
    "actor-critic": actor_critic,
    "ppo": partial(_deep, "ppo"),
    "dqn": partial(_deep, "dqn"),
}
