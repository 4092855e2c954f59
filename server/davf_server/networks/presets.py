"""The paper's network and its authors': sources and sinks classified on the undirected graph."""

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array
from torch import Tensor
from torch.nn.functional import cross_entropy

from davf.arrays import AnyArray, Floats
from davf.diffusion import Options
from davf.graph import Graph
from davf_server.networks.network import Network, Operator, receptive_field, standardised
from davf_server.networks.targets import Targets
from davf_server.networks.training import Recipe, claim_device, train
from davf_server.objective.problem import Report

_PAPER = Recipe(hidden=(16,), epochs=200, learning_rate=0.01)
_AUTHORS = Recipe(hidden=(64, 46, 32), epochs=50, learning_rate=0.005, warmup=3)
_AUTHORS_L2 = 0.01


def classify(
    targets: Targets, features: AnyArray | None, options: Options, report: Report
) -> tuple[Floats, tuple[float, ...]]:
    """Return each node's probability of being a sink, and the loss curve.

    Eq. 3 is `f = softmax(Â relu(Â X W0) W1)` with `Â = D^-½ (A + I) D^-½`, where X is one-hot
    unless there are features. The loss is the labelled nodes' mean cross-entropy plus
    `λ Σ A_ij ‖f_i − f_j‖²`. The authors use `A + I` as it is, and decay W0.
    """
    graph, sinks = targets.problem.graph, targets.sinks
    count, authors = len(graph.nodes), options.preset == "authors"
    recipe = (_AUTHORS if authors else _PAPER).adjust(options, count, features)
    links = _undirected(graph)
    matrix = links + eye_array(count, format="csr")
    if not authors:
        degrees = np.diff(matrix.indptr)
        matrix.data = 1 / np.sqrt(np.repeat(degrees, degrees) * degrees[matrix.indices].astype("d"))

    # Where the loss reads only the labelled nodes, no weight further away ever moves.
    labelled = targets.sources | sinks
    local = not (authors or recipe.smoothness or recipe.warmup)
    read = np.flatnonzero(labelled | (not local))
    field = receptive_field(matrix, read, len(recipe.hidden) + 1)
    device = claim_device(options, len(field) * sum(recipe.hidden))

    torch.manual_seed(options.seed)
    width = count if features is None else features.shape[1]
    network = Network((width, *recipe.hidden, 2), torch.relu, bias=False).to(device)
    x = network.take_embedding() if features is None else standardised(features).to(device)
    inputs = x[field].requires_grad_(features is None)
    first_weights = inputs if features is None else network.layers[0].lin.weight
    operator = Operator(matrix[field][:, field], x)
    classes = torch.tensor(sinks[field], dtype=torch.long, device=device)
    rows = torch.tensor(np.flatnonzero(labelled[field]), device=device)
    labels = classes[rows]
    differences = Operator(_incidence(links), x) if recipe.smoothness else None

    def loss(epoch: int) -> Tensor:
        logits = network(inputs, operator)
        if epoch < recipe.warmup:
            total = cross_entropy(logits, classes)
        else:
            total = cross_entropy(logits.index_select(0, rows), labels)
        if differences is not None:
            # Each link is in A twice, and the two classes differ across it by the same amount.
            sink = torch.sigmoid(logits[:, 1:] - logits[:, :1])
            total = total + recipe.smoothness * 4 * (differences @ sink).square().sum()
        if authors:
            total = total + _AUTHORS_L2 / 2 * first_weights.square().sum()
        return total

    losses = train([inputs, *network.parameters()], loss, recipe, report)
    with torch.no_grad():
        x[field] = inputs
        logits = network(x, Operator(matrix, x)).double()
    return torch.sigmoid(logits[:, 1] - logits[:, 0]).cpu().numpy(), losses


def _undirected(graph: Graph) -> csr_array:
    """Return A: 1 wherever a transition joins two different nodes, in either direction."""
    moves = graph.tails != graph.heads
    ends = (graph.tails[moves].astype(np.int32), graph.heads[moves].astype(np.int32))
    directed = csr_array((np.ones(len(ends[0]), bool), ends), shape=(len(graph.nodes),) * 2)
    return (directed + directed.T).astype(np.float64)


def _incidence(links: csr_array) -> csr_array:
    """Return the matrix that gives `f_i − f_j` for each link."""
    tails, heads = links.nonzero()
    ends = np.column_stack([tails, heads])[tails < heads]
    rows = (np.tile([1.0, -1.0], len(ends)), ends.ravel(), np.arange(0, ends.size + 1, 2))
    return csr_array(rows, shape=(len(ends), links.shape[0]))
