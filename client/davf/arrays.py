"""NumPy arrays to and from the contract's `Array`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from davf import limits
from davf.errors import InvalidInput
from davf.v1 import space_pb2

AnyArray: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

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


def in_parts(columns: Mapping[str, AnyArray]) -> Iterator[dict[str, space_pb2.Array]]:
    """Cut arrays into at least one set of slices, each small enough for a message."""
    count = sum(column.nbytes for column in columns.values()) // limits.PART_BYTES + 1
    for slices in zip(*(np.array_split(c.ravel(), count) for c in columns.values()), strict=True):
        yield dict(zip(columns, map(pack, slices), strict=True))


def joined(parts: Sequence[Any], name: str) -> AnyArray:
    """Return the flat array that messages hold slices of, in their field `name`."""
    return np.concatenate([unpack(getattr(part, name)) for part in parts])
