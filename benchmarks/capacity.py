"""Find what one server sustains. Times are the server's wall time per request, when saturated."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from itertools import count

import grpc
import numpy as np
import psutil

import davf
from benchmarks import graphs
from benchmarks.ingest import FLOATS, MOVES
from benchmarks.timing import Benchmark, Row, Timing
from davf.arrays import pack
from davf.transport.private import ServerProcess
from davf.v1 import run_pb2, service_pb2
from davf.v1.service_pb2_grpc import DavfServiceStub

Request = Callable[[DavfServiceStub, int, int], Awaitable[object]]
"""Makes the nth request, counted from 1, of one of the callers."""

STEPS = 100
"""What a writer sends at a time when its agent takes 1,000 steps a second."""


def main() -> None:
    bench = Benchmark.from_command_line("capacity", __doc__)
    seconds = 0.5 if bench.quick else 5
    with (
        ServerProcess("--temporary", "--only=grpc") as server,
        davf.connect(server.address) as client,
    ):
        process = psutil.Process(server.process.pid)
        for callers in (1, 16, 256):
            runs = max(1, callers // 4)
            if bench.wants(case := f"batches of {STEPS} steps; writers: {callers}, runs: {runs}"):
                request = _writing(client, runs)
                bench.record(case, _saturate(server.address, process, request, callers, seconds))
        for callers in (1, 16):
            if bench.wants(case := f"`bellman` tables of 1,024 nodes; runs: {callers}"):
                request = _diffusing(client, callers)
                bench.record(case, _saturate(server.address, process, request, callers, seconds))
        if bench.wants(case := "creating a run"):
            runs, held = 100 if bench.quick else 5000, process.memory_info().rss
            start = time.perf_counter()
            for number in range(runs):
                client.create_run(f"idle {number}", FLOATS, MOVES)
            each = Timing.of([(time.perf_counter() - start) / runs])
            grown = (process.memory_info().rss - held) / runs
            bench.record(case, Row(each, note=f"{grown / 1024:.0f} KiB each, over {runs:,} runs"))
    print(bench.table())


def _writing(client: davf.Client, runs: int) -> Request:
    refs = [client.create_run(f"{runs}-{n}", FLOATS, MOVES).ref for n in range(runs)]
    columns = run_pb2.Batch(
        pieces=[run_pb2.Piece(steps=STEPS, ending=run_pb2.ENDING_TRUNCATED)],
        observations=pack(np.random.default_rng(0).random((STEPS + 1, 17), np.float32)),
        actions=pack(np.zeros(STEPS, np.uint8)),
        rewards=pack(np.zeros(STEPS)),
    )

    def write(stub: DavfServiceStub, caller: int, nth: int) -> Awaitable[object]:
        request = service_pb2.AddTransitionsRequest(run=refs[caller % runs], batch=columns)
        request.batch.writer, request.batch.sequence = str(caller), nth
        return stub.AddTransitions(request)

    return write


def _diffusing(client: davf.Client, runs: int) -> Request:
    graph = graphs.grid(graphs.open_cells(32))
    made = [graphs.create_run(client, f"grid {runs}-{n}", graph) for n in range(runs)]
    for job in [run.start_diffusion() for run in made]:
        job.result()

    def diffuse(stub: DavfServiceStub, caller: int, nth: int) -> Awaitable[object]:
        request = service_pb2.StartDiffusionRequest(
            run=made[caller].ref, options={"seed": str(nth)}, wait=60, with_table=True
        )
        return stub.StartDiffusion(request)

    return diffuse


def _saturate(
    address: str, server: psutil.Process, request: Request, callers: int, seconds: float
) -> Row:
    """Have every caller ask again as soon as it is answered."""
    waits: list[float] = []

    async def call(stub: DavfServiceStub, caller: int) -> None:
        for nth in count(1):
            if (asked := time.perf_counter()) > start + seconds:
                return
            await request(stub, caller, nth)
            waits.append(time.perf_counter() - asked)

    async def call_all() -> None:
        async with grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            await asyncio.gather(*(call(DavfServiceStub(channel), n) for n in range(callers)))

    used, start = sum(server.cpu_times()[:2]), time.perf_counter()
    asyncio.run(call_all())
    elapsed, used = time.perf_counter() - start, sum(server.cpu_times()[:2]) - used
    slow = 1000 * np.quantile(waits, 0.99)
    note = (
        f"{len(waits) / elapsed:,.0f} a second; 99% wait under {slow:.1f} ms; "
        f"the server's own process uses {used / elapsed:.0%} of a core"
    )
    return Row(Timing.of([elapsed / len(waits)]), note=note)


if __name__ == "__main__":
    main()
