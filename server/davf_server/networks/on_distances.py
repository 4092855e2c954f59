"""The default network, which reaches any distance because distance is its input."""

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor
from torch.nn.functional import leaky_relu, softplus

from davf.arrays import Bools, Floats, Ints
from davf.diffusion import Options
from davf_server.networks.network import Network, Operator, receptive_field
from davf_server.networks.targets import Targets
from davf_server.networks.training import Recipe, claim_device, train
from davf_server.objective.problem import Report

_RECIPE = Recipe(hidden=(16,), epochs=30, learning_rate=0.03, smoothness=10.0)
_SAMPLE = 256  # All nodes share the weights, so this many of each kind train them as well as all.

# Each layer moves a node by at most _MIXING steps, and no slope is below _LEAK times the
# steepest. As _LEAK · (1 − 2 · _MIXING) > 2 · _MIXING, a step towards a goal always scores higher.
_MIXING = 0.1
_LEAK = 0.3
_LEAST_WEIGHT = 0.01


def reach(targets: Targets, options: Options, report: Report) -> tuple[Floats, tuple[float, ...]]:
    """Return each node's probability of being a sink, and the loss curve.

    The input is `1 − 2d / d_max`. The loss is the cross-entropy of sources and sinks plus λ times
    the mean of `(Δf / Δ(d / d_max))²` along edges, which costs the same on graphs of any size.
    """
    closeness = targets.closeness
    recipe = _RECIPE.adjust(options, len(closeness))
    graph = targets.problem.graph
    step = 1 / (targets.distances.max(where=targets.routed, initial=0.0) + 1)
    moves = np.flatnonzero(~graph.terminated & (graph.tails != graph.heads))
    tails, heads = graph.tails[moves], graph.heads[moves]
    gaps = np.maximum(np.abs(closeness[tails] - closeness[heads]), step)
    matrix = lazy_walk(tails, heads, _MIXING * step / gaps, len(closeness))

    rng = np.random.default_rng(options.seed)
    edges = _sample(np.ones(len(moves), bool), rng)
    read = [_sample(targets.sources, rng), _sample(targets.sinks, rng), tails[edges], heads[edges]]
    field = receptive_field(matrix, np.concatenate(read), len(recipe.hidden) + 1)
    device = claim_device(options, len(field) * sum(recipe.hidden))
    sources, sinks, befores, afters = (
        torch.tensor(np.searchsorted(field, nodes), device=device) for nodes in read
    )
    spans = torch.tensor(gaps[edges], device=device)

    # Doubles, since neighbours can differ by less than a float's last digit.
    x = torch.tensor(2 * closeness[:, None] - 1, device=device)
    torch.manual_seed(options.seed)
    network = Network((1, *recipe.hidden, 1), lambda h: leaky_relu(h, _LEAK), bias=True).to(x)
    weights = [layer.lin.weight for layer in network.layers]
    with torch.no_grad():
        for weight in weights:
            weight.abs_().div_(weight.shape[1] ** 0.5)
    inputs, operator = x[field], Operator(matrix[field][:, field], x)

    def logits(x: Tensor, operator: Operator) -> Tensor:
        with torch.no_grad():  # Positive weights keep the output rising with the input.
            for weight in weights:
                weight.clamp_(min=_LEAST_WEIGHT / weight.shape[1])
        outputs: Tensor = network(x, operator)[:, 0]
        return outputs

    def loss(epoch: int) -> Tensor:
        z = logits(inputs, operator)
        slopes = (z[befores].sigmoid() - z[afters].sigmoid()) / spans
        cross_entropy = _mean(softplus(z[sources])) + _mean(softplus(-z[sinks]))
        return cross_entropy / 2 + recipe.smoothness * _mean(slopes.square())

    losses = train(network.parameters(), loss, recipe, report)
    with torch.no_grad():
        return logits(x, Operator(matrix, x)).sigmoid().cpu().numpy(), losses


def lazy_walk(tails: Ints, heads: Ints, mixing: Floats, count: int) -> csr_array:
    """Return the matrix that mixes a little of each node's successors into it.

    An edge gives `mixing` of its share, and the rest stays at home. Were that the same for all,
    a deadly cell or a one-way door would dig a pit in the scores beside it, and greedy agents would
    stop there.
    """
    shares = mixing / np.bincount(tails, minlength=count)[tails]
    kept = 1 - np.bincount(tails, shares, count)
    return csr_array((shares, (tails, heads)), shape=(count, count)) + diags_array(kept)


def _sample(chosen: Bools, rng: np.random.Generator) -> Ints:
    indices = np.flatnonzero(chosen)
    return rng.choice(indices, _SAMPLE, replace=False) if len(indices) > _SAMPLE else indices


def _mean(terms: Tensor) -> Tensor:
    """Return 0 for no terms: a tiny graph may have no source or no edge."""
    return terms.sum() / max(1, len(terms))
