"""Fetches a run's chart, and the ways through it."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from davf.errors import NotFound
from davf.job import JOB_SECONDS
from davf.planning.chart import Chart, Way
from davf.planning.planner import ChartReplaced
from davf.v1 import service_pb2 as pb

if TYPE_CHECKING:
    from davf.run import Run


class Remote:
    """A planner's source on a server."""

    def __init__(self, run: "Run") -> None:
        self._run = run
        self.chart = self._fetch()

    def ways(self, goals: Sequence[int]) -> list[Way]:
        """Return the ways to some nodes. If the server has lost the chart, fetch a new one."""
        request = pb.GetWaysRequest(run=self._run.ref, chart=self.chart.id, goals=goals)
        answers = self._run.client.connection.stream("GetWays", request, JOB_SECONDS)
        try:
            ways = groupby((answer.part for answer in answers), lambda part: part.goal)
            return [Way.from_parts(parts, self.chart) for _, parts in ways]
        except NotFound:
            self.chart = self._fetch()
            raise ChartReplaced from None

    def _fetch(self) -> Chart:
        run = self._run
        request = pb.GetChartRequest(run=run.ref)
        answers = run.client.connection.stream("GetChart", request, JOB_SECONDS)
        return Chart.from_parts([a.part for a in answers], run.observations, run.actions)
