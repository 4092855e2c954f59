"""Episodic novelty, which `ShapeReward` gives where each episode has a level of its own."""

import gymnasium as gym
import numpy as np
import pytest
from minigrid.wrappers import ImgObsWrapper

from davf.wrappers import ShapeReward


def wander(env, steps):
    """Yield the observations and the rewards of each episode, and how it ended."""
    env.action_space.seed(0)
    seen, rewards = [env.reset(seed=0)[0]], []
    for _ in range(steps):
        observation, reward, terminated, truncated, info = env.step(env.action_space.sample())
        seen.append(observation)
        rewards.append(reward - info["raw_reward"])
        if terminated or truncated:
            yield seen, np.array(rewards), terminated
            seen, rewards = [env.reset()[0]], []


def wrapped(client, name, env):
    run = client.create_run(name, env.observation_space, env.action_space, profile={"scale": 1})
    return ShapeReward(env, run, blocking=True)


def test_new_sights_pay_and_a_termination_takes_it_all_back(client, name):
    with wrapped(client, name, ImgObsWrapper(gym.make("MiniGrid-DoorKey-5x5-v0"))) as env:
        list(wander(env, 4000))
        env.frozen, table = True, env.table
        episodes = list(wander(env, 8000))
    size, decay = table.episodic.size, table.episodic.decay
    assert size > 0
    assert any(terminated for *_, terminated in episodes)
    for seen, added, terminated in episodes:
        keys = [view.tobytes() for view in seen]
        news = [key not in keys[:step] for step, key in enumerate(keys)]
        potentials = size * np.convolve(news, decay ** np.arange(len(news)))[: len(news)]
        np.testing.assert_allclose(table.potential(seen, episode=True), potentials, atol=1e-12)
        potentials[-1] *= not terminated
        np.testing.assert_allclose(added, 0.99 * potentials[1:] - potentials[:-1], atol=1e-12)
    assert table.potential(seen).tolist() == [size] * len(seen)


@pytest.mark.parametrize(
    ("task", "arguments"),
    [("FrozenLake8x8-v1", {}), ("Taxi-v4", {"is_rainy": True}), ("CliffWalkingSlippery-v1", {})],
)
def test_a_level_that_stays_gets_none_however_noisy(client, name, task, arguments):
    with wrapped(client, name, gym.make(task, max_episode_steps=100, **arguments)) as env:
        tables = [env.table for _ in wander(env, 5000)]
    assert [table.version for table in tables if table and table.episodic] == []
    assert tables[-1].node_potentials.any()
