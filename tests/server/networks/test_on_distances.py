from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from benchmarks import graphs
from benchmarks.reach import hazardous, judge
from davf.diffusion import Options
from davf.layout import Layout
from davf.routes import Routes
from davf_server.objective.problem import Problem
from davf_server.pipeline import solve

TASKS = {
    "100 nodes": lambda: graphs.grid(graphs.four_rooms_cells(13)),
    "open room": lambda: graphs.grid(graphs.open_cells(40)),
    "hazardous rooms": lambda: hazardous(graphs.four_rooms_cells(29)),
    "hazardous maze": lambda: hazardous(graphs.maze_cells(101)),
    "100,000 nodes": lambda: hazardous(graphs.maze_cells(381, opened=0.01)),
    "100,000 steps": lambda: graphs.path(100_000),
    "random graph": lambda: graphs.random_graph(20_000, actions=2),
}


def run(graph, report=lambda _: None, **options):
    problem = Problem(graph, 0.99, 4, graph.starts > 0, graph.goals > 0)
    layouts = (
        Layout.of(Box(0, 2**30, graph.nodes.shape[1:], graph.nodes.dtype)),
        Layout.of(Discrete(4)),
    )
    problem = replace(problem, routes=Routes.from_parts([], *layouts))
    return solve(problem, Options(method="gcn", **options), report)


@pytest.mark.parametrize("task", TASKS)
def test_the_default_reaches_any_distance(task):
    graph = TASKS[task]()
    solution = run(graph)
    rho, reach = judge(graph, solution.values)
    assert rho >= 0.95
    assert reach == 1
    assert (solution.values.min(), solution.values.max(), solution.units) == (0, 1, "score")
    assert solution.losses[-1] < solution.losses[0]


@pytest.mark.parametrize("seed", range(12))
def test_no_seed_starts_or_step_size_turns_the_scores_round(seed):
    rng = np.random.default_rng(seed)
    graph = hazardous(graphs.maze_cells(21, seed, opened=0.2), seed)
    graph = replace(graph, starts=1.0 * (rng.random(len(graph.nodes)) < seed / 11))
    solution = run(graph, seed=seed, learning_rate=[0.003, 0.03, 0.3][seed % 3])
    assert judge(graph, solution.values)[1] == 1


def test_the_judge_notices_a_false_peak_and_a_deadly_step():
    graph = graphs.path(10)
    values = np.append(np.linspace(0.1, 1, 10), 0)
    assert judge(graph, values) == pytest.approx((1, 1))
    values[2] = 0.9
    assert judge(graph, values)[1] == pytest.approx(0.6)
    graph = hazardous(graphs.four_rooms_cells(13))
    values = run(graph).values
    values[104:] = 2
    assert judge(graph, values)[1] < 0.95


def test_without_a_network_the_feature_is_returned():
    graph = graphs.path(10)
    feature, trained = run(graph, network=False), run(graph)
    np.testing.assert_allclose(feature.values, [*np.arange(1, 11) / 10, 0], atol=1e-5)
    assert not feature.losses
    assert np.abs(feature.values - trained.values).max() > 0.01


def test_the_table_is_the_output_of_training():
    graph, shares = graphs.path(30), []
    brief, longer = run(graph, epochs=1), run(graph, shares.append, epochs=40)
    assert brief.losses == longer.losses[:1]
    assert np.abs(brief.values - longer.values).max() > 0.01
    assert shares == pytest.approx(np.arange(1, 41) / 40)


NETWORKS = [{}, {"preset": "paper"}, {"preset": "authors"}, {"inputs": "observations"}]


@pytest.mark.parametrize("network", NETWORKS, ids=str)
def test_a_seed_decides_the_table(network):
    graph = graphs.grid(graphs.maze_cells(31))
    first, other, again = (run(graph, seed=seed, epochs=8, **network) for seed in (5, 6, 5))
    np.testing.assert_array_equal(first.values, again.values)
    assert first.losses == again.losses != other.losses


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("network", [*NETWORKS, {"preset": "paper", "smoothness": 0.001}], ids=str)
def test_cuda_agrees_with_the_cpu(network):
    graph = hazardous(graphs.maze_cells(61))
    cpu, cuda = (run(graph, device=device, epochs=10, **network) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(cuda.losses, cpu.losses, rtol=1e-2)
    np.testing.assert_allclose(cuda.values, cpu.values, atol=1e-2)
