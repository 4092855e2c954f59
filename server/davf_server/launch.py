"""Claims the ports and the data folder, and serves until told to stop."""

import asyncio
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock
import structlog

from davf.errors import Unavailable
from davf.transport.token import own_token_file
from davf_server import sidecar
from davf_server.owner import can_tell_owners
from davf_server.parent import when_orphaned
from davf_server.settings import Settings

log = structlog.get_logger()


def launch(settings: Settings) -> None:
    """Run the gRPC server, the sidecar or both, until SIGTERM or SIGINT."""
    if settings.parent_pid:
        when_orphaned(settings.parent_pid, lambda: os.kill(os.getpid(), signal.SIGTERM))
    if not (settings.token or settings.token_file or can_tell_owners()):
        settings = settings.model_copy(update={"token_file": own_token_file()})
    with ExitStack() as stack:
        if settings.only == "rest":
            from davf_server.rest.serve import serve

            http = stack.enter_context(_listen(settings.host, settings.http_port, "--http-port"))
            settings.access_token()  # A missing token file should fail before the announcement.
            _announce(settings, None, http)
            serve(settings, http)
            return
        data_dir = stack.enter_context(_claim_data_dir(settings))
        sidecar_socket = None
        if settings.only is None:
            listening = _listen(settings.host, settings.http_port, "--http-port")
            sidecar_socket = stack.enter_context(listening)
        _listen(settings.host, settings.port, "--port").close()  # gRPC would not say why it failed.
        # The keeper's thread may be busy in Python while a call waits for the interpreter.
        sys.setswitchinterval(0.0005)
        asyncio.run(_serve(settings, data_dir, sidecar_socket))


async def _serve(settings: Settings, data_dir: Path, http: socket.socket | None) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    from davf_server.rpc.server import serving  # A sidecar that runs alone loads none of this.

    async with serving(settings, _join(settings.host, settings.port), data_dir) as port:
        supervisor = None
        if http:
            supervisor = asyncio.create_task(sidecar.supervise(_for_sidecar(settings, port), http))
        _announce(settings, port, http)
        log.info("serving", host=settings.host, port=port, data_dir=str(data_dir))
        await stop.wait()
        if supervisor:
            supervisor.cancel()
            await asyncio.wait([supervisor])
    log.info("stopped")


def _for_sidecar(settings: Settings, port: int) -> Settings:
    """Point the sidecar at this server. Under TLS it must use a name that the certificate has."""
    host = _reachable(settings.host)
    if not settings.tls_cert:
        return settings.model_copy(update={"address": _join(host, port), "ca_file": None})
    address = settings.address
    if "address" not in settings.model_fields_set:
        address = _join("localhost" if host in ("127.0.0.1", "::1") else host, port)
    roots = settings.ca_file or settings.tls_cert
    return settings.model_copy(update={"address": address, "ca_file": roots})


def _announce(settings: Settings, port: int | None, http: socket.socket | None) -> None:
    """Print the one line on standard output. `davf.transport.private` waits for it."""
    host, served = _reachable(settings.host), []
    if port:
        served.append(f"gRPC on {_join(host, port)}")
    if http:
        scheme = "https" if settings.tls_cert else "http"
        served.append(f"HTTP on {scheme}://{_join(host, http.getsockname()[1])}")
    key = f" with the token in {own_token_file()}" * (settings.token_file == own_token_file())
    print(f"davf is serving {' and '.join(served)}{key}", flush=True)


@contextmanager
def _claim_data_dir(settings: Settings) -> Iterator[Path]:
    if settings.temporary:
        with tempfile.TemporaryDirectory(prefix="davf-") as name:
            yield Path(name)
        return
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        claim = filelock.FileLock(settings.data_dir / "davf.lock").acquire(blocking=False)
    except filelock.Timeout:
        raise Unavailable(
            f"the data folder {settings.data_dir} is in use by another davf-server; "
            "stop it, or choose another --data-dir"
        ) from None
    with claim:
        yield settings.data_dir


def _listen(host: str, port: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise Unavailable(
            f"cannot listen on {_join(host, port)} ({cause}); choose another {flag} or --host"
        ) from None


def _reachable(host: str) -> str:
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)


def _join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
