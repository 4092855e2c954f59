"""The run that a wrapper or a callback feeds: the user's, a named one, or a new one."""

import logging
import os
import threading
import uuid
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from davf.client import Client, connect
from davf.errors import DavfError, InvalidInput, NotFound
from davf.labels import check_group, decode_config, encode_config
from davf.layout import Layout
from davf.options import decode_options, encode_options
from davf.records import check_profile
from davf.run import Run
from davf.spaces import Space
from davf.thumbnails import usual_nodes
from davf.wrappers.named import check_settings, home
from davf.wrappers.siblings import Siblings
from davf.wrappers.values import number, space_of, unbounded
from davf.writer import Writer

Observe = Callable[[Any], Any]

SETTINGS = "observe", "gamma", "profile", "name", "group", "config"
"""The arguments of a wrapper that are its feed's."""

LOG = logging.getLogger("davf")
_PARTING_SECONDS = 5.0
_NOT_OPTIONS = ("sources", "sinks", "features", "timeout", "progress")
_KINDS: weakref.WeakKeyDictionary[Writer, object] = weakref.WeakKeyDictionary()
_FIRSTS: "weakref.WeakValueDictionary[object, Feed]" = weakref.WeakValueDictionary()
"""Of the siblings in this process, the one that has opened their run."""


def check_options(
    options: Mapping[str, Any], run: Run | None, layout: Layout | None = None
) -> None:
    """Raise now what the server would say of a diffusion's options only much later."""
    if not isinstance(run, Run | None):
        raise InvalidInput(f"run must come from client.create_run or get_run; got {run!r}")
    for part in ("sources", "sinks"):
        if layout and options.get(part) is not None:
            layout.rows_of(options[part], bounded=False)
    if given := {name: value for name, value in options.items() if name not in _NOT_OPTIONS}:
        from davf.diffusion import Options  # Pydantic is slow to import.

        nodes = run.nodes if run else usual_nodes(layout) if layout else None
        Options.resolve(decode_options(encode_options(given)), nodes, action_count=1)


class _Lease:
    """The connections that some feeds use. The last feed to let go closes them."""

    def __init__(self) -> None:
        self.closing, self._holders = ExitStack(), 0

    def __enter__(self) -> "_Lease":
        self._holders += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._holders -= 1
        if not self._holders:
            self.closing.close()


class Feed:
    """Holds a run and its writers. Closed or dropped, it sends their steps and lets the run go."""

    def __init__(
        self,
        task: str,
        spaces: tuple[Space, Space],
        run: Run | None,
        observe: Observe | None = None,
        gamma: float | None = None,
        profile: Mapping[str, Any] | None = None,
        name: str | None = None,
        group: str | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        """`task` begins with a word for the run's name. `spaces`: observations, then actions."""
        gamma = None if gamma is None else number(gamma, "gamma")
        check_options({}, run)
        if run is not None and gamma not in (None, run.gamma):
            raise InvalidInput(f"gamma is {gamma}, but run {run.name!r} has {run.gamma}; omit it")
        if run is not None and profile:
            raise InvalidInput(f"run {run.name!r} has its profile; give this one to create_run")
        if run is not None and any(label is not None for label in (name, group, config)):
            raise InvalidInput(
                f"run {run.name!r} has its name, group and config; give either it or those"
            )
        if name is not None and not (isinstance(name, str) and name):
            raise InvalidInput(f"name must be some text; got {name!r}")
        if gamma is not None and not 0 < gamma < 1:
            raise InvalidInput(f"gamma must be above 0 and below 1; got {gamma}")
        if observe is not None and not callable(observe):
            raise InvalidInput(f"observe must be a function of an observation; got {observe!r}")
        self.run, self.observe = run, observe
        self.name = name
        self.inherited = 0
        """The steps that a named run held when it was opened."""
        self._group = None if group is None else check_group(group)
        self._config = None if config is None else decode_config(encode_config(config))
        self.gamma = run.gamma if run else gamma
        """The learner's discount, if a run or the user has said what it is."""
        self.layout = run.observations if run else None if observe else Layout.of(spaces[0])
        """Of what the graph sees, unless only a first observation can tell."""
        if run and not observe:
            self.check_fits(Layout.of(spaces[0]), f"run {run.name!r}", "the environment")
        Layout.of(spaces[1], "action")
        self.spaces, self._task, self._profile = spaces, task, check_profile(profile)
        view = getattr(observe, "__qualname__", type(observe))
        self.siblings = Siblings.here(f"{task} {spaces} {gamma} {view}")
        self.temporary = False
        """Whether the run ends with this feed, so that nothing is lost by not flushing."""
        self._held: ExitStack | None = None
        self._lease = _Lease()
        self._client: Client | None = None
        self._revived = False

    def __getstate__(self) -> dict[str, Any]:
        let_go = dict.fromkeys(("siblings", "_held", "_lease", "_client"))
        return {**vars(self), **let_go, "temporary": False, "_revived": True}

    def check_fits(self, layout: Layout, ours: str, theirs: str) -> None:
        """Refuse observations that cannot be those which the graph sees."""
        if self.layout and self.layout.width != layout.width:
            raise InvalidInput(f"{ours} has {self.layout.space}, but {theirs} has {layout.space}")

    def open(self, seen: Any) -> Run:
        """Return the run. `seen` is a first observation as the graph sees it."""
        held = self._hold()
        if self.run is None and self.siblings:
            first = _FIRSTS.setdefault(self._family, self)
            if first.run and first._held:  # With one client, they share their tables and batches.
                self.run, self.temporary = first.run, first.temporary
                self.inherited = first.inherited
                held.enter_context(first._lease)
        if self.run is None and self.name:
            self.run = self._resume(self.name, seen)
            self.inherited = self.run.last_status.transitions
        elif self.run is None and self.siblings:
            self.run = self.siblings.share(lambda: self._create(seen), self._join)
        self.run = self.run or self._create(seen)
        self.gamma = self.run.gamma
        return self.run

    def find(self, seen: Any) -> Run | None:
        """As `open`, but make no run and change none. A name that no run has raises."""
        if self.name:
            self._hold()
            self.run = self.run or self._existing(self.name, seen)
        return self.run

    def writer(self, seen: Any, **settings: Any) -> Writer:
        """Return a new writer of the run. It shares its batches with those of other feeds."""
        run = self.open(seen)
        kind = id(run.client), run.id, settings
        alike = (other for other, its in list(_KINDS.items()) if its == kind)
        beside = next((other for other in alike if other.has_room and not other.closed), None)
        writer = Writer(run, **settings, beside=beside)
        _KINDS[writer] = kind
        self._hold().callback(_part, writer, self.temporary)
        return writer

    def begin(self) -> None:
        """Note that stepping has begun, so environments made from now on are not siblings."""
        if self.siblings:
            _FIRSTS.pop(self._family, None)
            self.siblings.disband()
            self.siblings = None

    def close(self) -> None:
        """Send the last steps, and let go of a run that was made here."""
        self.begin()
        if self._held:
            self._held.close()
        self._held, self._client, self._revived = None, None, True

    @property
    def _family(self) -> object:
        labels = self.name, self._group, self._config, self._profile
        return os.getpid(), self.siblings, repr(labels)

    def _hold(self) -> ExitStack:
        """Begin to hold things. If the feed was pickled or closed, see whether its run lives."""
        if self._held is not None:
            return self._held
        self._held = ExitStack()
        self._lease = self._held.enter_context(_Lease())
        weakref.finalize(self, _drop, self._held)
        earlier = self.run if self._revived else None
        if self.name:
            self._client, self.run = home(earlier), None
            self._lease.closing.callback(self._client.connection.close)
        elif earlier and earlier.client.connection.private:
            try:
                earlier.status()
            except DavfError:  # It ended with the program that pickled this.
                self.run, self.siblings = None, Siblings.after(earlier)
        return self._held

    def _create(self, seen: Any) -> Run:
        return (self._client or self._connect(None)).create_run(
            self.name or f"{self._task.partition(' ')[0]}-{uuid.uuid4().hex[:8]}",
            *self._run_spaces(seen),
            gamma=self.gamma or 0.99,
            profile=self._profile,
            group=self._group,
            config=self._config,
            exist_ok=bool(self.name),  # Copies in other processes may be making it too.
        )

    def _resume(self, name: str, seen: Any) -> Run:
        try:
            run = self._existing(name, seen)
        except NotFound:
            return self._create(seen)
        return run.client.label_run(name, group=self._group, config=self._config)

    def _existing(self, name: str, seen: Any) -> Run:
        """Return the run of a name, if it has the settings that were asked for."""
        assert self._client is not None
        run = self._client.get_run(name)
        check_settings(run, self._run_spaces(seen), self.gamma, self._profile)
        return run

    def _run_spaces(self, seen: Any) -> tuple[Space, Space]:
        observations, actions = self.spaces
        return space_of(seen) if self.observe else unbounded(observations), unbounded(actions)

    def _join(self, address: str, name: str) -> Run:
        return self._connect(address).get_run(name)

    def _connect(self, address: str | None) -> Client:
        client = connect()
        self.temporary = client.connection.private
        if address and self.temporary:  # A sibling's private server, with the token that ours has.
            client = Client(client.connection.at(address))
        self._lease.closing.callback(client.connection.close)
        return client


def _part(writer: Writer, temporary: bool) -> None:
    """Flush if the server is there. Its absence must not spoil the end of a training run."""
    client = writer.run.client
    try:
        writer.close(0 if temporary else client.connection.timeout if client.healthy() else 1)
    except DavfError as error:
        if not temporary:
            LOG.warning("davf: the last steps did not reach %r: %s", writer.run.name, error)


def _drop(held: ExitStack) -> None:
    """The collector may call this on a thread that holds a writer's lock, so use another."""
    if not threading.main_thread().is_alive():
        return held.close()
    thread = threading.Thread(target=held.close, name="davf-close")
    thread.start()
    return thread.join(_PARTING_SECONDS)
