"""Gathers what writers have buffered into the batches that a server takes."""

import os
import threading
import uuid
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakSet

import numpy as np

from davf import limits
from davf.arrays import AnyArray, narrowed, pack
from davf.transport.outbox import Outbox
from davf.v1 import service_pb2
from davf.v1.run_pb2 import ENDING_TRUNCATED, ENDING_UNSPECIFIED, Ending, Piece

if TYPE_CHECKING:
    from davf.run import Run

PIECE_BYTES = 32
_TRAY_STEPS = 256


@dataclass(slots=True)
class Position:
    """How far an episode has come."""

    episode: str
    observation: bytes
    batched_steps: int = 0
    batched_reward: float = 0.0
    buffered_steps: int = 0
    succeeding: bool = False


class Lane:
    """One environment's steps that are in no batch yet. Hold its batcher's lock to change it."""

    def __init__(self) -> None:
        self.position: Position | None = None
        self.reports = False
        """Whether the task says when it succeeds."""
        self.seat: tuple[Tray, int] | None = None
        """The tray that holds its latest steps, and its place there."""
        self.dealt = 0
        """How many of the tray's steps it has taken already."""
        self.empty()

    def empty(self) -> None:
        """Forget the buffered steps, but not the open episode."""
        self.observations, self.actions = bytearray(), bytearray()
        self.rewards = array("d")
        self.pieces: list[Piece] = []

    def catch_up(self) -> None:
        """Take the steps that wait on its tray."""
        if self.seat is None or (position := self.position) is None:
            return
        tray, place = self.seat
        if (first := self.dealt) < (last := tray.filled):
            if not position.buffered_steps:
                self.observations += position.observation
            self.observations += tray.rows[place, first:last].data
            self.actions += tray.actions[place, first:last].data
            self.rewards.frombytes(tray.rewards[place, first:last].tobytes())
            position.observation = tray.rows[place, last - 1].tobytes()
            position.buffered_steps += last - first
        self.dealt = last

    def leave_seat(self) -> None:
        """Catch up, and take no more steps from the tray."""
        self.catch_up()
        self.seat = None

    def truncate(self) -> bool:
        """End any open episode, and return whether it had steps."""
        self.leave_seat()
        position = self.position
        if had_steps := bool(position and (position.batched_steps or position.buffered_steps)):
            assert position is not None
            if not position.buffered_steps:
                self.observations += position.observation
            self.cut(ENDING_TRUNCATED)
        self.position = None
        return had_steps

    def cut(self, ending: "Ending.ValueType" = ENDING_UNSPECIFIED, achieved: bool = False) -> None:
        """Make a piece of the open episode's buffered steps."""
        self.catch_up()
        position = self.position
        if position is None or not (position.buffered_steps or ending):
            return
        self.pieces.append(
            Piece(
                episode=position.episode,
                first_step=position.batched_steps,
                steps=position.buffered_steps,
                previous_reward=position.batched_reward,
                ending=ending,
                success=achieved if self.reports else None,
            )
        )
        if ending:
            self.position = None
        else:
            position.batched_steps += position.buffered_steps
            position.batched_reward, position.buffered_steps = self.rewards[-1], 0


class Batcher:
    """What the server knows as one writer. The lanes of many environments may share it.

    That saves a thread, a call and a disk sync for each, and their steps always arrive in the
    same order. After a fork it starts afresh, with a new id and empty lanes.
    """

    def __init__(self, run: "Run", id: str | None, linger: float | None) -> None:
        self.run, self.linger = run, linger
        layouts = run.observations, run.actions
        step_bytes = sum(layout.width * layout.wire_dtype.itemsize for layout in layouts) + 8
        self.capacity = max(1, limits.PART_BYTES // step_bytes)
        """The steps of a full batch."""
        self.lanes: list[Lane] = []
        self._begin(id)
        _BATCHERS.add(self)

    def _begin(self, id: str | None = None) -> None:
        self.id = id or uuid.uuid4().hex
        self.lock = threading.Lock()
        connection = self.run.client.connection
        self.outbox = Outbox(connection, self.run.ref, self.id, self._collect, self.linger)
        self.steps = self._episodes = 0
        for lane in self.lanes:
            lane.position = lane.seat = None
            lane.empty()

    def _collect(self) -> None:
        with self.lock:
            self.seal()

    # The rest is called with the lock held.

    def name_episode(self) -> str:
        """Return an id that no other episode of these lanes has."""
        self._episodes += 1
        return str(self._episodes)

    def count(self, steps: int) -> None:
        """Note that the lanes have gained some steps, and see that they will be sent."""
        if not self.steps:
            self.outbox.wake()
        self.steps += steps
        if self.steps >= self.capacity:
            self.seal()
            self.outbox.wake(urgent=True)

    def seal(self) -> None:
        """Move all the lanes' steps to the outbox as one batch."""
        for lane in self.lanes:
            lane.cut()
        if lanes := [lane for lane in self.lanes if lane.pieces]:

            def column(name: str, dtype: np.dtype[np.generic]) -> AnyArray:
                return np.frombuffer(b"".join(getattr(lane, name) for lane in lanes), dtype)

            self.put(
                column("observations", self.run.observations.dtype),
                column("actions", self.run.actions.dtype),
                column("rewards", np.dtype(float)),
                [piece for lane in lanes for piece in lane.pieces],
            )
            for lane in lanes:
                lane.empty()
        self.steps = 0

    def put(
        self, rows: AnyArray, actions: AnyArray, rewards: AnyArray, pieces: Sequence[Piece]
    ) -> None:
        """Queue a batch. The server writes every byte to disk, so each column is made narrow."""
        rewards = narrowed(rewards)
        rows = rows.astype(self.run.observations.wire_dtype, copy=False)
        actions = actions.astype(self.run.actions.wire_dtype, copy=False)
        request = service_pb2.StreamTransitionsRequest()
        request.batch.pieces.extend(pieces)
        pack(rows, request.batch.observations)
        pack(actions, request.batch.actions)
        pack(rewards, request.batch.rewards)
        size = rows.nbytes + actions.nbytes + rewards.nbytes + PIECE_BYTES * len(pieces)
        self.outbox.put(request, size)


class Tray:
    """Steps that many lanes took at once. They wait here, so that no step is handled alone."""

    def __init__(self, batcher: Batcher, places: int) -> None:
        self.batcher, self.filled = batcher, 0
        observations, actions = batcher.run.observations, batcher.run.actions
        shape = places, min(_TRAY_STEPS, batcher.capacity // places + 1)
        self.rows = np.empty((*shape, observations.width), observations.dtype)
        self.actions = np.empty((*shape, actions.width), actions.dtype)
        self.rewards = np.empty(shape)

    def add(self, actions: AnyArray, rewards: list[float], rows: AnyArray, seated: int) -> None:
        """Record a step that ends nothing, for each lane with a seat. The rows are checked."""
        with self.batcher.lock:
            if self.filled == self.rewards.shape[1]:
                for lane in self.batcher.lanes:
                    if lane.seat and lane.seat[0] is self:
                        lane.catch_up()
                        lane.dealt = 0
                self.filled = 0
            step = self.filled
            self.actions[:, step], self.rewards[:, step], self.rows[:, step] = (
                actions,
                rewards,
                rows,
            )
            self.filled += 1
            self.batcher.count(seated)


_BATCHERS: WeakSet[Batcher] = WeakSet()


def _after_fork() -> None:
    for batcher in _BATCHERS:
        batcher._begin()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_after_fork)
