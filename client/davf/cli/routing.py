"""`davf route`."""

from argparse import Namespace

import numpy as np

from davf.cli.diffuse import read_observation
from davf.cli.output import Result, counted
from davf.client import Client


def route(client: Client, arguments: Namespace) -> Result:
    """Print the waypoints from one observation to a goal, one on each line."""
    run = client.get_run(arguments.run)
    start = read_observation("FROM", arguments.start, run.observations)
    planner = run.planner()
    goal = read_observation("TO", arguments.goal, planner.chart.goals.layout)
    rows = run.observations.rows(planner.route(start, goal), bounded=False)
    steps = float(planner.distance(start, goal))
    lines = [",".join(np.asarray(row, str)) for row in rows]
    outcome = f"{counted(len(rows), 'waypoint')}, about {counted(round(steps), 'step')}."
    return Result({"run": run.name, "steps": steps, "waypoints": rows.tolist()}, [*lines, outcome])
