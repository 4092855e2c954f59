"""Claims the ports and the data folder, and serves until told to stop."""

import asyncio
import gc
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import structlog

from davf.errors import Unavailable
from davf.transport.folder import DataFolder, Notice
from davf.transport.token import own_token_file
from davf_server import sidecar
from davf_server.jobs.pool import Pool
from davf_server.owner import can_tell_owners
from davf_server.parent import when_orphaned
from davf_server.settings import Settings

_WATCH_SECONDS = 0.1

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
        sidecar_socket = None
        if settings.only is None:
            listening = _listen(settings.host, settings.http_port, "--http-port")
            sidecar_socket = stack.enter_context(listening)
        _listen(settings.host, settings.port, "--port").close()  # gRPC would not say why it failed.
        data_dir = stack.enter_context(_claim_data_dir(settings))
        # The keeper's thread may be busy in Python while a call waits for the interpreter.
        sys.setswitchinterval(0.0005)
        asyncio.run(_serve(settings, data_dir, sidecar_socket))
    if settings.inline_mb:
        os._exit(0)  # A thread may still be in the libraries that an ordinary exit unloads.


async def _serve(settings: Settings, data_dir: Path, http: socket.socket | None) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    gc.disable()  # Imports make many objects and little garbage.
    pool = await Pool.open(settings)  # First, so that its worker loads while the server does.
    from davf_server.rpc.server import serving  # A sidecar that runs alone loads none of this.

    gc.freeze()
    gc.enable()
    async with serving(settings, _join(settings.host, settings.port), data_dir, pool) as port:
        reaching, folder = _for_callers(settings, port), DataFolder(data_dir)
        roots = str(reaching.ca_file.absolute()) if reaching.ca_file else None
        notice = Notice(reaching.address, roots, settings.on_demand)
        try:
            folder.post(notice)
        except OSError as error:  # With a full disk, runs must still be there to delete.
            log.error("the address was not written to the data folder", cause=error.strerror)
        tasks = [asyncio.create_task(sidecar.supervise(reaching, http))] if http else []
        if settings.on_demand:
            tasks.append(asyncio.create_task(_stop_when_unwanted(folder, notice, stop)))
        _announce(settings, port, http)
        log.info("serving", host=settings.host, port=port, data_dir=str(data_dir))
        await stop.wait()
        if folder.notice() == notice:
            folder.withdraw()
        for task in tasks:
            task.cancel()
            await asyncio.wait([task])
    log.info("stopped")


async def _stop_when_unwanted(folder: DataFolder, notice: Notice, stop: asyncio.Event) -> None:
    try:
        while folder.notice() == notice:
            await asyncio.sleep(_WATCH_SECONDS)
            folder.withdraw_if_unused()
    finally:
        stop.set()


def _for_callers(settings: Settings, port: int) -> Settings:
    """Say how to reach this server from here. Under TLS that takes a name from the certificate."""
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
    folder = DataFolder(settings.data_dir)
    if settings.on_demand:
        claim = folder.claim()  # In the turn of the program that started this.
    else:
        with folder.turn():
            folder.dismiss()  # That server's users will find this one.
            claim = folder.claim()
    if claim is None:
        raise Unavailable(
            f"the data folder {settings.data_dir} is in use by another davf-server; "
            "stop it, or choose another --data-dir"
        )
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
