"""How the inner loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

from davf.arrays import AnyArray

Indices: TypeAlias = NDArray[np.uint32]
"""Unsigned, so that compiled code skips its check for negative indices."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile a function on its first call, and keep the machine code on disk."""
    jit = numba.njit(cache=True, error_model="numpy", fastmath={"contract"})
    return cast(_Function, jit(function))


def uniform(array: AnyArray, dtype: DTypeLike) -> AnyArray:
    """Return a read-only, contiguous view, since each other kind of array is compiled anew."""
    view = np.require(array, dtype, ("C", "A")).view()
    view.setflags(write=False)
    return view
