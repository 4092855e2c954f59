"""Other people's solvers, each given its own format ready-made and timed on the solve alone."""

import multiprocessing
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from multiprocessing.connection import Connection

import mdpsolver
import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse
from scipy.sparse import linalg

from benchmarks import graphs
from benchmarks.timing import Timing, measure
from davf.arrays import Floats
from davf.graph import Graph

GAMMA = 0.99
TOLERANCE = 1e-9
"""davf's default. No value here is above 1, so it is also an absolute error."""

Solve = Callable[[], Floats]
Peer = Callable[[Graph], Solve]


def run(peer: Peer, graph: Graph, cap: float) -> tuple[Timing, Floats | None]:
    """Time a peer in a process of its own, which is stopped if a solve takes `cap` seconds."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(peer, graph, sender))
    process.start()
    sender.close()
    try:
        receiver.recv()
        if not receiver.poll(cap):
            return Timing(cap, cap, cap, 1, unfinished=True), None
        receiver.recv()
        result: tuple[Timing, Floats] = receiver.recv()
        return result
    finally:
        process.kill()
        process.join()


def _serve(peer: Peer, graph: Graph, sender: Connection) -> None:
    peer(graphs.path(3))()  # Compiling is not timed.
    solve, answers = peer(graph), []

    def work() -> None:
        answers.append(solve())
        if len(answers) == 1:
            sender.send("solved")

    sender.send("ready")
    sender.send((measure(work, repeats=3, budget=1.0), answers[0]))


def _process(graph: Graph, actions: int) -> tuple[Floats, sparse.csr_array]:
    """Return a reward and a row of chances for each node and action. Endings go to a last node."""
    nodes = len(graph.nodes) + 1
    rows = graph.tails.astype(np.int64) * actions + (graph.actions if actions > 1 else 0)
    counts = np.bincount(rows, graph.counts, nodes * actions)
    rewards = np.bincount(rows, graph.reward_sums, nodes * actions) / np.maximum(counts, 1)
    untried = np.flatnonzero(counts == 0)
    heads = np.where(graph.terminated, nodes - 1, graph.heads)
    chances = np.append(graph.counts / counts[rows], np.ones(len(untried)))
    places = np.append(rows, untried), np.append(heads, np.full(len(untried), nodes - 1))
    indices = tuple(index.astype(np.int32) for index in places)
    return rewards, sparse.csr_array((chances, indices), shape=(nodes * actions, nodes))


def _quantecon(method: str, graph: Graph) -> Solve:
    actions = graphs.action_count(graph)
    rewards, chances = _process(graph, actions)
    process = DiscreteDP(rewards, chances, GAMMA, *np.divmod(np.arange(len(rewards)), actions))
    # Its values are within half of epsilon.
    return lambda: process.solve(method, epsilon=2 * TOLERANCE, max_iter=10**6).v[:-1]


def _mdpsolver(graph: Graph) -> Solve:
    actions = graphs.action_count(graph)
    rewards, chances = _process(graph, actions)
    bounds = chances.indptr.tolist()

    def nested(flat: list[float]) -> list[list[list[float]]]:
        rows = [flat[start:end] for start, end in pairwise(bounds)]
        return [rows[start : start + actions] for start in range(0, len(rows), actions)]

    model = mdpsolver.model()
    model.mdp(
        discount=GAMMA,
        rewards=rewards.reshape(-1, actions).tolist(),
        tranMatProbs=nested(chances.data.tolist()),
        tranMatColumns=nested(chances.indices.tolist()),
    )
    # Its fastest settings on noisy graphs. Left alone, a second solve starts from the first's end.
    settings = {"update": "gs", "parIterLim": 10, "tolerance": TOLERANCE}
    start = {"initValueVector": [0.0] * chances.shape[1], "initPolicy": [0] * chances.shape[1]}

    def solve() -> Floats:
        model.solve(**settings, **start)
        return np.array(model.getValueVector()[:-1])

    return solve


def _walk(graph: Graph) -> tuple[sparse.csr_array, Floats]:
    rewards, chances = _process(graph, 1)
    return sparse.eye_array(len(graph.nodes)).tocsr() - GAMMA * chances[:-1, :-1], rewards[:-1]


def _superlu(graph: Graph) -> Solve:
    system, rewards = _walk(graph)
    columns, options = system.tocsc(), {"SymmetricMode": True}
    return lambda: linalg.splu(columns, "MMD_AT_PLUS_A", 0.0, options=options).solve(rewards)


def _krylov(method: str, smallest: float, graph: Graph) -> Solve:
    system, rewards = _walk(graph)
    # bicgstab breaks down if its first residual is one spike, or if later ones are tiny.
    start, lift = np.full(len(rewards), smallest * TOLERANCE**0.5), 1e140
    settings = {"x0": start * lift, "rtol": TOLERANCE * max(smallest, 1e-140)}
    return lambda: getattr(linalg, method)(system, rewards * lift, **settings)[0] / lift


def krylov(smallest: float, symmetric: bool) -> dict[str, Peer]:
    """Return SciPy's iterative solvers, set to get values as small as `smallest` right."""
    methods = ("bicgstab", "cg") if symmetric else ("bicgstab",)
    return {f"SciPy {method}": partial(_krylov, method, smallest) for method in methods}


BELLMAN: dict[str, Peer] = {
    "QuantEcon VI": partial(_quantecon, "value_iteration"),
    "QuantEcon MPI": partial(_quantecon, "modified_policy_iteration"),
    "mdpsolver": _mdpsolver,
}
DIRECT: dict[str, Peer] = {"SciPy splu": _superlu}
