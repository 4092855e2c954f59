from importlib.util import find_spec

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from davf_agents.envs import make
from tests.support import need


def pump(observation):
    """Push the way things already move, which reaches both goals."""
    return 2 if observation[-1] > 0 else 0


@pytest.mark.parametrize(
    ("task", "original", "limit"),
    [("SparseMountainCar", "MountainCar-v0", 400), ("SparseAcrobot", "Acrobot-v1", 200)],
)
def test_the_dynamics_are_gymnasiums_and_only_the_goal_pays(task, original, limit):
    env, twin = make(f"davf/{task}-v0"), gym.make(original, max_episode_steps=limit)
    check_env(env.unwrapped, skip_render_check=True)
    random, endings = np.random.default_rng(0), set()
    for seed, noise in enumerate([0, 0, 0.3, 1, 1]):
        observation, _ = env.reset(seed=seed)
        twin.reset(seed=seed)
        terminated = truncated = False
        while not (terminated or truncated):
            action = random.integers(3) if random.random() < noise else pump(observation)
            observation, reward, terminated, truncated, _ = env.step(action)
            expected, _, *ending, _ = twin.step(action)
            np.testing.assert_allclose(observation, expected, atol=1e-6)
            assert [terminated, truncated] == ending
            assert reward == terminated
        endings.add(terminated)
    assert endings == {True, False}


def test_the_car_refuses_an_unknown_action():
    env = make("davf/SparseMountainCar-v0").unwrapped
    env.reset()
    with pytest.raises(ValueError, match="got 3"):
        env.step(3)


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_the_cheetah_is_paid_beyond_a_line_that_it_cannot_see(tmp_path, monkeypatch):
    need(find_spec("mujoco"), "the mujoco extra is not installed")
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warnings to a file.
    env = make("davf/SparseHalfCheetah-v0")
    check_env(env.unwrapped, skip_render_check=True)
    steps = []
    for x in (4.9, 5.1):
        env.reset(seed=0)
        env.unwrapped.data.qpos[0] = x
        steps.append(env.step(np.zeros(6, np.float32)))
    assert [step[1] for step in steps] == [0, 1]
    np.testing.assert_allclose(steps[0][0], steps[1][0], atol=1e-9)
    assert env.spec.max_episode_steps == 1000
