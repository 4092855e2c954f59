"""The network that travels in a table: from any observation to a value and an action."""

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, mse_loss, silu

from davf.arrays import AnyArray, Ints
from davf.diffusion import Options
from davf.errors import LimitExceeded
from davf.graph import Graph
from davf.table import network as served
from davf_server.kernels.keys import KeyIndex
from davf_server.networks.network import Network, Operator
from davf_server.networks.targets import Targets
from davf_server.networks.training import Recipe, claim_device, train
from davf_server.objective.problem import Report

_RECIPE = Recipe(hidden=(128,), epochs=200, learning_rate=0.003)
_NODES, _STEPS = 128, 256  # In each batch: for the values, and from the routes.
_SYMBOLS = 32  # A whole element with no more values than this may be a symbol, not a quantity.
_MOST_MARKS, _WIDEST, _SAMPLE = 4096, 1 << 16, 1 << 21


def teach(
    targets: Targets, options: Options, report: Report
) -> tuple[served.Network, tuple[float, ...]]:
    """Return the network, trained on from where the last diffusion left it, and the loss curve.

    Its first output learns the exact solver's closeness, and the rest imitate the routes. Each
    layer mixes in one successor of each node, drawn anew for every batch.
    """
    problem, routes = targets.problem, targets.problem.routes
    assert routes is not None
    graph, actions = problem.graph, routes.layouts[1]
    listed, random = (
        bool(actions.action_count),
        np.random.default_rng([options.seed, problem.transitions]),
    )
    last = served.Network.from_arrays(problem.memo, listed) if "widths" in problem.memo else None
    inputs = _inputs(graph.nodes, routes.layouts[0].whole, last, random)
    recipe = _RECIPE.adjust(options, 0, np.empty((0, len(inputs))))
    widths = [*recipe.hidden, 1 + (actions.action_count or actions.width)]
    hops = len(widths) if recipe.mixing else 0
    size = _NODES + _STEPS * bool(len(routes))
    device = claim_device(options, (1 + hops) * size * sum(widths))

    torch.manual_seed(options.seed)
    network = Network((len(inputs), *widths), silu, bias=True).to(device)
    if last:
        _resume(network, last, inputs)
    operator = Operator(_chain(size, hops, recipe.mixing), network.layers[0].bias)
    successors = _Successors(graph, routes.observation_rows, random)
    nodes = random.choice(len(graph.nodes), (recipe.epochs, _NODES), p=targets.trust)

    def loss(epoch: int) -> Tensor:
        rows, places = [graph.nodes[nodes[epoch]]], nodes[epoch]
        if len(routes):
            steps, taken = routes.draw(_STEPS, random)
            rows.append(routes.observation_rows[steps])
            places = np.append(places, successors.nodes[steps])
        batch = [np.concatenate(rows)]
        for _ in range(hops):
            places = successors.after(places)
            batch.append(np.where(places[:, None] >= 0, graph.nodes[places], batch[-1]))
        outputs = network(torch.from_numpy(inputs(np.concatenate(batch))).to(device), operator)
        values, policy = outputs[:, 0], outputs[_NODES:size, 1:]
        labels = torch.tensor(targets.closeness[nodes[epoch]]).to(values)
        total = binary_cross_entropy_with_logits(values[:_NODES], labels)
        if recipe.smoothness and hops:
            changes = values[:_NODES].sigmoid() - values[size : size + _NODES].sigmoid()
            total = total + recipe.smoothness * changes.square().mean()
        if len(routes) and listed:
            total = total + cross_entropy(policy, torch.tensor(actions.index(taken), device=device))
        elif len(routes):
            total = total + mse_loss(policy, torch.tensor(taken).to(policy))
        return total

    losses = train(network.parameters(), loss, recipe, report)
    layers = [torch.vstack([layer.lin.weight.T, layer.bias]).ravel() for layer in network.layers]
    return served.Network(inputs, widths, torch.cat(layers).numpy(force=True), listed), losses


def _inputs(
    nodes: AnyArray, whole: bool, last: served.Network | None, random: np.random.Generator
) -> served.Inputs:
    """Scale each element to a span of about 1, and mark each symbol after those marked before."""
    if nodes.shape[1] > _WIDEST:
        raise LimitExceeded(
            f"the network takes observations of up to {_WIDEST} elements; got {nodes.shape[1]}"
        )
    if nodes.size > _SAMPLE:
        nodes = nodes[random.integers(len(nodes), size=_SAMPLE // nodes.shape[1])]
    low, high = nodes.min(axis=0) / 2.0, nodes.max(axis=0) / 2.0  # Halves cannot overflow.
    scales = np.divide(1, high - low, np.zeros(len(low)), where=high - low > 1e-150, dtype="d")
    pairs = dict.fromkeys(zip(last.inputs.marked, last.inputs.marks, strict=True) if last else ())
    if whole:
        ordered = np.sort(nodes.T, axis=1, kind="stable")
        firsts = np.insert(ordered[:, 1:] != ordered[:, :-1], 0, True, axis=1)
        firsts &= firsts.sum(axis=1, keepdims=True) <= _SYMBOLS
        pairs |= dict.fromkeys(zip(np.nonzero(firsts)[0], ordered[firsts], strict=True))
    marked, marks = np.array(list(pairs)[:_MOST_MARKS], float).reshape(-1, 2).T
    return served.Inputs(nodes.mean(axis=0, dtype="d"), scales, marked.astype(int), marks)


def _resume(network: Network, last: served.Network, inputs: served.Inputs) -> None:
    """Have a network compute what the last one did, though its inputs are scaled anew."""
    first, old, width = last.layers[0], last.inputs, len(inputs.centres)
    slopes = first[:width] * old.scales[:, None]
    spans = np.divide(1, inputs.scales, np.zeros(width), where=inputs.scales > 0)
    biases = first[-1] + (inputs.centres - old.centres) @ slopes
    unused = np.zeros((len(inputs) - len(old), len(biases)))
    first = np.vstack([slopes * spans[:, None], first[width:-1], unused, biases])
    with torch.no_grad():
        for layer, numbers in zip(network.layers, [first, *last.layers[1:]], strict=True):
            layer.lin.weight.copy_(torch.tensor(numbers[:-1].T))
            layer.bias.copy_(torch.tensor(numbers[-1]))


def _chain(size: int, hops: int, mixing: float) -> csr_array:
    """Return the convolution for `size` nodes that are followed by their successors, hop by hop."""
    kept = np.append(np.full(hops * size, 1 - mixing), np.ones(size))
    return csr_array(diags_array([kept, 1 - kept[:-size]], offsets=[0, size]))


class _Successors:
    """Draws where nodes lead, as often as the agents went there."""

    def __init__(self, graph: Graph, rows: AnyArray, random: np.random.Generator) -> None:
        moves = np.flatnonzero(~graph.terminated & (graph.tails != graph.heads))
        moves = moves[np.argsort(graph.tails[moves])]
        self._heads, self._random = np.append(graph.heads[moves], -1), random
        self._sums = np.cumsum(graph.counts[moves])
        totals = np.bincount(graph.tails[moves], graph.counts[moves], len(graph.nodes))
        self._totals, self._ends = np.append(totals, 0), np.append(np.cumsum(totals), 0)
        index = KeyIndex(graph.nodes[0].nbytes)
        ids = index.add(graph.nodes)
        nodes = np.full(len(index) + 1, -1)
        nodes[ids] = np.arange(len(ids))
        self.nodes: Ints = nodes[index.find(rows)]
        """The node that equals each of `rows`, or -1."""

    def after(self, nodes: Ints) -> Ints:
        """Return a successor of each node, or -1 where there is none."""
        drawn = self._ends[nodes] - self._totals[nodes] * self._random.random(len(nodes))
        return np.where(self._totals[nodes] > 0, self._heads[self._sums.searchsorted(drawn)], -1)
