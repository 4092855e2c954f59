"""Prometheus metrics: each run's counts, read at every scrape, and the sidecar's own requests."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, Metric
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import davf

# A metric's kind, its name, the field of `Status` that it reads, and its help.
_RUN_METRICS: list[tuple[type[Counter | Gauge], str, str, str]] = [
    (Counter, "transitions", "transitions", "Transitions made durable."),
    (Counter, "rewarded_transitions", "rewarded_transitions", "Transitions with a reward."),
    (Counter, "episodes", "episodes", "Episodes that have ended."),
    (Counter, "goals", "goals", "Goals reached."),
    (Counter, "resets", "epoch", "Resets of the graph."),
    (Counter, "tables", "table_version", "Tables made."),
    (Gauge, "nodes", "nodes", "Nodes in the graph."),
    (Gauge, "edges", "edges", "Edges in the graph."),
    (Gauge, "active_diffusions", "active_diffusions", "Diffusions running or waiting."),
    (Gauge, "last_write_timestamp_seconds", "written_at", "When the last batch arrived, or 0."),
]


class RunCollector(Collector):
    """Asks the gRPC server, so that a deleted run's series end with it."""

    def __init__(self, client: davf.Client) -> None:
        self._client = client

    def collect(self) -> Iterator[Metric]:
        statuses = {run.name: run.last_status for run in self._client.list_runs()}
        yield Gauge("davf_runs", "Runs on the server.", len(statuses))
        for kind, name, field, description in _RUN_METRICS:
            family = kind(f"davf_run_{name}", description, labels=["run"])
            for run, status in statuses.items():
                family.add_metric([run], getattr(status, field))
            yield family
        findings = Gauge("davf_run_finding", "1 for each finding.", labels=["run", "code"])
        for run, status in statuses.items():
            for finding in status.findings:
                findings.add_metric([run, finding.code], 1)
        yield findings


class RequestTimer:
    """Times each request until its answer begins, since an event stream has no end."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._seconds = Histogram(
            "davf_http_request_duration_seconds",
            "Time until the sidecar began to answer.",
            ["route", "status"],
            buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10),
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def send_timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                # The route's template, not its path: callers must not be able to add series.
                route = getattr(scope.get("route"), "path", "other")
                self._seconds.labels(route, message["status"]).observe(time.perf_counter() - began)
            await send(message)

        await self._app(scope, receive, send_timed)
