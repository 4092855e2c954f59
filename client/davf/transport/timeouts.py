"""Timeouts as users give them, made into ones that gRPC and every platform's locks can take."""

from typing import Any

from davf.errors import InvalidInput

FOREVER = 4e6
"""Some 46 days. A far longer deadline overflows, and has passed at once."""


def seconds(value: Any, what: str) -> float:
    """Return a time to wait.

    >>> seconds(float("inf"), "timeout") == FOREVER
    True
    """
    try:
        if value >= 0:
            return float(min(value, FOREVER))
    except (TypeError, ValueError):
        pass
    raise InvalidInput(f"{what} must be a number of seconds, 0 or more; got {value!r}")
