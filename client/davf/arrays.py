"""NumPy arrays: their types, their groups, and their way to and from the contract's `Array`."""

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

from davf import limits
from davf.errors import InvalidInput
from davf.v1 import space_pb2

AnyArray: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
_Part = TypeVar("_Part", bound=Message)

EXACT = 2**53
"""From here up, a float no longer tells whole numbers apart."""

_DTYPES = {
    code: np.dtype(name.removeprefix("DTYPE_").lower()).newbyteorder("<")
    for name, code in space_pb2.Dtype.items()
    if code != space_pb2.DTYPE_UNSPECIFIED
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


def dtype_code(dtype: np.dtype[Any]) -> "space_pb2.Dtype.ValueType":
    """Return the contract's name for a NumPy type."""
    if dtype not in _CODES:
        raise InvalidInput(f"arrays of {dtype} are not supported; use integers or floats")
    return _CODES[dtype]


def dtype_of(code: "space_pb2.Dtype.ValueType", what: str) -> np.dtype[Any]:
    """Return the NumPy type that the contract's `code` names."""
    if code not in _DTYPES:
        raise InvalidInput(f"{what} needs a dtype, such as DTYPE_FLOAT32; got {code}")
    return _DTYPES[code]


def pack(
    array: AnyArray, into: space_pb2.Array | None = None, *, as_numbers: bool = False
) -> space_pb2.Array:
    """Encode an array in row-major order, as raw bytes unless `as_numbers`.

    Filling an empty field `into` saves the copy that its message's constructor would make.
    """
    message = space_pb2.Array() if into is None else into
    if as_numbers and array.dtype.kind == "f":
        message.floats.extend(array.ravel().tolist())
    elif as_numbers and (array.dtype != np.uint64 or array.max(initial=0) < 2**63):
        message.ints.extend(array.astype(np.int64).ravel().tolist())
    else:
        message.dtype, message.data = dtype_code(array.dtype), array.tobytes()
    return message


def narrowed(numbers: AnyArray) -> AnyArray:
    """Return whole numbers, however they were stored, in the smallest signed type that fits."""
    low, high = numbers.min(initial=0).item(), numbers.max(initial=0).item()
    if numbers.dtype.kind == "f":
        if not -EXACT < low <= high < EXACT or (numbers != np.rint(numbers)).any():
            return numbers
    elif high >= 2**63:
        return numbers.astype(np.float64)
    return numbers.astype(np.min_scalar_type(int(min(low, -1 - high, -1))), copy=False)


def unpack(message: space_pb2.Array, what: str = "the array") -> AnyArray:
    """Decode a flat array, which may be read-only. `what` names it in errors."""
    data = message.data
    if bool(data) + bool(message.floats) + bool(message.ints) > 1:
        raise InvalidInput(f"{what} fills more than one of data, floats and ints; use one")
    if message.floats:
        return np.fromiter(message.floats, np.float64, len(message.floats))
    if (not data and not message.dtype) or message.ints:
        return np.fromiter(message.ints, np.int64, len(message.ints))
    dtype = dtype_of(message.dtype, what)
    if len(data) % dtype.itemsize:
        raise InvalidInput(f"{what} has {len(data)} bytes, not a whole number of {dtype} elements")
    if dtype.kind == "b":
        return np.frombuffer(data, np.uint8).astype(bool)
    return np.frombuffer(data, dtype)


def in_parts(
    kind: type[_Part],
    columns: Mapping[str, AnyArray],
    *,
    as_numbers: bool = False,
    narrow: Container[str] = (),
) -> Iterator[_Part]:
    """Yield messages small enough to send, whose fields hold some whole rows of each column.

    The columns that `narrow` names are sent `narrowed`. Empty columns need no message.
    """
    size = sum(8 * c.size if as_numbers else c.nbytes for c in columns.values())
    count = -(-size // limits.PART_BYTES)
    for number in range(count):
        part = kind()
        for name, column in columns.items():
            rows = column[len(column) * number // count : len(column) * (number + 1) // count]
            rows = narrowed(rows) if name in narrow else rows
            pack(rows, getattr(part, name), as_numbers=as_numbers)
        yield part


def joined(parts: Iterable[Message], dtypes: Mapping[str, Any]) -> dict[str, AnyArray]:
    """Undo `in_parts`: return each named column, flat. A dtype of None keeps the one sent."""
    slices: dict[str, list[AnyArray]] = {name: [] for name in dtypes}
    for part in parts:
        for name in filter(part.HasField, dtypes):
            slices[name].append(unpack(getattr(part, name)))
    return {
        name: np.concatenate(slices[name] or [np.empty(0)], dtype=dtype, casting="unsafe")
        for name, dtype in dtypes.items()
    }


def grouped(keys: Ints, chosen: Bools) -> list[tuple[int, Ints]]:
    """Return each key that a chosen element has, with the indices of those that have it.

    >>> grouped(np.array([7, 5, 7, 6]), np.array([True, True, True, False]))
    [(5, array([1])), (7, array([0, 2]))]
    """
    indices = np.flatnonzero(chosen)
    indices = indices[np.argsort(keys[indices], kind="stable")]
    distinct, starts = np.unique(keys[indices], return_index=True)
    return list(zip(distinct.tolist(), np.split(indices, starts)[1:], strict=True))
