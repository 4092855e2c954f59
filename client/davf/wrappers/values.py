"""The values that environments and learners really hand over, as a run needs them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from davf.errors import InvalidInput
from davf.spaces import Space


def number(value: Any, what: str) -> float:
    """Return a number, which may have come as an array of one element."""
    if type(value) is float:
        return value
    if isinstance(value, int | float | np.floating):
        return float(value)
    if (array := np.asarray(value)).size != 1 or array.dtype.kind not in "biuf":
        raise InvalidInput(f"{what} must be one number; got {value!r:.200}")
    return float(array.item())


def success_in(info: Mapping[str, Any]) -> bool | None:
    """Return what a step's info says of success, if it says anything."""
    said = info.get("is_success", info.get("success"))
    is_one = said is not None and (isinstance(said, int | np.generic) or np.size(said) == 1)
    return bool(said) if is_one else None


def fitted(space: Space, value: Any) -> Any:
    """Return a value in its space's shape and within its bounds, if that is all that it lacks."""
    if isinstance(space, spaces.Dict) and isinstance(value, Mapping) and set(value) == set(space):
        return {key: fitted(part, value[key]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple) and isinstance(value, tuple) and len(value) == len(space):
        return tuple(map(fitted, space.spaces, value))
    array = np.asarray(value)
    if space.shape is None or array.size != np.prod(space.shape) or array.dtype.kind not in "biuf":
        return value
    array = array.reshape(space.shape)
    return np.clip(array, space.low, space.high) if isinstance(space, spaces.Box) else array


def unbounded(space: Space) -> Space:
    """Drop the bounds on floats, which environments and policies commonly overstep."""
    match space:
        case spaces.Box() if space.low.dtype.kind == "f":
            return spaces.Box(-np.inf, np.inf, space.shape, space.low.dtype.type)
        case spaces.Tuple():
            return spaces.Tuple(map(unbounded, space.spaces))
        case spaces.Dict():
            return spaces.Dict([(key, unbounded(part)) for key, part in space.items()])
    return space


def space_of(seen: Any) -> Space:
    """Return the widest space that holds what an `observe` function gave."""
    if isinstance(seen, Mapping):
        return spaces.Dict([(key, space_of(part)) for key, part in seen.items()])
    if isinstance(seen, tuple):
        return spaces.Tuple(map(space_of, seen))
    array = np.asarray(seen)
    match array.dtype.kind:
        case "f":
            return spaces.Box(-np.inf, np.inf, array.shape, array.dtype.type)
        case "i" | "u":
            limits = np.iinfo(array.dtype)
            return spaces.Box(limits.min, limits.max, array.shape, array.dtype.type)
        case "b":
            return spaces.Box(0, 1, array.shape, np.uint8)
    raise InvalidInput(
        f"observe must return numbers, or tuples or dicts of them; got {seen!r:.200}"
    )
