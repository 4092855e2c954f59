"""Records an agent's transitions."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from davf import limits
from davf.arrays import AnyArray
from davf.batch import check_counts, check_rewards
from davf.batcher import PIECE_BYTES, Batcher, Lane, Position, Tray
from davf.errors import DavfError, InvalidInput, LimitExceeded
from davf.limits import LARGEST_REWARD
from davf.transport.outbox import LINGER_SECONDS
from davf.transport.timeouts import seconds
from davf.v1.run_pb2 import ENDING_TERMINATED, ENDING_TRUNCATED, ENDING_UNSPECIFIED, Piece

if TYPE_CHECKING:
    from davf.run import Run

_CAPACITY_BYTES = 64 << 20
_PLAIN_NUMBERS = {float, int, np.float64}
_PARTING_SECONDS = 3.0
"""How long a block that is already raising an error tries to flush."""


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
        beside: "Writer | None" = None,
    ) -> None:
        """With `beside`, an open writer of the run, the two share their id, linger and batches."""
        self.run = run
        self.timeout = seconds(timeout, "timeout")
        self.closed = False
        self._encode_observation = run.observations.encode
        self._encode_action = run.actions.encode
        linger = None if linger is None else seconds(linger, "linger")
        self._batcher: Batcher = beside._batcher if beside else Batcher(run, id, linger)
        self._lane = Lane()
        with self._batcher.lock:
            self._batcher.lanes.append(self._lane)
        run.client.writers.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Writer, (self.run, None, self.timeout, self._batcher.linger)

    @property
    def id(self) -> str:
        """The name by which the server knows it."""
        return self._batcher.id

    @property
    def has_room(self) -> bool:
        """Whether recording can go on without waiting for the network."""
        outbox, capacity = self._batcher.outbox, _CAPACITY_BYTES * len(self._batcher.lanes)
        return not outbox.refusal and outbox.unsent_bytes < capacity

    def reset(self, observation: Any) -> None:
        """Begin an episode. One that is still open counts as truncated."""
        row = self._encode_observation(observation)
        self._admit()
        with self._batcher.lock:
            if self._lane.truncate():
                self._batcher.outbox.wake()
            self._lane.position = Position(self._batcher.name_episode(), row)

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
        batcher, lane = self._batcher, self._lane
        if (position := lane.position) is None:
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
        if not lane.rewards:  # Once a batch is often enough.
            self._admit()
        with batcher.lock:
            if lane.seat:
                lane.leave_seat()
            if not position.buffered_steps:
                lane.observations += position.observation
            lane.observations += row
            lane.actions += action_row
            lane.rewards.append(reward)
            position.observation = row
            position.buffered_steps += 1
            achieved = False
            if success is not None:
                achieved = bool(success) and not position.succeeding
                lane.reports, position.succeeding = True, bool(success)
            if ending or achieved:
                lane.cut(ending, achieved)
            batcher.count(1)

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
        with self._batcher.lock:
            episode = self._batcher.name_episode()
        ending = ENDING_TERMINATED if terminated else ENDING_TRUNCATED
        for first in range(0, steps, self._batcher.capacity):
            last = min(first + self._batcher.capacity, steps)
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
        size = rows.nbytes + action_rows.nbytes + rewards.nbytes + 2 * PIECE_BYTES * len(pieces)
        if size > limits.MESSAGE_BYTES:
            raise LimitExceeded(
                f"the batch takes {size} bytes; the limit is {limits.MESSAGE_BYTES}"
            )
        self._admit()
        with self._batcher.lock:
            self._batcher.seal()
            self._batcher.put(rows, action_rows, rewards, pieces)
        self._batcher.outbox.wake(urgent=True)

    def seat(self, tray: Tray | None, place: int, places: int) -> Tray | None:
        """Take the open episode's next steps from a tray of so many places, until `unseat`.

        Return that tray, which is new unless one was given, or None if it cannot be done.
        """
        batcher, lane = self._batcher, self._lane
        tray = tray or Tray(batcher, places)
        with batcher.lock:
            if tray.batcher is not batcher or not lane.position or lane.position.succeeding:
                return None
            lane.seat, lane.dealt = (tray, place), tray.filled
        return tray

    def unseat(self) -> None:
        """Take no more steps from the tray."""
        with self._batcher.lock:
            self._lane.leave_seat()

    def flush(self, timeout: float | None = None) -> None:
        """Block until everything so far is durable. If it raises, nothing is dropped."""
        self._batcher.outbox.drain(seconds(self.timeout if timeout is None else timeout, "timeout"))

    def close(self, timeout: float | None = None) -> None:
        """Count an open episode as truncated, and flush. If that fails, `flush` can try again."""
        if self.closed:
            return
        self.closed, batcher = True, self._batcher
        with batcher.lock:
            self._lane.truncate()
            batcher.seal()
            batcher.lanes.remove(self._lane)
        try:
            self.flush(timeout)
        finally:
            if batcher.lanes:
                batcher.outbox.wake()  # For whatever that could not send.
            else:
                batcher.outbox.abandon()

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
        if self.closed:
            raise InvalidInput("the writer is closed; take a new one from run.writer()")
        if not self.has_room:
            self.flush()

    def _append(
        self, rows: AnyArray, actions: AnyArray, rewards: AnyArray, pieces: list[Piece]
    ) -> None:
        batcher, lane = self._batcher, self._lane
        with batcher.lock:
            lane.cut()
            lane.observations += np.ascontiguousarray(rows).data
            lane.actions += np.ascontiguousarray(actions).data
            lane.rewards.frombytes(rewards.tobytes())
            lane.pieces += pieces
            batcher.count(len(rewards))
