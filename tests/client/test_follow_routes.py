import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import davf
from davf.sb3 import FollowRoutes
from davf.sb3.likelihood import log_likelihood

SCRIPT = Path(__file__).parents[2] / "examples/follow_routes.py"


class Lock(gym.Env):
    """Six digits from four, each shown on a dial. A wrong one starts again."""

    observation_space = spaces.Dict(dial=spaces.Discrete(4), done=spaces.Box(100, 106, (1,)))
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.code, self.done, self.time = self.np_random.integers(4, size=7), 0, 0
        return self.seen(), {}

    def seen(self):
        return {"dial": self.code[self.done], "done": np.float32([100 + self.done])}

    def step(self, action):
        self.done, self.time = (self.done + 1) * (action == self.code[self.done]), self.time + 1
        return self.seen(), float(self.done == 6), self.done == 6, self.time == 40, {}


class Slope(gym.Env):
    """Slides back, unless it is pushed hard and steadily."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        self.at, self.time = 0.0, 0
        return np.float32([0]), {}

    def step(self, action):
        self.at, self.time = max(0.0, self.at + action[0] - 0.5), self.time + 1
        return np.float32([self.at]), float(self.at > 5), self.at > 5, self.time == 40, {}


@pytest.fixture(autouse=True)
def shared_server(server, monkeypatch):
    monkeypatch.setenv("DAVF_ADDRESS", server.address)
    torch.set_num_threads(1)


def success(run):
    """The last 8 were cut short when training ended."""
    return np.mean([episode.total_reward for episode in run.episodes()[-58:-8]])


@pytest.mark.parametrize("learner", [PPO, A2C])
def test_routes_alone_teach_a_normalised_policy_over_a_dict(learner):
    callback, envs = FollowRoutes(), VecNormalize(DummyVecEnv([Lock] * 8), norm_obs_keys=["done"])
    brief = {"n_steps": 128, "n_epochs": 1, "batch_size": 1024} if learner is PPO else {}
    learner("MultiInputPolicy", envs, learning_rate=0, seed=0, **brief).learn(10_000, callback)
    assert success(callback.run) > 0.75  # By chance it is under 0.01.
    assert set(callback.routes.observations["done"].round(3).ravel()) <= set(range(100, 106))


def test_continuous_actions():
    callback = FollowRoutes()
    brief = {"n_steps": 128, "n_epochs": 1, "batch_size": 1024}
    PPO("MlpPolicy", DummyVecEnv([Slope] * 8), 0.0, seed=0, **brief).learn(10_000, callback)
    first = np.mean([episode.total_reward for episode in callback.run.episodes()[:24]])
    assert success(callback.run) > 0.9 > 0.3 > first


def test_with_dense_rewards_the_learner_is_exactly_as_it_would_be_alone():
    def weights(callback):
        model = PPO("MlpPolicy", "CartPole-v1", n_steps=1024, n_epochs=1, seed=0)
        return torch.nn.utils.parameters_to_vector(model.learn(3000, callback).policy.parameters())

    callback = FollowRoutes()
    assert torch.equal(weights(callback), weights(None))
    assert (callback.routes.lead, callback.run.status().transitions) == (0, 3072)


def test_what_it_cannot_serve_is_refused():
    code = "import davf; davf.sb3.FollowRoutes(reuse=0)"
    assert (
        b"InvalidInput" in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr
    )
    with pytest.raises(davf.InvalidInput, match=r"FollowRoutes needs.*got DQN"):
        DQN("MlpPolicy", "CartPole-v1", buffer_size=1).learn(1, FollowRoutes())
    for arguments in ({"reuse": 0}, {"learning_rate": np.nan}, {"reuse": "2"}, {"run": "name"}):
        with pytest.raises(davf.InvalidInput, match=next(iter(arguments))):
            FollowRoutes(**arguments)


def test_the_script_that_uses_only_the_client_solves_a_small_door_and_key():
    command = [sys.executable, SCRIPT, "MiniGrid-DoorKey-5x5-v0", "40000"]
    last = subprocess.check_output(command, text=True).splitlines()[-1]
    assert int(last.split()[2]) >= 90


def test_a_policy_that_imitates_its_own_clipped_actions_stays_as_it_is():
    policy = PPO("MlpPolicy", Slope(), seed=0).policy
    policy.action_net.bias.data += 1.5
    inputs = torch.zeros(200_000, 1)
    actions = policy(inputs)[0].detach().numpy().clip(-2, 2)
    log_likelihood(policy, inputs, actions).mean().backward()
    assert abs(policy.action_net.bias.grad.item()) < 0.01 < 1.5 - actions.mean()
    assert policy.log_std.grad is None
