"""Calls to one server: lazy, safe across forks, with deadlines, raising davf's errors."""

import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc

from davf import limits
from davf.errors import DavfError, InvalidInput, from_status
from davf.transport.private import FOR_ONE_USER, ServerProcess
from davf.transport.timeouts import FOREVER
from davf.transport.token import own_token_file, read_token
from davf.v1.service_pb2_grpc import DavfServiceStub

_CHANNEL_OPTIONS = [
    ("grpc.keepalive_time_ms", limits.KEEPALIVE_MS),
    ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
    # A shared subchannel would hand a new channel an old one's back-off, or a parent's socket.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
]
_LOOPBACK = re.compile(r"(127(\.\d+){3}|localhost|0\.0\.0\.0|\[::1?\]):\d+")


class Connection:
    """The way to a server. With no address, it starts a private one on first use."""

    def __init__(
        self,
        address: str | None,
        token: str | None,
        ca_file: str | None,
        timeout: float,
        private: bool = False,
    ) -> None:
        self.timeout = timeout
        self.private = private or address is None
        """Whether the server ends with the program that started it."""
        self._address = address
        self._token = token
        self._metadata: list[tuple[str, str]] | None = None
        self._ca_file = ca_file
        self._server: ServerProcess | None = None
        self._closed = False
        # By process id: a forked child must neither use nor free its parent's.
        self._locks: dict[int, threading.Lock] = {}
        self._channels: dict[int, tuple[grpc.Channel, DavfServiceStub]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Connection, (self.address, self._token, self._ca_file, self.timeout, self.private)

    def at(self, address: str) -> "Connection":
        """Return a connection like this one, to a server that is running already."""
        return Connection(address, self._token, self._ca_file, self.timeout, self.private)

    @property
    def address(self) -> str:
        """The server's `host:port`. Asking starts the private server, if that is the one."""
        if self._address is None:
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                if self._address is None:
                    self._server = ServerProcess(*FOR_ONE_USER, "--temporary", token=self._token)
                    self._address = self._server.address
        return self._address

    def call(self, method: str, request: Any, timeout: float | None = None) -> Any:
        """Make a call that has one answer."""
        try:
            return self._invoke(method, request, timeout)
        except grpc.RpcError as error:
            raise self._translate(error, method, timeout) from None

    def stream(self, method: str, request: Any, timeout: float | None = None) -> Iterator[Any]:
        """Make a call that has a stream of answers."""
        call = self._invoke(method, request, timeout)
        try:
            yield from call
        except grpc.RpcError as error:
            raise self._translate(error, method, timeout) from None
        finally:
            call.cancel()

    def pages(self, method: str, request: Any, field: str, limit: int | None = None) -> list[Any]:
        """Gather `field` from page after page, until there are no more or `limit` is reached."""
        items: list[Any] = []
        while limit is None or len(items) < limit:
            request.page_size = min(limits.PAGE_ITEMS, limit - len(items) if limit else 2**31)
            page = self.call(method, request)
            items += getattr(page, field)
            request.page_token = page.next_page_token
            if not request.page_token:
                break
        return items

    def close(self) -> None:
        """Close the channel, and stop the private server if this process started it."""
        self._closed = True
        if opened := self._channels.pop(os.getpid(), None):
            opened[0].close()
        if self._server:
            self._server.stop()

    def _invoke(self, method: str, request: Any, timeout: float | None) -> Any:
        if self._closed:
            raise InvalidInput("the client is closed; use it inside its with block")
        _, stub = self._channels.get(os.getpid()) or self._open()
        timeout = min(self.timeout if timeout is None else timeout, FOREVER)
        return getattr(stub, method)(request, timeout=timeout, metadata=self._metadata)

    def _open(self) -> tuple[grpc.Channel, DavfServiceStub]:
        address, token = self.address, self._token
        local = _LOOPBACK.fullmatch(address)
        if local and not token and os.path.exists(own_token_file()):
            token = read_token(own_token_file())
        self._metadata = [("authorization", f"Bearer {token}")] if token else None
        # `http_proxy` is the way to the internet, and Docker sets it in every container.
        proxied = bool(os.environ.get("grpc_proxy")) and not local  # noqa: SIM112
        options = [*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(proxied))]
        if self._ca_file is None:
            channel = grpc.insecure_channel(address, options)
        else:
            try:
                roots = Path(self._ca_file).read_bytes()
            except OSError as error:
                raise InvalidInput(f"cannot read {self._ca_file}: {error.strerror}") from None
            channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(roots), options)
        return self._channels.setdefault(os.getpid(), (channel, DavfServiceStub(channel)))

    def _translate(self, error: grpc.RpcError, method: str, timeout: float | None) -> DavfError:
        code, message = error.code(), error.details() or ""
        if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
            # A new channel connects at once. This one would sit out its back-off, or go on
            # trusting a connection that died without a word.
            self._channels.pop(os.getpid(), None)
        if code is grpc.StatusCode.UNAVAILABLE:
            message = (
                f"cannot reach a davf server at {self._address}; start one with davf-server, "
                f"or check the address ({message})"
            )
        elif code is grpc.StatusCode.DEADLINE_EXCEEDED:
            seconds = self.timeout if timeout is None else timeout
            message = f"the server at {self._address} did not answer {method} in {seconds:.3g} s"
        return from_status(code.name, message)
