"""`davf route`."""

from argparse import Namespace

from davf.cli.output import Result, counted
from davf.client import Client
from davf.data.read_row import read_row
from davf.planning.goals import Goals
from davf.planning.served import shortest_route


def route(client: Client, arguments: Namespace) -> Result:
    """Print the waypoints from one observation to a goal, one on each line."""
    run = client.get_run(arguments.run)
    goals = Goals(run.observations).layout
    start = read_row("FROM", arguments.start, run.observations)
    goal = read_row("TO", arguments.goal, goals)
    steps, rows = shortest_route(run, start[None], goal[None])
    if not len(rows):
        raise run.planner().no_route(start, goal)
    lines = [",".join(row) for row in rows.astype(str).tolist()]
    outcome = f"{counted(len(rows), 'waypoint')}, about {counted(round(steps), 'step')}."
    return Result({"run": run.name, "steps": steps, "waypoints": rows.tolist()}, [*lines, outcome])
