"""The run that a wrapper feeds: the user's, or one that is made at the first reset."""

import os
import uuid
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from davf.client import Client, connect
from davf.errors import InvalidInput
from davf.run import Run
from davf.spaces import Space
from davf.wrappers.siblings import Siblings

Observe = Callable[[Any], Any]


class Source:
    """Holds a run. One that it made on a private server ends when it is closed or collected."""

    def __init__(
        self,
        run: Run | None,
        observe: Observe | None,
        gamma: float | None,
        observation_space: Space,
        action_space: Space,
        task: str,
    ) -> None:
        if run is not None and not isinstance(run, Run):
            raise InvalidInput(f"run must come from client.create_run or get_run; got {run!r}")
        if run is not None and gamma not in (None, run.gamma):
            raise InvalidInput(f"gamma is {gamma}, but run {run.name!r} has {run.gamma}; omit it")
        if gamma is not None and not 0 < gamma < 1:
            raise InvalidInput(f"gamma must be above 0 and below 1; got {gamma}")
        self.run = run
        self.observe = observe
        self.temporary = False
        """Whether the run is on a private server, so that nothing is lost by not flushing."""
        self._gamma = gamma
        self._spaces = observation_space, action_space
        self._task = task
        view = getattr(observe, "__qualname__", type(observe))
        self._siblings = None if run else Siblings.here(f"{task} {self._spaces} {gamma} {view}")
        self._closing: weakref.finalize[Any, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_siblings": None, "_closing": None}

    @property
    def gamma(self) -> float | None:
        """The learner's discount, if a run or the user has said what it is."""
        return self.run.gamma if self.run else self._gamma

    def open(self, seen: Any) -> Run:
        """Return the run. `seen` is a first observation as the graph sees it."""
        if self.run is None:
            if self._siblings is None:
                self.run = self._create(seen)
            else:
                self.run = self._siblings.share(lambda: self._create(seen), self._join)
        return self.run

    def begin(self) -> None:
        """Note that stepping has begun, so environments made from now on are not siblings."""
        if self._siblings is not None:
            self._siblings.disband()
            self._siblings = None

    def close(self) -> None:
        """Let go of a run that was made here."""
        self.begin()
        if self._closing is not None:
            self._closing()

    def _create(self, seen: Any) -> Run:
        observations, actions = self._spaces
        observations = _unbounded(observations) if self.observe is None else _space_of(seen)
        name = f"{self._task.partition(' ')[0]}-{uuid.uuid4().hex[:8]}"
        return self._connect(None).create_run(
            name, observations, _unbounded(actions), gamma=self._gamma or 0.99
        )

    def _join(self, address: str, name: str) -> Run:
        return self._connect(address).get_run(name)

    def _connect(self, address: str | None) -> Client:
        self.temporary = not os.environ.get("DAVF_ADDRESS")
        client = connect(address)
        # Only the connection: closing the client would wait for its writers to flush.
        self._closing = weakref.finalize(self, client.connection.close)
        self._closing.atexit = self.temporary
        return client


def _unbounded(space: Space) -> Space:
    """Drop the bounds on floats, which environments and policies commonly overstep."""
    match space:
        case spaces.Box() if space.low.dtype.kind == "f":
            return spaces.Box(-np.inf, np.inf, space.shape, space.low.dtype.type)
        case spaces.Tuple():
            return spaces.Tuple(map(_unbounded, space.spaces))
        case spaces.Dict():
            return spaces.Dict([(key, _unbounded(part)) for key, part in space.items()])
    return space


def _space_of(seen: Any) -> Space:
    """Return the widest space that holds what an `observe` function gave."""
    if isinstance(seen, Mapping):
        return spaces.Dict([(key, _space_of(part)) for key, part in seen.items()])
    if isinstance(seen, tuple):
        return spaces.Tuple(map(_space_of, seen))
    array = np.asarray(seen)
    match array.dtype.kind:
        case "f":
            return spaces.Box(-np.inf, np.inf, array.shape, array.dtype.type)
        case "i" | "u":
            limits = np.iinfo(array.dtype)
            return spaces.Box(limits.min, limits.max, array.shape, array.dtype.type)
        case "b":
            return spaces.Box(0, 1, array.shape, np.uint8)
    raise InvalidInput(
        f"observe must return numbers, or tuples or dicts of them; got {seen!r:.200}"
    )
