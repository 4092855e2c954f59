"""A worker process: it stays warm and runs one piece of work at a time."""

import os
import pickle
import re
import resource
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import structlog

from davf.errors import DavfError, LimitExceeded
from davf_server import logs, pipeline
from davf_server.jobs.task import AnyTask, Task
from davf_server.objective.problem import Report
from davf_server.parent import when_orphaned

_REPORT_SECONDS = 0.1
_NETWORKS = "davf_server.networks.scores"


def perform(work: str, task: AnyTask, report: Report) -> object:
    """Return the result of the function of `pipeline` that `work` names, or its `DavfError`."""
    try:
        if isinstance(task, Task) and task.options.method == "gcn":
            import_module(_NETWORKS)
        report(0.0)  # The work's time counts from here.
        return getattr(pipeline, work)(task, _throttled(report))
    except DavfError as error:
        return error
    except Exception as error:
        # torch reports a failed allocation as a RuntimeError.
        if isinstance(error, MemoryError) or re.search("(allocate|out of) memory", str(error)):
            return LimitExceeded(
                "the diffusion ran out of memory; use a smaller graph or network, or give the "
                "server's workers more"
            )
        structlog.get_logger().exception("diffusion crashed")
        return DavfError(f"the diffusion failed unexpectedly: {type(error).__name__}: {error}")


def _throttled(report: Report) -> Callable[[float], None]:
    due = time.monotonic() + _REPORT_SECONDS

    def throttled(share: float) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + _REPORT_SECONDS
            report(float(share))

    return throttled


def main() -> None:
    """Serve the socket that is standard input."""
    parent, preload_torch, memory_mb = map(int, sys.argv[1:])
    when_orphaned(parent, lambda: os._exit(0))
    logs.configure("error")
    with suppress(OSError):  # When memory runs out, the kernel should end a worker.
        Path("/proc/self/oom_score_adj").write_text("1000")
    if memory_mb:
        resource.setrlimit(resource.RLIMIT_DATA, (memory_mb << 20, memory_mb << 20))
    pipeline.warm()
    os.nice(5)  # Now that it is ready, the server's calls come first.
    if preload_torch:
        threading.Thread(target=import_module, args=[_NETWORKS], daemon=True).start()
    pipe = socket.socket(fileno=sys.stdin.fileno()).makefile("rwb")

    def send(message: object) -> None:
        pickle.dump(message, pipe, 5)
        pipe.flush()

    with suppress(EOFError, ConnectionError, pickle.UnpicklingError):
        while True:
            work, task = pickle.load(pipe)
            send(perform(work, task, send))
            del task  # An idle worker should hold no graph.
    os._exit(0)  # Unloading torch takes a second, and there is nothing to save.


if __name__ == "__main__":
    main()
