import gc

import gymnasium as gym
import numpy as np
import psutil
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import davf
from davf.sb3 import DiffuseCritic

GAMMA = 0.8
LENGTH = 5
CELLS = np.arange(LENGTH, dtype=np.float32)[:, None]


class Conveyor(gym.Env):
    """Carries the agent to the goal whatever it does, so that the true values are known."""

    observation_space = spaces.Box(0, LENGTH, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.cell = 0
        return np.float32([0]), {}

    def step(self, action):
        self.cell += 1
        arrived = self.cell == LENGTH
        return np.float32([self.cell]), float(arrived), arrived, False, {}


@pytest.fixture
def run(client, name):
    return client.create_run(name, Conveyor.observation_space, Conveyor.action_space, gamma=GAMMA)


def learn(env, callback, rollouts=2):
    """Run PPO with a step size of 0: whatever changes, the callback changed it."""
    torch.set_num_threads(1)
    model = PPO("MlpPolicy", env, 0.0, n_steps=20, batch_size=20, n_epochs=1, gamma=GAMMA, seed=0)
    before = {key: weights.clone() for key, weights in model.policy.state_dict().items()}
    model.learn(rollouts * 20 * env.num_envs, callback)
    after = model.policy.state_dict()
    return model, {key for key in before if not torch.equal(before[key], after[key])}


def values(model, observations):
    return model.policy.predict_values(torch.tensor(observations)).detach().numpy()[:, 0]


def test_a_goal_teaches_the_critic_and_not_the_policy(run):
    model, changed = learn(DummyVecEnv([Conveyor] * 2), DiffuseCritic(run, steps=300))
    assert changed
    assert all("value_net" in key for key in changed)
    table = run.table()
    assert table.values(CELLS[-1]) > 1.5 * table.values(CELLS[0])
    np.testing.assert_allclose(values(model, table.nodes), table.node_values, atol=0.2)
    assert (run.status().transitions, run.status().goals) == (80, 16)
    assert {(episode.steps, episode.terminated) for episode in run.episodes()} == {(LENGTH, True)}


def test_a_time_limit_is_no_termination_and_no_goal_means_no_change(run):
    callback = DiffuseCritic(run)
    _, changed = learn(DummyVecEnv([lambda: gym.wrappers.TimeLimit(Conveyor(), 4)]), callback)
    assert (changed, callback.table) == (set(), None)
    assert {(episode.steps, episode.terminated) for episode in run.episodes()} == {(4, False)}


def test_it_stops_after_its_diffusions(run):
    learn(DummyVecEnv([Conveyor]), DiffuseCritic(run, diffusions=2, steps=1), rollouts=5)
    assert (len(run.diffusions()), run.status().transitions) == (2, 40)


def test_under_vecnormalize_the_run_is_raw_and_the_critic_is_scaled(client, name):
    env = VecNormalize(DummyVecEnv([Conveyor]), training=False)
    env.obs_rms.mean[:], env.obs_rms.var[:], env.ret_rms.var = 2.3, 1.7, 0.25
    run = client.create_run(name, env.observation_space, env.action_space, nodes="radius")
    callback = DiffuseCritic(run, steps=300, radius=0.1)
    model, _ = learn(env, callback)
    table = callback.table
    assert {episode.total_reward for episode in run.episodes()} == {1.0}
    assert set(table.nodes.round(4).ravel()) == set(range(LENGTH + 1))
    fitted = values(model, env.normalize_obs(table.nodes))
    assert fitted.mean() == pytest.approx(2 * table.node_values.mean(), rel=0.05)


def test_with_no_run_it_makes_one(server, monkeypatch):
    monkeypatch.setenv("DAVF_ADDRESS", server.address)
    callback = DiffuseCritic(steps=1)
    learn(DummyVecEnv([Conveyor]), callback)
    assert (callback.run.gamma, callback.table.info.run) == (GAMMA, callback.run.name)


def test_what_it_cannot_serve_is_refused(run):
    with pytest.raises(davf.InvalidInput, match="got DQN"):
        DQN("MlpPolicy", "CartPole-v1", buffer_size=1).learn(1, DiffuseCritic(run))
    with pytest.raises(davf.InvalidInput, match="the learner's space"):
        PPO("MlpPolicy", "CartPole-v1").learn(1, DiffuseCritic(run))
    with pytest.raises(davf.InvalidInput, match="got 0"):
        DiffuseCritic(run, diffusions=0)
    with pytest.raises(davf.InvalidInput, match="did you mean method"):
        DiffuseCritic(methd="gcn")


def test_the_end_of_the_costs_is_a_goal_and_a_box_may_be_overstepped(run):
    def task():
        costly = gym.wrappers.TransformReward(Conveyor(), lambda _: -1.0)
        return gym.wrappers.TransformObservation(costly, lambda seen: 1.01 * seen - 0.01, None)

    callback = DiffuseCritic(run, steps=1)
    learn(DummyVecEnv([task]), callback)
    assert callback.table.values(CELLS[-1]) > callback.table.values(CELLS[0])


def test_a_dropped_callback_stops_its_server():
    before = set(psutil.Process().children())
    model, _ = learn(DummyVecEnv([Conveyor]), DiffuseCritic(steps=1))
    del model
    gc.collect()
    assert set(psutil.Process().children()) <= before
