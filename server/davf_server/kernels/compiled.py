"""How the inner loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core.caching import FunctionCache
from numba.core.runtime._nrt_python import c_helpers  # type: ignore[import-not-found]
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from davf.arrays import AnyArray
from davf.stamp import cached

Indices: TypeAlias = NDArray[np.uint32]
"""Unsigned, so that compiled code skips its check for negative indices."""

Index: TypeAlias = int | np.integer[Any]
"""An integer in a kernel, where even `range` may give an unsigned one."""

AHEAD = 64
"""How many turns of a loop a `prefetch` comes before its use."""

# All that cached code needs of the set-up that `kernel` skips.
for name, address in c_helpers.items():
    binding.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function, **options: Any) -> _Function:
    """Compile a function on its first call, and keep the machine code on disk."""
    usual: dict[str, Any] = {
        "error_model": "numpy",
        "fastmath": {"contract"},
        "no_cfunc_wrapper": True,
        "nogil": True,  # A server may be answering calls meanwhile.
    }
    compiled = cached(numba.njit(**usual | options))(function)
    # Before it reads its cache, Numba sets up its whole compiler, for 0.2 s and 25 MiB.
    if isinstance(cache := getattr(compiled, "_cache", None), FunctionCache):
        cache.load_overload = cache._load_overload  # type: ignore[method-assign]
    return compiled


def inlined(function: _Function) -> _Function:
    """Compile a kernel that becomes part of each kernel that calls it."""
    return kernel(function, forceinline=True)


def uniform(array: AnyArray, dtype: DTypeLike) -> AnyArray:
    """Return a read-only, contiguous view, since each other kind of array is compiled anew."""
    view = np.require(array, dtype, ("C", "A")).view()
    view.setflags(write=False)
    return view


def _prefetch(_: object, array: Any, index: Any) -> tuple[Any, Any]:
    def emit(context: Any, builder: Any, signature: Any, arguments: list[Any]) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], index, numba.intp)
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        address = builder.bitcast(builder.gep(data, [offset]), pointer)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(hint, [address, *map(word, (0, 3, 1))])  # Read, keep close, data.

    return numba.void(array, index), emit


prefetch = cast(Callable[[AnyArray, Any], None], intrinsic(_prefetch))
"""In a kernel, start loading an element of a flattened array into the cache. Any index is safe."""
