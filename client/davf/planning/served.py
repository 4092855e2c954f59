"""Has the server plan a route. For just one, that is quicker than fetching a planner."""

from typing import TYPE_CHECKING

import numpy as np

from davf.arrays import AnyArray, pack
from davf.job import JOB_SECONDS
from davf.v1 import service_pb2 as pb

if TYPE_CHECKING:
    from davf.run import Run


def shortest_route(
    run: "Run", starts: AnyArray, goals: AnyArray, timeout: float = JOB_SECONDS
) -> tuple[float, AnyArray]:
    """Return the steps and the rows of the shortest of the routes from each start to its own goal.

    If none is known, the steps are infinite and there are no rows.
    """
    request = pb.PlanRequest(
        run=run.ref, observations=pack(starts), goals=pack(goals), with_routes=True
    )
    answer = run.client.connection.call("Plan", request, timeout)
    best = int(np.argmin(answer.distances))
    return answer.distances[best], run.observations.from_wire(answer.routes[best], bounded=False)
