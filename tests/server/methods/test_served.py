"""The exact methods as a user meets them: through the client and a real server."""

import gymnasium as gym
import numpy as np
import pytest

GAMMA = 0.99


def true_model(env):
    """Return the rewards [S, A] and the chances [S, A, S] of going on, from Gymnasium's table."""
    states, actions = env.observation_space.n, env.action_space.n
    rewards, moves = np.zeros((states, actions)), np.zeros((states, actions, states))
    for state, action in np.ndindex(states, actions):
        for chance, after, reward, ends in env.P[state][action]:
            rewards[state, action] += chance * reward
            moves[state, action, after] += chance * (not ends)
    return rewards, moves


def value_iteration(rewards, moves):
    values = np.zeros(len(rewards))
    while True:
        values, last = (rewards + GAMMA * moves @ values).max(axis=1), values
        if abs(values - last).max() < 1e-11:
            return values


def play_at_random(env, run, steps):
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()
    with run.writer() as writer:
        writer.reset(env.reset()[0])
        for action in actions:
            observation, reward, terminated, *_ = env.step(action)
            writer.step(action, reward, observation, terminated, False)
            if terminated:
                writer.reset(env.reset()[0])


@pytest.mark.parametrize(
    ("task", "steps"),
    [("FrozenLake8x8-v1", 500_000), ("Taxi-v4", 200_000), ("CliffWalking-v1", 50_000)],
)
def test_the_greedy_policy_from_random_data_is_within_2_percent_of_the_optimum(
    client, name, task, steps
):
    env = gym.make(task).unwrapped
    run = client.create_run(name, env.observation_space, env.action_space, gamma=GAMMA)
    play_at_random(env, run, steps)
    table = run.diffuse()
    assert table.method == "bellman"

    rewards, moves = true_model(env)
    states = np.arange(len(rewards))
    policy = table.action_values(states).argmax(axis=1)
    system = np.eye(len(states)) - GAMMA * moves[states, policy]
    achieved = env.initial_state_distrib @ np.linalg.solve(system, rewards[states, policy])
    optimal = value_iteration(rewards, moves)
    assert achieved == pytest.approx(env.initial_state_distrib @ optimal, rel=0.02)
    if not task.startswith("FrozenLake"):  # With no noise, the data hold the whole truth.
        starts = np.flatnonzero(env.initial_state_distrib)
        np.testing.assert_allclose(table.values(starts), optimal[starts], 0, 1e-6)


@pytest.mark.parametrize("nodes", ["landmarks", "radius"])
@pytest.mark.parametrize("cost", [0.0, 1.0], ids=["goal", "costs"])
@pytest.mark.parametrize("discrete", [True, False], ids=["discrete", "continuous"])
def test_every_method_slopes_towards_the_end_of_a_continuous_corridor(
    client, name, nodes, cost, discrete
):
    actions = gym.spaces.Discrete(2) if discrete else gym.spaces.Box(0, 1, ())
    run = client.create_run(name, gym.spaces.Box(0, 2, (1,)), actions, nodes=nodes)
    rng = np.random.default_rng(0)
    with run.writer() as writer:
        for _ in range(20):
            places, taken = [0.0], []
            while places[-1] < 1:
                taken.append(int(rng.random() < 0.7))
                places.append(max(0, places[-1] + (2 * taken[-1] - 1) * rng.uniform(0.03, 0.07)))
            rewards = np.full(len(taken), -cost)
            rewards[-1] += 1 - cost
            writer.add_episode(np.array(places)[:, None], taken, rewards, terminated=True)

    probes = [[0.15], [0.55], [0.92]]
    undirected = {"method": "laplacian", "walk": "undirected"}
    for options in ({}, undirected, {"method": "bellman"}, {"method": "pvf"}):
        table = run.diffuse(**options)
        assert (np.diff(table.values(probes)) > 0).all(), options
        assert np.isfinite(run.diffuse(**options, signal="novelty").values(probes)).all()
