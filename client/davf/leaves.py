"""The parts of a space that hold numbers, and a quick way from a member of it to bytes."""

import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from operator import le
from typing import Any

import numpy as np
from gymnasium import spaces

from davf.arrays import AnyArray
from davf.spaces import Space

Encoder = Callable[[Any], bytes | None]

_FEW = 48  # Plain Python checks so many numbers faster than NumPy does.


@dataclass(frozen=True)
class Leaf:
    """A space that holds numbers, and the keys that lead to it."""

    path: tuple[int | str, ...]
    shape: tuple[int, ...]
    low: AnyArray
    high: AnyArray

    @cached_property
    def holds(self) -> Callable[[AnyArray], bool]:
        """The cheapest test that proves rows of the leaf's type to be within its bounds.

        Rows that fail it may yet be, and need a closer look.
        """
        dtype, least, most = self.low.dtype, self.low.max(), self.high.min()
        if dtype.kind in "iu" and (least, most) == (np.iinfo(dtype).min, np.iinfo(dtype).max):
            return lambda _: True
        if dtype.kind == "f" and -least == most == np.finfo(dtype).max:
            return lambda rows: math.isfinite(np.vdot(rows, rows))
        lows, highs = self.low[:_FEW].tolist(), self.high[:_FEW].tolist()

        def holds(rows: AnyArray) -> bool:
            if rows.size > _FEW:
                return bool(least <= rows.min() and rows.max() <= most)
            numbers = rows.ravel().tolist()
            return all(map(le, cycle(lows), numbers)) and all(map(le, numbers, cycle(highs)))

        return holds


def leaves_of(space: Space, path: tuple[int | str, ...] = ()) -> Iterator[Leaf]:
    """Yield a space's leaves, in the order of a row."""
    match space:
        case spaces.Tuple():
            for index, child in enumerate(space.spaces):
                yield from leaves_of(child, (*path, index))
        case spaces.Dict():
            for key, child in space.items():
                yield from leaves_of(child, (*path, key))
        case spaces.Discrete():
            low = np.array([space.start], np.int64)
            yield Leaf(path, (), low, low + (space.n - 1))
        case spaces.MultiDiscrete():
            low = space.start.ravel()
            yield Leaf(path, space.shape, low, low + (space.nvec.ravel() - 1))
        case spaces.MultiBinary():
            low = np.zeros(math.prod(space.shape), np.int8)
            yield Leaf(path, space.shape, low, low + 1)
        case spaces.Box():
            # Finite bounds let one comparison refuse NaN and infinity too.
            low, high = (np.nan_to_num(bound.ravel()) for bound in (space.low, space.high))
            yield Leaf(path, space.shape, low, high)


def quick_encoder(space: Space, leaves: Iterator[Leaf], dtype: np.dtype[Any]) -> Encoder:
    """Return a function from a member to the bytes of its row, of `dtype`.

    It takes only members that are just as Gymnasium would sample them. For anything else it
    gives None, and a slower check must convert it or say what is wrong.
    """
    if isinstance(space, spaces.Dict | spaces.Tuple):
        kind = dict if isinstance(space, spaces.Dict) else tuple
        children = space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        parts = [(key, quick_encoder(child, leaves, dtype)) for key, child in children]

        def encode_parts(member: Any) -> bytes | None:
            if not (isinstance(member, kind) and len(member) == len(parts)):
                return None
            try:
                return b"".join([encode(member[key]) for key, encode in parts])  # type: ignore[index,misc]
            except (KeyError, TypeError):  # A part is missing, or gave None.
                return None

        return encode_parts

    leaf = next(leaves)
    if isinstance(space, spaces.Discrete):
        low, high, pack = leaf.low.item(), leaf.high.item(), struct.Struct(dtype.char).pack

        def encode_number(member: Any) -> bytes | None:
            fits = type(member) in (int, np.int64) and low <= member <= high
            return pack(member) if fits else None

        return encode_number

    shape, own, is_inside = leaf.shape, leaf.low.dtype, leaf.holds
    widens = own != dtype

    def encode_array(member: Any) -> bytes | None:
        fits = type(member) is np.ndarray and member.shape == shape and member.dtype == own
        if not (fits and is_inside(member)):
            return None
        data: bytes = (member.astype(dtype) if widens else member).tobytes()
        return data

    return encode_array
