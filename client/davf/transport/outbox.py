"""Delivers a writer's batches: in order, once each, through outages."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from davf.errors import Cancelled, DavfError, DeadlineExceeded, Unavailable
from davf.transport.connection import Connection
from davf.v1 import service_pb2 as pb

LINGER_SECONDS = 0.1
"""How long steps may sit unsent. Waiting makes batches large, and each costs a disk sync."""
_RETRY_SECONDS = 0.2
_STREAMED_BATCHES = 64
_OUTAGES = (Unavailable, DeadlineExceeded, Cancelled)


class Outbox:
    """A queue of batches and the thread that empties it. A batch leaves only once it is durable.

    The thread runs only while there is something to send, and is not a daemon, so a program
    that forgets to flush still delivers its last steps.
    """

    def __init__(
        self,
        connection: Connection,
        run: pb.RunRef,
        writer: str,
        collect: Callable[[], None],
        linger: float | None,
    ) -> None:
        """`collect` is called before each delivery, to `put` whatever the writer has buffered.

        With no `linger` there is no thread, and only `drain` delivers.
        """
        self.refusal: DavfError | None = None
        """Why the server turned down the batch at the head of the queue."""
        self._awake = False
        """Whether the thread is running, and will collect again."""
        self._connection = connection
        self._run = run
        self._writer = writer
        self._collect = collect
        self._sequence = 0
        self._queue: deque[tuple[pb.StreamTransitionsRequest, int]] = deque()
        self._put_bytes = self._sent_bytes = 0
        self._sending = threading.Lock()
        self._waking = threading.Lock()
        self._urgent = threading.Event()
        self._wanted = False
        self._linger = linger
        self._abandoned = linger is None

    @property
    def unsent_bytes(self) -> int:
        """About how much the queue holds."""
        return self._put_bytes - self._sent_bytes

    def put(self, request: pb.StreamTransitionsRequest, size: int) -> None:
        """Number a batch of about `size` bytes and queue it. One thread at a time may call."""
        self._sequence += 1
        request.run.CopyFrom(self._run)
        request.batch.writer, request.batch.sequence = self._writer, self._sequence
        self._put_bytes += size
        self._queue.append((request, size))

    def wake(self, urgent: bool = False) -> None:
        """Have the thread deliver soon, or with `urgent` at once."""
        with self._waking:
            self._wanted = True
            if not self._awake and not self._abandoned:
                # Python 3.12 starts no thread as a program ends. Closing then delivers instead.
                with suppress(RuntimeError):
                    threading.Thread(target=self._work, name="davf-writer", daemon=False).start()
                    self._awake = True
        if urgent:
            self._urgent.set()

    def drain(self, timeout: float) -> None:
        """Deliver everything on the caller's thread, waiting out an outage for `timeout`."""
        self._collect()
        deadline = time.monotonic() + timeout
        outage: DavfError = DeadlineExceeded(f"the server did not answer in {timeout:.3g} s")
        while self._queue:
            left = deadline - time.monotonic()
            if left <= 0 or not self._sending.acquire(timeout=left):
                raise type(outage)(f"{outage}. Unsent steps are kept for the next flush")
            try:
                self._send(min(left, self._connection.timeout))
                continue
            except _OUTAGES as error:
                outage = error
            finally:
                self._sending.release()
            time.sleep(min(_RETRY_SECONDS, left))

    def abandon(self) -> None:
        """Stop the thread, whatever is left."""
        self._abandoned = True
        self._urgent.set()

    def _work(self) -> None:
        while not self._abandoned:
            self._wait_for_more()
            with self._waking:
                self._wanted = False
            self._collect()
            try:
                while self._queue and not self._abandoned:
                    with self._sending:
                        self._send(self._connection.timeout)
            except DavfError:
                if not threading.main_thread().is_alive():
                    break  # The program is ending: do not hold it up.
                time.sleep(_RETRY_SECONDS)
            with self._waking:
                if not self._wanted and not self._queue:
                    self._awake = False
                    return

    def _wait_for_more(self) -> None:
        """Linger, but not for so long that a program which has ended seems to hang."""
        left = self._linger or 0.0
        while not self._urgent.wait(min(left, 1.0)):
            if (left := left - 1.0) <= 0 or not threading.main_thread().is_alive():
                break
        self._urgent.clear()

    def _send(self, timeout: float) -> None:
        """Send the head of the queue: a backlog as a stream, so that the server can overlap it."""
        count = min(len(self._queue), _STREAMED_BATCHES)
        requests = [self._queue[index][0] for index in range(count)]
        try:
            # A stream needs a thread, and none can start once the program is ending.
            if count > 1 and threading.main_thread().is_alive():
                for _ in self._connection.stream("StreamTransitions", iter(requests), timeout):
                    self._acknowledge()
            elif count:
                # The two calls' requests have the same fields, so a large batch need not be copied.
                self._connection.call("AddTransitions", requests[0], timeout)
                self._acknowledge()
        except DavfError as error:
            self.refusal = None if isinstance(error, _OUTAGES) else error
            raise

    def _acknowledge(self) -> None:
        self._sent_bytes += self._queue.popleft()[1]
        self.refusal = None
