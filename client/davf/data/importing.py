"""Stores a log of transitions in a run, each row once."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from davf.batch import longest_window
from davf.client import Client
from davf.data.columns import Renames
from davf.data.episodes import Cutter
from davf.data.infer import Kind, declared_space, describe_space
from davf.data.log import Log, read_log
from davf.data.segments import Segment, plan
from davf.errors import DeadlineExceeded, InvalidInput, NotFound, Unavailable
from davf.layout import Layout
from davf.run import Run
from davf.spaces import Space
from davf.thumbnails import usual_nodes

_BATCHES_IN_FLIGHT = 8


@dataclass(frozen=True)
class Report:
    """What a log holds, and what importing it did or, in a dry run, would do."""

    run: str
    created: bool | None
    """Whether the run is new. None: a dry run could not reach the server."""
    rows: int
    new_rows: int
    """Rows that the run did not hold before."""
    episodes: int
    unflagged_episodes: int
    """Episodes whose last row has no flag. They count as truncated."""
    gaps: int
    """Rows that do not begin where their episode's row before ended."""
    rewarded_rows: int
    observation_space: Space
    action_space: Space
    ignored_columns: list[str]
    notes: list[str]
    """How the log was read, where that took more than its columns' names."""
    full_window: int
    """How many transitions the run's graph is built from, if it has more than that; else 0."""
    longest_window: int
    """The most transitions that any run of these observations can keep in its window."""


def import_log(
    client: Client,
    name: str,
    path: str | os.PathLike[str],
    *,
    columns: Renames | None = None,
    decimal: Literal[".", ","] | None = None,
    observations: Kind = None,
    actions: Kind = None,
    gamma: float | None = None,
    nodes: Literal["exact", "landmarks", "radius", "images"] | None = None,
    window: int | None = None,
    dry_run: bool = False,
    progress: Callable[[str, float], object] = lambda stage, done: None,
) -> Report:
    """Check every row of a log, then store those that the run lacks, creating the run if need be.

    Args:
        path: A CSV, Parquet, JSON, NPZ or HDF5 file, a folder of Parquet or JSON parts, or a
            Minari dataset's folder or id.
        columns: The log's own names for some roles, such as `{"obs": ["x", "y"]}`.
        decimal: The decimal mark of a CSV file. Giving it also allows marks between thousands.
        observations: For a new run, how many values each element takes, or `"float"`.
        actions: Likewise.
        gamma, nodes, window: As `Client.create_run` takes them.
        dry_run: Store nothing. A server that is away is then no error.
        progress: Called with `checking` or `storing`, and the share of that stage that is done.
    """
    given = {"gamma": gamma, "nodes": nodes, "window": window}
    settings: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    run, created = _find(client, name, dry_run)
    if run:
        _check_settings(run, settings, observations, actions)
    wanted = (run.observations, run.actions) if run else (observations, actions)
    checking = partial(progress, "checking")
    with read_log(Path(path), columns or {}, decimal, wanted, checking) as log:
        spaces = log.observations.space, log.actions.space
        segments = plan(log, run)
        new_rows = sum(segment.missing for segment in segments)
        if not run:
            settings = _roomy_window(log.observations, nodes) | settings
        if not dry_run:
            run = run or client.create_run(name, *spaces, exist_ok=True, **settings)
            try:
                _store(log, run, segments, partial(progress, "storing"))
            except (Unavailable, DeadlineExceeded) as error:
                raise type(error)(
                    f"the server at {client.address} stopped answering; "
                    "import the log again to store the rest"
                ) from None
        kept = run.window if run else settings.get("window", 0)
        transitions = new_rows + (run.last_status.transitions if run else 0)
        unflagged = len(log.census.unflagged)
        return Report(
            run=name,
            created=created,
            rows=len(log.spool),
            new_rows=new_rows,
            episodes=log.census.flagged + unflagged,
            unflagged_episodes=unflagged,
            gaps=log.census.gaps,
            rewarded_rows=log.rewarded,
            observation_space=spaces[0],
            action_space=spaces[1],
            ignored_columns=log.ignored,
            notes=log.notes,
            full_window=kept if transitions > kept else 0,
            longest_window=longest_window(
                log.observations, run.nodes if run else nodes or usual_nodes(log.observations)
            ),
        )


def _find(client: Client, name: str, dry_run: bool) -> tuple[Run | None, bool | None]:
    try:
        return client.get_run(name), False
    except NotFound:
        return None, True
    except Unavailable:
        if dry_run:
            return None, None
        raise


def _roomy_window(observations: Layout, nodes: str | None) -> dict[str, Any]:
    """The server's default suits an agent that diffuses often. A log's owner wants all of it."""
    nodes = nodes or usual_nodes(observations)
    return {} if nodes == "exact" else {"window": longest_window(observations, nodes)}


def _check_settings(run: Run, settings: dict[str, Any], observations: Kind, actions: Kind) -> None:
    """Refuse an option that a run which exists already cannot honour."""
    differences = {
        key: (getattr(run, key), value)
        for key, value in settings.items()
        if getattr(run, key) != value
    }
    for layout, kind in ((run.observations, observations), (run.actions, actions)):
        if kind is not None:
            asked = Layout.of(declared_space(kind, (layout.width,)))
            same = (asked.low == layout.low).all() and (asked.high == layout.high).all()
            if not same and (asked.whole or layout.whole):
                differences[f"{layout.what}s"] = describe_space(layout.space), kind
    for key, (held, given) in differences.items():
        raise InvalidInput(
            f"run {run.name!r} was created with {key} {held}, not {given}; "
            f"leave out --{key}, or import into a new run"
        )


def _store(
    log: Log, run: Run, segments: list[Segment], progress: Callable[[float], object]
) -> None:
    if not any(segment.missing for segment in segments):
        return
    cutter = Cutter(log.census.unflagged)
    for segment in segments:
        with run.writer(id=segment.writer) as writer:
            starts = range(segment.start, segment.stop, segment.batch_rows)
            for number, start in enumerate(starts, 1):
                stop = min(start + segment.batch_rows, segment.stop)
                # Rows that are stored are cut all the same, for the episodes that go on from them.
                batch = cutter.cut(log.spool.read(start, stop))
                if segment.missing:
                    writer.add_batch(*batch)
                if number % _BATCHES_IN_FLIGHT == 0 or stop == segment.stop:
                    writer.flush()
                    progress(stop / len(log.spool))
