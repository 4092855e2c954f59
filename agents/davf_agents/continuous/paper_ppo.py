"""The paper's learner for HalfCheetah: PPO as OpenAI's Baselines had it in 2018.

It differs from Stable-Baselines3's in small ways. Observations are normalised but rewards are not,
advantages are standardised over the whole rollout, gradients are not clipped, and the time limit
counts as a termination.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from davf.arrays import AnyArray
from davf_agents.continuous.episodes import Env

_ROLLOUT, _EPOCHS, _BATCH = 2048, 10, 64
_GAMMA, _LAMBDA, _CLIP, _STEP_SIZE = 0.99, 0.95, 0.2, 3e-4


class BaselinesPPO:
    """A Gaussian actor and a critic, each of two tanh layers of 64."""

    def __init__(self, env: Env, seed: int) -> None:
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        self._env, self._random = env, np.random.default_rng(seed)
        self._observation = env.reset(seed=seed)[0]
        width, actions = len(self._observation), len(env.action_space.sample())
        self.actor, self.critic = _network(width, actions, 0.01), _network(width, 1, 1.0)
        self._log_width = nn.Parameter(torch.zeros(actions))
        parameters = [*self.actor.parameters(), *self.critic.parameters(), self._log_width]
        self.adam = torch.optim.Adam(parameters, _STEP_SIZE, eps=1e-5, fused=True)
        self._moments = np.array([0.01, 0.0, 0.01])[:, None].repeat(width, axis=1)
        """The count, the sum and the sum of squares of the observations so far."""
        self._mean, self._deviation = np.zeros(width), np.ones(width)

    def inputs(self, observations: AnyArray) -> Tensor:
        """Return observations as the networks take them."""
        return torch.from_numpy(self._normalised(observations))

    def learn(self, at_reward: Callable[[], None]) -> None:
        """Learn for ever. `at_reward` may change the critic, at each episode's first reward."""
        self._rewarded = False
        while True:
            self._update(*self._collect(at_reward))

    def _collect(
        self, at_reward: Callable[[], None]
    ) -> tuple[AnyArray, AnyArray, AnyArray, AnyArray]:
        """Return a rollout's observations, actions, advantages and returns."""
        # Views of the weights let NumPy act, in a tenth of the time that torch takes.
        arrays = [parameter.detach().numpy() for parameter in self.actor.parameters()]
        *hidden, last = zip(arrays[::2], arrays[1::2], strict=True)
        width = self._log_width.detach().exp().numpy()
        actions = self._random.standard_normal((_ROLLOUT, len(width)), np.float32) * width
        seen = np.empty((_ROLLOUT + 1, len(self._observation)))
        rewards, going, values = np.zeros(_ROLLOUT), np.ones(_ROLLOUT), list[float]()
        for step, action in enumerate(actions):
            seen[step] = self._observation
            layer = self._normalised(seen[step])
            for weights, biases in hidden:
                layer = np.tanh(weights @ layer + biases)
            action += last[0] @ layer + last[1]
            self._observation, rewards[step], *ends, _ = self._env.step(action.clip(-1, 1))
            if rewards[step] and not self._rewarded:
                values += self._values(seen[len(values) : step + 1])  # As the critic had them.
                self._rewarded = True
                at_reward()
            if any(ends):
                self._observation, going[step], self._rewarded = self._env.reset()[0], 0, False
        seen[-1] = self._observation
        values += self._values(seen[len(values) :])
        advantages = np.zeros(_ROLLOUT + 1)
        for step in reversed(range(_ROLLOUT)):
            ahead = going[step] * _GAMMA * (values[step + 1] + _LAMBDA * advantages[step + 1])
            advantages[step] = rewards[step] + ahead - values[step]
        return seen[:-1], actions, advantages[:-1], (advantages + values)[:-1]

    def _update(
        self, seen: AnyArray, actions: AnyArray, gains: AnyArray, returns: AnyArray
    ) -> None:
        self._moments += [(seen**power).sum(axis=0) for power in range(3)]
        self._mean, squares = self._moments[1:] / self._moments[0]
        self._deviation = np.sqrt(np.maximum(squares - self._mean**2, 0.01))
        inputs, taken = self.inputs(seen), torch.from_numpy(actions)
        advantages = torch.tensor((gains - gains.mean()) / gains.std(), dtype=torch.float32)
        with torch.no_grad():
            before = self._log_chances(inputs, taken)
        columns = inputs, taken, advantages, before, torch.tensor(returns, dtype=torch.float32)
        for _ in range(_EPOCHS):
            order = torch.randperm(_ROLLOUT)
            batches = zip(*(torch.split(column[order], _BATCH) for column in columns), strict=True)
            for states, chosen, gain, old, target in batches:
                ratio = (self._log_chances(states, chosen) - old).exp()
                surrogate = torch.minimum(ratio * gain, ratio.clamp(1 - _CLIP, 1 + _CLIP) * gain)
                loss = nn.functional.mse_loss(self.critic(states)[:, 0], target) - surrogate.mean()
                self.adam.zero_grad()
                torch.autograd.backward(loss)
                self.adam.step()

    def _log_chances(self, inputs: Tensor, actions: Tensor) -> Tensor:
        gaps: Tensor = (actions - self.actor(inputs)) / self._log_width.exp()
        return -gaps.square().sum(1) / 2 - self._log_width.sum()

    def _values(self, observations: AnyArray) -> list[float]:
        values: list[float] = self.critic(self.inputs(observations))[:, 0].tolist()
        return values

    def _normalised(self, observations: AnyArray) -> AnyArray:
        scaled: AnyArray = (observations - self._mean) / self._deviation
        return scaled.clip(-5, 5).astype(np.float32)


def _network(inputs: int, outputs: int, last_gain: float) -> nn.Sequential:
    """Each unit's weights start as a random direction, of length 1 but in the last layer."""
    layers = [nn.Linear(*sizes) for sizes in pairwise((inputs, 64, 64, outputs))]
    for layer, gain in zip(layers, (1, 1, last_gain), strict=True):
        layer.weight.data = gain * nn.functional.normalize(torch.randn_like(layer.weight))
        nn.init.zeros_(layer.bias)
    return nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])
