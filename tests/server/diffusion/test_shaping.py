import numpy as np
import pytest
from gymnasium import spaces

PLACES = np.linspace(0, 10, 101)
NOISE = np.random.default_rng(0).random(100)


def shaping_table(client, name, rewards):
    """Diffuse three walks from 0 to 10 that are cut short there."""
    run = client.create_run(name, spaces.Box(0, 10, (1,)), spaces.Discrete(2))
    with run.writer() as writer:
        for _ in range(3):
            writer.add_episode(PLACES[:, None], np.zeros(100, int), rewards, terminated=False)
    return run.diffuse(signal="auto", shaping=True)


@pytest.mark.parametrize(
    "rewards",
    [1.0 * (PLACES[1:] > 9), (PLACES[1:] > 9) - 1.0, 100 * (PLACES[1:] == 10) - NOISE],
    ids=["a region pays", "a region is free", "a prize among varying costs"],
)
def test_the_potential_climbs_towards_sparse_gains(client, name, rewards):
    table = shaping_table(client, name, rewards)
    assert (np.diff(table.potential(PLACES[:85:5, None])) > 0).all()
    assert table.node_values == pytest.approx(client.get_run(name).diffuse().node_values)


@pytest.mark.parametrize("rewards", [np.ones(100), -NOISE, NOISE - 0.9, 1.0 * (NOISE > 0.8)])
def test_dense_rewards_get_no_potential(client, name, rewards):
    table = shaping_table(client, name, rewards)
    assert not table.node_potentials.any()
    assert table.default_potential == 0
    assert "dense_rewards" in [f.code for f in client.get_run(name).status().findings]


def test_a_constant_cost_is_shaped_like_no_reward_at_all(client, name):
    free, costly = (
        shaping_table(client, name + s, np.full(100, r)) for s, r in [("a", 0), ("b", -3)]
    )
    assert costly.node_potentials == pytest.approx(-3 / (1 - 0.99) + 3 * free.node_potentials)
