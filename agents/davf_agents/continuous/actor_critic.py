"""The paper's learner for MountainCar: one-step actor-critic on random RBF features."""

from collections.abc import Callable, Sequence
from itertools import count

import numpy as np
from gymnasium import spaces
from numba import njit

from davf import InvalidInput
from davf.arrays import AnyArray
from davf.stamp import cached
from davf_agents.continuous.episodes import Env
from davf_agents.continuous.network import Network, Singles, ascend, forward, new_network

FEATURES = 400
KERNEL_SHARPNESS = (5.0, 2.0, 1.0, 0.5)


class ActorCritic:
    """An actor and a critic, each one hidden layer over the same features."""

    def __init__(
        self, env: Env, seed: int, gamma: float, step_size: float, hidden: int, entropy: float
    ) -> None:
        box, actions = env.observation_space, env.action_space
        if not (isinstance(box, spaces.Box) and len(box.shape) == 1 and box.is_bounded()):
            raise InvalidInput(f"actor-critic needs bounded vectors to observe; got {box}")
        if not isinstance(actions, spaces.Discrete) or actions.start != 0:
            raise InvalidInput(f"actor-critic needs actions numbered from 0; got {actions}")
        self.gamma, self.step_size, self.entropy = gamma, step_size, entropy
        self._random = random = np.random.default_rng(seed)
        self._waves, self._phases, self._heights = _random_waves(box, random)
        self.actor = new_network(FEATURES, hidden, int(actions.n), random)
        self.critic = new_network(FEATURES, hidden, 1, random)

    def features(self, observations: AnyArray) -> Singles:
        """Return the features of one observation, or a row for each of many."""
        angles = np.dot(observations, self._waves) + self._phases
        features: Singles = np.cos(angles, dtype=np.float32) * self._heights
        return features

    def values(self, observations: AnyArray) -> AnyArray:
        """Return the critic's value of each observation."""
        return np.array([forward(self.critic, row)[1][0] for row in self.features(observations)])

    def run_episode(self, env: Env, seed: int | None = None) -> bool:
        """Act until the episode ends, learning from every step. Return whether it ended well."""
        here = self.features(env.reset(seed=seed)[0])
        terminated = truncated = False
        while not (terminated or truncated):
            action, hidden, likelier, broader = _act(self.actor, here, self._random.random())
            observation, reward, terminated, truncated, _ = env.step(action)
            there = self.features(observation)
            discount = 0.0 if terminated else self.gamma
            error = _criticise(self.critic, here, float(reward), discount, there, self.step_size)
            gradient = likelier * error + broader * self.entropy
            ascend(self.actor, here, hidden, gradient, self.step_size)
            here = there
        return terminated and float(reward) > 0


def actor_critic(
    envs: Sequence[Env],
    seed: int,
    gamma: float = 0.99,
    optimism: float = 0.0,
    step_size: float = 1e-3,
    hidden: float = 32,
    entropy: float = 0.0,
    at_first_goal: Callable[[ActorCritic], None] | None = None,
) -> None:
    """Learn for ever, on one environment. The critic starts out `optimism` higher than it would.

    The authors' code has 400 `hidden` units, which are far slower, and an `entropy` of 0.001.
    """
    [env] = envs
    agent = ActorCritic(env, seed, gamma, step_size, int(hidden), entropy)
    agent.critic.outer[0, -1] += optimism
    for episode in count():
        if agent.run_episode(env, None if episode else seed) and at_first_goal:
            at_first_goal(agent)
            at_first_goal = None


def _random_waves(box: spaces.Box, random: np.random.Generator) -> tuple[Singles, Singles, Singles]:
    """Draw Fourier features of RBF kernels over the standardised box, and a constant last."""
    sharpness = np.repeat(KERNEL_SHARPNESS, FEATURES // len(KERNEL_SHARPNESS))
    centre, deviation = (box.low + box.high) / 2, (box.high - box.low) / np.sqrt(12)
    waves = random.normal(size=(len(centre), FEATURES)) * np.sqrt(2 * sharpness)
    waves /= deviation[:, None]
    phases = random.uniform(0, 2 * np.pi, FEATURES) - centre @ waves
    heights = np.full(FEATURES, np.sqrt(2 * len(KERNEL_SHARPNESS) / FEATURES))
    return (
        np.pad(waves, ((0, 0), (0, 1))).astype(np.float32),
        np.append(phases, 0).astype(np.float32),
        np.append(heights, 1).astype(np.float32),
    )


@cached(njit())
def _act(actor: Network, features: Singles, draw: float) -> tuple[int, Singles, Singles, Singles]:
    """Return an action, the hidden layer, and the gradients of its log-chance and the entropy."""
    hidden, preferences = forward(actor, features)
    chances = np.exp(preferences - preferences.max())
    chances /= chances.sum()
    action = int((np.cumsum(chances)[:-1] <= draw).sum())
    gradient = -chances
    gradient[action] += 1
    surprise = preferences.max() - preferences  # Up to a constant, which cancels.
    return action, hidden, gradient, chances * (surprise - (chances * surprise).sum())


@cached(njit())
def _criticise(
    critic: Network, here: Singles, reward: float, discount: float, there: Singles, step: float
) -> float:
    """Learn from one transition, and return its temporal-difference error."""
    hidden, value = forward(critic, here)
    error = reward + discount * forward(critic, there)[1][0] - value[0]
    ascend(critic, here, hidden, np.full(1, error, np.float32), step)
    return float(error)
