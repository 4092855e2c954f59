"""A worker that is a child process of the server."""

import os
import signal
import socket
import subprocess
import sys
from typing import Any

from davf.errors import WorkerLost
from davf_server.diffusion.problem import Report
from davf_server.jobs.pipe import Pipe
from davf_server.jobs.task import Task
from davf_server.settings import Settings

# BLAS would size its pool from the host, and spin while others need the cores.
_TUNING = {"OPENBLAS_NUM_THREADS": "1"}


class LocalWorker:
    """Starts its process at once, so that it is warm by the time there is work."""

    def __init__(self, settings: Settings) -> None:
        ours, theirs = socket.socketpair()
        arguments = os.getpid(), int(settings.preload_torch), settings.worker_memory_mb or 0
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "davf_server.jobs.worker", *map(str, arguments)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={**_TUNING, **os.environ},
                process_group=0,  # Ctrl-C is for the server, which then stops its workers.
            )
        self._pipe = Pipe(ours)

    @property
    def alive(self) -> bool:
        """Whether it can take work."""
        return self._process.poll() is None

    def run(self, work: str, task: Task, report: Report) -> Any:
        """Block until the work is done, and return what `worker.perform` did."""
        try:
            self._pipe.send((work, task))
            while isinstance(message := self._pipe.receive(), float):
                report(message)
        except (EOFError, OSError):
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
