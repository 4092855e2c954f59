"""What the server reports, as plain frozen records. The contract explains each field."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from google.protobuf.message import Message

from davf.errors import InvalidInput
from davf.limits import LARGEST_REWARD
from davf.options import decode_options, encode_options
from davf.v1 import run_pb2, table_pb2

_Record = TypeVar("_Record")


def _record(kind: type[_Record], message: Message, **converted: Any) -> _Record:
    """Fill a record from the message's fields of the same names."""
    names = kind.__annotations__.keys() - converted.keys()
    return kind(**{name: getattr(message, name) for name in names}, **converted)


@dataclass(frozen=True)
class Finding:
    """One likely reason why a run's agents are not learning."""

    code: str
    message: str
    ordinary: bool = False


@dataclass(frozen=True)
class RewardProfile:
    """What a run's rewards are like."""

    step_reward: float = 0.0
    goal_above: float = 0.0
    success_above: float = 0.0
    scale: float = 0.0
    density: float = 0.0
    reported: bool = False

    def is_gain(self, reward: Any, terminated: Any) -> Any:
        """Whether a step, or each of an array of them, pays better than an ordinary one."""
        return (reward > self.goal_above) | (terminated & (reward > self.success_above))


def check_profile(fixed: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the fields of a reward profile that a user has fixed, if they make sense."""
    try:
        message = run_pb2.RewardProfile(**fixed or {})
    except (TypeError, ValueError):
        names = ", ".join(RewardProfile.__annotations__)
        raise InvalidInput(f"profile takes numbers for {names}; got {fixed!r}") from None
    given = {field.name: value for field, value in message.ListFields()}
    for name, value in given.items():
        low = 0 if name in ("scale", "density") else -LARGEST_REWARD
        high = 1 if name == "density" else LARGEST_REWARD
        if not low <= value <= high:
            raise InvalidInput(f"the profile's {name} must be {low:g} to {high:g}; got {value}")
    return given


@dataclass(frozen=True)
class Status:
    """A run's counts, all of them durable, and its diagnosis."""

    transitions: int
    episodes: int
    goals: int
    rewarded_transitions: int
    epoch: int
    nodes: int
    edges: int
    table_version: int
    active_diffusions: int
    written_at: float
    findings: tuple[Finding, ...]
    profile: RewardProfile
    mid_episode: bool

    @classmethod
    def from_proto(cls, message: run_pb2.RunStatus) -> "Status":
        """Decode the contract's `RunStatus`."""
        findings = tuple(_record(Finding, finding) for finding in message.findings)
        profile = _record(RewardProfile, message.profile)
        return _record(cls, message, findings=findings, profile=profile)


@dataclass(frozen=True)
class Episode:
    """An episode that has ended."""

    number: int
    writer: str
    epoch: int
    steps: int
    total_reward: float
    terminated: bool
    transitions: int
    nodes: int
    edges: int
    ended_at: float

    @classmethod
    def from_proto(cls, message: run_pb2.Episode) -> "Episode":
        """Decode the contract's `Episode`."""
        return _record(cls, message, terminated=message.ending == run_pb2.ENDING_TERMINATED)


@dataclass(frozen=True)
class TableInfo:
    """How a table was made."""

    run: str
    run_id: str
    version: int
    series: str
    method: str
    signal: str
    units: str
    gamma: float
    options: dict[str, Any]
    transitions: int
    nodes: int
    edges: int
    routed: bool
    potential_range: float
    created_at: float

    @classmethod
    def from_proto(cls, message: table_pb2.TableInfo) -> "TableInfo":
        """Decode the contract's `TableInfo`."""
        return _record(cls, message, options=decode_options(message.options))

    def to_proto(self) -> table_pb2.TableInfo:
        """Undo `from_proto`."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values["options"] = encode_options(self.options)
        return table_pb2.TableInfo(**values)


@dataclass(frozen=True)
class Diffusion:
    """One job that turns a run's graph into a table."""

    id: str
    series: str
    options: dict[str, Any]
    state: str
    """One of waiting, running, done, failed and cancelled."""
    progress: float
    created_at: float
    duration: float
    table: TableInfo | None
    table_kept: bool
    losses: tuple[float, ...]
    error: str

    @classmethod
    def from_proto(cls, message: table_pb2.Diffusion) -> "Diffusion":
        """Decode the contract's `Diffusion`."""
        state = table_pb2.DiffusionState.Name(message.state)
        return _record(
            cls,
            message,
            options=decode_options(message.options),
            state=state.removeprefix("DIFFUSION_STATE_").lower(),
            table=TableInfo.from_proto(message.table) if message.HasField("table") else None,
            losses=tuple(message.losses),
        )
