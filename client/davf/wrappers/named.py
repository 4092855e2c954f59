"""Where a named run lives, and whether it is the one that a wrapper means."""

import os
from collections.abc import Mapping
from copy import copy
from typing import Any, NoReturn

from davf.client import Client, connect
from davf.errors import InvalidInput
from davf.layout import Layout
from davf.run import Run
from davf.spaces import Space
from davf.transport.lasting import FolderConnection
from davf.wrappers.values import unbounded


def home(earlier: Run | None) -> Client:
    """Return a client of `$DAVF_ADDRESS`, else of where the run was before, else of a folder."""
    if os.environ.get("DAVF_ADDRESS"):
        return connect()
    if earlier:
        connection = copy(earlier.client.connection)  # That one may be closed.
        if not isinstance(connection, FolderConnection) or connection.folder.path.exists():
            return Client(connection)
    return connect(data_dir=os.environ.get("DAVF_DATA_DIR") or "davf-data")


def check_settings(
    run: Run, spaces: tuple[Space, Space], gamma: float | None, profile: Mapping[str, Any]
) -> None:
    """Refuse a run whose spaces, or whose gamma or profile if they are given, are others."""

    def refuse(setting: str, held: object, wanted: object) -> NoReturn:
        raise InvalidInput(f"run {run.name!r} has {setting} {held}, not {wanted}; use another name")

    for held, space in zip((run.observations, run.actions), spaces, strict=True):
        if not Layout.of(unbounded(held.space)).matches(Layout.of(space)):
            refuse(f"the {held.what} space", held.space, space)
    numbers = {"gamma": run.gamma, **vars(run.last_status.profile)}
    for setting, wanted in {"gamma": gamma or run.gamma, **profile}.items():
        if numbers[setting] != wanted:
            refuse(setting, numbers[setting], wanted)
