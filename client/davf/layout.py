"""Members of a space as rows of numbers, checked on the way."""

import reprlib
from collections.abc import Mapping
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces

from davf import limits
from davf.arrays import AnyArray, Ints, unpack
from davf.errors import InvalidInput, LimitExceeded
from davf.leaves import Encoder, Leaf, leaves_of, quick_encoder
from davf.spaces import Space, space_from_proto, space_to_proto
from davf.v1 import space_pb2


class Layout:
    """Turns members of a space into rows of one width and type, and refuses anything else.

    >>> layout = Layout.of(spaces.Tuple([spaces.Discrete(3, start=1), spaces.MultiBinary(2)]))
    >>> layout.rows([(1, [0, 1]), (3, [1, 1])]).tolist()
    [[1, 0, 1], [3, 1, 1]]
    """

    def __init__(self, message: space_pb2.Space, what: str = "observation") -> None:
        self.what = what
        self.space = space_from_proto(message, f"the {what} space")
        self.message = space_to_proto(self.space)
        self.leaves = list(leaves_of(self.space))
        self.low: AnyArray = np.concatenate([leaf.low for leaf in self.leaves])
        self.high: AnyArray = np.concatenate([leaf.high for leaf in self.leaves])
        self._cuts = [0, *accumulate(len(leaf.low) for leaf in self.leaves)]
        self.dtype: np.dtype[Any] = self.low.dtype
        self.width: int = len(self.low)
        self.whole: bool = all(leaf.low.dtype.kind != "f" for leaf in self.leaves)
        """Whether every element is a whole number."""
        if self.whole and self.dtype.kind == "f":
            raise InvalidInput(f"the {what} space mixes uint64 with signed integers; use int64")
        if self.low.nbytes > limits.ROW_BYTES:
            raise LimitExceeded(
                f"one {what} takes {self.low.nbytes} bytes; the limit is {limits.ROW_BYTES}. "
                "Send an embedding of it"
            )

    @classmethod
    def of(cls, space: Space, what: str = "observation") -> "Layout":
        """Return the layout of a Gymnasium space."""
        return cls(space_to_proto(space), what)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.message.SerializeToString(), self.what)

    def matches(self, other: "Layout") -> bool:
        """Whether the spaces are equal, whatever order their Dicts' keys are in."""
        return bool(_sorted(self.message) == _sorted(other.message))

    @cached_property
    def size(self) -> int | None:
        """How many members the space has, or None if `index` cannot number them."""
        if not self.whole:
            return None
        size = 1
        for low, high in zip(self.low.tolist(), self.high.tolist(), strict=True):
            size *= high - low + 1
            if size >= 2**63:
                return None
        return size

    @cached_property
    def wire_dtype(self) -> np.dtype[Any]:
        """The narrowest type that holds every member."""
        low, high = self.low.min().item(), self.high.max().item()
        for name in ("uint8", "int8", "int16", "int32") if self.whole else ():
            narrow = np.iinfo(name)
            if narrow.min <= low and high <= narrow.max and narrow.bits < 8 * self.dtype.itemsize:
                return np.dtype(name)
        return self.dtype

    @property
    def action_count(self) -> int:
        """The columns of a table's action values, or 0 if the actions cannot be listed."""
        return self.size if self.size and self.size <= limits.LISTED_ACTIONS else 0

    def index(self, rows: AnyArray) -> Ints:
        """Number rows from 0 to `size - 1`, the last element changing fastest."""
        offsets = rows.astype(np.int64, copy=False) - self.low.astype(np.int64)
        index: Ints = offsets[:, 0] if self.width == 1 else offsets @ self._strides
        return index

    def from_index(self, index: Ints) -> AnyArray:
        """Undo `index`."""
        offsets = np.asarray(index)[:, None] // self._strides % self._counts
        rows: AnyArray = (offsets + self.low.astype(np.int64)).astype(self.dtype)
        return rows

    def member(self, row: AnyArray) -> Any:
        """Return the member of the space that a row stands for."""
        if isinstance(self.space, spaces.Box):  # Agents ask at every step.
            return row.astype(self.dtype).reshape(self.space.shape)
        return int(row[0]) if isinstance(self.space, spaces.Discrete) else self.members(row)

    def members(self, rows: AnyArray) -> Any:
        """Return the members that rows stand for, batched as a vector environment would."""
        parts = iter(zip(self.leaves, self.split(rows), strict=True))

        def build(space: Space) -> Any:
            if isinstance(space, spaces.Tuple):
                return tuple(map(build, space.spaces))
            if isinstance(space, spaces.Dict):
                return {key: build(child) for key, child in space.items()}
            leaf, numbers = next(parts)
            array = numbers.astype(leaf.low.dtype).reshape((*rows.shape[:-1], *leaf.shape))
            return int(array) if isinstance(space, spaces.Discrete) and not array.ndim else array

        return build(self.space)

    def split(self, rows: AnyArray) -> list[AnyArray]:
        """Return each leaf's columns."""
        return [rows[..., start:stop] for start, stop in pairwise(self._cuts)]

    def rows(self, members: Any, *, bounded: bool = True) -> AnyArray:
        """Return a row for each of a sequence of members."""
        rows, single = self.rows_of(members, bounded=bounded)
        if single:
            raise InvalidInput(f"expected a sequence of {self.what}s; got one: {_show(members)}")
        return rows

    def row(self, member: Any) -> AnyArray:
        """Return the row of one member, quickly. Floats need only be finite."""
        data = self._encode_quickly(member)
        return np.frombuffer(data, self.dtype) if data else self._one(member, bounded=False)[0]

    def rows_of(self, members: Any, *, bounded: bool = True) -> tuple[AnyArray, bool]:
        """Return the rows of one member or of several, and whether there was just one.

        Several members of a Tuple or a Dict come as a list, or as a vector environment gives
        them: one tuple or dict of arrays. Unless `bounded`, floats need only be finite.
        """
        columns = self._columns(members, self.space, listed=False)
        arrays = [self._numbers(column) for column in columns]
        single = arrays[0].shape == self.leaves[0].shape
        count = 1 if single or not arrays[0].ndim else len(arrays[0])
        blocks = []
        for leaf, array in zip(self.leaves, arrays, strict=True):
            expected = leaf.shape if single else (count, *leaf.shape)
            if array.shape != expected and (count or array.size):
                raise InvalidInput(
                    f"{self._name(leaf)} must have shape {leaf.shape}; got an array of shape "
                    f"{array.shape}: {_show(array.tolist())}"
                )
            blocks.append(self._cast(array.reshape(count, len(leaf.low)), leaf, bounded))
        return self._join(blocks), single

    def batch(self, members: Any, count: int, *, bounded: bool = True) -> AnyArray:
        """Return the rows of `count` members that a vector environment has batched, quickly."""
        blocks = []
        for leaf in self.leaves:
            array = reduce(getitem, leaf.path, members)
            fits = type(array) is np.ndarray and array.dtype == leaf.low.dtype
            if not (fits and array.shape == (count, *leaf.shape) and leaf.holds(array)):
                break
            blocks.append(array.reshape(count, -1))
        else:
            return self._join(blocks)
        if len(rows := self.rows(members, bounded=bounded)) != count:
            raise InvalidInput(f"expected {count} {self.what}s; got {len(rows)}")
        return rows

    def from_flat(self, numbers: AnyArray, *, bounded: bool = True) -> AnyArray:
        """Check and cast numbers that are laid out as rows already."""
        if numbers.size % self.width:
            raise InvalidInput(
                f"{self.what}s have {self.width} elements each; got {numbers.size} numbers"
            )
        blocks = zip(self.split(numbers.reshape(-1, self.width)), self.leaves, strict=True)
        return self._join([self._cast(block, leaf, bounded) for block, leaf in blocks])

    def from_wire(self, message: space_pb2.Array, *, bounded: bool = True) -> AnyArray:
        """Decode, check and cast the rows of an `Array`."""
        return self.from_flat(unpack(message, f"{self.what}s"), bounded=bounded)

    def encode(self, member: Any) -> bytes:
        """Return the bytes of one member's row, quickly enough for every step."""
        return self._encode_quickly(member) or self._one(member, bounded=True).tobytes()

    @cached_property
    def _encode_quickly(self) -> Encoder:
        return quick_encoder(self.space, iter(self.leaves), self.dtype)

    def _one(self, member: Any, bounded: bool) -> AnyArray:
        if isinstance(member, list | np.ndarray) and isinstance(self.space, spaces.Tuple):
            member = tuple(member)
        rows, single = self.rows_of(member, bounded=bounded)
        if not single:
            raise InvalidInput(
                f"expected one {self.what} of {self.space}; got a sequence of {len(rows)}: "
                f"{_show(member)}"
            )
        return rows

    @cached_property
    def _counts(self) -> Ints:
        return self.high.astype(np.int64) - self.low.astype(np.int64) + 1

    @cached_property
    def _strides(self) -> Ints:
        return np.append(np.cumprod(self._counts[:0:-1])[::-1], 1)

    def _columns(self, value: Any, space: Space, listed: bool) -> list[Any]:
        """Split members into what each leaf holds. `listed` says that `value` lists members."""
        if not isinstance(space, spaces.Tuple | spaces.Dict):
            return [value]
        named = isinstance(space, spaces.Dict)
        children: dict[Any, Space] = dict(
            space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        )
        listed = listed or (space is self.space and isinstance(value, list | np.ndarray))
        for member in value if listed else [value]:
            if named:
                fits = isinstance(member, Mapping) and member.keys() == children.keys()
            else:
                fits = isinstance(member, tuple | list | np.ndarray) and len(member) == len(space)
            if not fits:
                raise InvalidInput(
                    f"{self.what} {_show(member)} does not have the parts of {space}"
                )
        return [
            column
            for key, child in children.items()
            for column in self._columns(
                [member[key] for member in value] if listed else value[key], child, listed
            )
        ]

    def _numbers(self, value: Any) -> AnyArray:
        try:
            array = np.asarray(value)
        except (TypeError, ValueError):
            raise InvalidInput(f"{self.what}s differ in shape: {_show(value)}") from None
        if array.dtype.kind not in "biuf":
            raise InvalidInput(f"{self.what}s must be numbers of {self.space}; got {_show(value)}")
        return array

    def _cast(self, block: AnyArray, leaf: Leaf, bounded: bool) -> AnyArray:
        dtype, cast = leaf.low.dtype, block
        if block.dtype != dtype:
            with np.errstate(invalid="ignore", over="ignore"):
                cast = block.astype(dtype)
        exact = cast is block or dtype.kind == "f" or bool((cast == block).all())
        if not cast.size or (exact and leaf.holds(cast)):
            return cast
        if dtype.kind == "f" and not bounded:
            good = np.isfinite(cast)
        else:
            good = (leaf.low <= cast) & (cast <= leaf.high) & (exact or cast == block)
        if good.all():
            return cast
        row, column = np.argwhere(~good)[0]
        value, low, high = block[row, column], leaf.low[column], leaf.high[column]
        place = f" at element {column}" if len(leaf.low) > 1 else ""
        place += f" of row {row}" if len(block) > 1 else ""
        if not np.isfinite(value):
            fault = "it must be a finite number"
        elif dtype.kind != "f" and value != np.floor(value):
            fault = "it must be a whole number"
        else:
            fault = f"that is outside the space, which runs from {low} to {high}"
        raise InvalidInput(f"{self._name(leaf)} has {value}{place}; {fault}")

    def _join(self, blocks: list[AnyArray]) -> AnyArray:
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1, dtype=self.dtype)

    def _name(self, leaf: Leaf) -> str:
        return self.what + "".join(f"[{key!r}]" for key in leaf.path)


def _restore(message: bytes, what: str) -> Layout:
    return Layout(space_pb2.Space.FromString(message), what)


def _sorted(message: space_pb2.Space) -> Any:
    if message.HasField("dict"):
        return {entry.key: _sorted(entry.space) for entry in message.dict.entries}
    return [*map(_sorted, message.tuple.spaces)] or message


def _show(value: Any) -> str:
    return reprlib.repr(value)
