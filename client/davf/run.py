"""A handle on one run."""

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from davf import limits
from davf.arrays import pack
from davf.errors import InvalidInput
from davf.graph import Graph
from davf.job import JOB_SECONDS, WAIT_SECONDS, Job
from davf.labels import decode_config
from davf.layout import Layout
from davf.options import encode_options
from davf.records import Diffusion, Episode, Status
from davf.routes import Routes
from davf.spaces import Space
from davf.table import Table
from davf.transport.outbox import LINGER_SECONDS
from davf.v1 import run_pb2, table_pb2
from davf.v1 import service_pb2 as pb
from davf.writer import Writer

if TYPE_CHECKING:
    from davf.client import Client
    from davf.planning.planner import Planner

_TRANSFER_SECONDS = 600.0


class Run:
    """One stream of experience and its graph. It pickles, and threads may share it.

    The handle is bound to the run's id: if the run is deleted and its name used again, calls
    raise `NotFound`.
    """

    def __init__(self, client: "Client", message: run_pb2.Run) -> None:
        self.client = client
        self.name: str = message.name
        self.id: str = message.id
        self.created_at: float = message.created_at
        self.group: str = message.group
        self.config = decode_config(message.config)
        self.gamma: float = message.settings.gamma
        self.nodes = run_pb2.NodeKind.Name(message.settings.nodes).rpartition("_")[2].lower()
        self.reset_every: int = message.settings.reset_every
        self.window: int = message.settings.window
        self.last_status = Status.from_proto(message.status)
        """As of the last call that gave one."""
        self.ref = pb.RunRef(name=self.name, id=self.id)
        self._message = message
        self._table: Table | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.client, self._message.SerializeToString())

    def __repr__(self) -> str:
        return f"<Run {self.name!r} at {self.client.address}>"

    @cached_property
    def observations(self) -> Layout:
        """How observations become rows."""
        return Layout(self._message.settings.observation_space)

    @cached_property
    def actions(self) -> Layout:
        """How actions become rows."""
        return Layout(self._message.settings.action_space, "action")

    @property
    def observation_space(self) -> Space:
        """The space that the run was created with."""
        return self.observations.space

    @property
    def action_space(self) -> Space:
        """The space that the run was created with."""
        return self.actions.space

    def writer(
        self, *, id: str | None = None, timeout: float = 60.0, linger: float | None = LINGER_SECONDS
    ) -> Writer:
        """Return a new writer.

        Args:
            id: A name for it; by default a random one. The server applies each of a writer's
                batches once, so an id is only for repeating the very same `add_batch` calls.
            timeout: Seconds that it waits for an absent server when it must wait: in `flush`,
                or with a full buffer.
            linger: Seconds that steps may wait to be sent. With None they go only at each
                `flush`, so several writers reach the server in an order that can be repeated.
        """
        return Writer(self, id, timeout, linger)

    def writers(self, prefix: str = "") -> dict[str, int]:
        """Fetch how many batches each writer whose id begins with `prefix` has made durable."""
        request = pb.ListWritersRequest(run=self.ref, prefix=prefix)
        writers = self.client.connection.pages("ListWriters", request, "writers")
        return {writer.id: writer.sequence for writer in writers}

    def diffuse(
        self,
        *,
        sources: Any = None,
        sinks: Any = None,
        features: tuple[Any, Any] | None = None,
        timeout: float = JOB_SECONDS,
        progress: Callable[[float], object] | None = None,
        **options: Any,
    ) -> Table:
        """Block until there is a table of all that has been flushed, and return it.

        Args:
            sources: Observations to use in place of the starts.
            sinks: Observations to use in place of those that goals were reached from.
            features: Observations, and a matrix with a row of node inputs for each.
            timeout: Seconds to wait. The diffusion goes on regardless.
            progress: Called now and then with the share that is done.
            options: `method`, `signal`, `seed` and the rest of docs/options.md.
        """
        request = self._request(sources, sinks, features, options)
        request.wait, request.with_table = min(timeout, WAIT_SECONDS), True
        connection = self.client.connection
        started = connection.call("StartDiffusion", request, connection.timeout + request.wait)
        if not started.HasField("table"):
            job = Job(self, started.diffusion)
            return job.result(timeout=timeout - request.wait, progress=progress)
        if progress:
            progress(1.0)
        return self._hold(started.table)

    def start_diffusion(
        self, *, sources: Any = None, sinks: Any = None, features: Any = None, **options: Any
    ) -> Job:
        """As `diffuse`, but return at once."""
        request = self._request(sources, sinks, features, options)
        return Job(self, self.client.connection.call("StartDiffusion", request).diffusion)

    def table(self, version: int | None = None, *, series: str | None = None) -> Table:
        """Fetch a table: this version, else the latest of this series, else the latest of all."""
        held = self._table
        if held is not None and held.version == version:
            return held
        if version is not None and not 0 < version < 2**63:
            raise InvalidInput(f"table versions count from 1; got {version}")
        request = pb.GetTableRequest(
            run=self.ref,
            table=pb.TableRef(version=version or 0, series=series or ""),
            known_version=0 if held is None else held.version,
        )
        answers = self.client.connection.stream("GetTable", request, _TRANSFER_SECONDS)
        first = next(answers)
        if held is not None and first.not_modified:
            return held
        return self._hold(first.part, (answer.part for answer in answers))

    def status(self) -> Status:
        """Fetch the run's counts and its diagnosis."""
        answer = self.client.connection.call("GetRun", pb.GetRunRequest(run=self.ref))
        self.last_status = Status.from_proto(answer.run.status)
        return self.last_status

    def episodes(
        self, after: int = 0, limit: int | None = None, thin: int | None = None
    ) -> list[Episode]:
        """Fetch the episodes numbered above `after`, or at most `thin` spread over the run."""
        request = pb.ListEpisodesRequest(run=self.ref, page_token=str(after), thin=bool(thin))
        limit = min(thin, limits.PAGE_ITEMS) if thin else limit
        episodes = self.client.connection.pages("ListEpisodes", request, "episodes", limit)
        return [Episode.from_proto(episode) for episode in episodes]

    def diffusions(self, limit: int | None = None, kept_only: bool = False) -> list[Diffusion]:
        """Fetch the diffusions, newest first; with `kept_only`, those whose table is stored."""
        request = pb.ListDiffusionsRequest(run=self.ref, kept_only=kept_only)
        diffusions = self.client.connection.pages("ListDiffusions", request, "diffusions", limit)
        return [Diffusion.from_proto(diffusion) for diffusion in diffusions]

    def graph(self, **options: Any) -> Graph:
        """Fetch the graph that a diffusion with these options would see."""
        request = pb.GetGraphRequest(run=self.ref, options=encode_options(options), narrow=True)
        answers = self.client.connection.stream("GetGraph", request, _TRANSFER_SECONDS)
        return Graph.from_parts(answer.part for answer in answers)

    def routes(self) -> Routes:
        """Fetch the best of the latest episodes without their detours, for a policy to imitate."""
        request = pb.GetRoutesRequest(run=self.ref)
        answers = self.client.connection.stream("GetRoutes", request, _TRANSFER_SECONDS)
        return Routes.from_parts(
            (answer.part for answer in answers), self.observations, self.actions
        )

    def planner(self) -> "Planner":
        """Fetch a planner for all that has been flushed. It needs no reward in the data."""
        from davf.planning.planner import Planner  # SciPy is slow to import.
        from davf.planning.remote import Remote

        return Planner(Remote(self))

    def reset_graph(self) -> int:
        """Open a new epoch with an empty graph, and return its number."""
        answer = self.client.connection.call("ResetGraph", pb.ResetGraphRequest(run=self.ref))
        return int(answer.epoch)

    def repair(self) -> list[str]:
        """Check all that is stored, delete the damaged tables and records, and name them."""
        request = pb.RepairRunRequest(run=self.ref)
        return list(self.client.connection.call("RepairRun", request, _TRANSFER_SECONDS).damaged)

    def delete(self) -> None:
        """Delete the run with its episodes and tables."""
        self.client.connection.call("DeleteRun", pb.DeleteRunRequest(run=self.ref))

    def _hold(self, first: table_pb2.Table, rest: Iterable[table_pb2.Table] = ()) -> Table:
        table = self._table
        if table is None or table.version != first.info.version:
            layouts = self.observations, self.actions
            table = self._table = Table.from_parts(chain([first], rest), layouts)
        return table

    def _request(
        self, sources: Any, sinks: Any, features: tuple[Any, Any] | None, options: dict[str, Any]
    ) -> pb.StartDiffusionRequest:
        request = pb.StartDiffusionRequest(run=self.ref, options=encode_options(options))
        for field, observations in (("sources", sources), ("sinks", sinks)):
            if observations is not None:
                rows, _ = self.observations.rows_of(observations, bounded=False)
                pack(rows, getattr(request, field))
        if features is not None:
            try:
                observations, matrix = features
                matrix = np.atleast_1d(np.asarray(matrix, np.float32))
            except (TypeError, ValueError):
                raise InvalidInput(
                    "features must be a pair: observations, and a matrix with a row for each"
                ) from None
            rows = self.observations.rows(observations, bounded=False)
            if len(matrix) != len(rows):
                raise InvalidInput(
                    f"features needs a row for each of {len(rows)} observations; got {len(matrix)}"
                )
            pack(rows, request.featured)
            pack(matrix, request.features)
        return request


def _restore(client: "Client", message: bytes) -> Run:
    return Run(client, run_pb2.Run.FromString(message))
