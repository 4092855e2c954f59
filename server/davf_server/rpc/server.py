"""Puts the gRPC server together."""

import ssl
import threading
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import grpc
import numpy as np
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from davf import limits
from davf.errors import Unavailable
from davf.v1 import service_pb2, service_pb2_grpc
from davf_server.jobs.pool import Pool
from davf_server.jobs.scheduler import Scheduler
from davf_server.kernels.keys import number
from davf_server.pipeline import warm
from davf_server.rpc.diffusions import DiffusionCalls
from davf_server.rpc.graphs import GraphCalls
from davf_server.rpc.guard import Guard
from davf_server.rpc.plans import PlanCalls
from davf_server.rpc.runs import RunCalls
from davf_server.rpc.tables import TableCalls
from davf_server.runs.registry import Registry
from davf_server.settings import Settings

_SERVICE = service_pb2.DESCRIPTOR.services_by_name["DavfService"].full_name
_GRACE_SECONDS = 2
_OPTIONS = [
    ("grpc.so_reuseport", 0),  # Otherwise a second server would silently share the port.
    ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", limits.KEEPALIVE_MS),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", limits.KEEPALIVE_MS // 2),
]


class _Servicer(RunCalls, GraphCalls, DiffusionCalls, TableCalls, PlanCalls):
    def __init__(self, registry: Registry, scheduler: Scheduler) -> None:
        RunCalls.__init__(self, registry, scheduler)
        GraphCalls.__init__(self, registry, scheduler)
        DiffusionCalls.__init__(self, registry, scheduler)
        TableCalls.__init__(self, registry)
        PlanCalls.__init__(self, registry, scheduler)


@asynccontextmanager
async def serving(
    settings: Settings, address: str, data_dir: Path, pool: Pool
) -> AsyncIterator[int]:
    """Serve the runs of a data folder at `address` for the length of the block; give the port."""
    async with AsyncExitStack() as stack:
        stack.callback(pool.close)
        guard = Guard(settings.access_token(), settings.host)
        server = grpc.aio.server(interceptors=[guard], options=_OPTIONS)
        port = guard.port = _bind(server, address, settings)
        registry = Registry(data_dir, settings)
        stack.callback(registry.close)
        scheduler = Scheduler(registry.keeper, pool, settings.max_jobs)
        stopping = Unavailable("the server is stopping")
        stack.push_async_callback(scheduler.close, stopping)

        service_pb2_grpc.add_DavfServiceServicer_to_server(_Servicer(registry, scheduler), server)  # type: ignore[arg-type]
        checks = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        await checks.set(_SERVICE, health_pb2.HealthCheckResponse.SERVING)
        services = _SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME
        reflection.enable_server_reflection(services, server)

        await server.start()
        stack.push_async_callback(server.stop, _GRACE_SECONDS)
        stack.push_async_callback(checks.enter_graceful_shutdown)
        # Load the compiled kernel now, so that the first batch does not wait for it.
        registry.keeper.submit(lambda _: number(np.zeros((1, 1))))
        if settings.inline_mb:
            threading.Thread(target=warm, name="warm", daemon=True).start()
        yield port


def _bind(server: grpc.aio.Server, address: str, settings: Settings) -> int:
    if not (settings.tls_cert and settings.tls_key):
        return server.add_insecure_port(address)
    try:  # gRPC would report a bad certificate as a port that it cannot bind.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(settings.tls_cert, settings.tls_key)
    except ssl.SSLError as error:
        raise Unavailable(
            f"{settings.tls_cert} and {settings.tls_key} are not a PEM certificate and its key "
            f"({error.reason or error})"
        ) from None
    pair = settings.tls_key.read_bytes(), settings.tls_cert.read_bytes()
    return server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
