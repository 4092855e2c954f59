"""Asks the planner for a route, between two observations or two cells of a heat map."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query

from davf import InvalidInput, Run, Table
from davf.arrays import AnyArray
from davf.data.read_row import read_row
from davf.planning.goals import Goals
from davf.planning.served import shortest_route
from davf_server.rest.backend import RunName, Server
from davf_server.rest.bodies import CellRoute, Route, exact_rows
from davf_server.rest.heatmap import paint
from davf_server.rest.projection import Projection
from davf_server.rest.queries import CellRouteQuery, RouteQuery

router = APIRouter(prefix="/v1/runs/{name}", tags=["planning"])

_PLAN_SECONDS = 100  # The first route after a change waits for a chart of the whole run.
_STATES_TRIED = 6  # Of those that share a cell.
_UNCONNECTED = "No route is known: no recorded steps lead from the one to the other."


@router.get("/route")
def get_route(server: Server, name: RunName, query: Annotated[RouteQuery, Query()]) -> Route:
    """Waypoints from an observation to a goal, through all that the run has recorded."""

    def plan(run: Run) -> Route:
        start = read_row("start", query.start, run.observations)
        goal = read_row("goal", query.goal, Goals(run.observations).layout)
        return _plan(run, start[None], goal[None])[0]

    return server.on_run(name, plan)


@router.get("/heatmap/route")
def get_route_on_heat_map(
    server: Server, name: RunName, query: Annotated[CellRouteQuery, Query()]
) -> CellRoute:
    """The shortest route found from some state of one cell to some state of another."""
    table = server.table(name, query.version, query.series)
    if table.thumbnails:
        raise InvalidInput("routes between images cannot be planned; record an embedding")
    plane = Projection(table, query)
    cells = paint(table, plane, table.node_values)
    for end, cell in (("start", query.start), ("goal", query.goal)):
        if cell >= len(cells):
            raise InvalidInput(f"{end} must be a cell from 0 to {len(cells) - 1}; got {cell}")
        if np.isnan(cells[cell]):
            message = f"No route is known: the {end} is unvisited in table {table.version}."
            return CellRoute(steps=None, waypoints=[], message=message, cells=[])
    starts, goals = (_states_in(table, plane, cell) for cell in (query.start, query.goal))
    goals = goals[:, Goals(table.observations).had]
    pairs = np.tile(starts, (len(goals), 1)), np.repeat(goals, len(starts), axis=0)
    route, rows = server.on_run(name, lambda run: _plan(run, *pairs))
    return CellRoute(**vars(route), cells=plane.cells(rows).tolist())


def _states_in(table: Table, plane: Projection, cell: int) -> AnyArray:
    """Return a cell's best nodes or, if it has none, the nearest ones moved to its middle."""
    places = plane.cells(table.nodes)
    if len(inside := np.flatnonzero(places == cell)):
        return table.nodes[inside[np.argsort(-table.node_values[inside])[:_STATES_TRIED]]]
    offsets = np.subtract(np.divmod(places, plane.x.cells), np.divmod([cell], plane.x.cells))
    rows = table.nodes[np.argsort(np.hypot(*offsets))[:_STATES_TRIED]]
    rows[:, plane.dimensions] = plane.centres()[cell]
    return np.unique(rows, axis=0)


def _plan(run: Run, starts: AnyArray, goals: AnyArray) -> tuple[Route, AnyArray]:
    """Return the shortest of the routes from each start to its own goal, and that as rows."""
    steps, rows = shortest_route(run, starts, goals, _PLAN_SECONDS)
    if not len(rows):
        return Route(steps=None, waypoints=[], message=_UNCONNECTED), rows
    return Route(steps=steps, waypoints=exact_rows(rows), message=""), rows
