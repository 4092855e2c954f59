"""Holds what was costly to make, for the calls that follow."""

from collections.abc import Iterator
from typing import Generic, TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Latest(Generic[_Key, _Value]):
    """The values that were used last: `most` of them in `room` bytes, and always one."""

    def __init__(self, most: int, room: int) -> None:
        self._most, self._room = most, room
        self._held: dict[_Key, tuple[_Value, int]] = {}
        """With their sizes. The one that has gone longest unused comes first."""

    def __iter__(self) -> Iterator[_Value]:
        return (value for value, _ in self._held.values())

    def get(self, key: _Key) -> _Value | None:
        """Return a value if it is held, and count that as a use."""
        if key not in self._held:
            return None
        self._held[key] = self._held.pop(key)
        return self._held[key][0]

    def put(self, key: _Key, value: _Value, size: int) -> None:
        """Hold a value, and let go of those that there is no room for."""
        held = self._held
        held[key] = value, size
        while len(held) > 1 and (
            len(held) > self._most or sum(size for _, size in held.values()) > self._room
        ):
            del held[next(iter(held))]
