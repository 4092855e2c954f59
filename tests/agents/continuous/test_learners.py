from functools import partial

import numpy as np
import pytest
import torch

import davf
from davf_agents.catalogue import AGENTS
from davf_agents.continuous import algorithm1
from davf_agents.continuous.actor_critic import ActorCritic, _act
from davf_agents.continuous.arms import ACTOR_CRITIC, ARMS, PPO, learn
from davf_agents.continuous.episodes import Episodes, train
from davf_agents.continuous.network import ascend, forward, new_network
from davf_agents.envs import make
from davf_agents.runs import Runs

CAR = "davf/SparseMountainCar-v0"


@pytest.fixture
def runs(client, name):
    return Runs(client, name)


def test_the_compiled_network_learns_as_torch_would():
    random = np.random.default_rng(0)
    network = new_network(7, 5, 3, random)
    inner, outer = (torch.tensor(layer, requires_grad=True) for layer in network[:2])
    squares = [torch.ones_like(inner), torch.ones_like(outer)]
    for _ in range(30):
        features, gradient = (random.normal(size=size).astype(np.float32) for size in (8, 3))
        expected = outer @ torch.cat([torch.relu(inner @ torch.tensor(features)), torch.ones(1)])
        hidden, outputs = forward(network, features)
        np.testing.assert_allclose(outputs, expected.detach(), atol=1e-4)
        ascend(network, features, hidden, gradient, 0.01)
        slopes = torch.autograd.grad(expected @ torch.tensor(gradient), [inner, outer])
        for weights, square, slope in zip([inner, outer], squares, slopes, strict=True):
            square.lerp_(slope**2, 0.1)
            weights.data += 0.01 * slope / square.sqrt()


def test_the_actors_gradients_are_those_of_its_softmax():
    actor, features = new_network(2, 8, 3, np.random.default_rng(0)), np.float32([2, -1, 1])
    preferences = torch.tensor(forward(actor, features)[1], requires_grad=True)
    policy = torch.distributions.Categorical(logits=preferences)
    draws = [_act(actor, features, draw) for draw in np.linspace(0, 1, 1000, endpoint=False)]
    shares = np.bincount([draw[0] for draw in draws]) / 1000
    np.testing.assert_allclose(shares, policy.probs.detach(), atol=0.002)
    action, _, *gradients = draws[-1]
    for ours, output in zip(gradients, [policy.logits[action], policy.entropy()], strict=True):
        [expected] = torch.autograd.grad(output, preferences, retain_graph=True)
        np.testing.assert_allclose(ours, expected, atol=1e-6)


def test_the_features_approximate_the_sum_of_their_kernels():
    env = make(CAR)
    states = np.float32([[-0.5, 0], [-0.3, 0.02]])
    gap = (((states[0] - states[1]) * np.sqrt(12) / [1.8, 0.14]) ** 2).sum()
    pairs = [ActorCritic(env, seed, 0.99, 0, 1, 0).features(states) for seed in range(30)]
    expected = 1 + sum(np.exp(-sharpness * gap) for sharpness in (5, 2, 1, 0.5))
    assert np.mean([a @ b for a, b in pairs]) == pytest.approx(expected, abs=0.1)


def test_solved_is_the_end_of_the_first_window_with_18_successes():
    episodes = Episodes()
    for success in [0] * 5 + [1] * 17:
        episodes.add(success, 1)
    assert episodes.solved_at is None
    for success in (1, 1, 0, 0, 0):
        episodes.add(success, 1)
    assert episodes.solved_at == 23


def test_shaping_solves_mountain_car_and_repeats_exactly(runs):
    def play(episodes):
        return train(partial(learn, ACTOR_CRITIC, "davf", runs), CAR, 102, episodes=episodes)

    shaped = play(60)
    assert shaped.solved_at
    assert set(shaped.returns) <= {0, 1}
    assert play(8).lengths == shaped.lengths[:8]


def test_algorithm1_writes_the_table_into_the_critic(runs):
    env = make(CAR)
    run = algorithm1.radius_run(runs, env)
    with davf.wrappers.RecordTransitions(env, run) as recorded:
        observation, terminated = recorded.reset(seed=0)[0], False
        while not terminated:
            observation, _, terminated, *_ = recorded.step(2 if observation[1] > 0 else 0)
    table = run.diffuse(**algorithm1.authors_options(env, 0))
    agent = ActorCritic(env, 0, 0.99, 1e-3, 32, 0)
    before = np.mean((agent.values(table.nodes) - table.node_values) ** 2)
    algorithm1.teach(agent, table)
    assert np.mean((agent.values(table.nodes) - table.node_values) ** 2) < before / 3
    assert agent.step_size == pytest.approx(1e-4)


@pytest.mark.parametrize("arm", ARMS)
def test_ppo_takes_exactly_its_steps_with_every_arm(runs, arm):
    episodes = train(partial(learn, PPO, arm, runs), CAR, 0, steps=801, envs=2)
    assert (episodes.steps, episodes.lengths) == (801, [400, 400])
    recorded = [len(run.episodes()) >= 2 for run in runs.created]
    assert recorded == [True] * arm.startswith(("davf", "algorithm1", "routes"))


@pytest.mark.parametrize(
    ("agent", "env", "options", "message"),
    [
        ("ppo", CAR, {"arm": "best"}, "there is no arm 'best'; use plain"),
        ("ppo", CAR, {"arm": "plain", "method": "gcn"}, "leave out method"),
        ("ppo", "FrozenLake-v1", {"arm": "normalised"}, "only a Box"),
        ("ppo", "Blackjack-v1", {"arm": "plain"}, "PPO cannot"),
        ("rbf", "CartPole-v1", {"arm": "plain"}, "bounded vectors"),
        ("rbf", "Pendulum-v1", {"arm": "plain"}, "actions numbered from 0"),
    ],
)
def test_an_agent_names_what_it_cannot_do(runs, agent, env, options, message):
    with pytest.raises(davf.InvalidInput, match=message):
        AGENTS[agent].load()(make(env), runs, 0, options)
