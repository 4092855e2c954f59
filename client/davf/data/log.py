"""Reads and checks a whole log, before anything is stored."""

import csv
import re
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
from davf.data.infer import Extent, Kind
from davf.data.read_arrays import read_npz, read_parquet
from davf.data.read_csv import read_csv
from davf.data.read_minari import read_minari
from davf.data.rows import Spool
from davf.data.source import Source
from davf.errors import DavfError, InvalidInput
from davf.layout import Layout

Wanted: TypeAlias = tuple[Layout | Kind, Layout | Kind]
"""What is known beforehand of the observations, and of the actions."""

_READERS = {".parquet": read_parquet, ".pq": read_parquet, ".npz": read_npz}
_MINARI_ID = re.compile(r"\w[\w/-]*-v\d+")
# All that the formats' libraries raise for a damaged file.
_UNREADABLE = (
    *(OSError, ValueError, EOFError, KeyError, RuntimeError),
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
        try:
            log = _read(_open(path, renames, wanted), spool, decimal, wanted, progress)
        except DavfError as error:
            raise type(error)(f"{path}: {error}") from None
        except _UNREADABLE as error:
            reason = " ".join(str(getattr(error, "strerror", None) or error).split())
            raise InvalidInput(f"cannot read {path}: {reason}") from None
        yield log


def _open(path: Path, renames: Renames, wanted: Wanted) -> Source:
    if path.is_dir() or (not path.exists() and _MINARI_ID.fullmatch(path.as_posix())):
        if renames:
            raise InvalidInput("a Minari dataset has no columns to map; leave out --column")
        return read_minari(path, [known for known in wanted if isinstance(known, Layout)])
    if not path.is_file():
        raise InvalidInput("save it as a file first" if path.exists() else "there is no such file")
    return _READERS.get(path.suffix.lower(), read_csv)(path, renames)


def _read(
    source: Source,
    spool: Spool,
    decimal: str | None,
    wanted: Wanted,
    progress: Callable[[float], object],
) -> Log:
    declared = source.layouts or (None, None)
    known = [own if given is None else given for given, own in zip(wanted, declared, strict=True)]
    checker = Checker(source, known[0], known[1], decimal)
    census, seen, taken, rewarded = Census(), Extent(), Extent(), 0
    with closing(source.chunks) as chunks:
        for chunk in chunks:
            rows = checker.check(chunk)
            spool.append(rows)
            census.add(rows)
            seen.add(rows.observations)
            seen.add(rows.next_observations)
            taken.add(rows.actions)
            rewarded += int((rows.rewards != 0).sum())
            progress(chunk.done)
    if not len(spool):
        raise InvalidInput("it has no rows")
    checker.numbers.check_marks()
    layouts, shapes = checker.layouts, checker.shapes
    observations = layouts.get("obs") or Layout.of(seen.observation_space(shapes["obs"]))
    actions = layouts.get("action") or Layout.of(taken.action_space(shapes["action"]), "action")
    return Log(spool, census, observations, actions, rewarded, source.columns.ignored)
