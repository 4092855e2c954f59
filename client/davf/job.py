"""A handle on a diffusion that may still be running."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import grpc

from davf.errors import DeadlineExceeded, from_status
from davf.records import Diffusion
from davf.table import Table
from davf.v1 import service_pb2 as pb
from davf.v1 import table_pb2

if TYPE_CHECKING:
    from davf.run import Run

JOB_SECONDS = 3600.0
WAIT_SECONDS = 0.25
"""How long one call waits, and so how often progress is reported."""

_ACTIVE = (table_pb2.DIFFUSION_STATE_WAITING, table_pb2.DIFFUSION_STATE_RUNNING)
_STATUS_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}


class Job:
    """A diffusion that was started. Requests with the same options may share one."""

    def __init__(self, run: "Run", message: table_pb2.Diffusion) -> None:
        self.id: str = message.id
        self._run = run
        self._message = message

    def status(self) -> Diffusion:
        """Fetch how the diffusion stands."""
        self._wait(0)
        return Diffusion.from_proto(self._message)

    def result(
        self, timeout: float = JOB_SECONDS, progress: Callable[[float], object] | None = None
    ) -> Table:
        """Block until the diffusion ends; return its table or raise its error."""
        deadline = time.monotonic() + timeout
        while self._message.state in _ACTIVE:
            self._wait(max(0, min(WAIT_SECONDS, deadline - time.monotonic())))
            if progress:
                progress(self._message.progress)
            if self._message.state in _ACTIVE and time.monotonic() >= deadline:
                raise DeadlineExceeded(
                    f"the diffusion of run {self._run.name!r} was {self._message.progress:.0%} "
                    "done when the timeout passed. It goes on; ask again to wait for it"
                )
        if self._message.state != table_pb2.DIFFUSION_STATE_DONE:
            raise from_status(_STATUS_NAMES[self._message.error_code], self._message.error)
        return self._run.table(self._message.table.version)

    def cancel(self) -> None:
        """Stop the diffusion, for everyone who waits for it."""
        request = pb.CancelDiffusionRequest(run=self._run.ref, id=self.id)
        self._message = self._run.client.connection.call("CancelDiffusion", request).diffusion

    def _wait(self, seconds: float) -> None:
        connection = self._run.client.connection
        request = pb.WaitDiffusionRequest(run=self._run.ref, id=self.id, wait=seconds)
        answer = connection.call("WaitDiffusion", request, connection.timeout + seconds)
        self._message = answer.diffusion
