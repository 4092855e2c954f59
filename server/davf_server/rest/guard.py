"""Decides who may read, before any route sees the request."""

import hmac
import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from davf_server.owner import STRANGER, Owner
from davf_server.rest.errors import failure

# These hold nothing about any run. A browser must load the pages before it can ask for a token.
_OPEN = re.compile(r"/(|healthz|readyz|docs|openapi\.json|static/.*)")

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Guard:
    """Asks for the token or, without one, for this user's request, addressed to this machine.

    A page elsewhere can point its own name at 127.0.0.1. Its requests then count as same-origin,
    and only their `Host` header gives them away.
    """

    def __init__(self, app: ASGIApp, token: str | None, host: str) -> None:
        self._app = app
        self._token = token
        self._owner = None if token else Owner()
        self._hosts = {"localhost", "127.0.0.1", "::1", host.lower().strip("[]")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self._refusal(scope) or self._app
        await answer(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if not self._token and re.sub(r":\d+$", "", host).strip("[]") not in self._hosts:
            message = f"the host {host[:100]!r} is refused; use localhost, or set a token"
            return failure(403, "PERMISSION_DENIED", message)
        if _OPEN.fullmatch(scope["path"]):
            return None
        origin = headers.get("origin")
        if origin is not None and origin.lower().partition("://")[2] != host:
            message = f"pages from another origin may not read this API; got {origin[:100]!r}"
            return failure(403, "PERMISSION_DENIED", message)
        if self._token and not _bears(headers.get("authorization", ""), self._token):
            message = 'the token is missing or wrong; send "Authorization: Bearer TOKEN"'
            return failure(401, "UNAUTHENTICATED", message, {"WWW-Authenticate": "Bearer"})
        caller = scope["client"]
        if self._owner and not (caller and self._owner.made(caller, scope["server"])):
            return failure(403, "PERMISSION_DENIED", STRANGER)
        return None


def _bears(authorization: str, token: str) -> bool:
    scheme, _, given = authorization.partition(" ")
    matches = hmac.compare_digest(given.strip().encode("latin-1"), token.encode())
    return matches and scheme.lower() == "bearer"
