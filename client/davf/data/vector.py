"""Makes sense of arrays that have an axis for environments, as a replay buffer's do."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from davf.data.columns import Columns
from davf.errors import InvalidInput

RING = ("pos", "full")
"""Where Stable-Baselines3's buffer would write next, and whether it has gone round."""


def count_environments(columns: Columns, arrays: Mapping[int, Any], sample: int) -> int:
    """Return the length of the arrays' axis for environments, or 0 if they have none."""
    roles = {role: arrays[positions[0]] for role, positions in columns.roles.items()}
    shapes = {array.shape[:2] for array in arrays.values()}
    if len(shapes) > 1 or len(shape := shapes.pop()) < 2:
        return 0
    if columns.is_replay_buffer:
        return int(shape[1])
    if shape[1] < 2:
        return 0
    if "next_obs" not in roles:
        raise InvalidInput(
            f"its arrays begin with the axes {shape}, and with no next observations either could "
            "be time. Save the next observations too, or a row for each transition"
        )
    seen, entered = roles["obs"][: sample + 1], roles["next_obs"][: sample + 1]
    if seen.shape == entered.shape and len(seen) > 1:
        down, across = seen[1:] == entered[:-1], seen[:, 1:] == entered[:, :-1]
        if np.mean(across) > np.mean(down):
            raise InvalidInput(
                f"time runs along the second of its arrays' axes {shape}. Save them as steps by "
                "environments, with array.swapaxes(0, 1)"
            )
    return int(shape[1])


def filled_steps(
    columns: Columns, arrays: Mapping[int, Any], ring: Sequence[Any], step: int
) -> list[range]:
    """Return the steps that a replay buffer has filled, from the oldest to the latest."""
    total = next(iter(arrays.values())).shape[0]
    if not ring:
        return [range(_before_zeros(arrays, total, step))]
    position, full = map(np.ravel, ring)
    if position.size != 1 or full.size != 1 or position[0] not in range(total + 1):
        raise InvalidInput(f"pos must be one step from 0 to {total}, and full one flag")
    latest = int(position[0])
    # With no array for them, the latest next observation has overwritten the oldest observation.
    oldest = latest + ("next_obs" not in columns.roles)
    return [range(oldest, total), range(latest)] if full[0] else [range(latest)]


def _before_zeros(arrays: Mapping[int, Any], total: int, step: int) -> int:
    """Count the steps up to the last one that holds anything. A buffer begins as zeros."""
    for stop in range(total, 0, -step):
        start = max(0, stop - step)
        used = [np.nonzero(array[start:stop])[0] for array in arrays.values()]
        if len(steps := np.concatenate(used)):
            return start + int(steps.max()) + 1
    return 0
