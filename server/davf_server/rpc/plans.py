"""The calls that plan."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from threading import Lock
from weakref import WeakKeyDictionary

import numpy as np

from davf.arrays import AnyArray, pack
from davf.errors import InvalidInput, LimitExceeded, NotFound
from davf.planning.planner import Planner, paired
from davf.v1 import service_pb2 as pb
from davf_server.jobs.scheduler import Scheduler
from davf_server.readout.ways import Atlas
from davf_server.rpc.latest import Latest
from davf_server.runs.registry import Registry
from davf_server.runs.run import Run

MAX_PLANNED = 4096
_HELD = 64
_PLANNER_BYTES = 4 << 20


@dataclass(eq=False)
class _Held:
    """A chart that clients may be using."""

    run_id: str
    revision: int
    atlas: Atlas
    planner: Planner
    turn: Lock = field(default_factory=Lock)


class PlanCalls:
    """Keeps the latest charts, and finds ways through them."""

    def __init__(self, registry: Registry, scheduler: Scheduler) -> None:
        self._registry = registry
        self._scheduler = scheduler
        self._charts = Latest[tuple[str, str], _Held](_HELD, registry.keeper.memory.budget // 8)
        """By the ids of the run and the chart."""
        self._charting: WeakKeyDictionary[Run, asyncio.Lock] = WeakKeyDictionary()

    async def Plan(self, request: pb.PlanRequest, _: object) -> pb.PlanResponse:
        run = self._registry.find(request.run)
        rows = run.spec.observations.from_wire(request.observations, bounded=False)
        goals = run.spec.goals
        if request.HasField("goals"):
            rows, targets = paired(rows, goals.layout.from_wire(request.goals, bounded=False))
        else:
            targets = goals.rows_of(None, rows)[0]
        if len(rows) > MAX_PLANNED:
            raise LimitExceeded(f"one call plans for {MAX_PLANNED} at most; got {len(rows)}")
        held = self._charts.get((run.id, request.chart)) or await self._latest(run)
        answer = pb.PlanResponse(chart=held.atlas.chart.id)
        # A goal at a time, so that other calls get their turn, and a caller who leaves stops it.
        places = defaultdict(list)
        for index, target in enumerate(targets):
            places[target.tobytes()].append(index)
        distances, actions = np.empty(len(rows)), np.zeros((len(rows), run.spec.actions.width))
        routes: dict[int, AnyArray] = {}

        def plan(indices: list[int]) -> None:
            with held.turn:
                distances[indices] = held.planner.distance_of_rows(rows[indices], targets[indices])
                for index in indices:
                    action = held.planner.act_on_row(rows[index], targets[index])
                    actions[index] = 0 if action is None else action
                    if request.with_routes:
                        routes[index] = held.planner.route_of_row(rows[index], targets[index])

        for indices in places.values():
            await asyncio.to_thread(plan, indices)
        answer.distances.extend(distances.tolist())
        answer.actions.extend(actions.ravel().tolist())
        answer.routes.extend(pack(routes[index], as_numbers=True) for index in sorted(routes))
        return answer

    async def GetChart(
        self, request: pb.GetChartRequest, _: object
    ) -> AsyncIterator[pb.GetChartResponse]:
        held = await self._latest(self._registry.find(request.run))
        for part in held.atlas.chart.parts():
            yield pb.GetChartResponse(part=part)

    async def GetWays(
        self, request: pb.GetWaysRequest, _: object
    ) -> AsyncIterator[pb.GetWaysResponse]:
        run = self._registry.find(request.run)
        if (held := self._charts.get((run.id, request.chart))) is None:
            raise NotFound("that chart is no longer held; get a new one")
        if max(request.goals, default=0) >= (count := len(held.atlas.chart.nodes)):
            raise InvalidInput(f"the chart has {count} nodes; got node {max(request.goals)}")
        for goal in request.goals:
            [way] = await asyncio.to_thread(held.atlas.ways, [goal])
            for part in way.parts(goal):
                yield pb.GetWaysResponse(part=part)

    async def _latest(self, run: Run) -> _Held:
        revision = run.revision
        async with self._charting.setdefault(run, asyncio.Lock()):
            for held in self._charts:
                if held.run_id == run.id and held.revision >= revision:
                    return self._charts.get((run.id, held.atlas.chart.id)) or held
            revision, atlas = run.revision, await self._scheduler.atlas(run)
            held = _Held(run.id, revision, atlas, Planner(atlas, _PLANNER_BYTES))
            self._charts.put((run.id, atlas.chart.id), held, atlas.size + _PLANNER_BYTES)
            return held
