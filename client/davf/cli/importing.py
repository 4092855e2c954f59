"""`davf import`."""

from argparse import Namespace
from collections.abc import Iterator

from davf.cli.output import Result, aligned, counted, progress_bars
from davf.client import Client
from davf.data.importing import Report, import_log
from davf.data.infer import describe_space

_PASSED = ("decimal", "observations", "actions", "dry_run", "gamma", "nodes", "window")


def import_(client: Client, arguments: Namespace) -> Result:
    """Import a log, and say what was in it."""
    columns = renames(arguments)
    passed = {name: getattr(arguments, name) for name in _PASSED}
    with progress_bars() as show:
        report = import_log(
            client, arguments.run, arguments.file, columns=columns, progress=show, **passed
        )
    spaces = {
        "observation_space": describe_space(report.observation_space),
        "action_space": describe_space(report.action_space),
    }
    rows = [
        ("rows", f"{report.rows:,}, of which {report.rewarded_rows:,} rewarded"),
        ("episodes", report.episodes),
        ("observations", spaces["observation_space"]),
        ("actions", spaces["action_space"]),
        *(("note", note) for note in _notes(report)),
    ]
    data = vars(report) | spaces | {"dry_run": arguments.dry_run}
    return Result(data, [*aligned(rows), _outcome(report, arguments.dry_run, client.address)])


def renames(arguments: Namespace) -> dict[str, list[str]]:
    """Gather what the `--column` flags say."""
    columns: dict[str, list[str]] = {}
    for role, names in arguments.column:
        columns.setdefault(role, []).extend(names)
    return columns


def _notes(report: Report) -> Iterator[str]:
    if report.ignored_columns:
        yield f"not read: {', '.join(report.ignored_columns)}"
    yield from report.notes
    if report.unflagged_episodes:
        episodes = counted(report.unflagged_episodes, "episode")
        yield f"{episodes} with no end flag, taken as truncated"
    if report.gaps:
        yield (
            f"{counted(report.gaps, 'row')} whose obs is not the next_obs before it in its "
            "episode; each is kept, with no edge across the gap"
        )
    if report.full_window:
        remedy = f"a new run keeps up to {report.longest_window:,}"
        if report.full_window == report.longest_window:
            remedy = "that is the server's limit, and narrower observations raise it"
        yield f"the run's graph is built from only {report.full_window:,} transitions; {remedy}"


def _outcome(report: Report, dry_run: bool, address: str) -> str:
    if report.created is None:
        return f"Dry run: the log is good. No server answered at {address}, so no run was checked."
    run = f"{'the new ' * report.created}run {report.run!r}"
    held = report.rows - report.new_rows
    outcome = f"{'Dry run: would store' if dry_run else 'Stored'} "
    outcome += f"{counted(report.new_rows, 'row')} in {run}"
    return outcome + (f", which held {held:,} of the log's already." if held else ".")
