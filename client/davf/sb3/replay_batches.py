"""From the arrays that a replay buffer deals in to members of the task's spaces."""

from typing import Any

import numpy as np
from gymnasium import spaces

from davf.spaces import Space
from davf.wrappers.feed import Observe
from davf.wrappers.values import fitted


def members(space: Space, batch: Any) -> Any:
    """Return a copy of a batch, in the shapes and types of its space."""
    if isinstance(space, spaces.Dict):
        return {key: members(part, batch[key]) for key, part in space.items()}
    return np.array(batch, space.dtype).reshape(-1, *space.shape or ())


def pick(batch: Any, index: Any) -> Any:
    """Index an array, or each array of a dict."""
    if isinstance(batch, dict):
        return {key: part[index] for key, part in batch.items()}
    return batch[index]


def each(batch: Any) -> list[Any]:
    """Return the members of a batch."""
    if isinstance(batch, dict):
        return [dict(zip(batch, parts, strict=True)) for parts in zip(*batch.values(), strict=True)]
    return list(batch)


def unscaled(space: Space, actions: Any) -> Any:
    """Return actions as the task got them. A buffer gets those of a `Box` scaled to [-1, 1]."""
    if isinstance(space, spaces.Box):
        actions = space.low + (members(space, actions) + 1) / 2 * (space.high - space.low)
    return members(space, actions)


def as_recorded(space: Space, batch: Any, observe: Observe | None = None) -> Any:
    """Return observations as a run of this space records them: observed, and within bounds."""
    if observe:
        return [fitted(space, observe(observation)) for observation in each(batch)]
    if isinstance(space, spaces.Dict):
        return {key: as_recorded(part, batch[key]) for key, part in space.items()}
    return np.clip(batch, space.low, space.high) if isinstance(space, spaces.Box) else batch
