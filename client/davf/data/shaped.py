"""What a log is written again with."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from davf.arrays import Floats, Ints
from davf.data.columns import Columns
from davf.errors import InvalidInput

RAW_REWARD, VALUE = "davf_raw_reward", "davf_value"
"""The columns that are added."""

_LISTED_ROWS = 1 << 12


@dataclass
class Shaped:
    """A shaped reward and a value for each row of a log, in the order that it is read."""

    columns: Columns
    rewards: Floats
    values: Floats
    places: Ints
    """Each row's number in the file, which differs only in a replay buffer."""
    environments: int
    decimal: str
    notes: list[str] = field(default_factory=list)
    _taken: int = 0

    @property
    def reward_position(self) -> int | None:
        """Where the log's own rewards are in its header, if it has any."""
        return next(iter(self.columns.roles.get("reward", ())), None)

    @property
    def reward_name(self) -> str:
        """The column for the shaped rewards. A new one is plural if the log's actions are."""
        if self.reward_position is not None:
            return self.columns.header[self.reward_position]
        name = "rewards" if self.action_name.lower().startswith("actions") else "reward"
        return f"davf_{name}" if name in self.columns.names else name

    @property
    def action_name(self) -> str:
        """The first column of actions, which every log has."""
        return self.columns.header[self.columns.roles["action"][0]]

    @property
    def added(self) -> list[str]:
        """The columns that the copy has and the log has not."""
        return [self.reward_name if self.reward_position is None else RAW_REWARD, VALUE]

    def take(self, count: int) -> tuple[Floats, Floats]:
        """Return the rewards and the values of the next rows."""
        rows = slice(self._taken, self._taken + count)
        self._taken += count
        if self._taken > len(self.rewards):
            raise _changed()
        return self.rewards[rows], self.values[rows]

    def each(self) -> Iterator[tuple[float, float]]:
        """Yield the reward and the value of each row in turn, for a writer that goes by rows."""
        for start in range(0, len(self.rewards), _LISTED_ROWS):
            rows = slice(start, start + _LISTED_ROWS)
            for pair in zip(self.rewards[rows].tolist(), self.values[rows].tolist(), strict=True):
                self._taken += 1
                yield pair
        raise _changed()

    def check_all_taken(self) -> None:
        """Raise if the log had fewer rows when it was written than when it was read."""
        if self._taken != len(self.rewards):
            raise _changed()


def refuse_shaped(names: Iterable[str]) -> None:
    """Raise if these are the columns of a copy, whose rewards would be shaped twice."""
    for name in {RAW_REWARD, VALUE}.intersection(names):
        raise InvalidInput(f"it has {name}, so is shaped already; give the log that it came from")


def reward_type(stored: Any) -> np.dtype[Any]:
    """Return the type for shaped rewards: float32 if a learner expects that, else float64."""
    return np.dtype(np.float32 if stored == np.float32 else np.float64)


def _changed() -> InvalidInput:
    return InvalidInput("it changed while it was being read; shape it once it is complete")
