"""The calls on diffusions."""

import asyncio
import reprlib
from contextlib import suppress

from davf.errors import Cancelled, InvalidInput, NotFound
from davf.v1 import service_pb2 as pb
from davf.v1 import table_pb2
from davf_server.jobs.request import Request
from davf_server.jobs.scheduler import Job, Scheduler
from davf_server.rpc.paging import fill_page, number_in, page_size
from davf_server.runs.registry import Registry

_NEWEST = 10**18 - 1


class DiffusionCalls:
    """Starting, awaiting, listing and cancelling diffusions."""

    def __init__(self, registry: Registry, scheduler: Scheduler) -> None:
        self._registry = registry
        self._scheduler = scheduler

    async def StartDiffusion(
        self, request: pb.StartDiffusionRequest, _: object
    ) -> pb.StartDiffusionResponse:
        run = self._registry.find(request.run)
        _check_wait(request.wait)
        job = self._scheduler.start(run, Request.from_proto(request, run.spec))
        response = pb.StartDiffusionResponse(diffusion=await _wait(job, request.wait))
        if request.with_table and job.small_table and job.ended.is_set():
            response.table.ParseFromString(job.small_table)
        return response

    async def WaitDiffusion(
        self, request: pb.WaitDiffusionRequest, _: object
    ) -> pb.WaitDiffusionResponse:
        _check_wait(request.wait)
        found = await self._find(request.run, request.id)
        if isinstance(found, Job):
            found = await _wait(found, request.wait)
        return pb.WaitDiffusionResponse(diffusion=found)

    async def CancelDiffusion(
        self, request: pb.CancelDiffusionRequest, _: object
    ) -> pb.CancelDiffusionResponse:
        found = await self._find(request.run, request.id)
        if isinstance(found, Job):
            found.cancel(Cancelled("the diffusion was cancelled"))
            await found.ended.wait()
            found = found.message
        return pb.CancelDiffusionResponse(diffusion=found)

    async def ListDiffusions(
        self, request: pb.ListDiffusionsRequest, _: object
    ) -> pb.ListDiffusionsResponse:
        run, size = self._registry.find(request.run), page_size(request.page_size)
        before = number_in(request.page_token, _NEWEST)
        # Jobs that have not ended come first. Their tokens count down from above every number.
        jobs = [] if request.kept_only else self._scheduler.jobs_of(run)[::-1]
        active = [(_NEWEST - 1 - rank, job.message) for rank, job in enumerate(jobs)]
        stored = await self._registry.read(
            lambda store: store.diffusions.page(run.key, before, size + 1, request.kept_only)
        )
        ended = {diffusion.id for _, diffusion in stored}
        active = [item for item in active if item[0] < before and item[1].id not in ended]
        page, token = fill_page(active + stored, size)
        return pb.ListDiffusionsResponse(diffusions=page, next_page_token=token)

    async def _find(self, ref: pb.RunRef, id: str) -> Job | table_pb2.Diffusion:
        run, job = self._registry.find(ref), self._scheduler.active.get(id)
        if job and job.run is run:
            return job
        if stored := await self._registry.read(lambda store: store.diffusions.find(run.key, id)):
            return stored
        raise NotFound(
            f"run {run.name!r} has no diffusion {reprlib.repr(id)}; one that was running when the "
            "server stopped must be started again"
        )


def _check_wait(seconds: float) -> None:
    if not seconds >= 0:
        raise InvalidInput(f"wait must be 0 or more seconds; got {seconds}")


async def _wait(job: Job, seconds: float) -> table_pb2.Diffusion:
    if seconds:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await job.ended.wait()
    return job.message
