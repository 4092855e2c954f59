"""Keeps the REST sidecar running as a child process of the gRPC server."""

import asyncio
import os
import pickle
import signal
import socket
import subprocess
import sys

import structlog

from davf_server import logs
from davf_server.parent import when_orphaned
from davf_server.settings import Settings

_RESTART_SECONDS = 1
_STOP_SECONDS = 5

log = structlog.get_logger()


async def supervise(settings: Settings, sock: socket.socket) -> None:
    """Run the sidecar on a listening socket, and again whenever it ends, until cancelled."""
    while True:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "davf_server.sidecar"],
            stdin=subprocess.PIPE,  # Unlike arguments, this keeps the token out of `ps`.
            stdout=subprocess.DEVNULL,
            pass_fds=[sock.fileno()],
            process_group=0,  # Ctrl-C is for the server, which then stops its sidecar.
        )
        try:
            await asyncio.to_thread(
                child.communicate, pickle.dumps((settings, sock.fileno(), os.getpid()))
            )
        finally:
            child.terminate()
            try:
                child.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                child.kill()
        log.error("the sidecar ended, and will be started again", status=child.returncode)
        await asyncio.sleep(_RESTART_SECONDS)


def _main() -> None:
    settings, descriptor, parent = pickle.load(sys.stdin.buffer)
    when_orphaned(parent, lambda: os.kill(os.getpid(), signal.SIGKILL))
    logs.configure(settings.log_level)
    from davf_server.rest.serve import serve  # Only this process needs FastAPI.

    serve(settings, socket.socket(fileno=descriptor))


if __name__ == "__main__":
    _main()
