"""The calls on runs and their transitions."""

import asyncio
import time
from collections.abc import AsyncIterator
from functools import partial

from davf.errors import NotFound
from davf.v1 import run_pb2
from davf.v1 import service_pb2 as pb
from davf_server.diagnosis import diagnose
from davf_server.jobs.scheduler import Scheduler
from davf_server.rpc.paging import fill_page, number_in, page_size
from davf_server.runs.registry import Registry
from davf_server.runs.run import Run
from davf_server.store.damage import FATAL, describe

_READ_AHEAD = 8
"""Batches of one stream that may wait for the disk. A client that reads no answers stops here."""


class RunCalls:
    """Creating, describing, feeding and deleting runs."""

    def __init__(self, registry: Registry, scheduler: Scheduler) -> None:
        self._registry = registry
        self._scheduler = scheduler

    async def CreateRun(self, request: pb.CreateRunRequest, _: object) -> pb.CreateRunResponse:
        return pb.CreateRunResponse(run=self._describe(await self._registry.create(request)))

    async def GetRun(self, request: pb.GetRunRequest, _: object) -> pb.GetRunResponse:
        return pb.GetRunResponse(run=self._describe(self._registry.find(request.run)))

    async def ListRuns(self, request: pb.ListRunsRequest, _: object) -> pb.ListRunsResponse:
        runs, after = self._registry.runs, request.page_token
        items = ((name, self._describe(runs[name])) for name in sorted(runs) if name > after)
        page, token = fill_page(items, page_size(request.page_size))
        return pb.ListRunsResponse(runs=page, next_page_token=token)

    async def DeleteRun(self, request: pb.DeleteRunRequest, _: object) -> pb.DeleteRunResponse:
        run = self._registry.find(request.run)
        await self._registry.delete(run)
        self._scheduler.drop(run, NotFound(f"run {run.name!r} was deleted"))
        return pb.DeleteRunResponse()

    async def RepairRun(self, request: pb.RepairRunRequest, _: object) -> pb.RepairRunResponse:
        run = self._registry.find(request.run)
        return pb.RepairRunResponse(damaged=await self._registry.keeper.submit(run.repair, run))

    async def AddTransitions(
        self, request: pb.AddTransitionsRequest, _: object
    ) -> pb.AddTransitionsResponse:
        return pb.AddTransitionsResponse(sequence=await self._add(request.run, request.batch))

    async def StreamTransitions(
        self, requests: AsyncIterator[pb.StreamTransitionsRequest], _: object
    ) -> AsyncIterator[pb.StreamTransitionsResponse]:
        # Reading runs ahead of the disk, so that one sync can cover several batches.
        pending: asyncio.Queue[asyncio.Future[int] | Exception | None] = asyncio.Queue()
        room = asyncio.Semaphore(_READ_AHEAD)

        async def read() -> None:
            try:
                async for request in requests:
                    pending.put_nowait(added := self._add(request.run, request.batch))
                    if self._registry.keeper.busy:
                        await asyncio.wait([added])
                    await room.acquire()
                pending.put_nowait(None)
            except Exception as error:
                pending.put_nowait(error)

        reading = asyncio.create_task(read())
        try:
            while (added := await pending.get()) is not None:
                if isinstance(added, Exception):
                    raise added
                yield pb.StreamTransitionsResponse(sequence=await added)
                room.release()
        finally:
            reading.cancel()
            while not pending.empty():
                if isinstance(added := pending.get_nowait(), asyncio.Future) and not added.cancel():
                    added.exception()  # Nobody is left to hear it.

    async def ListWriters(
        self, request: pb.ListWritersRequest, _: object
    ) -> pb.ListWritersResponse:
        run, after = self._registry.find(request.run), request.page_token
        sequences = await run.submit(partial(run.sequences, prefix=request.prefix))
        items = (
            (id, pb.ListWritersResponse.Writer(id=id, sequence=sequence))
            for id, sequence in sorted(sequences)
            if id > after
        )
        page, token = fill_page(items, page_size(request.page_size))
        return pb.ListWritersResponse(writers=page, next_page_token=token)

    async def ListEpisodes(
        self, request: pb.ListEpisodesRequest, _: object
    ) -> pb.ListEpisodesResponse:
        run, size = self._registry.find(request.run), page_size(request.page_size)
        after = number_in(request.page_token, 0)
        if request.thin:
            last = run.view.status.episodes
            sample = await self._registry.read(
                lambda store: store.episodes.sample(run.key, after, last, size)
            )
            return pb.ListEpisodesResponse(episodes=sample)
        episodes = await self._registry.read(
            lambda store: store.episodes.page(run.key, after, size + 1)
        )
        page, token = fill_page(((episode.number, episode) for episode in episodes), size)
        return pb.ListEpisodesResponse(episodes=page, next_page_token=token)

    async def GetCurve(self, request: pb.GetCurveRequest, _: object) -> pb.GetCurveResponse:
        run, size = self._registry.find(request.run), page_size(request.stretches)
        status = run.view.status
        curve = await self._registry.read(lambda store: store.episodes.curve(run.key, status, size))
        return pb.GetCurveResponse(stretches=curve)

    async def ResetGraph(self, request: pb.ResetGraphRequest, _: object) -> pb.ResetGraphResponse:
        run = self._registry.find(request.run)
        return pb.ResetGraphResponse(epoch=await run.submit(run.reset))

    def _add(self, ref: pb.RunRef, batch: run_pb2.Batch) -> asyncio.Future[int]:
        run = self._registry.find(ref)
        return run.submit(partial(run.add, batch=batch))

    def _describe(self, run: Run) -> run_pb2.Run:
        view, message = run.view, run_pb2.Run()
        message.CopyFrom(run.message)
        status = message.status
        status.CopyFrom(view.status)
        status.active_diffusions = len(self._scheduler.jobs_of(run))
        if damage := run.damage:
            status.findings.add(code="damaged", message=describe(damage))
        if damage & FATAL:
            return message
        status.findings.extend(
            diagnose(
                status,
                view.latest,
                exact=not message.settings.window,
                epoch_transitions=view.epoch_transitions,
                now=time.time(),
            )
        )
        return message
