import numpy as np
import pytest
from gymnasium import spaces
from scipy.stats import spearmanr

import davf
from davf.diffusion import Options
from davf.table.nearest import NearestLookup
from davf_server.abstraction.landmarks import on_landmarks
from davf_server.experience.kept import Kept
from davf_server.experience.steps import Steps
from davf_server.experience.window import Window
from tests.server.experience.episodes import episode, split
from tests.support import eventually


def walks(count=40, length=150, seed=0):
    """Yield the positions and velocities of a cart that is pushed at random."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        velocities = np.convolve(random.normal(size=length + 5), np.ones(5) / 25, "valid")
        yield np.cumsum(velocities) - velocities[0], velocities


def landmarks(episodes, **options):
    return on_landmarks(Steps.concatenate(episodes), Options(**options), Kept(np.empty(0)))


def assert_carries(built, steps):
    """Check a graph against its rule, a step at a time, on dense arrays."""
    graph, size = built.graph, len(built.graph.nodes)
    shares = NearestLookup(built.nearest, graph.nodes).share(steps.observations)
    weights = np.zeros((len(steps.observations), size))
    np.put_along_axis(weights, shares.nodes, shares.weights, axis=1)
    expected, found = np.zeros((2, 2, size, 3, size, 2))
    for step, row in enumerate(steps.tails):
        before, after = weights[row], weights[row + 1]
        stays = np.minimum(before, after)
        flow = np.diag(stays) + np.outer(before - stays, after - stays) / (1 - stays.sum() + 1e-15)
        ended = int(steps.terminal[step])
        expected[:, :, steps.actions[step], :, ended] += flow, flow * steps.rewards[step]
    edges = graph.tails, graph.actions, graph.heads, graph.terminated.astype(int)
    found[:, *edges] = graph.counts, graph.reward_sums
    np.testing.assert_allclose(found, expected, atol=1e-7)
    assert not found[expected == 0].any()
    assert graph.counts.min() > 0
    np.testing.assert_allclose(graph.starts, weights[steps.start_rows].sum(axis=0), atol=1e-7)
    np.testing.assert_allclose(
        graph.goals, weights[steps.tails[steps.goals]].sum(axis=0), atol=1e-7
    )
    assert 2 * shares.gaps.max() <= built.nearest.reach + 1e-9


@pytest.mark.parametrize("copies", [1, 6], ids=["narrow", "wide"])
def test_edges_carry_each_step_from_the_shares_of_one_end_to_those_of_the_other(copies):
    random = np.random.default_rng(0)
    episodes = [
        episode(np.column_stack(walk * copies), random.normal(size=150), n, terminated=n % 2 == 0)
        for n, walk in enumerate(walks(6))
    ]
    assert_carries(landmarks(episodes, landmarks=37), Steps.concatenate(episodes))


def refreshes(batches, capacity):
    """Yield a window and its graph after each batch, as a run makes them."""
    window, kept = Window(capacity), Kept(np.empty(0))
    for batch in batches:
        window.add(batch)
        steps = window.snapshot()
        built = on_landmarks(steps, Options(landmarks=24), kept)
        kept = Kept(built.graph.nodes, built.counted, steps)
        yield steps, built


def beside_a_wall(number, random):
    """Return a walk on one side of x = 0, whose rewards are rare and of no round size."""
    places = abs((random.normal(0, 0.3, (61, 2)).cumsum(axis=0) + random.uniform(0, 4, 2)) % 4 - 2)
    places[:, 0] *= (-1) ** number
    rewards = random.uniform(-1, 1, 60) * (random.random(60) < 0.1)
    return episode(places, rewards, number, terminated=number % 3 == 0)


def test_a_graph_that_is_updated_by_its_changes_is_the_graph_of_its_window():
    random = np.random.default_rng(0)
    walked = [beside_a_wall(number, random) for number in range(36)]
    # The window is full from the start. Episodes come in pieces, and so they go in pieces.
    pieces = [piece for whole in walked[25:] for piece in split(whole, [35])]
    updates = []
    for steps, built in refreshes([Steps.concatenate(walked[:25]), *pieces], 1500):
        assert_carries(built, steps)
        updates.append(built.counted.turnover > 0 and len(built.nearest.walls) > 0)
    assert 15 < sum(updates) < len(pieces)


def test_an_update_does_not_depend_on_how_episodes_were_split():
    random = np.random.default_rng(0)
    first = Steps.concatenate([beside_a_wall(n, random) for n in range(25)])
    more = [beside_a_wall(n, random) for n in (25, 26)]
    pieces = [
        piece for both in zip(*(split(e, [7, 30]) for e in more), strict=True) for piece in both
    ]
    whole, cut = ([*refreshes([first, Steps.concatenate(e)], 9999)][1][1] for e in (more, pieces))
    assert whole.counted.turnover == 120
    np.testing.assert_equal(vars(whole.graph), vars(cut.graph))


@pytest.mark.parametrize("place", [[9, 1, 0], [1, 1, 1]], ids=["far away", "was constant"])
def test_one_step_on_new_ground_brings_a_new_survey(place):
    random = np.random.default_rng(0)
    flat = (np.pad(beside_a_wall(n, random).observations, [(0, 0), (0, 1)]) for n in range(20))
    known = [episode(places, [0] * 60, n) for n, places in enumerate(flat)]
    batches = Steps.concatenate(known), episode(np.array([[1.0, 1, 0], place]), [0], 20)
    _, (_, built) = refreshes(batches, 9999)
    assert built.counted.turnover == 0
    assert NearestLookup(built.nearest, built.graph.nodes).share(np.array([place])).known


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
        for seed, episodes in enumerate([1, 1, 8, 40, 50, 100]):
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


def test_refreshed_values_are_as_good_as_a_fresh_runs(client, name):
    line, places = spaces.Box(-np.inf, np.inf, (1,)), PLACES[:, None]
    fresh, refreshed = (record(client, name + n, line, lambda x: [x]) for n in "ab")
    before = refreshed.diffuse()
    for run in (fresh, refreshed):
        with run.writer() as writer:
            for _ in range(30):  # A quick way to the goal.
                writer.add_episode(places[::3], np.zeros((19, 1)), np.arange(19) == 18)
    after, expected = refreshed.diffuse(), fresh.diffuse().values(places)
    np.testing.assert_array_equal(after.nodes, before.nodes)
    change, error = (abs(table.values(places) - expected).mean() for table in (before, after))
    assert error < change / 4
