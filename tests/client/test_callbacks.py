"""What the callbacks share: named runs, figures for the logger, and flushing."""

import csv

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv

from davf.sb3 import DiffuseCritic, FollowRoutes
from davf.wrappers import ShapeReward
from tests.client.wrappers.corridor import Corridor


@pytest.fixture(autouse=True)
def shared_server(server, monkeypatch):
    monkeypatch.setenv("DAVF_ADDRESS", server.address)
    torch.set_num_threads(1)


def learn(callback, rollouts, folder):
    """Return what the learner logged after each rollout of 1,024 steps."""
    env = DummyVecEnv([lambda: Corridor(floats=False)] * 16)
    model = PPO("MlpPolicy", env, n_steps=64, batch_size=1024, n_epochs=1, seed=0)
    model.set_logger(configure(str(folder), ["csv"]))
    model.learn(1024 * rollouts, callback)
    model.logger.close()
    with open(folder / "progress.csv") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("kind", [DiffuseCritic, FollowRoutes])
def test_a_callback_logs_its_figures_and_resumes_at_once(client, name, tmp_path, kind):
    first, second = learn(kind(name=name, group="g", config={"a": 1}), 2, tmp_path / "monday")
    run = client.get_run(name)
    assert (run.group, run.config) == ("g", {"a": 1})
    goals = sum(episode.terminated for episode in run.episodes())
    assert 0 < int(first["davf/goals"]) < int(second["davf/goals"]) == goals
    assert second["davf/nodes"] == "5"
    assert (first["davf/signal"], first["davf/table_age"]) == ("", "")
    assert (second["davf/signal"], second["davf/table_age"]) == ("reward", "1024")

    [resumed] = learn(kind(name=name), 1, tmp_path / "tuesday")
    assert (resumed["davf/signal"], resumed["davf/table_age"]) == ("reward", "1024")
    assert run.status().transitions == 3 * 1024


def test_an_environment_that_is_saved_with_a_model_resumes(client, name, tmp_path):
    env = ShapeReward(Corridor(), name=name)
    model = PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(64)
    model.save(tmp_path / "model", include=["env"])
    env.close()
    model = PPO.load(tmp_path / "model").learn(64)
    assert np.count_nonzero(model.rollout_buffer.rewards) == 64
    model.env.close()
    assert client.get_run(name).last_status.transitions == 128
