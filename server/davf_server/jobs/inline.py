"""A worker that is a thread of the server, for work that does not repay a process.

A second process would load the same libraries again, which takes a second and 200 MiB.
"""

import queue
import threading
from typing import Any

from davf.errors import Cancelled
from davf_server.jobs.task import AnyTask, Task
from davf_server.jobs.worker import perform
from davf_server.objective.problem import Report
from davf_server.runs.memory import deep_size


def is_light(task: AnyTask, most_bytes: int) -> bool:
    """Whether the data are small, and the work stays in proportion to them and can be stopped."""
    if isinstance(task, Task) and (
        task.options.method in ("gcn", "pvf") or task.spec.nodes == "radius"
    ):
        return False
    return deep_size(task) <= most_bytes


class InlineWorker:
    """It reads the run's own arrays, so nothing is copied."""

    def __init__(self) -> None:
        self.alive = True
        self._results: queue.SimpleQueue[object] = queue.SimpleQueue()

    def run(self, work: str, task: AnyTask, report: Report) -> Any:
        """Block until the work is done, and return what `worker.perform` did."""

        def unless_stopped(share: float) -> None:
            if not self.alive:
                raise Cancelled("the diffusion was cancelled")
            report(share)

        def job() -> None:
            self._results.put(perform(work, task, unless_stopped))

        threading.Thread(target=job, name="inline", daemon=True).start()
        return self._results.get()

    def stop(self) -> None:
        """End any call to `run` now, and the work when it next reports."""
        self.alive = False
        self._results.put(None)
