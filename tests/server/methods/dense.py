"""Small problems, and their answers by dense algebra that shares no code with the solvers."""

import numpy as np

from benchmarks import graphs
from davf.diffusion import Options
from davf.graph import Graph
from davf_server.objective.problem import Problem
from davf_server.pipeline import solve

REWARDS = ("goals", "goals and traps", "traps", "costs", "dense", "mixed")


def of_edges(edges, nodes=None):
    """Make a graph of (tail, action, head, terminated, count, reward) rows."""
    tails, actions, heads, terminated, counts, rewards = np.array(edges, float).T
    tails, actions, heads = (column.astype(np.int32) for column in (tails, actions, heads))
    nodes = nodes or max(tails.max(), heads.max()) + 1
    return Graph(
        nodes=np.arange(nodes)[:, None],
        starts=1.0 * (np.arange(nodes) == 0),
        goals=np.bincount(tails, counts * (rewards > 0), nodes),
        tails=tails,
        actions=actions,
        heads=heads,
        terminated=terminated > 0,
        counts=counts,
        reward_sums=rewards * counts,
    )


def messy_graph(seed, rewards):
    """Return a graph with loops, dead ends, untried actions, endings and parts that never meet."""
    rng = np.random.default_rng(seed)
    nodes = int(rng.integers(2, 120))
    size = int(nodes * rng.uniform(1, 8))
    tails = rng.integers(nodes, size=size)
    span = rng.choice([2, 5, nodes])
    heads = (tails + rng.integers(-span, span + 1, size)) % nodes
    ends = rng.random(size) < rng.choice([0, 0.03, 0.2])
    keys = np.unique(np.stack([tails, rng.integers(3, size=size), heads, ends], 1), axis=0)
    size = len(keys)
    rare = rng.random(size) < 0.05
    paid = {
        "goals": rare * rng.uniform(0.1, 5, size),
        "goals and traps": rare * rng.choice([-1, 1], size),
        "traps": -1.0 * rare,
        "costs": -rng.choice([1.0, 1.0, 1.0, 10.0], size),
        "dense": rng.random(size),
        "mixed": rng.normal(size=size),
    }[rewards]
    return of_edges(np.column_stack([keys, rng.integers(1, 6, size), paid]), nodes)


def problem_of(graph, gamma=0.99, **changes):
    fields = {
        "action_count": graphs.action_count(graph),
        "sources": graph.starts > 0,
        "sinks": graph.goals > 0,
    }
    return Problem(graph, gamma, **fields | changes)


def diffuse(problem, method, **options):
    if isinstance(problem, Graph):
        problem = problem_of(problem)
    return solve(problem, Options(method=method, **options), lambda _: None)


def matrices(graph, action_count):
    """Return the counts [N, A], mean rewards [N, A] and transition chances [N, A, N]."""
    nodes = len(graph.nodes)
    rows = (graph.tails, graph.actions if action_count > 1 else 0 * graph.actions)
    counts, rewards = np.zeros((2, nodes, action_count))
    moves = np.zeros((nodes, action_count, nodes))
    np.add.at(counts, rows, graph.counts)
    np.add.at(rewards, rows, graph.reward_sums)
    np.add.at(moves, (*rows, graph.heads), graph.counts * ~graph.terminated)
    divisor = np.where(counts > 0, counts, 1)
    return counts, rewards / divisor, moves / divisor[..., None]


def returns(graph, gamma, action_count):
    """Return V and Q by policy iteration. Q is minus infinity for an action never tried."""
    counts, rewards, moves = matrices(graph, action_count)
    rewards[counts == 0] = -np.inf
    left = counts.any(axis=1)
    default = min(0, np.median(rewards.max(axis=1)[left])) / (1 - gamma)
    ended = np.isin(np.arange(len(left)), graph.heads[graph.terminated])
    ended &= ~moves.any(axis=(0, 1)) & (graph.starts == 0)
    outside = np.where(ended, 0, default)
    every, policy = np.arange(len(left)), rewards.argmax(axis=1)
    while True:
        system = np.eye(len(left)) - gamma * moves[every, policy]
        values = np.linalg.solve(system, np.where(left, rewards[every, policy], outside))
        action_values = rewards + gamma * moves @ values
        better = action_values.max(axis=1) > action_values[every, policy] + 1e-12 / (1 - gamma)
        if not better.any():
            return values, action_values
        policy = np.where(better, action_values.argmax(axis=1), policy)


def links(graph):
    """Return the paper's adjacency matrix."""
    matrix = np.zeros((len(graph.nodes),) * 2)
    matrix[graph.tails[~graph.terminated], graph.heads[~graph.terminated]] = 1
    np.fill_diagonal(matrix, 0)
    return np.maximum(matrix, matrix.T)
