import numpy as np
import pytest
from gymnasium import spaces
from scipy.spatial import KDTree
from scipy.stats import spearmanr

import davf
from davf.diffusion import Options
from davf_server.abstraction import radius
from davf_server.experience.episodes import stitch
from davf_server.experience.steps import Steps

POWERS = [
    ({"metric": "euclidean"}, 2),
    ({"metric": "manhattan"}, 1),
    ({"metric": "fractional"}, 0.5),
    ({"metric": "fractional", "fraction": 0.3}, 0.3),
]


def built(episodes, rewards=None, **options):
    """Build the graph of [episodes, states, width] observations. Rewarded episodes terminate."""
    count, states, width = episodes.shape
    rewards = np.zeros((count, states - 1)) if rewards is None else np.array(rewards, float)
    steps = Steps(
        observations=episodes.reshape(-1, width),
        actions=np.arange(rewards.size) % 3,
        rewards=rewards.ravel(),
        goals=rewards.ravel() > 0,
        lengths=np.full(count, states - 1),
        episodes=np.arange(count),
        first_steps=np.zeros(count, int),
        terminated=rewards[:, -1] > 0,
    )
    return radius.within_radius(stitch(steps), Options(**options))


def walks(count, states, width, seed=0):
    return np.random.default_rng(seed).normal(size=(count, states, width)).cumsum(axis=1)


def adjacency(graph):
    matrix = np.zeros((len(graph.nodes),) * 2, int)
    np.add.at(matrix, (graph.tails, graph.heads), 1)
    return matrix


@pytest.mark.parametrize("cap", [1, 7, 1000])
@pytest.mark.parametrize("width", [1, 3, 9])
@pytest.mark.parametrize(("metric", "power"), POWERS)
def test_edges_are_the_paths_and_the_nearest_within_the_radius(metric, power, width, cap):
    episodes = walks(6, 50, width, seed=cap)
    points, weights = episodes.reshape(-1, width), np.linspace(0.5, 2, width)
    distances = (np.abs(points[:, None] - points) ** power @ weights) ** (1 / power)
    np.fill_diagonal(distances, np.inf)
    limit = np.quantile(distances, 0.1) * 1.000001
    expected = (distances <= limit) & (distances.argsort(axis=1).argsort(axis=1) < cap)
    moving = np.flatnonzero(np.arange(300) % 50 != 49)
    expected[moving, moving + 1] = True

    result = built(episodes, radius=limit, weights=weights.tolist(), max_neighbours=cap, **metric)
    np.testing.assert_array_equal(adjacency(result.graph), expected)
    np.testing.assert_array_equal(result.graph.nodes, points)


def test_a_search_that_must_widen_agrees_with_scipy():
    episodes = walks(30, 200, 5)
    graph = built(episodes, radius=2.5, max_neighbours=10_000).graph
    pairs = KDTree(graph.nodes).query_pairs(2.5)
    paths = {(row, row + 1) for row in range(6000) if row % 200 != 199}
    edges = list(zip(graph.tails.tolist(), graph.heads.tolist(), strict=True))
    assert sorted(edges) == sorted(pairs | {(b, a) for a, b in pairs} | paths)


def test_the_radius_is_inclusive_and_in_raw_units():
    episodes = np.array([[[0.0, 0], [100, 0]], [[3, 4], [100, 5.001]]]) + 1e9
    graph = built(episodes, radius=5).graph
    assert sorted(zip(graph.tails, graph.heads, strict=True)) == [(0, 1), (0, 2), (2, 0), (2, 3)]


def test_the_automatic_radius_ignores_units_and_constant_dimensions():
    episodes = walks(20, 100, 2)
    plain = built(episodes).graph
    assert 15 <= np.median(np.bincount(plain.tails)) <= 19
    padded = np.concatenate([episodes * [2.0**30, 2.0**-30], np.ones((20, 100, 1))], axis=2)
    np.testing.assert_array_equal(adjacency(built(padded).graph), adjacency(plain))


def test_copies_of_one_state_keep_to_the_cap():
    graph = built(np.zeros((100, 1000, 2)), max_neighbours=5).graph
    assert set(np.bincount(graph.tails)) <= {5, 6}
    assert (graph.tails != graph.heads).all()


def test_a_cap_of_zero_leaves_the_paths():
    assert built(walks(2, 3, 2), max_neighbours=0).graph.heads.tolist() == [1, 2, 4, 5]


def test_neighbour_edges_repeat_their_tail_s_step_and_weigh_as_much_as_the_path():
    graph = built(walks(2, 3, 1), [[-1, 5], [-2, -3]], radius=100).graph
    assert len(graph.tails) == 30
    for column, expected in [
        (graph.reward_sums / graph.counts, [-1, 5, 0, -2, -3, -3]),
        (graph.terminated, [0, 1, 0, 0, 0, 0]),
        (graph.actions, [0, 1, 1, 2, 0, 0]),
    ]:
        np.testing.assert_array_equal(column, np.array(expected)[graph.tails])
    path = (graph.heads == graph.tails + 1) & (graph.tails != 2)
    np.testing.assert_array_equal(graph.counts, np.where(path, 4, 1))


@pytest.mark.parametrize(
    ("labelled", "expected"),
    [(1, "0......1. 0........"), (3, "000..111. 000......"), (40, "00001111. 00000000.")],
)
def test_the_first_and_last_states_are_labelled(labelled, expected):
    result = built(walks(2, 9, 2), [[0] * 7 + [1], [0] * 8], labelled=labelled)
    marks = "".join(np.array(list(".01!"))[result.sources + 2 * result.sinks])
    assert marks == expected.replace(" ", "")


def test_too_many_edges_are_refused(monkeypatch):
    monkeypatch.setattr(radius, "MOST_NEIGHBOUR_EDGES", 1000)
    assert len(built(walks(1, 100, 2), radius=1e9, max_neighbours=10).graph.tails) >= 1000
    with pytest.raises(davf.LimitExceeded, match="lower radius or max_neighbours"):
        built(walks(1, 100, 2), radius=1e9, max_neighbours=11)


def line(client, name, flush_every=None):
    run = client.create_run(name, spaces.Box(-9, 9, (2,)), spaces.Discrete(2), nodes="radius")
    rng = np.random.default_rng(0)
    with run.writer() as writer:
        for _ in range(4):
            path = np.linspace([0, 0], [1, 0], 26) + rng.normal(0, 0.01, (26, 2))
            writer.reset(path[0])
            for step in range(1, 26):
                writer.step(step % 2, step == 25, path[step], step == 25, False)
                if flush_every and step % flush_every == 0:
                    writer.flush()
    return run


def test_the_graph_is_the_same_however_episodes_are_split(client, name):
    whole, split = line(client, name).graph(), line(client, name + "-split", 7).graph()
    assert len(whole.nodes) == 104
    for column in ("nodes", "tails", "heads", "counts", "reward_sums", "starts", "goals"):
        np.testing.assert_array_equal(getattr(split, column), getattr(whole, column))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "fractional"])
@pytest.mark.parametrize("method", ["laplacian", "bellman", "pvf", "gcn"])
def test_every_method_values_unseen_states(client, name, method, metric):
    table = line(client, name).diffuse(method=method, metric=metric)
    unseen = np.linspace([0.05, 0], [0.85, 0], 12)
    assert spearmanr(unseen[:, 0], table.values(unseen))[0] > 0.8
    assert table.known(unseen).all()
    assert not table.known([5, 5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1]}, "each of an observation's 2 elements"),
        ({"weights": [0, 0]}, "not all 0"),
        ({"weights": [1, -1]}, "weights"),
        ({"radius": -1}, "radius"),
        ({"fraction": 0.3}, 'needs metric="fractional"'),
    ],
)
def test_bad_options_are_named(client, name, options, message):
    with pytest.raises(davf.InvalidInput, match=message):
        line(client, name).diffuse(**options)
