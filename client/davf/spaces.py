"""Gymnasium spaces to and from the contract's `Space`."""

import math
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from davf import limits
from davf.arrays import AnyArray, dtype_code, dtype_of, pack, unpack
from davf.errors import InvalidInput, LimitExceeded
from davf.v1 import space_pb2 as pb

Space: TypeAlias = spaces.Space[Any]

_INT64_MAX = 2**63 - 1
_MAX_AXES = 16


def space_to_proto(space: Space) -> pb.Space:
    """Describe a space. Equal spaces whose keys are in the same order give equal messages."""
    match space:
        case spaces.Discrete():
            return pb.Space(discrete=pb.Discrete(n=int(space.n), start=int(space.start)))
        case spaces.MultiDiscrete():
            counts, starts = space.nvec.ravel().tolist(), space.start.ravel().tolist()
            return pb.Space(
                multi_discrete=pb.MultiDiscrete(
                    counts=counts, starts=starts if any(starts) else [], shape=space.shape
                )
            )
        case spaces.MultiBinary():
            return pb.Space(multi_binary=pb.MultiBinary(shape=space.shape))
        case spaces.Box():
            low, high = _pack_bound(space.low), _pack_bound(space.high)
            dtype = dtype_code(space.low.dtype)
            return pb.Space(box=pb.Box(shape=space.shape, dtype=dtype, low=low, high=high))
        case spaces.Tuple():
            return pb.Space(tuple=pb.Tuple(spaces=map(space_to_proto, space.spaces)))
        case spaces.Dict() if all(isinstance(key, str) for key in space.spaces):
            entries = (pb.Dict.Entry(key=k, space=space_to_proto(s)) for k, s in space.items())
            return pb.Space(dict=pb.Dict(entries=entries))
    raise InvalidInput(
        f"cannot build a graph over {space!r}; use Discrete, MultiDiscrete, MultiBinary, Box, "
        "or a Tuple or a Dict (with text keys) of them. A wrapper's observe= can pick such a part"
    )


def space_from_proto(message: pb.Space, what: str = "the space") -> Space:
    """Rebuild a space, refusing one past the limits before anything is allocated for it."""
    parts, elements = _measure(message, what, depth=0)
    if parts > limits.SPACE_PARTS:
        raise LimitExceeded(f"{what} has {parts} parts; the limit is {limits.SPACE_PARTS}")
    if elements > limits.ROW_BYTES:
        raise LimitExceeded(
            f"a member of {what} has {elements} elements; the limit is {limits.ROW_BYTES} bytes. "
            "Send an embedding of it"
        )
    return _build(message, what)


def _pack_bound(bound: AnyArray) -> pb.Array:
    flat = bound.ravel()
    return pack(flat[:1] if (flat == flat[:1]).all() else flat)


def _measure(message: pb.Space, what: str, depth: int) -> tuple[int, int]:
    """Count a space's parts and the elements of one member."""
    if depth > limits.SPACE_DEPTH:
        raise LimitExceeded(f"{what} nests more than {limits.SPACE_DEPTH} deep")
    shape = [*message.box.shape, *message.multi_binary.shape, *message.multi_discrete.shape]
    if len(shape) > _MAX_AXES:
        raise LimitExceeded(f"{what} has {len(shape)} axes; the limit is {_MAX_AXES}")
    children = [*message.tuple.spaces, *(entry.space for entry in message.dict.entries)]
    if not children:
        if 0 in shape or message.WhichOneof("kind") in (None, "tuple", "dict"):
            raise InvalidInput(f"{what} is missing, or has a part with no elements")
        return 1, max(math.prod(shape), len(message.multi_discrete.counts))
    if len(children) > limits.SPACE_PARTS:
        return len(children), 0
    sizes = [_measure(child, what, depth + 1) for child in children]
    return 1 + sum(parts for parts, _ in sizes), sum(elements for _, elements in sizes)


def _build(message: pb.Space, what: str) -> Space:
    match message.WhichOneof("kind"):
        case "discrete":
            _check_ranges([message.discrete.n], [message.discrete.start], what)
            return spaces.Discrete(message.discrete.n, start=message.discrete.start)
        case "multi_discrete":
            return _build_multi_discrete(message.multi_discrete, what)
        case "multi_binary":
            shape = list(message.multi_binary.shape) or [1]
            return spaces.MultiBinary(shape if len(shape) > 1 else shape[0])
        case "box":
            return _build_box(message.box, what)
        case "tuple":
            return spaces.Tuple([_build(child, what) for child in message.tuple.spaces])
        case _:
            entries = [(entry.key, _build(entry.space, what)) for entry in message.dict.entries]
            if len(dict(entries)) < len(entries):
                raise InvalidInput(f"{what} repeats a key: {[key for key, _ in entries]}")
            return spaces.Dict(entries)  # Given as pairs, the keys keep their order.


def _check_ranges(counts: list[int], starts: list[int], what: str) -> None:
    for count, start in zip(counts, starts, strict=True):
        if count < 1 or start + count > _INT64_MAX:
            raise InvalidInput(
                f"{what} needs at least one value, all below 2**63 - 1; got {count} from {start}"
            )


def _build_multi_discrete(message: pb.MultiDiscrete, what: str) -> Space:
    counts = list(message.counts)
    starts = list(message.starts) or [0] * len(counts)
    shape = tuple(message.shape) or (len(counts),)
    if not counts or not len(counts) == len(starts) == math.prod(shape):
        raise InvalidInput(
            f"{what} of shape {shape} has {len(counts)} counts and {len(starts)} starts; "
            "give one of each for every element"
        )
    _check_ranges(counts, starts, what)
    return spaces.MultiDiscrete(np.reshape(counts, shape), start=np.reshape(starts, shape))


def _build_box(message: pb.Box, what: str) -> Space:
    dtype, shape = dtype_of(message.dtype, what), tuple(message.shape)
    if dtype.kind == "f":
        widest: tuple[float, float] = (-np.inf, np.inf)
    else:
        widest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    bounds = []
    for packed, default in zip((message.low, message.high), widest, strict=True):
        given = unpack(packed, f"a bound of {what}")
        if given.size not in (0, 1, math.prod(shape)):
            raise InvalidInput(f"{what} of shape {shape} has {given.size} bounds; give 1 or all")
        with np.errstate(invalid="ignore", over="ignore"):
            bound = given.astype(dtype) if given.size else np.array([default], dtype)
        if np.isnan(given).any() or (dtype.kind != "f" and given.size and (bound != given).any()):
            raise InvalidInput(f"{what} has a bound that is not a {dtype}: {given}")
        bounds.append(np.broadcast_to(bound, math.prod(shape)).reshape(shape).copy())
    low, high = bounds
    if (low > high).any() or np.isposinf(low).any() or np.isneginf(high).any():
        raise InvalidInput(f"{what} holds nothing between its bounds {low} and {high}")
    return spaces.Box(low, high, shape, dtype.type)
