"""Decides when diffusions run, and which requests share one."""

import asyncio
import time
import uuid
from dataclasses import dataclass, field
from functools import partial

import grpc
import structlog

from davf import limits
from davf.diffusion import Options
from davf.errors import Cancelled, DavfError, LimitExceeded
from davf.graph import Graph
from davf.options import encode_options
from davf.routes import Routes
from davf.v1 import table_pb2 as pb
from davf_server.abstraction.nodes import Abstraction
from davf_server.abstraction.regions import Survey
from davf_server.experience.epochs import Snapshot
from davf_server.jobs.pool import Pool
from davf_server.jobs.request import Request
from davf_server.jobs.task import AtlasTask, Outcome, RoutesTask, Task
from davf_server.objective.named import Names
from davf_server.objective.problem import Memo
from davf_server.readout.ways import Atlas
from davf_server.runs.keeper import Keeper
from davf_server.runs.run import Run
from davf_server.store.damage import named_table

_REMEMBERED_SERIES = 256
_REMEMBERED_BYTES = 1 << 30

log = structlog.get_logger()


@dataclass(eq=False)
class Job:
    """One diffusion, from the request to its end."""

    run: Run
    message: pb.Diffusion
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    revision: int | None = None
    """Of the run at its snapshot. None while that is still to be taken."""
    small_table: bytes | None = None
    """Its table, if that can travel with the answer."""
    work: asyncio.Task[tuple[Outcome, dict[int, int]]] | None = None
    reason: DavfError | None = None
    """Why it was cancelled."""

    def cancel(self, reason: DavfError) -> None:
        """Stop the work. A table that is already being stored is not held back."""
        self.reason = reason
        if self.work:
            self.work.cancel()


@dataclass(eq=False)
class _Series:
    """The diffusions of one run with one set of options."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    newest: Job | None = None
    active: int = 0
    memo: Memo = field(default_factory=dict)
    seconds: float = 0.0
    """How long a worker took to make its last table."""


@dataclass(eq=False)
class _Attempt:
    """A job's time with the workers. If it has to give way, it starts afresh."""

    job: Job
    request: Request
    memo: Memo
    snapshot: Snapshot | None = None
    started: float = 0.0
    """When its turn came."""
    began: float = 0.0
    """When its worker first reported."""

    async def prepare(self) -> Task:
        """Take the snapshot."""
        job, options = self.job, self.request.options
        job.message.state, self.started = pb.DIFFUSION_STATE_RUNNING, time.perf_counter()
        job.revision = job.run.revision
        self.snapshot = await _snapshot(job.run, options)
        job.revision = self.snapshot.revision
        return Task(job.run.spec, options, self.request.names, self.snapshot, self.memo)

    def report(self, share: float | None) -> None:
        """Note the share that is done or, given None, that the job is waiting again."""
        job = self.job
        job.message.progress, self.began = share or 0.0, self.began or time.perf_counter()
        if share is None:
            job.message.state, job.revision = pb.DIFFUSION_STATE_WAITING, None
            self.snapshot, self.started, self.began = None, 0.0, 0.0


class Scheduler:
    """For each run and set of options: at most one job running, and one waiting."""

    def __init__(self, keeper: Keeper, pool: Pool, max_jobs: int) -> None:
        self.active: dict[str, Job] = {}
        self._keeper = keeper
        self._pool = pool
        self._max_jobs = max_jobs
        self._series: dict[tuple[str, str], _Series] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, run: Run, request: Request) -> Job:
        """Return a job whose table will include all that the run has committed."""
        key = run.id, request.series
        series = self._series[key] = self._series.pop(key, _Series())  # Now the newest.
        if series.newest and _serves(series.newest):
            return series.newest
        if len(self.active) >= self._max_jobs:
            raise LimitExceeded(
                f"the server has {len(self.active)} diffusions running or waiting, which is its "
                "limit; ask again when some have ended"
            )
        message = pb.Diffusion(
            id=uuid.uuid4().hex,
            series=request.series,
            options=encode_options(request.options.changed()),
            state=pb.DIFFUSION_STATE_WAITING,
            created_at=time.time(),
        )
        job = series.newest = self.active[message.id] = Job(run, message)
        series.active += 1
        task = asyncio.create_task(self._see_through(job, request, series))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return job

    def jobs_of(self, run: Run) -> list[Job]:
        """Return a run's jobs that have not ended, oldest first."""
        return [job for job in self.active.values() if job.run is run]

    def drop(self, run: Run, reason: DavfError) -> None:
        """Cancel a run's jobs, and forget what they left."""
        for job in self.jobs_of(run):
            job.cancel(reason)
        self._series = {key: series for key, series in self._series.items() if key[0] != run.id}

    async def graph(self, run: Run, options: Options) -> Graph:
        """Return the graph that a diffusion would see."""
        if not run.spec.window:
            content = (await _snapshot(run, options)).content
            assert isinstance(content, Graph)
            return content
        snapshot: Snapshot | None = None

        async def prepare() -> Task:
            nonlocal snapshot
            snapshot = await _snapshot(run, options)
            return Task(run.spec, options, Names(), snapshot, {})

        nodes: Abstraction = await self._pool.run("abstract", prepare, _size(run))
        assert snapshot
        run.keep_landmarks(options.landmarks, snapshot, nodes.counted)
        return nodes.graph

    async def routes(self, run: Run) -> Routes:
        """Return the routes of all that a run has committed."""

        async def prepare() -> RoutesTask:
            return RoutesTask(run.spec, *await run.submit(run.trail))

        made: tuple[Routes, Survey | None] = await self._pool.run("routes", prepare, _size(run))
        routes, survey = made
        run.keep_survey(survey)
        return routes

    async def atlas(self, run: Run) -> Atlas:
        """Return what a planner needs of all that a run has committed."""

        async def prepare() -> AtlasTask:
            return AtlasTask(run.spec, await run.submit(run.moves))

        atlas: Atlas = await self._pool.run("atlas", prepare, _size(run))
        return atlas

    async def close(self, reason: DavfError) -> None:
        """Cancel every job."""
        for job in self.active.values():
            job.cancel(reason)
        await asyncio.gather(*self._tasks)

    async def _see_through(self, job: Job, request: Request, series: _Series) -> None:
        """Run a job and store how it ended. Only its work is ever cancelled, never this."""
        # The keeper's thread fills in a copy, since the event loop may be sending the original.
        ending = pb.Diffusion()
        try:
            job.work = asyncio.create_task(self._work(job, request, series))
            if job.reason:
                job.work.cancel()
            outcome, goals = await job.work
            ending.CopyFrom(job.message)
            ending.state, ending.progress = pb.DIFFUSION_STATE_DONE, 1.0
            ending.losses.extend(outcome.losses)
            header, rows = outcome.header, outcome.parts
            store = partial(
                job.run.record_table, diffusion=ending, header=header, rows=rows, goals=goals
            )
            await job.run.submit(store)
            ending.table_kept = True
            if header.ByteSize() + sum(map(len, rows)) <= limits.PART_BYTES:
                job.small_table = b"".join([header.SerializeToString(), *rows])
            log.debug("diffusion done", run=job.run.name, id=ending.id, seconds=ending.duration)
        except (Exception, asyncio.CancelledError) as error:
            ending = await self._fail(job, error)
        job.message, job.work = ending, None
        del self.active[ending.id]
        series.active -= 1
        job.ended.set()
        self._forget_old_series()

    async def _work(
        self, job: Job, request: Request, series: _Series
    ) -> tuple[Outcome, dict[int, int]]:
        run, message = job.run, job.message
        async with series.turn:
            attempt = _Attempt(job, request, series.memo)
            try:
                outcome: Outcome = await self._pool.run(
                    "diffuse", attempt.prepare, _size(run), attempt.report, series.seconds
                )
            finally:
                message.duration = attempt.started and time.perf_counter() - attempt.started
            series.memo, series.seconds = outcome.memo, time.perf_counter() - attempt.began
        snapshot = attempt.snapshot
        assert snapshot
        run.keep_landmarks(request.options.landmarks, snapshot, outcome.counted)
        info = outcome.header.info
        info.run, info.run_id, info.series = run.name, run.id, request.series
        info.transitions, info.created_at = snapshot.transitions, time.time()
        info.options.update(message.options)
        # Only a table that was made from the run's own goals uses them up.
        uses_goals = info.signal == "reward" and request.names.sinks is None
        return outcome, snapshot.goals if uses_goals else {}

    async def _fail(self, job: Job, error: BaseException) -> pb.Diffusion:
        if isinstance(error, asyncio.CancelledError) and job.reason:
            error = job.reason
        if not isinstance(error, DavfError):
            log.error("diffusion crashed", run=job.run.name, exc_info=error)
            error = DavfError(f"the diffusion failed unexpectedly: {error!r}")
        job.reason = error.with_traceback(None)  # Its frames hold the snapshot.
        ending = pb.Diffusion()
        ending.CopyFrom(job.message)
        cancelled = isinstance(error, Cancelled)
        ending.state = pb.DIFFUSION_STATE_CANCELLED if cancelled else pb.DIFFUSION_STATE_FAILED
        ending.error, ending.error_code = str(error), grpc.StatusCode[error.status].value[0]
        log.info("diffusion failed", run=job.run.name, id=ending.id, cause=ending.error)
        try:
            await self._keeper.submit(partial(job.run.record_failure, diffusion=ending), job.run)
        except Exception as lost:  # Those who wait for it still hear the first cause.
            log.debug("failure not stored", run=job.run.name, cause=str(lost))
        return ending

    def _forget_old_series(self) -> None:
        """Bound the memory that memos take. A forgotten series just starts cold."""
        weight, most = 0, min(_REMEMBERED_BYTES, self._keeper.memory.budget // 4)
        for rank, (key, series) in enumerate(reversed(list(self._series.items()))):
            weight += sum(array.nbytes for array in series.memo.values())
            weight += len(series.newest.small_table or b"") if series.newest else 0
            if not series.active and rank and (rank >= _REMEMBERED_SERIES or weight > most):
                del self._series[key]


async def _snapshot(run: Run, options: Options) -> Snapshot:
    return await run.submit(partial(run.snapshot, options=options))


def _size(run: Run) -> int:
    return run.view.status.transitions


def _serves(job: Job) -> bool:
    """Whether a job's table will be, or is, that of its run as it stands."""
    run = job.run
    if job.reason or (job.revision is not None and job.revision < run.revision):
        return False
    version = job.message.table.version
    kept = any(table.version == version for table in run.tables or ())
    return not job.ended.is_set() or (kept and named_table(version) not in run.damage)
