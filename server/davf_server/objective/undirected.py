"""The paper's graph, in which an edge may be walked either way, however often it was taken."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from davf_server.kernels.model import Model
from davf_server.objective.problem import Problem
from davf_server.objective.rewards import gaining


def adjacency(problem: Problem) -> sparse.csr_array:
    """Return the symmetric matrix of links between nodes.

    A link weighs 1, or less if it is only a share of one transition. An edge that ends the task
    is no link, or value would pass through deadly places. A node with no other link keeps its loop.
    """
    graph = problem.graph
    nodes = len(graph.nodes)
    going = ~graph.terminated & (graph.counts > 0)
    moves = going & (graph.tails != graph.heads)
    linked = np.zeros(nodes, bool)
    linked[graph.tails[moves]] = linked[graph.heads[moves]] = True
    kept = moves | (going & ~linked[graph.tails])
    links = sparse.csr_array(
        (graph.counts[kept], (graph.tails[kept], graph.heads[kept])), shape=(nodes, nodes)
    )
    links = links + links.T
    np.minimum(links.data, 1.0, out=links.data)
    return links


def walk(problem: Problem, links: sparse.csr_array) -> Model:
    """Return the walk over `links`. Each node keeps its observed mean reward and risk of ending."""
    observed = Model.of(problem.graph, problem.gamma)
    lengths, degrees = np.diff(links.indptr), links.sum(axis=1)
    left = observed.counts > 0
    usual = min(0.0, float(np.median(observed.rewards[left])))
    going = np.maximum(1 - observed.endings[:, 0], 0.0)
    return replace(
        observed,
        rewards=np.where(left | (lengths == 0)[:, None], observed.rewards, usual),
        offsets=links.indptr.astype(np.uint32),
        heads=links.indices.astype(np.uint32),
        chances=links.data / np.repeat(degrees, lengths) * np.repeat(going, lengths),
    )


def hold_goals(problem: Problem, model: Model) -> Model:
    """Hold each node from which a goal ended the task at that goal's reward, as eq. 2 does."""
    if problem.named_sinks:
        return model
    graph = problem.graph
    won = np.flatnonzero(graph.terminated & gaining(problem))
    sums, counts = (
        np.bincount(graph.tails[won], column[won], len(graph.nodes))
        for column in (graph.reward_sums, graph.counts)
    )
    held = (counts > 0) & (graph.goals > 0)
    return model.hold(held, sums / np.where(held, counts, 1.0))
