"""A `davf-server` in a child process, which ends with its creator unless it is `--on-demand`."""

import os
import re
import selectors
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from typing import Self

from davf.errors import Unavailable

FOR_ONE_USER = "--only=grpc", "--inline-mb=64"
"""The flags of a server that a client starts for itself. It needs no worker for light work."""

_START_SECONDS = 120
_STOP_SECONDS = 20
_SERVER_MODULES = ("grpc_health", "numba", "pydantic_settings", "structlog", "torch_geometric")
# These describe some other server, whether to reach it or to run it.
_NOT_INHERITED = re.compile(
    "DAVF_(ADDRESS|HOST|DATA_DIR|TEMPORARY|ONLY|ON_DEMAND|PARENT_PID|BACKUP|"
    "TOKEN.*|TLS_.*|CA_FILE|RAY_ADDRESS)",
    re.IGNORECASE,
)


def check_can_serve() -> None:
    """Raise unless a server can run here."""
    if sys.platform == "win32":
        raise Unavailable(
            "no address was given, and the server does not run on Windows. Start davf-server in "
            "WSL, in a container or on another machine, and set DAVF_ADDRESS"
        )
    if not all(map(find_spec, _SERVER_MODULES)):
        raise Unavailable(
            "no address was given, and the server is not installed. Set DAVF_ADDRESS, "
            'or install the server extra: pip install ".[server]" in a clone of davf'
        )


class ServerProcess:
    """Starts `davf-server` with `flags`, on free ports unless they name some, and waits for it."""

    def __init__(self, *flags: str, token: str | None = None) -> None:
        check_can_serve()
        self._creator = os.getpid()
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115  (It lives as long as the server.)
        own = ["--port=0", "--http-port=0"]
        if "--on-demand" not in flags:
            own.append(f"--parent-pid={self._creator}")
        inherited = {k: v for k, v in os.environ.items() if not _NOT_INHERITED.fullmatch(k)}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "davf_server", *own, *flags],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=inherited | {"DAVF_TOKEN": token or ""},  # `ps` would show a flag to everyone.
            text=True,
            start_new_session=True,  # Ctrl-C must leave it up while its creator flushes.
        )
        assert self.process.stdout is not None
        with self.process.stdout as output, selectors.DefaultSelector() as waiting:
            waiting.register(output, selectors.EVENT_READ)
            answered = waiting.select(_START_SECONDS)
            served = dict(
                re.findall(r"(gRPC|HTTP) on (\S+)", output.readline() if answered else "")
            )
        if not served:
            self.stop()
            raise Unavailable(f"the server did not start: {self.log().strip()[-2000:]}")
        self.address: str = served.get("gRPC", "")
        self.url: str = served.get("HTTP", "")
        """The sidecar's address, or nothing if it was not asked for."""

    def wait(self) -> None:
        """Block until the server has ended by itself."""
        with self._log:
            self.process.wait()

    def log(self) -> str:
        """Return what the server has logged."""
        self._log.seek(0)
        return self._log.read()

    def stop(self) -> None:
        """End the server and wait for it. In any process but its creator, do nothing."""
        if os.getpid() != self._creator:
            return
        self.process.terminate()
        try:
            self.process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
