"""Keeps the machine code of Numba's functions on disk, and never runs stale code."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def cached(jit: Callable[[Any], Any]) -> Callable[[_Function], _Function]:
    """Return a decorator such as `njit()`, which caches under a digest of the function's folder.

    Numba checks only the function's own file, not those of the functions that it calls.
    """

    def decorate(function: _Function) -> _Function:
        function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename).parent)
        compiled = jit(function)
        if compiled is not function:  # As it is under NUMBA_DISABLE_JIT.
            with suppress(RuntimeError):  # No folder can be written, so each process compiles.
                compiled.enable_caching()
        return cast(_Function, compiled)

    return decorate


@cache
def _digest(folder: Path) -> str:
    source = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(source).hexdigest()[:12]
