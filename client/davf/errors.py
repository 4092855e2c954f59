"""Every error that davf raises, and the gRPC status code that each travels as."""

from typing import ClassVar


class DavfError(Exception):
    """The base of every davf error."""

    status: ClassVar[str] = "INTERNAL"


class InvalidInput(DavfError, ValueError):
    """An argument is wrong, whatever state the run is in."""

    status = "INVALID_ARGUMENT"


class NotFound(DavfError, LookupError):
    """There is no such run, diffusion or table."""

    status = "NOT_FOUND"


class AlreadyExists(DavfError):
    """A run has this name already."""

    status = "ALREADY_EXISTS"


class NotReady(DavfError):
    """The run's state does not allow this: it has no goal yet, for example."""

    status = "FAILED_PRECONDITION"


class NoRoute(NotReady):
    """The planner knows no way from an observation to a goal."""


class LimitExceeded(DavfError):
    """The request is past a stated limit, or the server is out of disk or memory."""

    status = "RESOURCE_EXHAUSTED"


class Unauthenticated(DavfError):
    """The token is missing or wrong."""

    status = "UNAUTHENTICATED"


class Unavailable(DavfError, ConnectionError):
    """The server cannot be reached or started. Trying again is safe."""

    status = "UNAVAILABLE"


class DeadlineExceeded(DavfError, TimeoutError):
    """The call's time ran out. The server may still finish the work."""

    status = "DEADLINE_EXCEEDED"


class Cancelled(DavfError):
    """The diffusion or the call was cancelled."""

    status = "CANCELLED"


class WorkerLost(DavfError):
    """The process that ran the diffusion died."""

    status = "ABORTED"


class DamagedData(DavfError):
    """A store or a table file cannot be read."""

    status = "DATA_LOSS"


def from_status(status: str, message: str) -> DavfError:
    """Return the error that a gRPC status code's name stands for."""
    kinds = {kind.status: kind for kind in DavfError.__subclasses__()}
    return kinds.get(status, DavfError)(message)
