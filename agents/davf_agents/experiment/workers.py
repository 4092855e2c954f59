"""The one place where work is handed to other processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import TypeVar

from davf import cluster
from davf.errors import WorkerLost

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def in_parallel(
    function: Callable[[Item], Answer], items: Sequence[Item], workers: int
) -> Generator[tuple[Item, Answer], None, None]:
    """Yield each item with its answer as they finish. Closing the generator ends the workers."""
    context = multiprocessing.get_context("spawn")
    lifeline, grip = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, context, _prepare_worker, (lifeline,))
    with pool, lifeline, grip:
        try:
            with _deaf_to_ctrl_c():
                futures = {pool.submit(function, item): item for item in items}
            for future in as_completed(futures):
                yield futures[future], future.result()
        except BrokenProcessPool:
            raise WorkerLost("an agent's process died; was it out of memory?") from None
        pool.shutdown()


def on_ray(
    address: str, function: Callable[[Item], Answer], items: Sequence[Item], workers: int
) -> Generator[tuple[Item, Answer], None, None]:
    """As `in_parallel`, but as tasks on a Ray cluster, `workers` at a time."""
    ray = cluster.join(address)
    remote = ray.remote(num_cpus=cluster.AGENT_CPUS, max_retries=0)(_call)

    def finish(item: Item) -> tuple[Item, Answer]:
        return item, cluster.despite_losses(lambda: ray.get(remote.remote(function, item)))

    waiters = ThreadPoolExecutor(workers)
    try:
        for future in as_completed([waiters.submit(finish, item) for item in items]):
            yield future.result()
    finally:
        waiters.shutdown(wait=False, cancel_futures=True)
        ray.shutdown()  # A driver's tasks end with it.


def _call(function: Callable[[Item], Answer], item: Item) -> Answer:
    return function(item)


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Processes started in this block never hear Ctrl-C, which is their parent's to handle."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _prepare_worker(lifeline: Connection) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # The processes already fill the cores.

    def exit_with_parent() -> None:
        lifeline.poll(None)  # Nothing is ever sent: this returns when the parent lets go or dies.
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
