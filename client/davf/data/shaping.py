"""Writes a log again, in its own format, with a table's shaped rewards and values."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from gymnasium import spaces

from davf.arrays import Ints
from davf.data.check import Checker
from davf.data.columns import Renames
from davf.data.formats import Format, file_format, format_of
from davf.data.infer import without_bounds
from davf.data.log import open_log, reading
from davf.data.read_minari import data_folder
from davf.data.replacing import replacing
from davf.data.shaped import Shaped, refuse_shaped
from davf.data.source import Source
from davf.data.successors import Successors
from davf.data.write_arrays import write_hdf5, write_npz
from davf.data.write_csv import write_csv
from davf.data.write_minari import write_minari
from davf.data.write_parts import write_json, write_parquet
from davf.errors import InvalidInput
from davf.layout import Layout
from davf.table import Table

_WRITERS: dict[Format, Callable[[Path, Shaped, Path], None]] = {
    "CSV": write_csv,
    "Parquet": write_parquet,
    "JSON": write_json,
    "NPZ": write_npz,
    "HDF5": write_hdf5,
    "Minari": write_minari,
}


@dataclass(frozen=True)
class Report:
    """What was written."""

    format: Format
    rows: int
    reward_column: str
    added_columns: list[str]
    notes: list[str]


def shape_log(
    table: Table,
    path: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    columns: Renames | None = None,
    decimal: Literal[".", ","] | None = None,
    progress: Callable[[float], object] = lambda done: None,
) -> Report:
    """Write a copy of a log whose rewards are shaped, with each row's value and former reward.

    Args:
        table: From `run.diffuse(shaping=True)`. The log need not be one that its run holds.
        path, columns, decimal: As `import_log` takes them.
        target: A file, or a new folder if the log is a folder. Never the log itself.
        progress: Called with the share of the log that has been read.
    """
    path, target = Path(path), Path(target)
    form = check_target(path, target)
    _check_table(table)
    with reading(path):
        source = open_log(path, columns or {}, (table.observations, None))
        shaped = _shape(table, source, decimal, progress)
        with replacing(target) as draft:
            _WRITERS[form](path, shaped, draft)
            shaped.check_all_taken()
    return Report(form, len(shaped.rewards), shaped.reward_name, shaped.added, shaped.notes)


def check_target(path: Path, target: Path) -> Format:
    """Return a log's format, if writing its copy to `target` can do no harm."""
    with reading(path):
        form = format_of(path)
        if form == "Minari" and not path.exists():
            path = data_folder(path).parent
    if any(
        place.exists() and place.samefile(path) for place in (target, *target.resolve().parents)
    ):
        raise InvalidInput(f"{target} is the log itself, or inside it; write the copy elsewhere")
    if target.exists() and (path.is_dir() or not target.is_file()):
        raise InvalidInput(f"{target} exists, and only a file replaces a file; give a new name")
    if path.is_file() and file_format(target) != form:
        raise InvalidInput(
            f"the log is {form}, and so is its copy; give it a name such as shaped{path.suffix}"
        )
    return form


def _check_table(table: Table) -> None:
    if not table.info.options.get("shaping"):
        raise InvalidInput(
            f"table {table.version}'s potentials are not in the units of the reward; "
            "use one that was diffused with shaping"
        )
    if table.history:
        raise InvalidInput(
            f"table {table.version} depends on each episode's history, which a shuffled batch "
            "does not have; use one that was diffused without history"
        )


def _shape(
    table: Table, source: Source, decimal: str | None, progress: Callable[[float], object]
) -> Shaped:
    columns = source.columns
    refuse_shaped(columns.names)
    checker = Checker(source, without_bounds(table.observations), None, decimal)
    successors = None if "next_obs" in columns.roles else Successors()
    table = _for_rows(table)
    # A row with no next observation keeps its reward, so each starts as that.
    rewards, potentials, values, places, known, paired = np.empty(0), np.empty(0), [], [], 0, 0
    for chunk, rows in checker.checked():
        first, seen = checker.rows - len(rows.rewards), table.observations.rows(rows.observations)
        numbers: Ints = np.arange(first, checker.rows)
        if len(rewards) < checker.rows:
            rewards, potentials = (np.resize(c, 2 * checker.rows) for c in (rewards, potentials))
        rewards[numbers] = rows.rewards
        worth, potentials[numbers], found, _ = table.evaluate(seen)
        values.append(worth)
        places.append(numbers if chunk.place is None else numbers - numbers[0] + chunk.place)
        known += int(found.sum())
        if successors:
            rows, numbers = successors.pair(rows)
        # Looking up is most of the work, and most next observations are those of the next row.
        following = np.clip(numbers + chunk.environments, first, checker.rows - 1)
        after, nexts = potentials[following], table.observations.rows(rows.next_observations)
        if (new := (nexts != seen[following - first]).any(axis=1)).any():
            after[new] = table.potential(nexts[new])
        rewards[numbers] += table.info.gamma * after * ~rows.terminated - potentials[numbers]
        paired += len(numbers)
        progress(chunk.done)
    notes = [*columns.notes, *source.notes]
    if spare := checker.rows - paired:
        notes.append(f"the last row of a cut episode keeps its reward: {spare:,} in all")
    if unknown := checker.rows - known:
        notes.append(f"a state that the table does not know has its default: {unknown:,} in all")
    if not np.ptp(table.node_potentials):
        notes.append("the table's potential is flat, so guides nothing; davf status says why")
    return Shaped(
        columns,
        rewards[: checker.rows],
        np.concatenate(values),
        np.concatenate(places),
        chunk.environments,
        checker.numbers.decimal,
        notes,
    )


def _for_rows(table: Table) -> Table:
    """Return the table that takes flat rows, with no bounds, in place of its space's members."""
    own = table.observations
    flat = Layout.of(spaces.Box(own.low, own.high, dtype=own.dtype.type))
    return replace(table, observations=without_bounds(flat))
