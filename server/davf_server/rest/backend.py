"""The gRPC server, as the routes see it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, TypeVar

from fastapi import Depends, Path, Request

import davf

_TABLES_HELD = 4
_RUNS_HELD = 16
_Answer = TypeVar("_Answer")


class Backend:
    """Reads through one client, and holds the last few tables, since they never change."""

    def __init__(self, client: davf.Client) -> None:
        self.client = client
        self.call = client.connection.call
        self._held_table = lru_cache(_TABLES_HELD)(self._fetch_table)
        self._held_run = lru_cache(_RUNS_HELD)(client.get_run)

    def on_run(self, name: str, work: Callable[[davf.Run], _Answer]) -> _Answer:
        """Do some work that calls the server, with a handle that is kept for the next time."""
        try:
            return work(self._held_run(name))
        except (davf.NotFound, davf.InvalidInput):  # The name may be another run's by now.
            self._held_run.cache_clear()
            return work(self._held_run(name))

    def table(self, name: str, version: int | None, series: str | None) -> davf.Table:
        """Return one version of a run's table, the latest of a series, or the latest of all."""
        run = self.client.get_run(name)
        version = version or (None if series else run.last_status.table_version)
        return self._held_table(name, run.id, version) if version else run.table(series=series)

    def _fetch_table(self, name: str, run_id: str, version: int) -> davf.Table:
        """The id is only there to keep a recreated run's tables apart from the old one's."""
        return self.client.get_run(name).table(version)


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


Server = Annotated[Backend, Depends(_backend)]
RunName = Annotated[str, Path(max_length=128, description="The run's name, percent-encoded.")]
