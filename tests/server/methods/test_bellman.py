from dataclasses import replace

import numpy as np
import pytest

from benchmarks import graphs
from davf.errors import LimitExceeded
from davf_server.kernels.model import Model
from davf_server.objective.rewards import rewarded
from davf_server.solvers import fixed_point as sweeps
from davf_server.solvers.distance import distances
from tests.server.methods import dense
from tests.server.methods.dense import diffuse, of_edges, problem_of


@pytest.mark.parametrize("rewards", dense.REWARDS)
@pytest.mark.parametrize("gamma", [0.5, 0.99, 0.999])
def test_it_agrees_with_policy_iteration(rewards, gamma):
    for seed in range(25):
        graph = dense.messy_graph(seed, rewards)
        solution = diffuse(problem_of(graph, gamma, action_count=3), "bellman")
        values, action_values = dense.returns(graph, gamma, 3)
        tried = action_values > -np.inf
        error = 1e-9 * np.abs(values).max() + 1e-10
        np.testing.assert_allclose(solution.values, values, 0, error)
        np.testing.assert_allclose(solution.action_values[tried], action_values[tried], 0, error)
        worst_tried = np.where(tried, solution.action_values, np.inf).min(axis=1, keepdims=True)
        assert (solution.action_values <= worst_tried)[~tried].all()


def test_a_wide_noisy_graph_agrees_with_value_iteration():
    graph = graphs.resample(graphs.grid(graphs.four_rooms_cells(101), slip=0.2), 5)
    rows, nodes = 4 * graph.tails + graph.actions, len(graph.nodes)
    tries, values = np.maximum(np.bincount(rows, graph.counts, 4 * nodes), 1), np.zeros(nodes)
    for _ in range(600):
        ahead = graph.reward_sums + 0.9 * graph.counts * ~graph.terminated * values[graph.heads]
        values = (np.bincount(rows, ahead, 4 * nodes) / tries).reshape(nodes, 4).max(axis=1)
    np.testing.assert_allclose(diffuse(problem_of(graph, 0.9), "bellman").values, values, 1e-7)


def test_it_prefers_a_large_goal_far_away_to_a_small_one_near():
    corridor = [(node, 0, node + 1, 0, 1, 0) for node in range(10)]
    solution = diffuse(
        of_edges([*corridor, (10, 0, 11, 1, 1, 1), (0, 1, 12, 1, 1, 0.3)]), "bellman"
    )
    np.testing.assert_allclose(solution.action_values[0], [0.99**10, 0.3])
    assert (solution.units, solution.signal) == ("return", "reward")


def test_a_termination_is_worth_its_reward_alone():
    solution = diffuse(of_edges([(0, 0, 1, 1, 1, 2), (1, 0, 1, 0, 1, 1)]), "bellman")
    np.testing.assert_allclose(solution.values, [2, 100])


def test_the_edge_of_the_data_does_not_attract_when_steps_cost():
    edges = [(0, 0, 1, 0, 1, -1), (1, 0, 2, 1, 1, -1), (0, 1, 3, 0, 1, -1)]
    solution = diffuse(of_edges(edges), "bellman")
    np.testing.assert_allclose(solution.values, [-1.99, -1, 0, -100])
    assert solution.action_values[0].argmax() == 0
    assert solution.default_value == pytest.approx(-100)


def test_with_no_reward_every_value_is_zero():
    solution = diffuse(of_edges([(0, 0, 1, 0, 1, 0), (1, 0, 0, 0, 1, 0)]), "bellman")
    assert not solution.values.any()
    assert not solution.potentials.any()


@pytest.mark.parametrize("scale", [1e-200, 1e100])
def test_the_size_of_the_rewards_does_not_matter(scale):
    graph = dense.messy_graph(1, "mixed")
    scaled = diffuse(replace(graph, reward_sums=graph.reward_sums * scale), "bellman")
    np.testing.assert_allclose(scaled.values / scale, diffuse(graph, "bellman").values, 1e-7)


@pytest.mark.parametrize("rewards", dense.REWARDS)
@pytest.mark.parametrize("penalty", [-1e9, -1e100])
def test_vast_penalties_cost_the_other_values_no_digits(rewards, penalty):
    for seed in range(10):
        graph = dense.messy_graph(seed, rewards)
        columns = graph.tails, graph.actions, graph.heads, graph.terminated, graph.counts
        edges = np.column_stack([*columns, graph.reward_sums / graph.counts])
        values, _ = dense.returns(graph, 0.99, 3)
        avoidable = [(tail, 3, 0, 0, 1, penalty) for tail in graph.tails[::9]]
        solved = diffuse(of_edges([*edges, *avoidable], len(values)), "bellman").values
        np.testing.assert_allclose(solved, values, 0, 1e-9 * np.abs(values).max() + 1e-12)


def test_a_node_that_cannot_avoid_a_vast_penalty_costs_the_others_no_digits():
    loop = [(0, 0, 1, 0, 1, -1), (1, 0, 0, 0, 1, -2), (1, 1, 2, 0, 1, -1)]
    values = diffuse(of_edges([*loop, (2, 0, 3, 1, 1, -1e9)]), "bellman").values
    np.testing.assert_allclose(values[:2], np.array([-2.98, -2.99]) / (1 - 0.99**2), 1e-9)


def test_a_tiny_prize_is_found_among_vast_penalties():
    corridor = [(node, 0, node + 1, node == 299, 1, 1e-250 * (node == 299)) for node in range(300)]
    traps = [(node, 1, 0, 0, 1, -1e100) for node in range(0, 300, 7)]
    values = diffuse(of_edges([*corridor, *traps]), "bellman").values
    np.testing.assert_allclose(values[:300], 1e-250 * 0.99 ** np.arange(300)[::-1], 1e-9)


def test_named_sinks_stand_in_for_the_rewards():
    problem = problem_of(graphs.path(9), sinks=np.arange(10) == 2, named_sinks=True)
    solution = diffuse(problem, "bellman")
    np.testing.assert_allclose(solution.values[:9], 0.99 ** abs(np.arange(9) - 2))
    assert solution.units == "score"


@pytest.mark.parametrize("method", ["bellman", "laplacian", "pvf"])
def test_a_named_sink_may_be_where_the_task_ends(method):
    solution = diffuse(
        problem_of(graphs.path(3), sinks=np.arange(4) == 3, named_sinks=True), method
    )
    assert (np.diff(solution.values, prepend=0) > 0).all()
    assert solution.values[3] == 1


def test_a_sliver_of_one_transition_does_not_count_as_a_try_on_landmarks():
    edges = [(0, 0, 1, 0, 5.5, 0), (0, 1, 2, 1, 0.001, 1), (1, 0, 2, 1, 0.2, 1)]
    solution = diffuse(problem_of(of_edges(edges), exact=False), "bellman")
    np.testing.assert_allclose(solution.values, [0.99, 1, 0])


@pytest.mark.parametrize("gamma", [0.99, 0.5])
def test_a_path_of_20000_steps_keeps_its_values_potentials_and_distances(gamma):
    problem, to_go = problem_of(graphs.path(20_000), gamma), np.arange(20_000)[::-1]
    solution = diffuse(problem, "bellman")
    np.testing.assert_allclose(solution.values[:-1], gamma**to_go, 1e-9, 1e-320)
    np.testing.assert_allclose(solution.potentials[:-1], 1 - to_go / to_go[0], atol=1e-5)
    np.testing.assert_allclose(distances(problem), [*to_go, np.inf], atol=1e-6)


def test_a_trap_does_not_drown_tiny_values():
    corridor = [(node, 0, node + 1, node == 4999, 1, node == 4999) for node in range(5000)]
    traps = [(node, 1, 5001, 1, 1, -1) for node in range(0, 5000, 7)]
    values = diffuse(of_edges([*corridor, *traps, (5002, 0, 5001, 1, 1, -1)]), "bellman").values
    np.testing.assert_allclose(values[:5000], 0.99 ** np.arange(5000)[::-1], 1e-9)


@pytest.mark.parametrize("prize", [1e-3, 1e-200, 1e-305])
def test_a_prize_that_is_tiny_beside_a_trap_keeps_its_slope(prize):
    corridor = [(node, 0, node + 1, node == 299, 1, prize * (node == 299)) for node in range(300)]
    problem = problem_of(of_edges([*corridor, (301, 0, 300, 1, 1, -1)]), 0.01)
    model, _ = rewarded(problem, Model.of(problem.graph, 0.01, 1))
    logs = sweeps.fixed_point(model, 0.01, 1e-9, lambda _: None).logs
    np.testing.assert_allclose(logs[:300], np.log(prize) + np.log(0.01) * np.arange(300)[::-1])


def test_noisy_distances_agree_with_value_iteration_in_logarithms():
    graph, gamma = graphs.grid(np.ones((2, 150), bool), slip=0.2), 0.01
    _, rewards, moves = dense.matrices(graph, 4)
    heads = np.argsort(-moves, axis=2)[..., :4]
    with np.errstate(divide="ignore"):
        rewards, weights = np.log(rewards), np.log(gamma * np.take_along_axis(moves, heads, 2))
    logs = np.full(300, -np.inf)
    for _ in range(200):
        logs = np.logaddexp(rewards, np.logaddexp.reduce(weights + logs[heads], 2)).max(axis=1)
    assert logs[0] < -700
    expected = (logs - logs.max()) / np.log(gamma)
    np.testing.assert_allclose(distances(problem_of(graph, gamma)), expected, atol=1e-4)


@pytest.mark.parametrize("method", ["bellman", "laplacian"])
def test_a_memo_never_changes_the_answer(method):
    noisy = graphs.grid(graphs.four_rooms_cells(13), slip=0.2)
    memo = diffuse(graphs.resample(noisy, 10), method).memo
    assert memo
    others = [dense.messy_graph(seed, kind) for seed in range(12) for kind in dense.REWARDS]
    for graph in (noisy, replace(noisy, reward_sums=0 * noisy.counts), graphs.path(300), *others):
        cold, warm = diffuse(graph, method), diffuse(problem_of(graph, memo=memo), method)
        np.testing.assert_allclose(warm.values, cold.values, 1e-7, 1e-9 * (cold.values.min() < 0))
        np.testing.assert_allclose(warm.potentials, cold.potentials, 1e-7, 1e-6)


@pytest.mark.parametrize("method", ["bellman", "laplacian"])
def test_a_memo_of_the_same_graph_leaves_hardly_any_sweeps(method, monkeypatch):
    graph = graphs.resample(graphs.grid(graphs.four_rooms_cells(41), slip=0.2), 5)
    cold = diffuse(graph, method)
    monkeypatch.setattr(sweeps, "MAX_SWEEPS", 0)  # No cold start can succeed now.
    warm = diffuse(problem_of(graph, memo={**cold.memo, "sweeps": np.array([3])}), method)
    np.testing.assert_allclose(warm.values, cold.values, 1e-8)


def test_too_many_action_values_are_refused():
    problem = problem_of(graphs.path(3000), action_count=65_536)
    with pytest.raises(LimitExceeded, match=r"3,001 nodes × 65,536 actions.*laplacian"):
        diffuse(problem, "bellman")


def test_sweeps_that_do_not_settle_are_an_error(monkeypatch):
    monkeypatch.setattr(sweeps, "MAX_SWEEPS", 3)
    with pytest.raises(LimitExceeded, match="gamma"):
        diffuse(graphs.random_graph(100, outcomes=3), "bellman")
