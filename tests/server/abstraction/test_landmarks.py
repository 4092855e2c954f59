import numpy as np
import pytest
from gymnasium import spaces
from scipy.stats import spearmanr

import davf
from davf.diffusion import Options
from davf.table.nearest import NearestLookup
from davf_server.abstraction.landmarks import on_landmarks
from davf_server.experience.episodes import stitch
from davf_server.experience.steps import Steps
from tests.server.experience.episodes import episode
from tests.support import eventually


def walks(count=40, length=150, seed=0):
    """Yield the positions and velocities of a cart that is pushed at random."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        velocities = np.convolve(random.normal(size=length + 5), np.ones(5) / 25, "valid")
        yield np.cumsum(velocities) - velocities[0], velocities


def landmarks(episodes, kept=(), **options):
    return on_landmarks(stitch(Steps.concatenate(episodes)), Options(**options), kept, False)


def test_edges_carry_each_step_from_the_shares_of_one_end_to_those_of_the_other():
    random = np.random.default_rng(0)
    episodes = [
        episode(np.column_stack(walk), random.normal(size=150), n, terminated=n % 2 == 0)
        for n, walk in enumerate(walks(6))
    ]
    steps, built = Steps.concatenate(episodes), landmarks(episodes, landmarks=30)
    graph = built.graph
    shares = NearestLookup(built.nearest, graph.nodes).share(steps.observations)
    weights = np.zeros((len(steps.observations), 30))
    np.put_along_axis(weights, shares.nodes, shares.weights, axis=1)
    counts, rewards = np.zeros((2, 30, 3, 30, 2))
    for step, row in enumerate(steps.tails):
        before, after = weights[row], weights[row + 1]
        stays = np.minimum(before, after)
        flow = np.diag(stays) + np.outer(before - stays, after - stays) / (1 - stays.sum())
        counts[:, steps.actions[step], :, int(steps.terminal[step])] += flow
        rewards[:, steps.actions[step], :, int(steps.terminal[step])] += flow * steps.rewards[step]
    edges = graph.tails, graph.actions, graph.heads, graph.terminated.astype(int)
    np.testing.assert_allclose(graph.counts, counts[edges], atol=1e-9)
    np.testing.assert_allclose(graph.reward_sums, rewards[edges], atol=1e-9)
    assert graph.counts.min() > 0
    assert graph.counts.sum() == pytest.approx(900)
    assert graph.starts.sum() == pytest.approx(6)
    assert graph.goals.sum() == pytest.approx(steps.goals.sum())


@pytest.mark.parametrize("rows", [[1.0, 1.0], [0.0, 1.0], [0.0, 1e-30, 0.0], [-1e30, 1e30, 5.0]])
def test_the_smallest_windows_give_a_graph(rows):
    graph = landmarks([episode(rows, np.ones(len(rows) - 1))], history=True).graph
    assert graph.counts.sum() == pytest.approx(len(rows) - 1)


def record(client, name, space, observe):
    """Record walks that end, with a reward, at position 1."""
    run = client.create_run(name, space, spaces.Box(-1, 1, (1,)))
    with run.writer() as writer:
        for places, _ in walks(120):
            length = int(np.argmax(places > 1)) or 150
            arrived = places[length] > 1
            rewards = arrived * (np.arange(length) == length - 1)
            seen = [observe(place) for place in places[: length + 1]]
            writer.add_episode(seen, np.zeros((length, 1)), rewards, arrived)
    return run


PLACES = np.linspace(-1, 0.9, 60)
NOISE = np.random.default_rng(1)


@pytest.mark.parametrize(
    ("width", "observe"),
    [
        (1, lambda x: [x]),
        (2, lambda x: [1e9 + 1e-3 * x, 3.0]),
        (13, lambda x: [x, *NOISE.normal(0, 1000, 12)]),
    ],
    ids=["plain", "offset and constant", "twelve dimensions of noise"],
)
def test_values_rise_towards_the_goal(client, name, width, observe):
    table = record(client, name, spaces.Box(-np.inf, np.inf, (width,), float), observe).diffuse()
    assert spearmanr(table.values([observe(x) for x in PLACES]), PLACES)[0] > 0.98


def test_a_mixed_space_works_and_a_far_state_is_not_known(client, name):
    space = spaces.Dict(side=spaces.Discrete(2), place=spaces.Box(-np.inf, np.inf, (1,)))

    def observe(x):
        return {"side": int(x > 0), "place": [x]}

    table = record(client, name, space, observe).diffuse()
    assert spearmanr(table.values([observe(x) for x in PLACES]), PLACES)[0] > 0.98
    assert table.known([observe(0.5), observe(50)]).tolist() == [True, False]


def hidden_walks():
    return [episode(v, x[1:] > 1, n) for n, (x, v) in enumerate(walks())]


def test_history_recovers_a_position_that_is_not_observed(client, name):
    run = client.create_run(name, spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(3))
    with run.writer() as writer:
        for steps in hidden_walks():
            writer.add_episode(steps.observations, steps.actions, steps.rewards, False)
    table, blind = run.diffuse(history=True), run.diffuse()
    places, velocities = (np.array(column) for column in zip(*walks(10, seed=1), strict=True))
    episodes = velocities[..., None].astype(np.float32)
    assert (
        spearmanr(np.ravel([table.values(e, episode=True) for e in episodes]), places.ravel())[0]
        > 0.85
    )
    assert spearmanr(np.ravel([blind.values(e) for e in episodes]), places.ravel())[0] < 0.4
    potential = table.follow()
    followed = [potential(row) for row in episodes[0]]
    np.testing.assert_allclose(followed, table.potential(episodes[0], episode=True), atol=1e-6)
    alone = [table.potential(row) for row in episodes[0]]
    np.testing.assert_allclose(table.potential(episodes[0][::-1])[::-1], alone)
    with pytest.raises(davf.InvalidInput, match="histories"):
        run.diffuse(history=True, sinks=[[0.1]])


@pytest.mark.parametrize("pays", [lambda x: x > 1, lambda x: abs(x) > 1, lambda x: 0 * x])
def test_history_stays_off_when_the_observation_explains_the_reward(pays):
    episodes = [episode(np.c_[x, v], pays(x[1:]), n) for n, (x, v) in enumerate(walks())]
    assert not landmarks(episodes, history=True).nearest.HasField("history")


def test_history_ignores_an_episode_whose_beginning_is_gone():
    headless = episode(np.full(31, 9.0), np.ones(30), 99, first_step=40)
    built = landmarks([*hidden_walks(), headless], history=True)
    assert built.nearest.history == landmarks(hidden_walks(), history=True).nearest.history
    assert built.graph.counts.sum() == pytest.approx(40 * 150)


def roam(run, episodes, seed, start=0.0):
    """Record random walks of 200 steps in a cube, far more of which there is than they cover."""
    random = np.random.default_rng(seed)
    with run.writer() as writer:
        for _ in range(episodes):
            places = start + random.uniform(0, 30, 3) + random.normal(size=(201, 3)).cumsum(axis=0)
            writer.add_episode(places, np.zeros(200, int), np.zeros(200), terminated=False)


def cube(client, name, **settings):
    return client.create_run(
        name, spaces.Box(-np.inf, np.inf, (3,)), spaces.Discrete(1), **settings
    )


def test_landmarks_keep_their_ids_and_grow_into_the_thousands(start_server, name):
    server = start_server()
    with davf.connect(server.address) as client:
        run, nodes = cube(client, name), np.empty((0, 3))
        for seed, episodes in enumerate([1, 1, 8, 40, 150, 1]):
            roam(run, episodes, seed)
            # They belong to the run, whichever call or options chose them.
            more = run.graph().nodes if seed % 2 == 0 else run.diffuse(seed=seed).nodes
            assert len(more) > len(nodes)
            np.testing.assert_array_equal(more[: len(nodes)], nodes)
            nodes = more
        assert len(nodes) > 1500
        server.kill()
        server.start()
        eventually(client.healthy)
        np.testing.assert_array_equal(run.diffuse().nodes, nodes)


def test_landmarks_whose_data_has_gone_are_not_known(client, name):
    run = cube(client, name, window=2000)
    roam(run, 10, 0)
    old = run.diffuse()
    roam(run, 10, 1, start=1000)
    new = run.diffuse()
    assert old.known(old.nodes).all()
    assert not new.known(old.nodes).any()
    assert len(new) >= len(old)


def test_at_their_limit_landmarks_spread_to_new_ground(client, name):
    run = cube(client, name)
    roam(run, 1, 0)
    run.diffuse(landmarks=40)
    for seed in range(1, 4):
        roam(run, 1, seed, start=300 * seed)
        nodes = run.diffuse(landmarks=40).nodes
    assert len(nodes) == 40
    assert set(np.rint(nodes[:, 0] / 300)) == {0, 1, 2, 3}
