from collections import Counter
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest

from davf_agents.continuous.rivals import CountBonus, HistoryShaping, RewardModel


class Track(gym.Env):
    """Shows only the speed, and pays for each step beyond a line."""

    observation_space = action_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        self.x, self.time = 0.0, 0
        return np.zeros(1), {}

    def step(self, action):
        self.x, self.time = self.x + action, self.time + 1
        return np.array([action]), float(self.x > 2), self.time == 20, False, {}


def rewards(env, actions):
    env.reset()
    return np.array([env.step(action)[1] for action in actions])


def test_the_bonus_fades_with_the_visits_of_every_copy():
    visits = Counter()
    first, second = (CountBonus(Track(), 0.5, visits, seed=0) for _ in range(2))
    assert rewards(first, [-0.9, -0.9, 0.9]) == pytest.approx([0.5, 0.5 / 2**0.5, 0.5])
    assert rewards(second, [-0.9]) == pytest.approx([0.5 / 3**0.5])


def test_history_shaping_favours_unobserved_progress_and_keeps_the_best_policy():
    env, random = HistoryShaping(Track(), 10, RewardModel(), 0.9), np.random.default_rng(0)
    assert not rewards(env, [-1.0] * 20).any()
    for _ in range(30):
        rewards(env, random.normal(size=20))
    assert rewards(env, [0.5, 0, 0]).sum() > rewards(env, [-0.5, 0, 0]).sum()

    def added(actions):
        fixed = deepcopy(env)
        return 0.9 ** np.arange(20) @ (rewards(fixed, actions) - rewards(Track(), actions))

    assert added(random.normal(size=20)) == pytest.approx(added(np.ones(20)))
