"""Routes for a goal environment, where any place that was reached could have been the goal."""

from itertools import islice

import numpy as np

from davf.planning.pilot import Pilot
from davf.routes import Routes
from davf_server.abstraction.legs import Legs
from davf_server.readout.routes import DOUBT, FULL_LEAD, LATEST_LEGS
from davf_server.readout.ways import Atlas

_GOALS, _STATES = 48, 96


def planned_routes(legs: Legs, atlas: Atlas, density: float, seed: int) -> Routes:
    """Return, for each of some goals, what the planner would do at some of the recorded states.

    Half of the goals were an episode's own, and half are places that an episode passed. Half of
    each one's states led up to that moment, and the rest are from anywhere.
    """
    chart, steps, random = atlas.chart, legs.steps, np.random.default_rng(seed)
    layouts, goals = (chart.observations, chart.actions), chart.goals
    taught = []
    for number, moment in enumerate(random.integers(len(steps.tails), size=_GOALS)):
        goal = steps.observations[
            steps.tails[moment] + 1, goals.had if number % 2 else goals.wanted
        ]
        if (node := chart.locate(goal[None])[0]) < 0:
            continue
        before = np.flatnonzero(legs.episodes[: moment + 1] == legs.episodes[moment])
        chosen = [random.choice(among, _STATES // 2) for among in (before, len(steps.tails))]
        rows = steps.observations[steps.tails[np.unique(chosen)]]
        rows[:, goals.wanted] = goal
        pilot = Pilot(chart, *atlas.ways([node]))
        taught += [(number, row, act) for row in rows if (act := pilot.act(row, goal)) is not None]
    if not taught:
        return Routes.from_parts([], *layouts)
    numbers, observations, actions = map(np.array, zip(*taught, strict=True))
    latest = islice((leg for leg in legs if leg.latest and leg.decided), LATEST_LEGS)
    missed = float(np.mean([not leg.reached for leg in latest] or [True]))
    lead = min(1.0, missed / FULL_LEAD) * (1 - density)
    return Routes(
        layouts,
        observation_rows=observations,
        action_rows=actions.astype(chart.actions.dtype),
        weights=np.full(len(taught), 1 / len(taught)),
        doubts=np.full(len(taught), lead * DOUBT * chart.actions.whole),
        routes=np.unique(numbers, return_inverse=True)[1].astype(np.int32),
        reached=np.ones(len(taught), bool),
        lead=lead,
    )
