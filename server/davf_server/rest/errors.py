"""The one shape of every error, and the HTTP status that each davf error takes."""

import reprlib
from collections.abc import Mapping

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from davf import errors

_STATUSES = {
    errors.InvalidInput.status: 400,
    errors.NotFound.status: 404,
    errors.NotReady.status: 409,
    errors.Unavailable.status: 503,
    errors.DeadlineExceeded.status: 503,
    errors.Cancelled.status: 503,
}


class Fault(BaseModel):
    code: str = Field(description="A gRPC status code's name, such as `NOT_FOUND`.")
    message: str = Field(description="What was wrong and what to do.")


class Failure(BaseModel):
    """The body of every error."""

    error: Fault


def failure(
    status: int, code: str, message: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    """Return an error response."""
    body = Failure(error=Fault(code=code, message=message))
    return JSONResponse(body.model_dump(), status, headers)


async def explain(request: Request, error: Exception) -> JSONResponse:
    """Answer a request that raised `error`."""
    match error:
        case errors.Unauthenticated():
            # Not 401: the caller's token was accepted, and asking for another would not help.
            message = "the gRPC server refused the sidecar's token; start both with the same one"
            return failure(502, error.status, message)
        case errors.DavfError():
            status = _STATUSES.get(error.status, 502)
            headers = {"Retry-After": "1"} if status == 503 else None
            return failure(status, error.status, str(error), headers)
        case RequestValidationError():
            return failure(400, errors.InvalidInput.status, _describe(error))
        case HTTPException(status_code=405):
            message = f"this API only reads; use GET, not {request.method}"
            return failure(405, "UNIMPLEMENTED", message, {"Allow": "GET, HEAD"})
        case HTTPException():
            message = f"there is nothing at {reprlib.repr(request.scope['path'])}; see /docs"
            return failure(error.status_code, errors.NotFound.status, message)
    return failure(500, errors.DavfError.status, "the sidecar failed; its log has the cause")


HANDLED = (errors.DavfError, RequestValidationError, HTTPException, Exception)
"""FastAPI looks for a handler of each of these separately."""


def _describe(error: RequestValidationError) -> str:
    first = error.errors()[0]
    name, problem = first["loc"][-1], first["msg"]
    if first["type"] == "extra_forbidden":
        return f"there is no parameter {reprlib.repr(name)} here; see /docs"
    return f"{name}: {problem[0].lower()}{problem[1:]}; got {reprlib.repr(first['input'])}"
