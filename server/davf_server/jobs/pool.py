"""Shares a fixed number of workers among the jobs."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

from davf.errors import DavfError, LimitExceeded
from davf_server.jobs.task import AnyTask
from davf_server.objective.problem import Report


class Worker(Protocol):
    """Somewhere for one piece of work at a time to run."""

    @property
    def alive(self) -> bool:
        """Whether it can take work."""

    def run(self, work: str, task: AnyTask, report: Report) -> Any:
        """Block until the work is done, and return what `worker.perform` did."""

    def stop(self) -> None:
        """End the worker for good, and with it any call to `run`."""


class Pool:
    """Keeps one worker ready, and starts more only when jobs overlap."""

    def __init__(self, start_worker: Callable[[], Worker], size: int, job_seconds: float) -> None:
        self._start_worker = start_worker
        self._job_seconds = job_seconds
        self._idle = [start_worker()]
        self.place = asyncio.Semaphore(size)
        """Hold this, first come first served, to call `run`."""
        self._threads = ThreadPoolExecutor(2 * size, "job")

    async def run(self, work: str, task: AnyTask, report: Report) -> Any:
        """Run a function of `pipeline` on a worker. Cancelling stops the worker."""
        self._idle = [worker for worker in self._idle if worker.alive]
        worker = self._idle.pop() if self._idle else self._start_worker()  # The warmest.
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(self._job_seconds):
                result = await loop.run_in_executor(self._threads, worker.run, work, task, report)
        except BaseException as error:
            self._threads.submit(worker.stop)
            if isinstance(error, TimeoutError):
                raise LimitExceeded(
                    f"the diffusion was stopped at the server's limit of {self._job_seconds:g} s; "
                    "ask for less work, or raise --job-seconds"
                ) from None
            raise
        self._idle.append(worker)
        if isinstance(result, DavfError):
            raise result
        return result

    def close(self) -> None:
        """Stop the idle workers. The jobs must have been cancelled."""
        for worker in self._idle:
            worker.stop()
        self._threads.shutdown()
