"""Checks on a batch that the writer makes early and the server makes again."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from davf.arrays import Floats
from davf.errors import InvalidInput
from davf.layout import Layout
from davf.limits import LARGEST_REWARD, WINDOW_BYTES
from davf.thumbnails import Thumbnails
from davf.v1.run_pb2 import Piece


def check_rewards(rewards: Any, count: int) -> Floats:
    """Return `count` finite rewards as a flat array."""
    try:
        numbers = np.asarray(rewards).astype(np.float64, casting="same_kind", copy=False).ravel()
    except (TypeError, ValueError):
        raise InvalidInput(f"rewards must be numbers; got {reprlib.repr(rewards)}") from None
    if len(numbers) != count:
        raise InvalidInput(f"expected one reward for each of {count} steps; got {len(numbers)}")
    good = np.abs(numbers) <= LARGEST_REWARD
    if not good.all():
        step = int(good.argmin())
        place = f" of step {step}" if count > 1 else ""
        raise InvalidInput(
            f"the reward{place} is {numbers[step]}; "
            f"it must be a finite number no larger than {LARGEST_REWARD:g}"
        )
    return numbers


def check_counts(pieces: Sequence[Piece], observations: int, actions: int) -> int:
    """Return how many steps the pieces hold, if there are as many rows as they need."""
    steps = sum(piece.steps for piece in pieces)
    if (observations, actions) != (steps + len(pieces), steps):
        raise InvalidInput(
            f"{len(pieces)} pieces with {steps} steps in all need {steps + len(pieces)} "
            f"observations and {steps} actions; got {observations} and {actions}"
        )
    return steps


def longest_window(observations: Layout, nodes: str) -> int:
    """Return the most transitions that a run's window may hold."""
    kept = Thumbnails(observations).layout if nodes == "images" else observations
    return WINDOW_BYTES // (kept.low.nbytes + 16)
