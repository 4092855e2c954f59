"""The command line's grammar."""

import argparse
import os
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from davf.errors import InvalidInput

_LOCAL_ADDRESS = "127.0.0.1:50051"
_COMMON_FLAGS = ("--address", "--json", "--help")
_DIFFUSE_FLAGS = (*_COMMON_FLAGS, "--source", "--sink", "--timeout")
_OWN_FLAGS = {  # Of the commands that pass their other flags on to the server.
    "diffuse": _DIFFUSE_FLAGS,
    "shape": (*_DIFFUSE_FLAGS, "--column", "--decimal", "--version"),
    "export": (*_COMMON_FLAGS, "--version", "--format"),
}


class UsageError(InvalidInput):
    """The command line is wrong."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # So that `--sink -1,2` parses.

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see {self.prog} --help")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # Every other command would wait for it.

        print("davf", version("davf"))
        parser.exit()


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Return the arguments. `handler` is the `module:function` that carries them out."""
    own, options = _split_options(argv)
    arguments = _build().parse_args(own or ["--help"])
    arguments.options = options
    # Never a private server: it would vanish with the data when the command ends.
    address = getattr(arguments, "address", None) or os.environ.get("DAVF_ADDRESS")
    arguments.address = address or _LOCAL_ADDRESS
    return arguments


def _split_options(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Take out each `--name value` that is the server's to judge, wherever it stands."""
    command, words, kept, options = "", list(argv), list[str](), {}
    while words and words[0] != "--":
        word = words.pop(0)
        flag, equals, value = word.partition("=")
        if not command and not word.startswith("-") and kept[-1:] != ["--address"]:
            command = word
        if command in _OWN_FLAGS and word.startswith("--") and flag not in _OWN_FLAGS[command]:
            if not equals:
                value = words.pop(0) if words and not words[0].startswith("--") else "true"
            options[flag[2:].replace("-", "_")] = value
        else:
            kept.append(word)
    return kept + words, options


def _build() -> _Parser:
    common = _Parser(add_help=False, argument_default=argparse.SUPPRESS)
    common.add_argument(
        "--address",
        metavar="HOST:PORT",
        help=f"the server (default: $DAVF_ADDRESS, else {_LOCAL_ADDRESS})",
    )
    common.add_argument("--json", action="store_true", help="print JSON, for programs")
    parser = _Parser(
        prog="davf",
        parents=[common],
        description="Inspect a davf server's runs, and take logged transitions to a value table.",
        epilog="A token comes from $DAVF_TOKEN or $DAVF_TOKEN_FILE; $DAVF_CA_FILE turns on TLS.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, handler: str, summary: str, epilog: str | None = None) -> _Parser:
        description = f"{summary[0].upper()}{summary[1:]}."
        added = commands.add_parser(
            name, parents=[common], help=summary, description=description, epilog=epilog
        )
        added.set_defaults(handler=handler)
        if name != "runs":
            added.add_argument("run", metavar="RUN", help="the run's name")
        return added

    command("runs", "runs:list_runs", "list the runs")
    command("status", "runs:status", "show a run's counts, and why it may not be learning")
    _add_import(command("import", "importing:import_", "store a log of transitions in a run"))
    passed = "Any other --name VALUE is a diffusion option (docs/options.md), such as "
    epilog = passed + "--method gcn, --signal novelty or --seed 1."
    _add_diffuse(command("diffuse", "diffuse:diffuse", "make a table of a run's values", epilog))
    summary = "write a log again with shaped rewards and values"
    _add_shape(command("shape", "shaping:shape", summary, epilog))
    route = command("route", "routing:route", "print the waypoints from an observation to a goal")
    route.add_argument("start", metavar="FROM", help="an observation such as 3,4")
    route.add_argument("goal", metavar="TO", help="another, or a goal environment's desired_goal")
    summary = "write a run's values, episodes or graph to a file"
    epilog = passed + "those that shape a landmarks or radius graph."
    _add_export(command("export", "export:export", summary, epilog))
    command("repair", "runs:repair", "check a run's records, and delete those that are damaged")
    delete = command("delete", "runs:delete", "delete a run with its episodes and tables")
    delete.add_argument("--yes", "-y", action="store_true", help="do not ask at a terminal")
    return parser


def _add_log(parser: _Parser) -> None:
    add = parser.add_argument
    add(
        "file",
        metavar="LOG",
        help="a CSV, Parquet, JSON, NPZ or HDF5 file, a folder of Parquet or JSON parts, or a "
        "Minari dataset's folder or id",
    )
    add(
        "--column",
        action="append",
        default=[],
        type=_rename,
        metavar="ROLE=[NAME,...]",
        help="the log's name for episode, obs, action, reward, next_obs, terminated, truncated, "
        "done, mask or valid; no name says that it has none",
    )
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , (allows thousands marks too)")


def _add_import(parser: _Parser) -> None:
    _add_log(parser)
    add = parser.add_argument
    add("--dry-run", action="store_true", help="check the log and show its spaces; store nothing")
    add = parser.add_argument_group("for a new run").add_argument
    for what in ("observations", "actions"):
        add(f"--{what}", type=_kind, metavar="N|float", help="0 to N-1, or floats (default: infer)")
    add("--gamma", type=float, help="the discount (default: 0.99)")
    add(
        "--nodes",
        choices=["exact", "landmarks", "radius", "images"],
        help="how observations become nodes",
    )
    add("--window", type=int, metavar="N", help="transitions kept, unless nodes are exact")


def _add_diffuse(parser: _Parser) -> None:
    for flag, replaced in (("--source", "starts"), ("--sink", "states before goals")):
        parser.add_argument(
            flag,
            action="append",
            metavar="OBS",
            help=f"an observation such as 3,4, in place of the {replaced}; repeat it for more, "
            "or give @FILE with one on each line",
        )
    parser.add_argument(
        "--timeout", type=float, default=3600, metavar="SECONDS", help="how long to wait"
    )


def _add_shape(parser: _Parser) -> None:
    _add_log(parser)
    add = parser.add_argument
    add("output", metavar="COPY", help="where to write it, in the log's own format")
    add("--version", type=int, metavar="N", help="of a table to use (default: diffuse one)")
    _add_diffuse(parser)


def _add_export(parser: _Parser) -> None:
    add = parser.add_argument
    add(
        "what",
        choices=["values", "episodes", "graph", "edges", "nodes", "table"],
        metavar="WHAT",
        help="values (csv, npz), episodes (csv), graph (graphml, npz), edges (csv, npz), "
        "nodes (csv) or table (for davf.Table.load)",
    )
    add("file", metavar="FILE", nargs="?", default="-", help="default: standard output")
    add("--format", choices=["csv", "npz", "graphml"], help="default: from the file's name")
    add("--version", type=int, metavar="N", help="of the table (default: the latest)")


def _rename(text: str) -> tuple[str, list[str]]:
    role, equals, names = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected ROLE=NAME, such as obs=state; got {text!r}")
    return role.strip().lower().replace("-", "_"), names.split(",") if names else []


def _kind(text: str) -> int | str:
    if text != "float" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number of values, or float; got {text!r}")
    return text if text == "float" else int(text)
