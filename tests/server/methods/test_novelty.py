import numpy as np
import pytest
from gymnasium import spaces

from benchmarks import graphs
from tests.server.methods import dense
from tests.server.methods.dense import diffuse, of_edges


def test_the_novelty_of_a_walk_agrees_with_a_dense_solve():
    for seed in range(10):
        graph = dense.messy_graph(seed, "goals")
        counts, _, moves = dense.matrices(graph, 1)
        counts, moves = counts[:, 0], moves[:, 0]
        ended = np.isin(np.arange(len(counts)), graph.heads) & ~moves.any(axis=0)
        ended &= graph.starts == 0
        bonus = np.where(counts > 0, 0.01 / np.sqrt(1 + counts), ~ended)
        solution = diffuse(graph, "laplacian", signal="novelty")
        expected = np.linalg.solve(np.eye(len(counts)) - 0.99 * moves, bonus)
        np.testing.assert_allclose(solution.values, expected, atol=1e-8)
        assert (solution.units, solution.signal) == ("score", "novelty")
        assert (solution.potentials.min(), solution.potentials.max()) == (0, 1)


@pytest.mark.parametrize("signal", ["novelty", "auto"])
@pytest.mark.parametrize("reward", [0, -1])
def test_action_values_lead_to_the_untried_action(signal, reward):
    forth = [(node, 1, node + 1, 0, 3, reward) for node in range(8)]
    back = [(node, 0, max(0, node - 1), 0, 3, reward) for node in range(9)]
    solution = diffuse(of_edges(forth + back), "bellman", signal=signal)
    assert (solution.action_values.argmax(axis=1) == 1).all()
    assert solution.signal == "novelty"
    assert solution.default_value == pytest.approx(solution.action_values[8, 1])


def test_auto_looks_past_a_small_goal_while_an_action_is_untried():
    edges = [(0, 0, 9, 1, 5, 0.1), *((node, 1, node + 1, 0, 1, 0) for node in range(8))]
    edges += [(node, 0, 0, 0, 1, 0) for node in range(1, 9)]
    assert diffuse(of_edges(edges), "bellman", signal="auto").action_values[0].argmax() == 1


@pytest.mark.parametrize("slip", [0, 0.2])
def test_auto_comes_to_the_returns_once_every_action_is_well_known(slip):
    graph = graphs.resample(graphs.grid(graphs.four_rooms_cells(13), slip), 400)
    auto, plain = diffuse(graph, "bellman", signal="auto"), diffuse(graph, "bellman")
    np.testing.assert_allclose(auto.action_values, plain.action_values, 1e-2)
    assert (auto.signal, auto.units) == ("reward", "return")


def test_one_failed_try_is_not_final_when_moves_are_noisy():
    def worth_of_the_failure(outcomes):
        edges = [(0, 0, 1, 0, 10, 0), (0, 1, 3, 1, 1, 0), (1, 0, 2, 1, 20, 1), (1, 1, 3, 1, 20, 0)]
        edges += [(0, 0, head, 0, 10, 0) for head in outcomes]
        return diffuse(of_edges(edges), "bellman", signal="auto").action_values[0, 1]

    assert worth_of_the_failure([0]) > worth_of_the_failure([])


@pytest.mark.parametrize(
    ("rewards", "ends", "signal"),
    [
        ([0, 0, 0, 0], False, "novelty"),
        ([0, 0, 0, 0], True, "novelty"),
        ([0, 0, 0, -1], True, "novelty"),
        ([0, 0, 0, 1], True, "reward"),
        ([-1, -1, -1, -1], False, "novelty"),
        ([-1, -1, -1, -100], True, "novelty"),
        ([-1, -1, -1, -1], True, "reward"),
        ([-1, -1, -1, 0], True, "reward"),
        ([-3, -2.5, -1, -2], False, "novelty"),
        ([-3, -2.9, -2.7, -2.4, -2, -1.5, -1], False, "reward"),
        ([1, 1, 1, 1], True, "reward"),
    ],
)
def test_auto_is_novelty_until_there_is_something_to_aim_for(client, name, rewards, ends, signal):
    run = client.create_run(name, spaces.Discrete(9), spaces.Discrete(1))
    with run.writer() as writer:
        writer.add_episode(range(len(rewards) + 1), [0] * len(rewards), rewards, ends)
    assert run.diffuse(signal="auto").info.signal == signal


@pytest.mark.parametrize(("tries", "best"), [(20, 1), (2000, 0)])
def test_auto_retries_an_action_that_may_only_have_been_unlucky(tries, best):
    safe = [(0, 0, 1, 0, 5200, 0), (0, 0, 3, 1, 4800, 0), (1, 0, 2, 1, 5200, 1)]
    unlucky = [(0, 1, 1, 0, tries // 2, 0), (0, 1, 3, 1, tries // 2, 0), (1, 1, 2, 1, 5200, 1)]
    solution = diffuse(of_edges(safe + unlucky), "bellman", signal="auto")
    assert solution.action_values[0].argmax() == best
