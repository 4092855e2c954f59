"""A worker whose work runs as tasks on a Ray cluster."""

import queue
import threading
from collections.abc import Iterator
from typing import Any

from davf import cluster
from davf.errors import Cancelled
from davf_server.jobs.task import AnyTask
from davf_server.objective.problem import Report


class RayWorker:
    """Work is a pure function of its task, so after a node dies it simply runs again."""

    def __init__(self, ray: Any) -> None:
        self.alive = True
        self._ray = ray
        self._remote = ray.remote(
            num_cpus=cluster.DIFFUSION_CPUS, max_retries=0, scheduling_strategy="SPREAD"
        )(_perform)
        self._messages: Any = None
        self._starting = threading.Lock()

    def run(self, work: str, task: AnyTask, report: Report) -> Any:
        """Block until the work is done, and return what `worker.perform` did."""

        def attempt() -> Any:
            with self._starting:
                if not self.alive:
                    raise Cancelled("the diffusion was cancelled")
                self._messages = self._remote.remote(work, task)
            while isinstance(message := self._ray.get(next(self._messages)), float):
                report(message)
            self._messages = None
            return message

        return cluster.despite_losses(attempt)

    def stop(self) -> None:
        """Kill the running task, if there is one."""
        with self._starting:
            self.alive = False
            if (messages := self._messages) is not None:
                self._ray.cancel(messages, force=True)


def _perform(work: str, task: AnyTask) -> Iterator[object]:
    """Yield the share that is done now and then, and at last the result."""
    from davf_server.jobs.worker import perform  # Only the nodes need the solvers.

    messages: queue.SimpleQueue[object] = queue.SimpleQueue()
    threading.Thread(target=lambda: messages.put(perform(work, task, messages.put))).start()
    while isinstance(message := messages.get(), float):
        yield message
    yield message
