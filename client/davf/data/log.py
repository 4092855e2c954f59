"""Reads and checks a whole log, before anything is stored."""

import csv
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from davf.data.check import Checker
from davf.data.columns import Renames
from davf.data.episodes import Census
from davf.data.formats import format_of
from davf.data.infer import Extent, Kind, without_bounds
from davf.data.read_arrays import read_hdf5, read_npz
from davf.data.read_csv import read_csv
from davf.data.read_minari import read_minari
from davf.data.read_parts import read_json, read_parquet
from davf.data.rows import Spool
from davf.data.source import Source
from davf.data.successors import Successors
from davf.errors import DavfError, InvalidInput
from davf.layout import Layout

Wanted: TypeAlias = tuple[Layout | Kind, Layout | Kind]
"""What is known beforehand of the observations, and of the actions."""

_READERS = {
    "CSV": read_csv,
    "Parquet": read_parquet,
    "JSON": read_json,
    "NPZ": read_npz,
    "HDF5": read_hdf5,
}
# All that the formats' libraries raise for a damaged file.
_UNREADABLE = (
    *(OSError, ValueError, EOFError, KeyError, RuntimeError, OverflowError),
    *(csv.Error, zipfile.BadZipFile, zlib.error, pa.ArrowException),
)


@dataclass(frozen=True)
class Log:
    """A log whose every row is good."""

    spool: Spool
    census: Census
    observations: Layout
    actions: Layout
    rewarded: int
    ignored: list[str]
    notes: list[str]


@contextmanager
def read_log(
    path: Path,
    renames: Renames,
    decimal: str | None,
    wanted: Wanted,
    progress: Callable[[float], object],
) -> Iterator[Log]:
    """Read a log into a spool that lasts as long as the block."""
    with closing(Spool()) as spool:
        with reading(path):
            log = _read(open_log(path, renames, wanted), spool, decimal, wanted, progress)
        yield log


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the log in whatever goes wrong in the block."""
    try:
        yield
    except DavfError as error:
        raise type(error)(f"{path}: {error}") from None
    except _UNREADABLE as error:
        reason = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise InvalidInput(f"cannot read {path}: {reason}") from None


def open_log(path: Path, renames: Renames, wanted: Wanted) -> Source:
    """Open a log in any format."""
    if (form := format_of(path)) != "Minari":
        return _READERS[form](path, renames)
    if renames:
        raise InvalidInput("a Minari dataset has no columns to map; leave out --column")
    return read_minari(path, [known for known in wanted if isinstance(known, Layout)])


def _read(
    source: Source,
    spool: Spool,
    decimal: str | None,
    wanted: Wanted,
    progress: Callable[[float], object],
) -> Log:
    declared = source.layouts or (None, None)
    known = [
        without_bounds(own) if given is None and own else given
        for given, own in zip(wanted, declared, strict=True)
    ]
    checker = Checker(source, known[0], known[1], decimal)
    successors = None if "next_obs" in source.columns.roles else Successors()
    census, rewarded = Census(), 0
    seen, taken = (Extent(ranged) for ranged in (bool(source.layouts), True))
    for chunk, rows in checker.checked():
        rows = successors.pair(rows)[0] if successors else rows
        if len(rows.rewards):
            spool.append(rows)
            census.add(rows)
            seen.add(rows.observations)
            seen.add(rows.next_observations)
            taken.add(rows.actions)
            rewarded += int((rows.rewards != 0).sum())
        progress(chunk.done)
    if not len(spool):
        raise InvalidInput("it has no next observations, and no episode of more than one row")
    notes = [*source.columns.notes, *source.notes]
    if spare := checker.rows - len(spool):
        notes.append(f"no transition is made of the last row of a cut episode: {spare:,} in all")
    layouts, shapes = checker.layouts, checker.shapes
    found = [
        layouts.get("obs") or Layout.of(seen.observation_space(shapes["obs"])),
        layouts.get("action") or Layout.of(taken.action_space(shapes["action"]), "action"),
    ]
    for index, (own, extent) in enumerate(zip(declared, (seen, taken), strict=True)):
        if own and wanted[index] is None:
            if extent.fits(own):
                found[index] = own
            else:
                notes.append(f"some {own.what}s pass the dataset's bounds, so the run has none")
    return Log(spool, census, found[0], found[1], rewarded, source.columns.ignored, notes)
