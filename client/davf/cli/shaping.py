"""`davf shape`."""

from argparse import Namespace
from functools import partial
from pathlib import Path

from davf.cli.diffuse import make_table
from davf.cli.importing import renames
from davf.cli.output import Result, aligned, counted, progress_bars
from davf.client import Client
from davf.data.shaping import check_target, shape_log
from davf.errors import InvalidInput


def shape(client: Client, arguments: Namespace) -> Result:
    """Write a log again with the shaped rewards and the values of a run's table."""
    log, target = arguments.file, arguments.output
    check_target(Path(log), Path(target))  # Before a diffusion that may take minutes.
    if arguments.version is None:
        table = make_table(client, arguments, {"shaping": True} | arguments.options)
    elif arguments.options or arguments.source or arguments.sink:
        raise InvalidInput("--version chooses a table that exists, so takes no diffusion options")
    else:
        table = client.get_run(arguments.run).table(arguments.version)
    with progress_bars() as show:
        report = shape_log(
            table,
            log,
            target,
            columns=renames(arguments),
            decimal=arguments.decimal,
            progress=partial(show, "shaping"),
        )
    gamma = table.info.gamma
    rows = [
        ("shaped", f"{report.reward_column}, by table {table.version}, for a discount of {gamma}"),
        ("added", ", ".join(report.added_columns)),
        *(("note", note) for note in report.notes),
    ]
    data = {"run": arguments.run, "version": table.version, "gamma": gamma, "file": target}
    outcome = f"Wrote {counted(report.rows, 'row')} to {target}."
    return Result(data | vars(report), [*aligned(rows), outcome])
