from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from davf.table import SINK, SOURCE
from davf_agents.continuous import paper, paper_ppo
from davf_agents.continuous.episodes import train
from davf_agents.envs import make
from davf_agents.runs import Runs

CAR = "davf/SparseMountainCar-v0"


class Push(gym.Env):
    """Ten steps, each of which pays if the action's sign is the observation's."""

    observation_space, action_space = spaces.Box(-1, 1, (1,), float), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.side = 0, self.np_random.choice([-1.0, 1.0], 1)
        return self.side, {}

    def step(self, action):
        self.steps += 1
        return self.side, float(action @ self.side > 0), False, self.steps == 10, {}


def test_the_authors_ppo_learns_and_tells_of_each_episodes_first_reward(monkeypatch):
    monkeypatch.setattr(paper_ppo, "_ROLLOUT", 256)
    monkeypatch.setattr("davf_agents.continuous.episodes.make", lambda *_, **__: Push())
    told = []

    def learn(envs, seed):
        paper_ppo.BaselinesPPO(envs[0], seed).learn(partial(told.append, 1))

    returns = train(learn, "", 0, steps=4000).returns
    assert np.mean(returns[:25]) < 6 < 8 < np.mean(returns[-25:])
    assert len(told) == np.count_nonzero(returns)


def test_the_authors_label_the_first_and_the_last_states_of_three_episodes(client, name):
    with paper._Diffuser(make(CAR), Runs(client, name), 0) as env:
        seen = []
        for episode in range(5):
            seen.append(env.reset(seed=episode)[0])
            for _ in range(59):
                seen.append(env.step(2 * int(seen[-1][1] > 0))[0])
        table = env.diffuse()
    np.testing.assert_array_equal(table.nodes, seen[180:])
    assert np.flatnonzero(table.node_labels & SOURCE).tolist() == [*range(40)]
    assert np.flatnonzero(table.node_labels & SINK).tolist() == [*range(80, 120)]


@pytest.mark.parametrize(("arm", "ends"), [("plain", True), ("plain limit_ends=0", False)])
def test_the_authors_actor_critic_takes_the_time_limit_for_an_end(monkeypatch, arm, ends):
    def idle(envs, seed, hidden, entropy):
        envs[0].reset(seed=seed)
        endings.extend([envs[0].step(1)[2:4] for _ in range(400)][-1])

    endings = []
    monkeypatch.setattr(paper, "actor_critic", idle)
    paper._drive(arm, None, [make(CAR)], 0)
    assert endings == [ends, not ends]
