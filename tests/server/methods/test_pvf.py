import numpy as np
import pytest
from scipy import sparse

from benchmarks import graphs
from davf.errors import LimitExceeded
from davf_server.solvers import spectral
from tests.server.methods import dense
from tests.server.methods.dense import diffuse, of_edges, problem_of


@pytest.mark.parametrize("rewards", dense.REWARDS)
@pytest.mark.parametrize("signal", ["reward", "novelty"])
def test_every_eigenvector_together_gives_the_fixed_point_even_in_separate_parts(rewards, signal):
    for seed in range(8):
        graph = dense.messy_graph(seed, rewards)
        exact = diffuse(graph, "laplacian", walk="undirected", signal=signal).values
        values = diffuse(graph, "pvf", eigenvectors=120, signal=signal).values
        np.testing.assert_allclose(values, exact, atol=1e-6)


@pytest.mark.parametrize("band", [0, 2500], ids=["plain", "inverted"])
def test_few_eigenvectors_agree_with_a_dense_computation(band, monkeypatch):
    monkeypatch.setattr(spectral, "_THIN_BAND", band)
    graph = graphs.grid(graphs.maze_cells(33, opened=0.4))
    links, held = dense.links(graph)[:-1, :-1], graph.goals[:-1] > 0
    degrees = links.sum(axis=1)
    _, vectors = np.linalg.eigh(np.eye(len(links)) - links / np.sqrt(np.outer(degrees, degrees)))
    basis = (vectors[:, :12] / np.sqrt(degrees)[:, None])[~held]
    system = (np.diag(degrees) - 0.99 * links)[~held][:, ~held]
    forcing = 0.99 * links[~held][:, held].sum(axis=1)
    expected = basis @ np.linalg.solve(basis.T @ system @ basis, basis.T @ forcing)

    values = diffuse(graph, "pvf", eigenvectors=12).values[:-1]
    np.testing.assert_allclose(values[~held], np.maximum(expected, 0), atol=1e-6)
    assert (values[held] == 1).all()


def test_the_eigenvectors_of_a_path_of_20000_steps_are_cosines():
    links = sparse.diags_array([np.ones(20_000)] * 2, offsets=[-1, 1]).tocsr()
    basis = spectral.smoothest(links, 6, np.random.default_rng(0))
    cosines = np.cos(np.pi * np.outer(np.linspace(0, 1, 20_001), np.arange(6)))
    np.testing.assert_allclose(basis / basis[0], cosines, atol=1e-6)


def test_a_part_with_no_reward_stays_at_zero():
    edges = [(0, 0, 1, 0, 1, 0), (1, 0, 2, 1, 1, 1), (3, 0, 4, 0, 1, 0)]
    np.testing.assert_allclose(diffuse(of_edges(edges), "pvf").values, [0.99, 1, 0, 0, 0])


def test_too_large_a_basis_is_refused():
    with pytest.raises(LimitExceeded, match="fewer eigenvectors"):
        diffuse(problem_of(graphs.path(40_000)), "pvf", eigenvectors=1024)
