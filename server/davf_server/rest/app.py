"""Puts the sidecar together: its routes, its pages and what stands in front of them."""

from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

import davf
from davf_server.rest import errors, events, planning, runs, values
from davf_server.rest.backend import Backend, Server
from davf_server.rest.bodies import Connection, Health
from davf_server.rest.guard import Guard
from davf_server.rest.metrics import RequestTimer, RunCollector

_STATIC = Path(__file__).with_name("static")
# Spelt out, because FastAPI would give a model the media type of each route's own answer.
_FAILURE = {"application/json": {"schema": {"$ref": "#/components/schemas/Failure"}}}
_FAILURES: dict[int | str, dict[str, Any]] = {
    "4XX": {"content": _FAILURE, "description": "The request is refused."},
    "5XX": {"content": _FAILURE, "description": "The gRPC server is down (503) or failed."},
}

_open = APIRouter(tags=["operations"])
_guarded = APIRouter(tags=["operations"])


@_open.get("/healthz")
async def check_health() -> Health:
    """Whether the sidecar is running."""
    return Health()


@_open.get("/readyz", responses={503: {"model": errors.Failure}})
def check_readiness(server: Server) -> Health:
    """Whether the gRPC server answers too."""
    if not server.client.healthy():
        raise davf.Unavailable("the gRPC server does not answer; see that it is running")
    return Health()


@_open.get("/", include_in_schema=False)
async def dashboard() -> FileResponse:
    return FileResponse(_STATIC / "index.html")


@_open.get("/docs", include_in_schema=False)
async def docs() -> FileResponse:
    return FileResponse(_STATIC / "docs.html")


@_guarded.get("/v1/connection")
async def get_connection(request: Request) -> Connection:
    """Where agents should send their steps."""
    return Connection(address=request.app.state.agent_address)


@_guarded.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request) -> Response:
    """Every run's counts and findings, for Prometheus."""
    text = generate_latest(request.app.state.registry)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


def create_app(
    client: davf.Client,
    *,
    token: str | None,
    host: str,
    agent_address: str,
    stopping: Callable[[], bool],
) -> FastAPI:
    """Return the sidecar. Its event streams end once `stopping` says so."""
    app = FastAPI(
        title="davf",
        summary="Read a davf server's runs, episodes, diffusions and values.",
        version=version("davf"),
        docs_url=None,  # FastAPI's own pages load their scripts from the internet.
        redoc_url=None,
        responses=_FAILURES,
        exception_handlers=dict.fromkeys(errors.HANDLED, errors.explain),
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.backend = Backend(client)
    app.state.agent_address = agent_address
    app.state.stopping = stopping
    app.state.registry = CollectorRegistry()
    app.state.registry.register(RunCollector(client))

    # This only declares the token in the schema. The guard is what checks it.
    declared = [Depends(HTTPBearer(auto_error=False))] if token else []
    for router in (runs.router, events.router, values.router, planning.router, _guarded):
        app.include_router(router, dependencies=declared)
    app.include_router(_open)
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.add_middleware(Guard, token=token, host=host)
    app.add_middleware(RequestTimer, registry=app.state.registry)
    return app
