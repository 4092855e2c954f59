"""A worker process: it stays warm and runs one piece of work at a time."""

import os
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
from davf_server import kernels, logs, memory
from davf_server.diffusion.problem import Report
from davf_server.jobs import compute
from davf_server.jobs.pipe import Pipe
from davf_server.jobs.task import Task
from davf_server.parent import when_orphaned

_REPORT_SECONDS = 0.1


def perform(work: str, task: Task, report: Report) -> object:
    """Return the result of the function of `compute` that `work` names, or its `DavfError`."""
    try:
        return getattr(compute, work)(task, _throttled(report))
    except DavfError as error:
        return error
    except Exception as error:
        # torch reports a failed allocation as a RuntimeError.
        if isinstance(error, MemoryError) or re.search("(allocate|out of) memory", str(error)):
            return LimitExceeded(
                "the diffusion ran out of memory; use a smaller graph or network, or give the "
                "server's workers more"
            )
        structlog.get_logger().exception("diffusion crashed", run=task.run)
        return DavfError(f"the diffusion failed unexpectedly: {type(error).__name__}: {error}")


def _throttled(report: Report) -> Callable[[float], None]:
    due = time.monotonic() + _REPORT_SECONDS

    def throttled(share: float) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + _REPORT_SECONDS
            report(float(share))

    return throttled


def _load_the_rest() -> None:
    import_module("davf_server.diffusion.gcn.solve")
    kernels.load_all()


def main() -> None:
    """Serve the socket that is standard input."""
    parent, preload_torch, memory_mb = map(int, sys.argv[1:])
    memory.reuse_freed()
    when_orphaned(parent, lambda: os._exit(0))
    logs.configure("error")
    os.nice(5)  # The server's calls come first,
    with suppress(OSError):  # and when memory runs out, the kernel should end a worker.
        Path("/proc/self/oom_score_adj").write_text("1000")
    if memory_mb:
        resource.setrlimit(resource.RLIMIT_DATA, (memory_mb << 20, memory_mb << 20))
    kernels.load_common()
    if preload_torch:
        threading.Thread(target=_load_the_rest, daemon=True).start()
    pipe = Pipe(socket.socket(fileno=sys.stdin.fileno()))
    with suppress(EOFError, ConnectionError):
        while True:
            work, task = pipe.receive()
            pipe.send(perform(work, task, pipe.send))
            del task  # An idle worker should hold no graph.
    os._exit(0)  # Unloading torch takes a second, and there is nothing to save.


if __name__ == "__main__":
    main()
