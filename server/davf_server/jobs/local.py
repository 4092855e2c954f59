"""A worker that is a child process of the server."""

from __future__ import annotations

import os
import pickle
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from davf.errors import WorkerLost
from davf_server.settings import Settings

if TYPE_CHECKING:  # The first worker starts before the server loads these.
    from davf_server.jobs.task import AnyTask
    from davf_server.objective.problem import Report

_TUNING = {
    # glibc would return each large array at once, and a third of the next job would be page faults.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}


class LocalWorker:
    """Starts its process at once, so that it is warm by the time there is work."""

    def __init__(self, settings: Settings) -> None:
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):
            with suppress(OSError):  # Linux gives what it can, and macOS refuses.
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
        arguments = os.getpid(), int(settings.preload_torch), settings.worker_memory_mb or 0
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "davf_server.jobs.worker", *map(str, arguments)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={**_TUNING, **os.environ},
                process_group=0,  # Ctrl-C is for the server, which then stops its workers.
            )
        with ours:
            self._pipe = ours.makefile("rwb")

    @property
    def alive(self) -> bool:
        """Whether it can take work."""
        return self._process.poll() is None

    def run(self, work: str, task: AnyTask, report: Report) -> Any:
        """Block until the work is done, and return what `worker.perform` did."""
        try:
            pickle.dump((work, task), self._pipe, 5)  # From protocol 5, arrays are not copied.
            self._pipe.flush()
            while isinstance(message := pickle.load(self._pipe), float):
                report(message)
        except (EOFError, OSError, pickle.UnpicklingError):
            with suppress(OSError):
                self._pipe.close()
            code = self._process.wait()
            cause = f"ended with status {code}"
            if code == -signal.SIGKILL:
                cause = "was killed, most likely for lack of memory"
            raise WorkerLost(f"the worker that ran this diffusion {cause}; ask again") from None
        return message

    def stop(self) -> None:
        """End the process, and with it any call to `run`."""
        self._process.kill()
        self._process.wait()
