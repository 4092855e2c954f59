"""All that a run knows, as a function of the entries in its log.

A restart replays the log through these same methods, so they read no clock and no settings.
"""

import json
from collections import Counter, OrderedDict
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import numpy as np

from davf.arrays import AnyArray, Bools, Ints
from davf.errors import InvalidInput, LimitExceeded, NotReady
from davf.v1 import run_pb2 as pb
from davf_server.experience.episodes import step_indices
from davf_server.experience.epochs import Epochs, Tally
from davf_server.experience.profile import OPENING_STEPS, Evidence, was_mistaken
from davf_server.experience.steps import Steps
from davf_server.experience.trail import Recent, Trail
from davf_server.runs.spec import Spec
from davf_server.runs.upgrade import upgrade

MAX_WRITERS = 1_000_000
MAX_OPEN_EPISODES = 100_000
"""Past this, the one left longest is forgotten: its writer most likely died."""


@dataclass
class Counts:
    """A run's totals."""

    transitions: int = 0
    episodes: int = 0
    goals: int = 0
    rewarded_transitions: int = 0
    begun: int = 0
    begun_in_epoch: int = 0
    written_at: float = 0.0
    mid_episode: bool = False


class Progress(NamedTuple):
    """How far an episode has come."""

    serial: int
    epoch: int
    steps: int
    total_reward: float


class Ended(NamedTuple):
    """An episode that a batch ended."""

    number: int
    epoch: int
    steps: int
    total_reward: float
    ending: int
    transitions: int


class Ledger:
    """A run's counts, reward profile, writers, open episodes, graphs and trail."""

    def __init__(self, spec: Spec) -> None:
        self.counts = Counts()
        self.sequences: dict[str, int] = {}
        self.epochs = Epochs(spec.observations, spec.window)
        self.trail = Trail(spec.observations.low.nbytes + spec.actions.low.nbytes, spec.window)
        self._encode = spec.encode
        self._evidence, self._fixed = Evidence(), spec.profile
        self.profile = self._evidence.profile(self._fixed)
        self._reset_every = spec.reset_every
        self._open: OrderedDict[tuple[str, str], Progress] = OrderedDict()
        self._open_by_epoch: Counter[int] = Counter()

    @property
    def writers_and_open_episodes(self) -> int:
        """How many it remembers."""
        return len(self.sequences) + len(self._open)

    def is_repeat(self, batch: pb.Batch) -> bool:
        """Whether a batch was applied already. One that skips ahead is refused."""
        last = self.sequences.get(batch.writer, 0)
        if batch.sequence > last + 1:
            raise NotReady(
                f"writer {batch.writer!r} sent batch {batch.sequence}, but the run has only "
                f"{last} from it; send batch {last + 1} first"
            )
        if not last and len(self.sequences) >= MAX_WRITERS:
            raise LimitExceeded(f"the run has had {MAX_WRITERS} writers; keep writers for longer")
        return batch.sequence <= last

    def check_order(self, batch: pb.Batch) -> None:
        """Refuse a piece that does not take up where its open episode left off."""
        reached: dict[str, int | None] = {}
        for piece in batch.pieces:
            known = self._open.get((batch.writer, piece.episode))
            expected = reached.get(piece.episode, known.steps if known else None)
            if piece.first_step and expected not in (None, piece.first_step):
                raise InvalidInput(
                    f"episode {piece.episode!r} has {expected} steps so far, so its next piece "
                    f"needs first_step {expected}; got {piece.first_step}"
                )
            reached[piece.episode] = None if piece.ending else piece.first_step + piece.steps

    def add(self, batch: pb.Batch, steps: Steps, now: float) -> list[Ended]:
        """Apply a batch that has passed every check."""
        serials, epochs, ended = self._follow_episodes(batch, steps)
        steps = replace(steps, episodes=serials, goals=self._judge(batch, steps))
        self.trail.add(steps)
        seen = replace(steps, observations=self._encode(steps.observations))
        self.epochs.add(seen, epochs, self._open_by_epoch)
        self.sequences[batch.writer] = batch.sequence
        self.counts.goals += int(np.count_nonzero(steps.goals))
        self.counts.rewarded_transitions += int(np.count_nonzero(steps.rewards))
        self.counts.written_at = now
        self.counts.mid_episode = any((batch.writer, p.episode) in self._open for p in batch.pieces)
        return ended

    def reset(self) -> None:
        """Open a new epoch."""
        self.epochs.reset()
        self.trail.clear()
        self.epochs.prune(self._open_by_epoch)
        self.counts.begun_in_epoch = 0

    def recent(self, most: int | None) -> Recent | None:
        """Return the trail, or its latest steps alone."""
        return self.trail.snapshot([progress.serial for progress in self._open.values()], most)

    def mark_diffused(self, goals: dict[int, int]) -> bool:
        """Note that a table was made from so many of each epoch's goals; say if that is news."""
        news = False
        for epoch, tally in self.epochs.tallies.items():
            if goals.get(epoch, 0) > tally.diffused_goals:
                tally.diffused_goals, news = goals[epoch], True
        self.epochs.prune(self._open_by_epoch)
        return news

    def checkpoint(self) -> dict[str, AnyArray]:
        """Return the whole ledger as arrays."""
        state = {
            "counts": asdict(self.counts),
            "evidence": vars(self._evidence),
            "sequences": self.sequences,
            "open": list(self._open.items()),
            "current": self.epochs.current,
            "cleared_at": self.epochs.cleared_at,
            "tallies": [(epoch, asdict(tally)) for epoch, tally in self.epochs.tallies.items()],
        }
        arrays = self.epochs.arrays() | self.trail.arrays()
        arrays["state"] = np.frombuffer(json.dumps(state).encode(), np.uint8)
        return arrays

    def restore(self, arrays: dict[str, AnyArray]) -> None:
        """Undo `checkpoint`, in a ledger that is still empty."""
        state = json.loads(arrays.pop("state").tobytes())
        if "evidence" not in state:
            upgrade(state, arrays)
        self.counts, self.sequences = Counts(**state["counts"]), state["sequences"]
        for (writer, episode), progress in state["open"]:
            self._keep_open((writer, episode), Progress(*progress))
        self.epochs.current, self.epochs.cleared_at = state["current"], state["cleared_at"]
        self.epochs.tallies = {epoch: Tally(**tally) for epoch, tally in state["tallies"]}
        self.trail.restore(arrays)
        self.epochs.restore(arrays)
        self._evidence = Evidence(**state["evidence"])
        self.profile = self._evidence.profile(self._fixed)

    def _judge(self, batch: pb.Batch, steps: Steps) -> Bools:
        """Bring the reward profile up to date, and return which of a batch's steps are goals."""
        filled = steps.lengths > 0
        pieces = [piece for piece in batch.pieces if piece.steps]
        previous = np.roll(steps.rewards, 1)
        previous[steps.offsets[filled]] = [
            piece.previous_reward if piece.first_step else np.nan for piece in pieces
        ]
        old, reported = self._evidence, any(piece.HasField("success") for piece in pieces)
        opening = step_indices(steps) < OPENING_STEPS
        new = old.after(steps.rewards, previous, steps.terminal, opening, reported)
        if new != old:
            profile = new.profile(self._fixed)
            if was_mistaken(self.profile, old.best_ending, profile):
                self.counts.goals = 0
                self.epochs.forget_goals()
                self.trail.forget_goals()
            self._evidence, self.profile = new, profile
        if not self.profile.reported:
            gains: Bools = self.profile.is_gain(steps.rewards, steps.terminal)
            return gains & ~(previous > self.profile.goal_above)
        goals = np.zeros_like(steps.goals)
        goals[(steps.offsets + steps.lengths - 1)[filled]] = [piece.success for piece in pieces]
        return goals

    def _follow_episodes(self, batch: pb.Batch, steps: Steps) -> tuple[Ints, Ints, list[Ended]]:
        """Advance each piece's episode. Return the pieces' serials and epochs, and what ended."""
        counts, writer, current = self.counts, batch.writer, self.epochs.current
        sums = np.zeros(len(steps.lengths))  # Adding to it turns −0, which SQLite would, into 0.
        if (filled := steps.lengths > 0).any():
            sums[filled] += np.add.reduceat(steps.rewards, steps.offsets[filled])
        serials, epochs, ended = [], [], []
        for piece, reward in zip(batch.pieces, sums.tolist(), strict=True):
            key = writer, piece.episode
            known = self._take_open(key) if key in self._open else None
            if known and piece.first_step:
                serial, epoch, reward = known.serial, known.epoch, known.total_reward + reward
                if epoch not in self.epochs.tallies and epoch < self.epochs.current:
                    epoch = current  # Its own fell to the limit on epochs.
            else:
                if 0 < self._reset_every <= counts.begun_in_epoch:
                    current, counts.begun_in_epoch = current + 1, 0
                counts.begun += 1
                counts.begun_in_epoch += 1
                serial, epoch = counts.begun, current
            serials.append(serial)
            epochs.append(epoch)
            length = piece.first_step + piece.steps
            counts.transitions += piece.steps
            if piece.ending:
                counts.episodes += 1
                ended.append(
                    Ended(counts.episodes, epoch, length, reward, piece.ending, counts.transitions)
                )
            else:
                self._keep_open(key, Progress(serial, epoch, length, reward))
        return np.array(serials, np.int64), np.array(epochs, np.int64), ended

    def _keep_open(self, key: tuple[str, str], progress: Progress) -> None:
        self._open[key] = progress
        self._open_by_epoch[progress.epoch] += 1
        if len(self._open) > MAX_OPEN_EPISODES:
            self._take_open(next(iter(self._open)))

    def _take_open(self, key: tuple[str, str]) -> Progress:
        progress = self._open.pop(key)
        self._open_by_epoch[progress.epoch] -= 1
        if not self._open_by_epoch[progress.epoch]:
            del self._open_by_epoch[progress.epoch]
        return progress
