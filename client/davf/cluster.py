"""What the server and the agents share when their work runs on a Ray cluster."""

import socket
from collections.abc import Callable
from logging import ERROR
from typing import Any, TypeVar

from davf.errors import Unavailable, WorkerLost

_Result = TypeVar("_Result")

# Agents wait for diffusions, so they must never hold every CPU: each leaves room for one.
AGENT_CPUS, DIFFUSION_CPUS = 0.9, 0.1

_ATTEMPTS = 4
_CONNECT_SECONDS = 5


def join(address: str) -> Any:
    """Connect this process, which must be on one of the cluster's nodes, and return `ray`."""
    try:
        import ray
    except ModuleNotFoundError:
        raise Unavailable(
            '--ray-address needs the ray extra: pip install ".[ray]" in a clone of davf'
        ) from None
    try:
        if address != "auto":  # Ray itself would go on trying for minutes.
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(address, log_to_driver=False, logging_level=ERROR, ignore_reinit_error=True)
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        raise Unavailable(
            f"cannot join a Ray cluster at {address} ({error}); give the head's HOST:PORT or "
            "auto, on a machine where `ray start` has run"
        ) from None
    return ray


def despite_losses(attempt: Callable[[], _Result]) -> _Result:
    """Call `attempt`, which waits for a Ray task, again if the task's node or process dies."""
    from ray import exceptions

    losses = (
        exceptions.LocalRayletDiedError,
        exceptions.NodeDiedError,
        exceptions.ObjectLostError,
        exceptions.OutOfMemoryError,
        exceptions.WorkerCrashedError,
    )
    for _ in range(_ATTEMPTS):
        try:
            return attempt()
        except losses as error:
            cause = type(error).__name__
        except exceptions.RayTaskError as error:
            raise error.cause from error
    raise WorkerLost(f"a Ray task was lost {_ATTEMPTS} times running ({cause}); check its nodes")
