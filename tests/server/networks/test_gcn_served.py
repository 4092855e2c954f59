import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy.stats import spearmanr

import davf
from benchmarks import features

NETWORKS = [{}, {"network": False}, {"preset": "paper"}, {"preset": "authors"}]


def corridor(client, name, rewards, terminated=True):
    run = client.create_run(name, spaces.Discrete(100), spaces.Discrete(2))
    with run.writer() as writer:
        writer.add_episode(range(len(rewards) + 1), [1] * len(rewards), rewards, terminated)
    return run


def played(client, name, env_id, steps):
    env = gym.make(env_id)
    run = client.create_run(name, env.observation_space, env.action_space)
    env.action_space.seed(0)
    with run.writer() as writer:
        writer.reset(env.reset(seed=0)[0])
        for _ in range(steps):
            action = env.action_space.sample()
            observation, reward, terminated, truncated, _ = env.step(action)
            writer.step(action, reward, observation, terminated, truncated)
            if terminated or truncated:
                writer.reset(env.reset()[0])
    return run


def test_a_table_of_scores_with_its_loss_curve(client, name):
    run = corridor(client, name, [0] * 19 + [1])
    table = run.diffuse(method="gcn")
    values = table.values(np.arange(22))
    assert (np.diff(values[:20]) > 0).all()
    assert values[19:].tolist() == [1, 0, 0]
    assert (table.method, table.units, table.info.signal) == ("gcn", "score", "reward")
    assert len(run.diffusions()[0].losses) == 30


@pytest.mark.parametrize("network", NETWORKS, ids=str)
def test_with_no_goal_only_novelty_or_named_sinks_serve(client, name, network):
    run = corridor(client, name, [0] * 10, terminated=False)
    with pytest.raises(davf.NotReady, match=r'needs a goal.*signal="auto"'):
        run.diffuse(method="gcn", **network)
    table = run.diffuse(method="gcn", signal="auto", **network)
    assert (table.info.signal, table.values(50)) == ("novelty", 1)
    table = run.diffuse(method="gcn", sinks=[7], **network)
    assert table.values(7) > 0.9 > 0.1 + table.values(0)


@pytest.mark.parametrize("network", NETWORKS, ids=str)
def test_novelty_rises_towards_the_edge_of_the_data(client, name, network):
    run = client.create_run(name, spaces.Discrete(100), spaces.Discrete(1))
    with run.writer() as writer:
        for length in range(1, 12):
            writer.add_episode(range(length + 1), [0] * length, [0] * length, False)
    values = run.diffuse(method="gcn", signal="novelty", **network).values([0, 11])
    assert values[0] < 0.2 < 0.8 < values[1]


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_dense_rewards_are_refused(client, name, env_id):
    with pytest.raises(davf.NotReady, match=r'needs sparse rewards.*method="auto"'):
        played(client, name, env_id, 600).diffuse(method="gcn")


@pytest.mark.parametrize(
    "rewards", [[1], [0, 0, 1, 1, 1, 1, 1, 1], [0, -1, 0, 0, 5], [0, 1, 0, 1, 0], [-1] * 5]
)
def test_sparse_rewards_may_be_immediate_lasting_or_mixed(client, name, rewards):
    assert corridor(client, name, rewards).diffuse(method="gcn").node_values.max() == 1


def test_a_large_goal_far_away_outweighs_a_small_one_nearby(client, name):
    run = client.create_run(name, spaces.Discrete(30), spaces.Discrete(2))
    with run.writer() as writer:
        writer.add_episode([2, 1, 0], [0, 0], [0, 0.1])
        writer.add_episode(range(2, 23), [1] * 20, [0] * 19 + [1])
    table = run.diffuse(method="gcn")
    assert table.values(3) > table.values(1)


@pytest.mark.parametrize("nodes", ["landmarks", "radius"])
@pytest.mark.parametrize(
    "network", [{}, {"preset": "paper", "smoothness": 0.003}, {"inputs": "observations"}], ids=str
)
def test_continuous_scores_rise_towards_the_goal(client, name, nodes, network):
    rng = np.random.default_rng(0)
    run = client.create_run(name, spaces.Box(-1, 2, (1,)), spaces.Box(-1, 1, (1,)), nodes=nodes)
    with run.writer() as writer:
        for _ in range(5):
            path = np.linspace(0, 1, 31) + rng.normal(0, 0.01, 31)
            writer.add_episode(path[:, None], np.zeros((30, 1)), [0] * 29 + [1])
    unseen = np.linspace(0.05, 0.9, 20)
    values = run.diffuse(method="gcn", **network).values(unseen[:, None])
    assert spearmanr(unseen, values)[0] > 0.9


def test_features_value_states_that_were_never_visited(client, name):
    data = features.settings()["FourRooms 41, 30 episodes, 8 noise features"](50)
    run = client.create_run(name, data.space, spaces.Discrete(4))
    with run.writer() as writer:
        for episode in data.episodes:
            writer.add_episode(*episode)
    # Neither a constant column nor an enormous one may matter.
    matrix = np.column_stack([data.features * 1e30, np.ones(len(data.features))])
    table = run.diffuse(method="gcn", features=(np.arange(len(matrix)), matrix))
    assert spearmanr(table.values(data.unvisited), -data.steps)[0] > 0.8
    assert not run.diffuse().values(data.unvisited).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 10_001}, "epochs"),
        ({"hidden": [16, 1025]}, "hidden"),
        ({"hidden": [4] * 9}, "hidden"),
        ({"preset": "kipf"}, "preset"),
        ({"network": False, "epochs": 5}, "epochs needs a network"),
        ({"warmup": 2}, "applies to the presets"),
        ({"inputs": "observations", "features": (range(4), np.eye(4))}, "leave one"),
    ],
)
def test_bad_options_are_named(client, name, options, message):
    with pytest.raises(davf.InvalidInput, match=message):
        corridor(client, name, [0, 0, 1]).diffuse(method="gcn", **options)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_cuda_is_refused_where_there_is_none(client, name):
    with pytest.raises(davf.InvalidInput, match="no CUDA device"):
        corridor(client, name, [0, 1]).diffuse(method="gcn", device="cuda")


def test_a_network_too_large_for_its_graph_is_refused(client, name):
    run = client.create_run(name, spaces.Discrete(40_001), spaces.Discrete(1))
    with run.writer() as writer:
        writer.add_episode(np.arange(40_001), np.zeros(40_000, int), np.arange(40_000) // 39_999)
    with pytest.raises(davf.LimitExceeded, match="narrower layers"):
        run.diffuse(method="gcn", hidden=[1024] * 8)
