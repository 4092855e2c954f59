"""Decodes a batch from the wire, refusing anything malformed."""

import math
import reprlib

import numpy as np

from davf.arrays import unpack
from davf.batch import check_counts, check_rewards
from davf.errors import InvalidInput, LimitExceeded
from davf.v1 import run_pb2 as pb
from davf_server.experience.steps import Steps
from davf_server.runs.spec import Spec

MAX_ID = 128
MAX_PIECES = 250_000
MAX_DECODED_BYTES = 256 << 20
_MAX_STEP = 2**53
_ENDINGS = frozenset(pb.Ending.values())


def check_header(batch: pb.Batch) -> None:
    """Refuse a batch that does not say whose it is and where it belongs."""
    if not (0 < len(batch.writer) <= MAX_ID and batch.writer.isprintable()):
        raise InvalidInput(
            f"a batch's writer is 1 to {MAX_ID} printable characters, such as a UUID; "
            f"got {reprlib.repr(batch.writer)}"
        )
    if not batch.sequence:
        raise InvalidInput("a batch's sequence counts from 1; got 0")


def decode(batch: pb.Batch, spec: Spec) -> Steps:
    """Return a batch's steps. The run has yet to number their `episodes` and find their `goals`."""
    if len(batch.pieces) > MAX_PIECES:
        raise LimitExceeded(f"the batch has {len(batch.pieces)} pieces; the limit is {MAX_PIECES}")
    pieces = list(batch.pieces)
    for number, piece in enumerate(pieces):
        if fault := _fault(piece):
            raise InvalidInput(f"piece {number} of the batch {fault}")
    numbers = unpack(batch.observations, "observations")
    if numbers.size * spec.observations.dtype.itemsize > MAX_DECODED_BYTES:
        raise LimitExceeded(f"the batch's observations take over {MAX_DECODED_BYTES} bytes")
    observations = spec.observations.from_flat(numbers)
    actions = spec.actions.from_wire(batch.actions)
    count = check_counts(pieces, len(observations), len(actions))
    return Steps(
        observations=observations,
        actions=spec.actions.index(actions).astype(np.int32)
        if spec.actions.action_count
        else actions,
        rewards=check_rewards(unpack(batch.rewards, "rewards"), count),
        goals=np.zeros(count, bool),
        lengths=np.array([piece.steps for piece in pieces], np.int64),
        episodes=np.zeros(len(pieces), np.int64),
        first_steps=np.array([piece.first_step for piece in pieces], np.int64),
        terminated=np.array([piece.ending == pb.ENDING_TERMINATED for piece in pieces], bool),
    )


def _fault(piece: pb.Piece) -> str | None:
    if len(piece.episode) > MAX_ID:
        return f"has an episode id of {len(piece.episode)} characters; the limit is {MAX_ID}"
    if piece.ending not in _ENDINGS:
        return f"has the unknown ending {piece.ending}"
    if piece.first_step > _MAX_STEP:
        return f"begins at step {piece.first_step}; the limit is {_MAX_STEP}"
    if not math.isfinite(piece.previous_reward):
        return f"has a previous_reward of {piece.previous_reward}; it must be a finite number"
    if not piece.steps and not (piece.first_step and piece.ending == pb.ENDING_TRUNCATED):
        return "has no steps, which is allowed only to truncate an open episode"
    return None
