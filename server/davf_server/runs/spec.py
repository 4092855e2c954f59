"""What is fixed about a run, checked and with its defaults filled in."""

import reprlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from davf.arrays import AnyArray
from davf.batch import longest_window
from davf.errors import AlreadyExists, InvalidInput, LimitExceeded
from davf.labels import check_group, decode_config, encode_config
from davf.layout import Layout
from davf.limits import NAME_LENGTH
from davf.planning.goals import Goals
from davf.records import check_profile
from davf.thumbnails import Thumbnails, usual_nodes
from davf.v1 import run_pb2 as pb
from davf.v1.service_pb2 import CreateRunRequest

DEFAULT_GAMMA = 0.99
DEFAULT_WINDOW = 50_000
IMAGES_WINDOW = 10_000  # A diffusion holds several copies of the window, and thumbnails are wide.
MIN_WINDOW = 16

_NODE_KINDS = {
    pb.NODE_KIND_EXACT: "exact",
    pb.NODE_KIND_LANDMARKS: "landmarks",
    pb.NODE_KIND_RADIUS: "radius",
    pb.NODE_KIND_IMAGES: "images",
}


def check_name(name: str) -> None:
    """Refuse a name that could not be shown, or be one segment of a URL."""
    if len(name) > NAME_LENGTH or not name.isprintable() or "/" in name or name in ("", ".", ".."):
        raise InvalidInput(
            f"a run's name is 1 to {NAME_LENGTH} printable characters without '/', and is "
            f"neither '.' nor '..'; got {reprlib.repr(name)}"
        )


def labelled(run: pb.Run, request: CreateRunRequest) -> pb.Run:
    """Return a copy of a run's record, with the group and the keys of config that are asked for."""
    copy = pb.Run()
    copy.CopyFrom(run)
    if request.HasField("group"):
        copy.group = check_group(request.group)
    if config := decode_config(request.config):
        copy.config = encode_config(decode_config(run.config) | config)
    return copy


@dataclass(frozen=True, eq=False)
class Spec:
    """A run's settings."""

    observations: Layout
    actions: Layout
    gamma: float
    nodes: str
    reset_every: int
    window: int
    """0 for exact nodes."""
    profile: dict[str, Any]
    """The fields of the reward profile that the user has fixed."""

    @classmethod
    def from_proto(cls, settings: pb.RunSettings) -> "Spec":
        """Check a request's settings."""
        observations = Layout(settings.observation_space)
        gamma = settings.gamma if settings.HasField("gamma") else DEFAULT_GAMMA
        if not 0 < gamma < 1:
            raise InvalidInput(f"gamma must be above 0 and below 1, such as 0.99; got {gamma}")
        nodes = _NODE_KINDS.get(settings.nodes) if settings.nodes else usual_nodes(observations)
        if nodes is None:
            raise InvalidInput(
                f"nodes must be exact, landmarks, radius or images; got {settings.nodes}"
            )
        if nodes == "exact" and settings.window:
            raise InvalidInput("window applies to landmarks and radius nodes, not to exact ones")
        return cls(
            observations=observations,
            actions=Layout(settings.action_space, "action"),
            gamma=gamma,
            nodes=nodes,
            reset_every=settings.reset_every,
            window=0 if nodes == "exact" else _window(settings.window, observations, nodes),
            profile=check_profile({f.name: value for f, value in settings.profile.ListFields()}),
        )

    @cached_property
    def thumbnails(self) -> Thumbnails | None:
        """What reduces the observations of an `images` run."""
        return Thumbnails(self.observations) if self.nodes == "images" else None

    @cached_property
    def goals(self) -> Goals:
        """What a planner's goals are."""
        return Goals(self.observations)

    @property
    def node_layout(self) -> Layout:
        """Of observations as the graph sees them."""
        return self.thumbnails.layout if self.thumbnails else self.observations

    def encode(self, rows: AnyArray) -> AnyArray:
        """Return observations as the graph sees them."""
        return self.thumbnails.shrink(rows) if self.thumbnails else rows

    def to_proto(self) -> pb.RunSettings:
        """Undo `from_proto`."""
        return pb.RunSettings(
            observation_space=self.observations.message,
            action_space=self.actions.message,
            gamma=self.gamma,
            nodes=pb.NodeKind.Value(f"NODE_KIND_{self.nodes.upper()}"),
            reset_every=self.reset_every,
            window=self.window,
            profile=pb.RewardProfile(**self.profile) if self.profile else None,
        )

    def check_matches(self, name: str, asked: "Spec") -> None:
        """Raise unless the run `name`, which has these settings, can serve as one with `asked`."""
        for field in self.__annotations__:
            held, wanted = getattr(self, field), getattr(asked, field)
            if isinstance(held, Layout):
                if held.matches(wanted):
                    continue
                held, wanted = held.space, wanted.space
            elif held == wanted:
                continue
            raise AlreadyExists(
                f"run {name!r} exists with {field} {held}, not {wanted}; choose another name"
            )


@lru_cache(32)
def spec_of(settings: bytes) -> Spec:
    """Decode a stored run's settings. Those of wide spaces are too large to keep for every run."""
    return Spec.from_proto(pb.RunSettings.FromString(settings))


def _window(asked: int, observations: Layout, nodes: str) -> int:
    most = longest_window(observations, nodes)
    if asked > most:
        raise LimitExceeded(f"a window of these observations holds {most} at most; got {asked}")
    if 0 < asked < MIN_WINDOW:
        raise InvalidInput(f"window must be at least {MIN_WINDOW} transitions; got {asked}")
    return asked or min(IMAGES_WINDOW if nodes == "images" else DEFAULT_WINDOW, most)
