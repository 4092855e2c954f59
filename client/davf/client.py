"""The entry point: `connect`, and the client that it returns."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal, Self
from weakref import WeakSet

from davf.errors import DavfError, InvalidInput
from davf.labels import check_group, encode_config
from davf.records import check_profile
from davf.run import Run
from davf.spaces import Space, space_to_proto
from davf.transport.connection import Connection
from davf.transport.lasting import FolderConnection
from davf.transport.timeouts import seconds
from davf.transport.token import given_token
from davf.v1 import run_pb2
from davf.v1 import service_pb2 as pb
from davf.writer import Writer

_NODE_KINDS = {
    None: run_pb2.NODE_KIND_UNSPECIFIED,
    "exact": run_pb2.NODE_KIND_EXACT,
    "landmarks": run_pb2.NODE_KIND_LANDMARKS,
    "radius": run_pb2.NODE_KIND_RADIUS,
    "images": run_pb2.NODE_KIND_IMAGES,
}


def connect(
    address: str | None = None,
    *,
    data_dir: str | os.PathLike[str] | None = None,
    token: str | None = None,
    ca_file: str | os.PathLike[str] | None = None,
    timeout: float = 30.0,
) -> "Client":
    """Return a client. Nothing is sent, and no server is started, until its first call.

    Args:
        address: `host:port`. Default: `$DAVF_ADDRESS`, else a private server that ends with
            the client, taking its runs with it.
        data_dir: In place of an address, a folder in which runs last. Its server is the
            `davf-server` that has it, or else one that runs while any program uses the folder.
        token: The server's bearer token. Default: `$DAVF_TOKEN`, else the contents of
            `$DAVF_TOKEN_FILE`. A private server asks its callers for either of the first two.
        ca_file: PEM certificates to trust, which turns TLS on. Default: `$DAVF_CA_FILE`.
        timeout: Seconds that a call may take, apart from diffusing and flushing.
    """
    if not (timeout := seconds(timeout, "timeout")):
        raise InvalidInput(f"timeout must be a positive number of seconds; got {timeout}")
    if data_dir is not None:
        if address or ca_file:
            raise InvalidInput("data_dir stands in place of address and ca_file; omit it or them")
        return Client(FolderConnection(Path(data_dir).expanduser().absolute(), token, timeout))
    address = address or os.environ.get("DAVF_ADDRESS")
    if not address:
        return Client(Connection(None, given_token(token, from_file=False), None, timeout))
    roots = os.fspath(ca_file or os.environ.get("DAVF_CA_FILE", "")) or None
    return Client(Connection(address, given_token(token), roots, timeout))


class Client:
    """Creates and finds runs. Threads may share it, and it pickles as its address."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.writers: WeakSet[Writer] = WeakSet()
        """Those to flush before closing."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Client, (self.connection,)

    @property
    def address(self) -> str:
        """The server's `host:port`."""
        return self.connection.address

    def create_run(
        self,
        name: str,
        observation_space: Space,
        action_space: Space,
        *,
        gamma: float = 0.99,
        nodes: Literal["exact", "landmarks", "radius", "images"] | None = None,
        reset_every: int = 0,
        window: int | None = None,
        profile: Mapping[str, Any] | None = None,
        group: str | None = None,
        config: Mapping[str, Any] | None = None,
        exist_ok: bool = False,
    ) -> Run:
        """Create a run.

        Args:
            gamma: The discount.
            nodes: How observations become nodes. Default: images for a space that holds one,
                else exact for whole numbers and landmarks for floats.
            reset_every: Empty the graph every so many episodes; 0 keeps it.
            window: Unless nodes are exact, how many transitions the graph is built from.
            profile: Fields of the reward profile to fix, such as `{"scale": 1e-3}`.
            group: A name shared by the runs that differ only by seed.
            config: Whatever describes the experiment, such as `vars(args)`.
            exist_ok: Return the run of this name if there is one and its settings match. It
                takes the group and the keys of the config that are given, and keeps the rest.
        """
        if nodes not in _NODE_KINDS:
            raise InvalidInput(f"nodes must be exact, landmarks, radius or images; got {nodes!r}")
        with _arguments(name=name, gamma=gamma, reset_every=reset_every, window=window):
            settings = run_pb2.RunSettings(
                observation_space=space_to_proto(observation_space),
                action_space=space_to_proto(action_space),
                gamma=gamma,
                nodes=_NODE_KINDS[nodes],
                reset_every=reset_every,
                window=window or 0,
                profile=run_pb2.RewardProfile(**check_profile(profile)) if profile else None,
            )
            request = pb.CreateRunRequest(name=name, settings=settings, exist_ok=exist_ok)
        return self._create(request, group, config)

    def get_run(self, name: str) -> Run:
        """Return the run of this name, or raise `NotFound`."""
        request = pb.GetRunRequest(run=_named(name))
        return Run(self, self.connection.call("GetRun", request).run)

    def label_run(
        self, name: str, *, group: str | None = None, config: Mapping[str, Any] | None = None
    ) -> Run:
        """Give a run a group, or more keys of its config, and return it."""
        settings = self.connection.call("GetRun", pb.GetRunRequest(run=_named(name))).run.settings
        request = pb.CreateRunRequest(name=name, settings=settings, exist_ok=True)
        return self._create(request, group, config)

    def list_runs(self) -> list[Run]:
        """Return every run, by name."""
        runs = self.connection.pages("ListRuns", pb.ListRunsRequest(), "runs")
        return [Run(self, message) for message in runs]

    def delete_run(self, name: str) -> None:
        """Delete a run with its episodes and tables."""
        self.connection.call("DeleteRun", pb.DeleteRunRequest(run=_named(name)))

    def healthy(self) -> bool:
        """Whether the server answers this client's calls."""
        try:
            self.connection.call("ListRuns", pb.ListRunsRequest(page_size=1))
        except DavfError:
            return False
        return True

    def close(self) -> None:
        """Close this client's writers, which flushes them, then stop its private server."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        with ExitStack() as closing:  # One writer's failure must not keep the rest open.
            closing.callback(self.connection.close)
            for writer in list(self.writers):
                closing.callback(writer.__exit__, *exception)

    def _create(
        self, request: pb.CreateRunRequest, group: str | None, config: Mapping[str, Any] | None
    ) -> Run:
        if group is not None:
            request.group = check_group(group)
        if config is not None:
            request.config = encode_config(config)
        return Run(self, self.connection.call("CreateRun", request).run)


def _named(name: str) -> pb.RunRef:
    with _arguments(name=name):
        return pb.RunRef(name=name)


@contextmanager
def _arguments(**given: object) -> Iterator[None]:
    """Report arguments that the contract's types cannot hold."""
    try:
        yield
    except DavfError:
        raise
    except (TypeError, ValueError) as error:
        listed = ", ".join(f"{name}={value!r}" for name, value in given.items())
        raise InvalidInput(f"one of {listed} has the wrong type or sign: {error}") from None
