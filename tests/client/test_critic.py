import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces

import davf
from davf.critic import fit_critic

GAMMA = 0.8
LENGTH = 6
TRUE_VALUES = GAMMA ** np.arange(LENGTH - 1, -1, -1.0)


def corridor(client, name, space, observe, length=LENGTH):
    """Return the table of one walk down a corridor that pays 1 at its end."""
    run = client.create_run(name, space, spaces.Discrete(1), gamma=GAMMA, nodes="exact")
    with run.writer() as writer:
        cells = [observe(cell) for cell in range(length + 1)]
        writer.add_episode(cells, [0] * length, [0] * (length - 1) + [1])
    return run.diffuse()


@pytest.fixture
def table(client, name):
    return corridor(client, name, spaces.Discrete(LENGTH + 1, start=2), lambda cell: cell + 2)


def lookup(size=LENGTH + 3):
    critic = torch.nn.Embedding.from_pretrained(torch.zeros(size, 1), freeze=False)
    return critic, torch.optim.SGD(critic.parameters(), 1.0)


def test_the_critic_learns_the_discounted_returns(table):
    critic, optimizer = lookup()
    error = fit_critic(critic, table, optimizer, scale=3.0)
    np.testing.assert_allclose(critic.weight.detach()[2:-1, 0], 3 * TRUE_VALUES, atol=1e-5)
    assert error < 1e-9


def test_stretched_values_span_zero_to_the_scale(client, name):
    run = client.create_run(name, spaces.Discrete(3), spaces.Discrete(1), gamma=0.5)
    with run.writer() as writer:
        writer.add_episode([0, 1, 2], [0, 0], [0, 0.25])
    critic, optimizer = lookup(3)
    fit_critic(critic, run.diffuse(), optimizer, stretch=True, scale=2.0)
    np.testing.assert_allclose(critic.weight.detach()[:, 0], [1, 2, 0], atol=1e-5)


def test_nested_observations_arrive_as_tensors_of_the_critics_type(client, name):
    space = spaces.Dict(
        cell=spaces.Discrete(LENGTH + 1), rest=spaces.Tuple([spaces.Box(0, 9, (2, 1), np.int8)])
    )
    table = corridor(client, name, space, lambda c: {"cell": c, "rest": (np.full((2, 1), c),)})
    weights = torch.zeros(LENGTH + 1, dtype=torch.float64, requires_grad=True)

    def critic(batch):
        [rest] = batch["rest"]
        assert rest.dtype == torch.float64
        assert (rest == batch["cell"].reshape(-1, 1, 1)).all()
        return weights[batch["cell"]]

    fit_critic(critic, table, torch.optim.SGD([weights], 1.0))
    np.testing.assert_allclose(weights.detach()[:-1], TRUE_VALUES, atol=1e-9)


def test_a_large_table_is_sampled_until_every_node_is_reached(client, name):
    table = corridor(client, name, spaces.Discrete(5001), int, length=5000)
    critic, optimizer = lookup(5001)
    seen = []

    def encode(batch):
        seen.append(batch)
        return torch.as_tensor(batch)

    fit_critic(critic, table, optimizer, steps=30, encode=encode)
    assert max(map(len, seen)) < 5001 == len(np.unique(seen))


def test_the_learners_gradients_and_generators_are_left_alone(table):
    critic, _ = lookup()
    critic.weight.grad = gradient = torch.ones_like(critic.weight)
    state = torch.get_rng_state()
    with torch.no_grad():
        first, later = (fit_critic(critic, table, steps=steps) for steps in (1, 20))
    assert later < first
    assert critic.weight.grad is gradient
    assert (gradient == 1).all()
    assert torch.equal(state, torch.get_rng_state())


def test_bad_arguments_are_named(table):
    with pytest.raises(davf.InvalidInput, match=r"got shape \(7, 2\)"):
        fit_critic(torch.nn.Embedding(9, 2), table)
    with pytest.raises(davf.InvalidInput, match="pass an optimizer"):
        fit_critic(lambda batch: batch, table)
    with pytest.raises(davf.InvalidInput, match="got 0"):
        fit_critic(lookup()[0], table, steps=0)


def test_the_rest_of_the_client_needs_no_torch():
    code = "import sys, davf; davf.connect, davf.Table; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
