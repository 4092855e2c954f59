"""Records an agent's transitions."""

import os
import threading
import uuid
from array import array
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakSet

import numpy as np

from davf import limits
from davf.arrays import AnyArray, narrowed, pack
from davf.batch import check_counts, check_rewards
from davf.errors import DavfError, InvalidInput, LimitExceeded
from davf.limits import LARGEST_REWARD
from davf.transport.outbox import LINGER_SECONDS, Outbox
from davf.transport.timeouts import seconds
from davf.v1 import service_pb2
from davf.v1.run_pb2 import ENDING_TERMINATED, ENDING_TRUNCATED, ENDING_UNSPECIFIED, Ending, Piece

if TYPE_CHECKING:
    from davf.run import Run

_PIECE_BYTES = 32
_PLAIN_NUMBERS = {float, int, np.float64}
_PARTING_SECONDS = 3.0
"""How long a block that is already raising an error tries to flush."""


@dataclass(slots=True)
class _Position:
    """How far an episode has come."""

    episode: str
    observation: bytes
    batched_steps: int = 0
    batched_reward: float = 0.0
    buffered_steps: int = 0
    succeeding: bool = False


class Writer:
    """Buffers one environment's transitions while a thread sends them.

    A call that raises has recorded nothing. Recording waits for the network only when 64 MiB
    are unsent. A forked or unpickled writer starts afresh, with a new id and an empty buffer.
    """

    def __init__(
        self,
        run: "Run",
        id: str | None = None,
        timeout: float = 60.0,
        linger: float | None = LINGER_SECONDS,
    ) -> None:
        self.run = run
        self.timeout = seconds(timeout, "timeout")
        self._linger = None if linger is None else seconds(linger, "linger")
        self._encode_observation = run.observations.encode
        self._encode_action = run.actions.encode
        layouts = run.observations, run.actions
        step_bytes = sum(layout.width * layout.wire_dtype.itemsize for layout in layouts) + 8
        self._batch_steps = max(1, limits.PART_BYTES // step_bytes)
        self._closed = self._reports = False
        self._begin(id)
        run.client.writers.add(self)
        _WRITERS.add(self)

    def _begin(self, id: str | None = None) -> None:
        self.id = id or uuid.uuid4().hex
        self._lock = threading.Lock()
        self._outbox = Outbox(
            self.run.client.connection, self.run.ref, self.id, self._collect, self._linger
        )
        self._episodes = 0
        self._position: _Position | None = None
        self._empty()

    def __reduce__(self) -> tuple[Any, ...]:
        return Writer, (self.run, None, self.timeout, self._linger)

    @property
    def has_room(self) -> bool:
        """Whether recording can go on without waiting for the network."""
        return self._outbox.has_room

    def reset(self, observation: Any) -> None:
        """Begin an episode. One that is still open counts as truncated."""
        row = self._encode_observation(observation)
        self._admit()
        with self._lock:
            self._truncate()
            self._position = _Position(self._name_episode(), row)

    def step(
        self,
        action: Any,
        reward: Any,
        next_observation: Any,
        terminated: bool,
        truncated: bool,
        success: bool | None = None,
    ) -> None:
        """Record one step of the open episode. `success` is the task's word, if it gives one."""
        position = self._position
        if position is None:
            self._admit()
            raise InvalidInput("no episode is open; call reset(observation) before step")
        row = self._encode_observation(next_observation)
        action_row = self._encode_action(action)
        if type(reward) is np.float32:
            reward = float(reward)
        if not (type(reward) in _PLAIN_NUMBERS and -LARGEST_REWARD <= reward <= LARGEST_REWARD):
            reward = check_rewards(reward, 1)[0]
        ending = (
            ENDING_TERMINATED
            if terminated
            else ENDING_TRUNCATED
            if truncated
            else ENDING_UNSPECIFIED
        )
        if not self._rewards:  # Once a batch is often enough.
            self._admit()
        with self._lock:
            if not position.buffered_steps:
                self._observations += position.observation
                self._outbox.wake()
            self._observations += row
            self._actions += action_row
            self._rewards.append(reward)
            position.observation = row
            position.buffered_steps += 1
            achieved = False
            if success is not None:
                achieved = bool(success) and not position.succeeding
                self._reports, position.succeeding = True, bool(success)
            if ending or achieved:
                self._cut_piece(ending, achieved)
            if len(self._rewards) >= self._batch_steps:
                self._seal()
                self._outbox.wake(urgent=True)

    def add_episode(
        self, observations: Any, actions: Any, rewards: Any, terminated: bool = True
    ) -> None:
        """Record a whole episode of T steps, with its T + 1 observations.

        `terminated=False` says that it was cut short. An open episode is left open.
        """
        rows, action_rows = self.run.observations.rows(observations), self.run.actions.rows(actions)
        steps = len(action_rows)
        if not steps or len(rows) != steps + 1:
            raise InvalidInput(
                "an episode needs at least one action, and one more observation than actions; "
                f"got {len(rows)} observations and {steps} actions"
            )
        rewards = check_rewards(rewards, steps)
        self._admit()
        episode = self._name_episode()
        ending = ENDING_TERMINATED if terminated else ENDING_TRUNCATED
        for first in range(0, steps, self._batch_steps):
            last = min(first + self._batch_steps, steps)
            piece = Piece(
                episode=episode,
                first_step=first,
                steps=last - first,
                previous_reward=rewards[first - 1] if first else 0.0,
                ending=ending if last == steps else ENDING_UNSPECIFIED,
            )
            self._append(
                rows[first : last + 1], action_rows[first:last], rewards[first:last], [piece]
            )

    def add_batch(
        self, observations: AnyArray, actions: AnyArray, rewards: Any, pieces: Sequence[Piece]
    ) -> None:
        """Record exactly one batch, from rows that are laid out as the contract's `Batch` says."""
        rows = self.run.observations.from_flat(np.asarray(observations))
        action_rows = self.run.actions.from_flat(np.asarray(actions))
        steps = check_counts(pieces, len(rows), len(action_rows))
        rewards = check_rewards(rewards, steps)
        size = rows.nbytes + action_rows.nbytes + rewards.nbytes + 2 * _PIECE_BYTES * len(pieces)
        if size > limits.MESSAGE_BYTES:
            raise LimitExceeded(
                f"the batch takes {size} bytes; the limit is {limits.MESSAGE_BYTES}"
            )
        self._admit()
        with self._lock:
            self._seal()
            self._put(rows, action_rows, rewards, pieces)
        self._outbox.wake(urgent=True)

    def flush(self, timeout: float | None = None) -> None:
        """Block until everything so far is durable. If it raises, nothing is dropped."""
        self._outbox.drain(seconds(self.timeout if timeout is None else timeout, "timeout"))

    def close(self, timeout: float | None = None) -> None:
        """Count an open episode as truncated, and flush. If that fails, `flush` can try again."""
        if self._closed:
            return
        self._closed = True
        with self._lock:
            self._truncate()
        try:
            self.flush(timeout)
        finally:
            self._outbox.abandon()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            with suppress(DavfError):  # The error on its way is the one to see.
                self.close(min(self.timeout, _PARTING_SECONDS))

    def _admit(self) -> None:
        """Raise if more cannot be taken; wait first if that may help."""
        if self._closed:
            raise InvalidInput("the writer is closed; take a new one from run.writer()")
        if self._outbox.refusal or not self._outbox.has_room:
            self.flush()

    def _name_episode(self) -> str:
        self._episodes += 1
        return str(self._episodes)

    def _collect(self) -> None:
        with self._lock:
            self._seal()

    def _append(
        self, rows: AnyArray, actions: AnyArray, rewards: AnyArray, pieces: list[Piece]
    ) -> None:
        with self._lock:
            self._cut_piece(ENDING_UNSPECIFIED)
            self._observations += np.ascontiguousarray(rows).data
            self._actions += np.ascontiguousarray(actions).data
            self._rewards.frombytes(rewards.tobytes())
            self._pieces += pieces
            if full := len(self._rewards) >= self._batch_steps:
                self._seal()
        self._outbox.wake(urgent=full)

    # The rest is called with the lock held.

    def _truncate(self) -> None:
        if self._position and (self._position.batched_steps or self._position.buffered_steps):
            if not self._position.buffered_steps:
                self._observations += self._position.observation
            self._cut_piece(ENDING_TRUNCATED)
            self._outbox.wake()
        self._position = None

    def _cut_piece(self, ending: "Ending.ValueType", achieved: bool = False) -> None:
        """Make a piece of the open episode's buffered steps."""
        position = self._position
        if position is None or not (position.buffered_steps or ending):
            return
        self._pieces.append(
            Piece(
                episode=position.episode,
                first_step=position.batched_steps,
                steps=position.buffered_steps,
                previous_reward=position.batched_reward,
                ending=ending,
                success=achieved if self._reports else None,
            )
        )
        if ending:
            self._position = None
        else:
            position.batched_steps += position.buffered_steps
            position.batched_reward, position.buffered_steps = self._rewards[-1], 0

    def _seal(self) -> None:
        """Move the buffer to the outbox as one batch."""
        self._cut_piece(ENDING_UNSPECIFIED)
        if self._pieces:
            rows = np.frombuffer(self._observations, self.run.observations.dtype)
            actions = np.frombuffer(self._actions, self.run.actions.dtype)
            self._put(rows, actions, np.frombuffer(self._rewards), self._pieces)
            self._empty()

    def _put(
        self, rows: AnyArray, actions: AnyArray, rewards: AnyArray, pieces: Sequence[Piece]
    ) -> None:
        # The server writes every byte to its disk, so each column travels as narrow as it can.
        rewards = narrowed(rewards)
        rows = rows.astype(self.run.observations.wire_dtype, copy=False)
        actions = actions.astype(self.run.actions.wire_dtype, copy=False)
        request = service_pb2.StreamTransitionsRequest()
        request.batch.pieces.extend(pieces)
        pack(rows, request.batch.observations)
        pack(actions, request.batch.actions)
        pack(rewards, request.batch.rewards)
        size = rows.nbytes + actions.nbytes + rewards.nbytes + _PIECE_BYTES * len(pieces)
        self._outbox.put(request, size)

    def _empty(self) -> None:
        self._observations, self._actions = bytearray(), bytearray()
        self._rewards = array("d")
        self._pieces: list[Piece] = []


def flush_all(writers: Sequence[Writer]) -> None:
    """Flush writers of one client, in this order, for little more than the time of one."""
    Outbox.send_together([writer._outbox for writer in writers])
    for writer in writers:
        writer.flush()


_WRITERS: WeakSet[Writer] = WeakSet()


def _after_fork() -> None:
    for writer in _WRITERS:
        writer._begin()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_after_fork)
