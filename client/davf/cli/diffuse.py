"""`davf diffuse`."""

from argparse import Namespace
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from davf.cli.output import Result, counted, progress_bars
from davf.client import Client
from davf.data.read_row import read_row
from davf.errors import InvalidInput
from davf.layout import Layout
from davf.table import Table

# `start_diffusion` would take these for its own arguments, not for options.
_NOT_OPTIONS = {
    "sources": "use --source",
    "sinks": "use --sink",
    "features": "node features are given from Python",
    "self": "see docs/options.md",
}


def make_table(client: Client, arguments: Namespace, options: dict[str, Any]) -> Table:
    """Make a table, or find the one that these options have made already."""
    for name in _NOT_OPTIONS.keys() & options.keys():
        raise InvalidInput(f"there is no option --{name}; {_NOT_OPTIONS[name]}")
    run = client.get_run(arguments.run)
    job = run.start_diffusion(
        sources=_observations(arguments.source, "--source", run.observations),
        sinks=_observations(arguments.sink, "--sink", run.observations),
        **options,
    )
    with progress_bars() as show:
        return job.result(arguments.timeout, partial(show, "diffusing"))


def diffuse(client: Client, arguments: Namespace) -> Result:
    """Make a table, and say what it holds."""
    table = make_table(client, arguments, arguments.options)
    info, low, high = table.info, table.node_values.min(), table.node_values.max()
    lines = [
        f"Table {info.version} of {info.run!r}: {info.method} spread {info.signal} over "
        f"{counted(info.nodes, 'node')} and {counted(info.edges, 'edge')}.",
        f"Its values are {info.units}s from {low:.4g} to {high:.4g}.",
    ]
    if low == high:
        lines.append("A flat table guides nothing; davf status says why it is flat.")
    return Result(asdict(info) | {"lowest_value": float(low), "highest_value": float(high)}, lines)


def _observations(given: list[str] | None, flag: str, layout: Layout) -> list[Any] | None:
    """Read observations, each as its row's numbers, from arguments and from `@FILE`s."""
    if given is None:
        return None
    places = []
    for text in given:
        if text.startswith("@"):
            lines = enumerate(_read(text[1:]).splitlines(), 1)
            places += [(f"{text[1:]}, line {n}", line) for n, line in lines if line.strip(" \t,;")]
        else:
            places.append((flag, text))
    if not places:
        raise InvalidInput(f"{flag} {given[0]} holds no observations")
    return [layout.member(read_row(place, text, layout)) for place, text in places]


def _read(file: str) -> str:
    try:
        return Path(file).read_text("utf-8-sig")
    except OSError as error:
        raise InvalidInput(f"cannot read {file}: {error.strerror}") from None
    except UnicodeError:
        raise InvalidInput(f"{file} is not UTF-8 text; put an observation on each line") from None
