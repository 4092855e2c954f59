"""Shares the workers among all who need one."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from davf import cluster
from davf.errors import DavfError, LimitExceeded
from davf_server.jobs.line import TRIAL_SECONDS, Line, Ticket
from davf_server.jobs.local import LocalWorker
from davf_server.settings import Settings

if TYPE_CHECKING:  # The first worker starts before the server loads these.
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
    """Keeps one worker ready, and starts more only when jobs overlap or it cannot take them."""

    def __init__(self, start_worker: Callable[[], Worker], settings: Settings) -> None:
        self._start_worker = start_worker
        self._job_seconds = settings.job_seconds
        self._line = Line(settings.workers)
        self._threads = ThreadPoolExecutor(2 * (settings.workers + 1), "job")
        self._idle = [] if settings.inline_mb else [start_worker()]
        self._inline_room = settings.inline_mb << 20
        """The bytes of a task that the server could take on itself now."""

    @classmethod
    async def open(cls, settings: Settings) -> Pool:
        """Return a pool of local workers, or of Ray's if the settings name a cluster."""
        if not settings.ray_address:
            return cls(partial(LocalWorker, settings), settings)
        from davf_server.jobs.remote import RayWorker

        # On the main thread, Ray would take over SIGTERM.
        ray = await asyncio.to_thread(cluster.join, settings.ray_address)
        return cls(partial(RayWorker, ray), settings)

    async def run(
        self,
        work: str,
        prepare: Callable[[], Awaitable[AnyTask]],
        size: int,
        report: Callable[[float | None], None] = lambda _: None,
        expected_seconds: float = 0.0,
    ) -> Any:
        """Wait for a turn, and run a function of `pipeline`. Cancelling stops the worker.

        Args:
            prepare: Makes the task once it is its turn, and again if it had to give way.
            size: How much data there is to work on. Less gets a trial sooner.
            report: Hears the share that is done, or None if the work is waiting again.
            expected_seconds: How long such work took last time, if that is known.
        """
        with self._line.joined(size, expected_seconds) as ticket:
            while True:
                await ticket.admitted.wait()
                async with self._attempt(ticket, report) as progress:
                    result = await self._perform(work, await prepare(), progress)
                    if isinstance(result, DavfError):
                        raise result
                    return result
                report(None)

    def close(self) -> None:
        """Stop the idle workers. The jobs must have been cancelled."""
        for worker in self._idle:
            worker.stop()
        self._threads.shutdown()

    @asynccontextmanager
    async def _attempt(self, ticket: Ticket, report: Report) -> AsyncIterator[Report]:
        """Time the block from its worker's first report, and end it if it must give way."""
        loop, begun = asyncio.get_running_loop(), asyncio.Event()

        async def keep_time() -> None:
            await begun.wait()
            start = loop.time()
            while True:
                await asyncio.sleep(TRIAL_SECONDS)
                self._line.has_run(ticket, loop.time() - start, partial(trial.reschedule, 0))

        def note(share: float) -> None:
            begun.set()
            if not clock.cancelling():
                report(share)

        def from_thread(share: float) -> None:
            loop.call_soon_threadsafe(note, share)

        clock = asyncio.create_task(keep_time())
        try:
            async with asyncio.timeout(None) as trial:
                yield from_thread
        except TimeoutError:
            if not trial.expired():
                raise
        finally:
            clock.cancel()

    async def _perform(self, work: str, task: AnyTask, report: Report) -> Any:
        if room := self._inline_room:
            from davf_server.jobs.inline import InlineWorker, is_light

            if is_light(task, room):
                self._inline_room = 0
                try:
                    return await self._run_on(InlineWorker(), work, task, report)
                finally:
                    self._inline_room = room
        self._idle = [worker for worker in self._idle if worker.alive]
        worker = self._idle.pop() if self._idle else self._start_worker()  # The warmest.
        result = await self._run_on(worker, work, task, report)
        self._idle.append(worker)
        return result

    async def _run_on(self, worker: Worker, work: str, task: AnyTask, report: Report) -> Any:
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(self._job_seconds):
                return await loop.run_in_executor(self._threads, worker.run, work, task, report)
        except BaseException as error:
            self._threads.submit(worker.stop)
            if isinstance(error, TimeoutError):
                raise LimitExceeded(
                    f"the diffusion was stopped at the server's limit of {self._job_seconds:g} s; "
                    "ask for less work, or raise --job-seconds"
                ) from None
            raise
