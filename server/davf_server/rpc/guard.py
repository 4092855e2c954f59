"""What every call passes through: a check of the caller going in, and errors coming out."""

import hmac
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import Any, NoReturn
from urllib.parse import unquote

import grpc
import structlog
from google.protobuf.message import DecodeError

from davf.errors import DavfError, InvalidInput, LimitExceeded, Unauthenticated
from davf.v1 import service_pb2
from davf_server.owner import STRANGER, Owner
from davf_server.rpc.field_count import check_field_count

_OPEN_SERVICE = "/grpc.health.v1.Health/"
_MAX_MESSAGE = 2000  # It travels in a header, which clients limit to a few kilobytes.
_KINDS = "unary_unary", "unary_stream", "stream_unary", "stream_stream"
_Context = grpc.aio.ServicerContext[Any, Any]

log = structlog.get_logger()


class Guard(grpc.aio.ServerInterceptor):
    """Requires the bearer token or else the server's own user, and gives errors status codes."""

    def __init__(self, token: str | None, host: str) -> None:
        self.port = 0
        """Where the server listens, once it does."""
        self._host = host
        self._expected = f"Bearer {token}".encode() if token else None
        self._owner = None if token else Owner()
        self._handlers: dict[str, Any] = {}

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        """Return the handler for a call."""
        method = handler_call_details.method
        if method.startswith(_OPEN_SERVICE):
            return await continuation(handler_call_details)
        if not self._admits(handler_call_details):
            return grpc.stream_stream_rpc_method_handler(_turn_away)
        if method not in self._handlers:
            handler = await continuation(handler_call_details)
            if handler is None:
                return None
            if method.startswith("/davf."):
                handler = _translating(handler, method.rpartition("/")[2])
            # Only a handler is told who calls.
            self._handlers[method] = _after(self._check_user, handler) if self._owner else handler
        return self._handlers[method]

    def _admits(self, details: grpc.HandlerCallDetails) -> bool:
        if self._expected is None:
            return True
        offered = dict(details.invocation_metadata or ()).get("authorization", "")
        return hmac.compare_digest(str(offered).encode(errors="replace"), self._expected)

    async def _check_user(self, context: _Context) -> None:
        assert self._owner is not None
        peer = re.fullmatch(r"ipv([46]):\[?(.*?)\]?:(\d+)", unquote(context.peer()))
        if peer:
            localhost = "127.0.0.1" if peer[1] == "4" else "::1"
            host = localhost if self._host == "localhost" else self._host
            if self._owner.made((peer[2], int(peer[3])), (host, self.port)):
                return
        await context.abort(grpc.StatusCode[Unauthenticated.status], STRANGER)


def _after(check: Callable[[_Context], Awaitable[None]], handler: Any) -> Any:
    """Return a handler that first makes a check."""
    kind = next(kind for kind in _KINDS if getattr(handler, kind))
    behaviour = getattr(handler, kind)

    async def answer(request: Any, context: _Context) -> Any:
        await check(context)
        return await behaviour(request, context)

    async def answer_many(request: Any, context: _Context) -> AsyncIterator[Any]:
        await check(context)
        async with aclosing(behaviour(request, context)) as responses:
            async for response in responses:
                yield response

    return handler._replace(**{kind: answer_many if handler.response_streaming else answer})


async def _turn_away(_: object, context: _Context) -> NoReturn:
    error = Unauthenticated(
        "this server needs its bearer token: pass token=, or set DAVF_TOKEN or DAVF_TOKEN_FILE"
    )
    await context.abort(grpc.StatusCode[error.status], str(error))


def _translating(handler: Any, method: str) -> Any:
    """Wrap a handler. It also parses requests, since gRPC calls a malformed one UNKNOWN."""
    behaviour = handler.unary_unary or handler.unary_stream or handler.stream_stream
    kind = service_pb2.DESCRIPTOR.message_types_by_name[f"{method}Request"]

    def parse(data: bytes) -> Any:
        try:
            check_field_count(data, kind)
            return handler.request_deserializer(data)
        except (DecodeError, IndexError):
            raise InvalidInput(f"the request is not a well-formed {method}Request") from None

    async def answer(data: bytes, context: _Context) -> Any:
        request = None
        try:
            request = parse(data)
            return await behaviour(request, context)
        except Exception as error:
            await _abort(context, error, method, request)

    async def answer_many(data: Any, context: _Context) -> AsyncIterator[Any]:
        request = None

        async def parse_each() -> AsyncIterator[Any]:
            nonlocal request  # The latest names the run in the log.
            async for each in data:
                yield (request := parse(each))

        try:
            given = parse_each() if handler.request_streaming else (request := parse(data))
            async for response in behaviour(given, context):
                yield response
        except Exception as error:
            await _abort(context, error, method, request)

    encode = handler.response_serializer
    if handler.unary_unary:
        return grpc.unary_unary_rpc_method_handler(answer, None, encode)
    if handler.request_streaming:
        return grpc.stream_stream_rpc_method_handler(answer_many, None, encode)
    return grpc.unary_stream_rpc_method_handler(answer_many, None, encode)


async def _abort(context: _Context, error: Exception, method: str, request: Any) -> NoReturn:
    run = getattr(getattr(request, "run", request), "name", "")[:128]
    if isinstance(error, MemoryError):
        error = LimitExceeded("the server is out of memory; nothing was changed")
    if not isinstance(error, DavfError):
        log.error("call crashed", method=method, run=run, exc_info=error)
        error = DavfError(f"the server failed unexpectedly: {error!r}")
    message = str(error).encode()[:_MAX_MESSAGE].decode(errors="ignore")
    log.debug("call refused", method=method, run=run, status=error.status, cause=message)
    await context.abort(grpc.StatusCode[error.status], message)
