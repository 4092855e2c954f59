import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import DQN, PPO, HerReplayBuffer
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from davf.wrappers import ShapeReward, shaper
from tests.client.wrappers.corridor import create_run

torch.set_num_threads(1)


def car():
    return gym.make("MountainCar-v0", max_episode_steps=50)


@pytest.mark.filterwarnings("error:.*Monitor")
@pytest.mark.parametrize("monitor", ["none", "above", "beneath"])
def test_the_tasks_own_returns_are_logged_and_evaluated(shape, monitor):
    env = shape(Monitor(car()) if monitor == "beneath" else car(), blocking=True)
    env = Monitor(env) if monitor == "above" else env
    model = PPO("MlpPolicy", env, n_steps=256, n_epochs=1, seed=0).learn(256)
    assert model.rollout_buffer.rewards.sum() > -200
    assert [(info["r"], info["l"]) for info in model.ep_info_buffer] == [(-50, 50)] * 5
    for evaluated in (env, model.get_env()):
        assert evaluate_policy(model, evaluated, 2) == (-50, 0)


def test_gymnasiums_monitor_above_reports_them_too(shape):
    env = gym.wrappers.RecordEpisodeStatistics(shape(car(), blocking=True))
    for _ in range(3):
        env.reset()
        *_, info = [env.step(0) for _ in range(50)][-1]
        assert "episode" in info
        assert pickle.loads(pickle.dumps(info))["episode"]["r"] == -50
    assert env.return_queue[-1] != -50


def bits():
    return BitFlippingEnv(6, max_steps=6)


@pytest.mark.parametrize("hindsight", [True, False])
def test_a_learner_that_relabels_goals_gets_unshaped_rewards(client, name, monkeypatch, hindsight):
    monkeypatch.setattr(shaper, "_WARM_UP", 150)
    run = create_run(client, name, bits())
    # Each copy has a client of its own, as it would in a process of its own.
    copies = [lambda: ShapeReward(bits(), pickle.loads(pickle.dumps(run)), blocking=True)] * 2
    vector, buffer = DummyVecEnv(copies), HerReplayBuffer if hindsight else None
    model = DQN("MultiInputPolicy", vector, buffer_size=1000, replay_buffer_class=buffer, seed=0)
    rewards = model.learn(600).replay_buffer.rewards
    vector.close()
    assert np.isin(rewards, (-1, 0)).all(axis=0).tolist() == [hindsight] * 2
