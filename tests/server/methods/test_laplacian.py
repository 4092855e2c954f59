import numpy as np
import pytest
from scipy.sparse import csc_array, eye_array
from scipy.sparse.linalg import spsolve

from benchmarks import graphs
from davf_server.solvers import fixed_point as sweeps
from tests.server.methods import dense
from tests.server.methods.dense import diffuse, of_edges, problem_of


@pytest.mark.parametrize("rewards", dense.REWARDS)
@pytest.mark.parametrize("gamma", [0.5, 0.99, 0.9999])
def test_the_observed_walk_agrees_with_a_dense_solve(rewards, gamma):
    for seed in range(25):
        graph = dense.messy_graph(seed, rewards)
        solution = diffuse(problem_of(graph, gamma), "laplacian")
        values, _ = dense.returns(graph, gamma, 1)
        np.testing.assert_allclose(solution.values, values, 0, 1e-9 * abs(values).max() + 1e-10)
        assert solution.action_values is None


@pytest.mark.parametrize("tries", [2, 8, 100])
def test_a_sampled_walk_with_currents_is_right_in_every_digit_that_matters(tries):
    graph = graphs.resample(graphs.grid(graphs.four_rooms_cells(23), slip=0.2), tries)
    values, _ = dense.returns(graph, 0.99, 1)
    np.testing.assert_allclose(diffuse(graph, "laplacian").values, values, 1e-7, 1e-18)


def test_the_undirected_walk_is_the_fixed_point_of_eq_2():
    graph = graphs.resample(graphs.grid(graphs.maze_cells(15, opened=0.3)), 3)
    links, held = dense.links(graph), graph.goals > 0
    walk = links / np.maximum(links.sum(axis=1), 1)[:, None] * ~held[:, None]
    expected = np.linalg.solve(np.eye(len(held)) - 0.99 * walk, 1.0 * held)
    assert expected[0] > 0
    np.testing.assert_allclose(
        diffuse(graph, "laplacian", walk="undirected").values, expected, 1e-7
    )


def test_the_undirected_walk_goes_back_through_doors_but_not_through_deadly_cells():
    edges = [(0, 0, 1, 1, 1, 5), (0, 1, 2, 0, 9, 0), (2, 0, 3, 1, 1, 0), (4, 0, 3, 1, 1, 0)]
    edges += [(2, 1, 5, 0, 1, 0)]
    values = diffuse(of_edges(edges), "laplacian", walk="undirected").values
    assert values[0] == 5
    assert 0 < values[5] < values[2] < 5
    assert not values[[1, 3, 4]].any()


def test_the_undirected_walk_counts_costs():
    corridor = [(node, 0, node + 1, node == 5, 1, -1) for node in range(6)]
    values = diffuse(of_edges(corridor), "laplacian", walk="undirected").values
    assert (np.diff(values) > 0).all()


@pytest.mark.parametrize("steps", [0, 1, 7])
def test_explicit_steps_follow_the_formula(steps):
    graph = dense.messy_graph(3, "goals")
    _, rewards, moves = dense.matrices(graph, 1)
    expected = np.zeros(len(rewards))
    for _ in range(steps):
        expected -= 0.5 * (expected - rewards[:, 0] - 0.99 * moves[:, 0] @ expected)
    values = diffuse(graph, "laplacian", steps=steps, step_size=0.5).values
    np.testing.assert_allclose(values, expected)


def test_explicit_steps_spread_one_hop_at_a_time_towards_the_fixed_point():
    def values(steps):
        return diffuse(graphs.path(10), "laplacian", walk="undirected", steps=steps).values

    assert [np.count_nonzero(values(steps)) for steps in range(4)] == [1, 2, 3, 4]
    np.testing.assert_allclose(values(2000), values(None), 1e-7)


@pytest.mark.parametrize(("walk", "gamma"), [("observed", 0.99), ("undirected", 0.9999)])
def test_a_path_of_20000_steps_keeps_its_slope(walk, gamma, monkeypatch):
    monkeypatch.setattr(sweeps, "MAX_SWEEPS", 30 / (1 - gamma) ** 0.5)  # Needs over-relaxation.
    # Each value is a multiple of the next, and those ratios can be found one after another.
    onward, back = (0.25, 0.25) if walk == "observed" else (0.5, 0.5)
    stay = 1 - onward - back
    ratios = [gamma * onward / (1 - gamma * (1 - onward)) if stay else gamma]
    for _ in range(19_998):
        ratios.append(gamma * onward / (1 - gamma * (stay + back * ratios[-1])))
    logs = np.append(np.cumsum(np.log(ratios[::-1]))[::-1], 0)

    solution = diffuse(problem_of(graphs.path(20_000), gamma), "laplacian", walk=walk)
    values = solution.values[:-1]
    np.testing.assert_allclose(values / values[-1], np.exp(logs), 1e-6, 1e-318)
    np.testing.assert_allclose(solution.potentials[:-1], 1 - logs / logs[0], atol=1e-9)


def sparse_walk(graph, gamma):
    """Return the observed walk's values by SciPy's direct solver."""
    nodes, going = len(graph.nodes), ~graph.terminated
    visits = np.maximum(np.bincount(graph.tails, graph.counts, nodes), 1)
    chances = (graph.counts / visits[graph.tails])[going]
    moves = csc_array((chances, (graph.tails[going], graph.heads[going])), (nodes, nodes))
    rewards = np.bincount(graph.tails, graph.reward_sums, nodes) / visits
    return spsolve(eye_array(nodes, format="csc") - gamma * moves, rewards)


@pytest.mark.parametrize("gamma", [0.5, 0.99, 0.999])
def test_wide_graphs_whose_blocks_are_swept_as_vectors_agree_with_a_direct_solve(gamma):
    noisy = graphs.resample(graphs.grid(graphs.four_rooms_cells(101), slip=0.2), 8)
    for graph in (noisy, graphs.random_graph(1500, outcomes=2)):
        values = diffuse(problem_of(graph, gamma), "laplacian").values
        np.testing.assert_allclose(values, sparse_walk(graph, gamma), 1e-7, 1e-300)


def test_over_relaxation_leaves_no_error_on_one_way_roads():
    room = graphs.grid(graphs.open_cells(20))
    columns = room.tails, room.actions, room.heads, room.terminated, room.counts, room.reward_sums
    roads = [(node, 0, node - 100 if node >= 500 else 0, 0, 1, 0) for node in range(400, 60_000)]
    graph = of_edges([*np.column_stack(columns), *roads])
    np.testing.assert_allclose(diffuse(graph, "laplacian").values, sparse_walk(graph, 0.99), 1e-7)


def test_a_wide_graph_keeps_its_slope_where_values_underflow():
    graph, gamma = graphs.grid(graphs.open_cells(80)), 0.001
    heads = np.where(graph.terminated, -1, graph.heads).reshape(-1, 4)
    logs = np.full(len(graph.nodes) + 1, -np.inf)
    logs[-1] = -np.log(gamma)  # Stands for the goal's reward.
    for _ in range(200):
        logs[:-2] = np.log(gamma / 4) + np.logaddexp.reduce(logs[heads], axis=1)
    low, high = logs[:-2].min(), logs[:-2].max()
    assert low < -1000
    potentials = diffuse(problem_of(graph, gamma), "laplacian").potentials
    np.testing.assert_allclose(potentials[:-1], (logs[:-2] - low) / (high - low), atol=1e-9)
