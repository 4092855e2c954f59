"""The network for node inputs, which carries what some nodes know to others that look alike."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, silu

from davf.arrays import AnyArray, Floats
from davf.diffusion import Options
from davf_server.networks.network import Network, Operator, standardised
from davf_server.networks.on_distances import lazy_walk
from davf_server.networks.targets import Targets
from davf_server.networks.training import Recipe, claim_device, train
from davf_server.objective.problem import Report

_RECIPE = Recipe(hidden=(32,), epochs=100, learning_rate=0.02)


def generalise(
    targets: Targets, features: AnyArray, options: Options, report: Report
) -> tuple[Floats, tuple[float, ...]]:
    """Return each node's predicted closeness to the signal's peak, and the loss curve.

    Visited nodes have the exact solver's closeness as a soft label; the others are only predicted.
    The loss is the labels' cross-entropy, plus λ times the mean of `Δf²` along edges, plus a decay
    of the weights that fades as the data grows.
    """
    graph = targets.problem.graph
    recipe = _RECIPE.adjust(options, len(features), features)
    device = claim_device(options, len(features) * sum(recipe.hidden))
    moves = ~graph.terminated & (graph.tails != graph.heads)
    tails, heads = graph.tails[moves], graph.heads[moves]
    x = standardised(features).to(device)
    operator = Operator(lazy_walk(tails, heads, np.full(len(tails), recipe.mixing), len(x)), x)
    labels, shares = torch.tensor(np.stack([targets.closeness, targets.trust])).to(x)
    befores, afters = torch.tensor(tails, device=device), torch.tensor(heads, device=device)
    torch.manual_seed(options.seed)
    network = Network((x.shape[1], *recipe.hidden, 1), silu, bias=True).to(device)

    def loss(epoch: int) -> Tensor:
        z = network(x, operator)[:, 0]
        total = binary_cross_entropy_with_logits(z, labels, shares, reduction="sum")
        for layer in network.layers:
            total = total + targets.decay * layer.lin.weight.square().sum()
        if recipe.smoothness and len(tails):
            f = z.sigmoid()
            total = total + recipe.smoothness * (f[befores] - f[afters]).square().mean()
        return total

    losses = train(network.parameters(), loss, recipe, report)
    with torch.no_grad():
        return network(x, operator)[:, 0].double().sigmoid().cpu().numpy(), losses
