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


@pytest.mark.parametrize(
    "rewards", [np.ones(100), PLACES[1:] - 11, NOISE - 0.5, 1.0 * (NOISE > 0.8)]
)
def test_dense_rewards_get_no_potential(client, name, rewards):
    table = shaping_table(client, name, rewards)
    assert not table.node_potentials.any()
    assert table.default_potential == 0
    assert "dense_rewards" in [f.code for f in client.get_run(name).status().findings]


def test_costs_that_vary_at_random_get_novelty(client, name):
    table = shaping_table(client, name, -NOISE)
    assert table.info.signal == "novelty"
    assert table.potential([9.5]) > table.potential([0.0])


def test_only_potentials_go_on_beyond_the_data(client, name):
    table = shaping_table(client, name, 1.0 * (PLACES[1:] > 9))
    assert table.known([[5.0], [500.0]]).tolist() == [True, False]
    assert table.values([500.0]) == table.default_value
    assert table.follow()(np.float32([500])) == pytest.approx(table.potential([500.0]))
    assert table.potential([500.0]) > table.potential([8.0])


@pytest.mark.parametrize("rewards", [[0] * 5 + [1], [-1] * 5 + [20]], ids=["free", "costly"])
def test_an_experts_log_slopes_to_its_goal_though_most_actions_are_untried(client, name, rewards):
    run, states = client.create_run(name, spaces.Discrete(16), spaces.Discrete(4)), range(7)
    with run.writer() as writer:
        writer.add_episode(states, [1, 1, 2, 1, 2, 2], rewards)
    table, gamma = run.diffuse(shaping=True), 0.9  # A horizon of twice the 5 steps to the last.
    returns = [np.polyval(rewards[start:][::-1], gamma) for start in range(6)]
    np.testing.assert_allclose(table.potential(states[:-1]), 0.7 * np.array(returns), rtol=1e-4)
    assert table.potential(15) < table.potential(0)


def walked(client, name, rewards, floats, terminated=True, gamma=0.99):
    """Return the potentials along a corridor that was walked 30 times."""
    places = np.arange(len(rewards) + 1)
    places = places[:, None] / 7 if floats else places
    space = spaces.Box(0, 99, (1,)) if floats else spaces.Discrete(99)
    run = client.create_run(name, space, spaces.Discrete(1), gamma=gamma)
    with run.writer() as writer:
        for _ in range(30):
            writer.add_episode(places, [0] * len(rewards), rewards, terminated)
    return run.diffuse(signal="auto", shaping=True).potential(places)


@pytest.mark.parametrize("floats", [True, False])
@pytest.mark.parametrize("rewards", [[0] * 19 + [1], [-0.1] * 19 + [3], [-1] * 20])
def test_potentials_are_in_the_units_of_the_reward(client, name, rewards, floats):
    small, large = (
        walked(client, f"{name}-{scale}", scale * np.array(rewards), floats) / scale
        for scale in (1e-4, 1e4)
    )
    np.testing.assert_allclose(small, large, rtol=1e-4, atol=1e-6)
    assert (np.diff(small[:-1]) > 0).all()


@pytest.mark.parametrize("floats", [True, False])
def test_a_long_horizon_does_not_inflate_the_potentials(client, name, floats):
    assert np.abs(walked(client, name, [-1] * 20, floats, gamma=0.9999)).max() < 100


def test_shaping_fades_as_goals_grow_common(client, name):
    spans = [
        np.ptp(walked(client, f"{name}-{steps}", np.eye(steps)[-1], True, terminated=False))
        for steps in range(22, 5, -1)
    ]
    assert spans[-1] == 0
    assert np.abs(np.diff(spans)).max() < max(spans) / 3


@pytest.mark.parametrize("floats", [True, False])
@pytest.mark.parametrize(("profile", "low", "high"), [(None, 0, 1e-6), ({"scale": 3}, 3, 6.001)])
def test_novelty_is_faint_unless_the_scale_is_known(client, name, floats, profile, low, high):
    space = spaces.Box(-99, 99, ()) if floats else spaces.Discrete(199, start=-99)
    run = client.create_run(name, space, spaces.Discrete(2), profile=profile)
    moves = np.random.default_rng(0).integers(2, size=500)
    with run.writer() as writer:
        writer.add_episode(np.cumsum([0, *(2 * moves - 1)]), moves, np.zeros(500), False)
    assert low < run.diffuse(signal="auto", shaping=True).node_potentials.max() < high
