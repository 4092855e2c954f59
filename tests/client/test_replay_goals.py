import gc
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, HerReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv

import davf
from davf.sb3 import ShapedHerReplayBuffer

GAMMA, SIZE = 0.9, 5
PARTS = ("observation", "achieved_goal", "desired_goal")


class Ring(gym.Env):
    """One can only stay or go on, so the way from a to b is (b − a) mod SIZE steps long."""

    observation_space = spaces.Dict({part: spaces.Box(0, SIZE, (1,), np.int64) for part in PARTS})
    action_space = spaces.Discrete(2)

    def __init__(self, cost=1.0, ends=True, goals=SIZE):
        self.cost, self.ends, self.goals = cost, ends, goals

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal, self.time = self.np_random.integers(self.goals), 0
        self.cell = (self.goal + 1) % SIZE
        return self.observe(), {}

    def step(self, action):
        self.cell, self.time = (self.cell + action) % SIZE, self.time + 1
        there = bool(self.cell == self.goal)
        return self.observe(), there - self.cost, there and self.ends, self.time == 8, {}

    def observe(self):
        return dict(zip(PARTS, np.array([[self.cell], [self.cell], [self.goal]]), strict=True))

    def compute_reward(self, achieved, desired, info):
        return (achieved == desired).all(axis=-1) - self.cost


@pytest.fixture(autouse=True)
def shared(server, monkeypatch):
    monkeypatch.setenv("DAVF_ADDRESS", server.address)
    yield
    gc.collect()


def learner(env, **buffer):
    torch.set_num_threads(1)
    return DQN(
        "MultiInputPolicy",
        env,
        buffer_size=1000,
        learning_starts=280,
        gamma=GAMMA,
        policy_kwargs={"net_arch": [4]},
        replay_buffer_class=ShapedHerReplayBuffer,
        replay_buffer_kwargs={"blocking": True, "gamma": GAMMA, "n_sampled_goal": 3} | buffer,
        seed=0,
    )


def ring(**settings):
    return DummyVecEnv([partial(Ring, **settings)] * 2)


def added(buffer, potential):
    """Return what the buffer adds to the library's own samples, and what it should add."""
    twin = object.__new__(HerReplayBuffer)
    vars(twin).update(vars(buffer))
    batches = []
    for source in (buffer, twin):
        np.random.seed(0)  # noqa: NPY002
        batches.append(source.sample(200))
    shaped, raw = batches
    before, after = (
        potential(((seen["desired_goal"] - seen["achieved_goal"]) % SIZE).numpy())
        for seen in (raw.observations, raw.next_observations)
    )
    assert len(raw.observations["desired_goal"].unique()) == SIZE
    return (shaped.rewards - raw.rewards).numpy(), GAMMA * (1 - raw.dones.numpy()) * after - before


def costs(steps):
    return -(1 - GAMMA**steps) / (1 - GAMMA)


@pytest.mark.parametrize(
    ("settings", "potential"),
    [
        ({"goals": 1}, costs),
        ({"cost": 0.0}, lambda steps: GAMMA**steps),
        ({"cost": 0.0, "ends": False}, lambda steps: GAMMA**steps / (1 - GAMMA)),
    ],
)
def test_the_potential_follows_the_relabelled_goal(settings, potential):
    buffer = learner(ring(**settings), profile={"density": 0}).learn(300).replay_buffer
    got, expected = added(buffer, potential)
    assert buffer.her_ratio == 0.75
    assert got == pytest.approx(expected, abs=1e-3)


def test_a_loaded_buffer_shapes_again_from_its_first_step(tmp_path):
    model = learner(ring(), profile={"density": 0}).learn(300)
    model.replay_buffer.flush()
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    loaded = DQN.load(tmp_path / "model", ring())
    loaded.load_replay_buffer(tmp_path / "buffer", truncate_last_traj=False)
    got, expected = added(loaded.learn(2).replay_buffer, costs)
    assert got == pytest.approx(expected, abs=1e-3)


def test_training_goes_on_unshaped_when_the_run_is_lost(caplog):
    model = learner(ring())
    model.learning_starts = 10_000
    model.learn(100).replay_buffer.run.delete()
    got, _ = added(model.replay_buffer, costs)
    assert not got.any()
    model.learn(100)
    assert caplog.text.count("training goes on unshaped") == 1
    model.replay_buffer.close()


@pytest.mark.parametrize(
    ("env", "settings", "complaint"),
    [
        (ring(), {"method": "gcn"}, "takes no method"),
        (ring(), {"observe": tuple}, "takes no observe"),
        (ring(), {"n_steps": 2}, "no n-step returns"),
        (gym.wrappers.FilterObservation(Ring(), ["observation"]), {}, "needs observations with"),
    ],
)
def test_a_wrong_argument_raises_at_once(env, settings, complaint):
    with pytest.raises(davf.InvalidInput, match=complaint):
        learner(env, **settings)
