"""`davf export`."""

import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from davf.cli.output import Result, counted
from davf.client import Client
from davf.data import export as writers
from davf.data.replacing import replacing
from davf.errors import InvalidInput
from davf.run import Run
from davf.table import Table

_WRITERS: dict[str, dict[str, Callable[[Any, IO[bytes]], None]]] = {
    "values": {"csv": writers.write_values_csv, "npz": writers.write_values_npz},
    "episodes": {"csv": writers.write_episodes_csv},
    "graph": {"graphml": writers.write_graphml, "npz": writers.write_graph_npz},
    "edges": {"csv": writers.write_edges_csv, "npz": writers.write_graph_npz},
    "nodes": {"csv": writers.write_nodes_csv},
}
_OF_TABLES = ("values", "table")


def export(client: Client, arguments: Namespace) -> Result | None:
    """Write one thing to a file, whole or not at all, or to standard output."""
    what, target = arguments.what, arguments.file
    form = _format(what, target, arguments.format)
    if target == "-" and what == "table":
        raise InvalidInput("a table needs a file; name one, such as values.table")
    if target == "-" and getattr(arguments, "json", False):
        raise InvalidInput("--json reports on a file that was written; name the file")
    if target == "-" and form == "npz" and sys.stdout.isatty():
        raise InvalidInput("NPZ is binary; name a file, or redirect the output")
    content, counts = _fetch(client.get_run(arguments.run), arguments)
    if target == "-":
        _WRITERS[what][form](content, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        return None
    with replacing(Path(target)) as draft:
        if what == "table":
            content.save(draft)
        else:
            with draft.open("wb") as file:
                _WRITERS[what][form](content, file)
    data = {"run": arguments.run, "what": what, "format": form, "file": target}
    data |= {f"{noun}s": count for noun, count in counts.items()}
    held = " and ".join(counted(count, noun) for noun, count in counts.items())
    if isinstance(content, Table):
        data["version"], held = content.version, f"{held} of table {content.version}"
    return Result(data, [f"Wrote {held} to {target}."])


def _format(what: str, target: str, given: str | None) -> str:
    form = given or Path(target).suffix[1:].lower()
    if what == "table":
        if any(form in forms for forms in _WRITERS.values()):
            raise InvalidInput(
                f"a table is davf's own file, such as values.table, and cannot be written as "
                f"{form}; export values for csv or npz"
            )
        return what
    forms = list(_WRITERS[what])
    if (form := form or forms[0]) not in forms:
        raise InvalidInput(
            f"{what} can be written as {' or '.join(forms)}, not as {form}; "
            "change the file's name or its --format"
        )
    return form


def _fetch(run: Run, arguments: Namespace) -> tuple[Any, dict[str, int]]:
    """Return what is to be written, and how many of which things it holds."""
    what = arguments.what
    if arguments.version is not None and what not in _OF_TABLES:
        raise InvalidInput(f"--version chooses a table, and does not apply to {what}")
    if what not in (*_OF_TABLES, "episodes"):
        graph = run.graph(**arguments.options)
        return graph, {"node": len(graph.nodes), "edge": len(graph.tails)}
    for name in arguments.options:
        raise InvalidInput(f"--{name} does not apply to {what}; see davf export --help")
    if what == "episodes":
        episodes = run.episodes()
        return episodes, {"episode": len(episodes)}
    table = run.table(arguments.version)
    return table, {"node": len(table)}
