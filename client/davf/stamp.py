"""Keeps Numba from running a function's stale machine code."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


def stamped(function: _Function) -> _Function:
    """Add a digest of all the source in a function's folder to the name that it is cached under.

    Numba checks only the function's own file, not those of the functions that it calls.
    """
    function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename).parent)
    return function


@cache
def _digest(folder: Path) -> str:
    source = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(source).hexdigest()[:12]
