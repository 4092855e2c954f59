from dataclasses import replace

import numpy as np
import pytest
import torch
from torch_geometric.nn import GCNConv

from benchmarks import graphs
from benchmarks.reach import judge
from davf.diffusion import Options
from davf_server.objective.problem import Problem
from davf_server.pipeline import solve


def run(graph, features=None, **options):
    problem = Problem(graph, 0.99, 4, graph.starts > 0, graph.goals > 0, features=features)
    return solve(problem, Options(method="gcn", **options), lambda _: None)


def dense(graph, seed, hidden, epochs, rate, smoothness=0.0, authors=False, x=None):
    """The formulas with full matrices in doubles, from the first weights that PyG draws."""
    count = len(graph.nodes)
    x = torch.eye(count).double() if x is None else torch.tensor(x)
    a = torch.zeros(count, count).double()
    a[graph.tails, graph.heads] = a[graph.heads, graph.tails] = 1
    a.fill_diagonal_(0)
    a_hat = a + torch.eye(count)
    if not authors:
        root = torch.diag(a_hat.sum(1) ** -0.5)
        a_hat = root @ a_hat @ root
    torch.manual_seed(seed)
    widths = [x.shape[1], *hidden, 2]
    layers = [GCNConv(*widths[i : i + 2], bias=False) for i in range(len(widths) - 1)]
    weights = [layer.lin.weight.detach().T.double().requires_grad_() for layer in layers]

    def f():
        h = x
        for w in weights[:-1]:
            h = torch.relu(a_hat @ h @ w)
        return torch.softmax(a_hat @ h @ weights[-1], 1)

    sinks = torch.tensor(graph.goals > 0)
    labelled = sinks | torch.tensor(graph.starts > 0)
    optimiser, losses = torch.optim.Adam(weights, rate), []
    for epoch in range(epochs):
        out = f()
        errors = -out[torch.arange(count), sinks.long()].log()
        loss = errors.mean() if authors and epoch < 3 else errors[labelled].mean()
        if smoothness:
            loss = loss + smoothness * (a * (out[:, None] - out[None]).square().sum(2)).sum()
        if authors:
            loss = loss + 0.01 * weights[0].square().sum() / 2
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return f()[:, 1].detach().numpy(), losses


def assert_same(solution, expected, tolerance=1e-4):
    values, losses = expected
    np.testing.assert_allclose(solution.losses, losses, atol=tolerance)
    np.testing.assert_allclose(solution.values[:-1], values[:-1], atol=tolerance)
    assert solution.values[-1] == 0  # The goal itself, after which nothing comes.


@pytest.fixture(scope="module")
def rooms():
    return graphs.grid(graphs.four_rooms_cells(13))


def test_paper_is_equation_3(rooms):
    solution = run(rooms, preset="paper", seed=3)
    assert_same(solution, dense(rooms, 3, [16], 200, 0.01))
    assert solution.losses[-1] < solution.losses[0] / 10


def test_smoothness_is_the_paper_s_full_loss(rooms):
    # Close to the minimum, Adam magnifies the rounding of floats.
    solution = run(rooms, preset="paper", seed=3, smoothness=0.01, epochs=50)
    assert_same(solution, dense(rooms, 3, [16], 50, 0.01, smoothness=0.01))


@pytest.mark.parametrize("seed", range(4))
def test_training_near_the_labels_equals_training_everywhere(seed):
    rng = np.random.default_rng(seed)
    graph = graphs.random_graph(200, actions=1 + seed % 2, seed=seed)
    graph = replace(graph, starts=1.0 * np.isin(np.arange(200), rng.integers(150, size=3)))
    hidden = rng.integers(2, 9, 1 + seed // 2).tolist()
    solution = run(graph, preset="paper", seed=seed, hidden=hidden, epochs=20, learning_rate=0.02)
    assert_same(solution, dense(graph, seed, hidden, 20, 0.02))


def test_authors_is_their_network(rooms):
    expected = dense(rooms, 1, [64, 46, 32], 12, 0.005, authors=True)
    assert_same(run(rooms, preset="authors", seed=1, epochs=12), expected, 1e-3)
    assert len(run(rooms, preset="authors").losses) == 50


def test_features_take_the_place_of_one_hot_inputs(rooms):
    features = np.random.default_rng(0).normal(5, 3, (len(rooms.nodes), 3))
    x = (features - features.mean(0)) / features.std(0)
    solution = run(rooms, features, preset="paper", epochs=30)
    assert_same(solution, dense(rooms, 0, [16], 30, 0.01, x=x))


def test_smoothness_carries_the_labels_further():
    graph = graphs.grid(graphs.four_rooms_cells(29))
    plain, _ = judge(graph, run(graph, preset="paper").values)
    smooth, _ = judge(graph, run(graph, preset="paper", smoothness=0.001).values)
    assert plain < 0.5 < 0.8 < smooth
