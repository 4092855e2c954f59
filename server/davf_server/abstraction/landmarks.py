"""A graph of bounded size over continuous states: a few landmarks share every transition.

A survey of the whole window chooses the scales, the landmarks and the walls. While that still fits,
the next graph only counts in the steps that have come, and counts out those that have gone.
"""

from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np

from davf.arrays import AnyArray
from davf.diffusion import Options
from davf.table.history import positions
from davf.table.nearest import Shares
from davf.v1 import table_pb2
from davf_server.abstraction.counting import EdgeCounter
from davf_server.abstraction.cover import cover
from davf_server.abstraction.history import MARGIN, explain
from davf_server.abstraction.lookup import TURNOVER, LandmarkLookup, reach_for
from davf_server.abstraction.nodes import Abstraction
from davf_server.abstraction.scales import momentum, step_scales
from davf_server.abstraction.walls import find_walls
from davf_server.experience.episodes import stitch, without
from davf_server.experience.kept import Counted, Kept
from davf_server.experience.steps import Steps

_NEIGHBOURS = 4


def on_landmarks(
    window: Steps, options: Options, kept: Kept, had_history: bool = False, images: bool = False
) -> Abstraction:
    """Cover the visited states with landmarks, or their histories if those explain the rewards."""
    whole = cache(lambda: stitch(window))
    found = explain(whole(), had_history) if options.history else None
    if found is None and (counted := _update(window, kept)):
        return _abstraction(counted)
    steps = whole()
    inertia = momentum(steps.observations, steps.tails)
    if found is None or not had_history:
        nodes, rule, shares = _survey(steps, steps.observations, kept.nodes, options, images)
        # A reward may depend on several elements of the observation, and not linearly.
        if found is None or _unexplained(steps, shares) < MARGIN * found.unexplained:
            counted = _count(steps, steps.observations, nodes, rule, shares)
            return _abstraction(replace(counted, momentum=inertia))

    steps = steps.select(steps.first_steps == 0)
    episodes = np.split(steps.observations, steps.start_rows[1:])
    places = np.concatenate([positions(found.history, rows, episode=True) for rows in episodes])
    line, rule, shares = _survey(steps, places, places[:0], options, images)
    graph = _count(steps, places, line, rule, shares).graph
    rule.history.CopyFrom(found.history)
    rule.history.positions.extend(line[:, 0])
    order = np.argsort(places[:, 0])
    rows = order[np.searchsorted(places[:, 0], line[:, 0], sorter=order)]
    graph = replace(graph, nodes=steps.observations[rows])
    return replace(Abstraction.of(graph, rule), momentum=inertia)


def _update(window: Steps, kept: Kept) -> Counted | None:
    """Return the kept graph brought up to date, or None if the window needs a new survey."""
    if not ((old := kept.counted) and kept.steps):
        return None
    come, gone = without(window, kept.steps), without(kept.steps, window)
    turnover = old.turnover + max(len(steps.rewards) if steps else 0 for steps in (come, gone))
    if turnover > TURNOVER * len(window.rewards):
        return None
    counter = EdgeCounter(old.rule, kept.nodes)
    if come:
        shares = counter.lookup.share(come.observations)
        if not counter.lookup.covers(come.observations, shares.gaps):
            return None
        counter.add(come, shares)
    if gone:
        counter.add(gone, counter.lookup.share(gone.observations), -1)
    counted = counter.counted(window, window.observations, old)
    return replace(counted, momentum=old.momentum, turnover=turnover)


def _survey(
    steps: Steps, places: AnyArray, kept: AnyArray, options: Options, images: bool
) -> tuple[AnyArray, table_pb2.Nearest, Shares]:
    """Return the landmarks of each observation's place, their rule, and each place's shares."""
    scales = step_scales(places, steps.tails)
    rule = table_pb2.Nearest(scales=scales, neighbours=_NEIGHBOURS, power=2, thumbnails=images)
    landmarks = cover(places, rule, kept, options.landmarks)
    shares = LandmarkLookup(rule, landmarks).share(places)
    if not images:  # A plane among thumbnails is a level of brightness, and no place.
        owners = shares.nodes[steps.tails]
        rule.walls.extend(find_walls(places, steps.tails, owners, rule, landmarks))
    if rule.walls:
        lookup = LandmarkLookup(rule, landmarks)
        walled = np.flatnonzero(np.isin(shares.nodes[:, 0], list(lookup.walls.near)))
        again = lookup.share(places[walled])
        for name, column in vars(shares).items():
            column[walled] = getattr(again, name)
    rule.reach = reach_for(shares.gaps)
    return landmarks, rule, shares


def _count(
    steps: Steps, places: AnyArray, nodes: AnyArray, rule: table_pb2.Nearest, shares: Shares
) -> Counted:
    counter = EdgeCounter(rule, nodes)
    counter.add(steps, shares)
    return counter.counted(steps, places)


def _abstraction(counted: Counted) -> Abstraction:
    nodes = Abstraction.of(counted.graph, deepcopy(counted.rule))  # A table may alter its rule.
    return replace(nodes, counted=counted, momentum=counted.momentum)


def _unexplained(steps: Steps, shares: Shares) -> float:
    """Return the share of the rewards' variance that the landmarks arrived at do not explain."""
    nodes, weights = shares.nodes[steps.tails + 1], shares.weights[steps.tails + 1]
    paid = np.bincount(nodes.ravel(), (weights * steps.rewards[:, None]).ravel())
    means = paid / np.maximum(np.bincount(nodes.ravel(), weights.ravel()), 1e-12)
    residuals = steps.rewards - (weights * means[nodes]).sum(axis=1)
    return float(residuals.var() / steps.rewards.var())
