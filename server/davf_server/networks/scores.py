"""Chooses a network, and turns its output into a solution."""

from dataclasses import replace

import numpy as np

from davf.arrays import AnyArray, Bools, Floats
from davf.diffusion import Options
from davf.errors import InvalidInput
from davf_server.kernels.model import Model
from davf_server.networks.on_distances import reach
from davf_server.networks.on_features import generalise
from davf_server.networks.presets import classify
from davf_server.networks.targets import Targets
from davf_server.networks.travelling import teach
from davf_server.objective.problem import Problem, Report
from davf_server.objective.rewards import finished
from davf_server.readout.values import Solution


def score(problem: Problem, options: Options, report: Report) -> Solution:
    """Return a score in [0, 1] for each node: 1 at the signal's peak and 0 where the task ends."""
    inputs = _inputs(problem, options)
    targets = Targets.of(problem, options.signal)
    losses: tuple[float, ...] = ()
    network = None
    if not options.network:
        scores = targets.closeness
    elif options.preset:
        scores, losses = classify(targets, inputs, options, report)
    elif options.travels:
        network, losses = teach(targets, options, report)
        scores = network.evaluate(problem.graph.nodes)[0]
    elif inputs is not None:
        scores, losses = generalise(targets, inputs, options, report)
    else:
        scores, losses = reach(targets, options, report)
        scores = _stretch(scores, targets.routed)
    ended = finished(problem, Model.of(problem.graph, problem.gamma)) & ~problem.sinks
    scores = np.where(ended, 0.0, scores)
    unseen = float(targets.signal == "novelty")
    solution = Solution(scores, scores, "score", targets.signal, unseen, unseen, losses=losses)
    return replace(solution, network=network, memo=network.arrays()) if network else solution


def _inputs(problem: Problem, options: Options) -> AnyArray | None:
    if options.mixing is not None and problem.features is None and not options.inputs:
        raise InvalidInput('option mixing needs node inputs; add inputs="observations"')
    if problem.features is None:
        return problem.graph.nodes if options.inputs else None
    if options.inputs or not options.network:
        clash = 'inputs="observations"' if options.inputs else "network=false"
        raise InvalidInput(f"features cannot be used with {clash}; leave one of them out")
    return problem.features


def _stretch(probabilities: Floats, routed: Bools) -> Floats:
    """Span [0, 1], with 0 where there is no route: the raw output stays close to a half."""
    low, high = probabilities.min(), probabilities.max()
    scores: Floats = routed * ((probabilities - low) / (high - low) if high > low else 1.0)
    return scores
