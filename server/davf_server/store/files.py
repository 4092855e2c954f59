"""Large blobs, in files beside the database: SQLite would write each of their bytes twice.

A row then holds the blob's place, as the text `FILE START SIZE`. A file is synced before the rows
that point into it commit, and removed after the last of them has gone. So a crash can leave a file
that nothing points to, but never the reverse.
"""

import fcntl
import os
import sys
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path

FOLDER_NAME = "davf-blobs"

_SPARE_BYTES = 64 << 20

Blob = bytes | memoryview


class Files:
    """The files of one store, and what the open transaction has done to them."""

    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / FOLDER_NAME
        self._written: set[str] = set()
        self._made: set[str] = set()
        self._released: set[str] = set()
        self._unused: set[str] = set()
        self._logs: dict[int, tuple[str, int]] = {}
        """The file that each run's log is filling, and how far it has got."""
        self._closed_log = self._spare = ""
        """The next log takes over the file of one that has gone: writing over it costs half."""

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Stop the server from removing or reusing any file for the length of the block."""
        with _opened(self._folder.parent) as folder:
            fcntl.flock(folder, fcntl.LOCK_SH)
            yield

    def read(self, place: str) -> bytes:
        name, start, size = place.split()
        with open(self._folder / name, "rb") as file:
            file.seek(int(start))
            return file.read(int(size))

    def write(self, blobs: Sequence[Blob]) -> list[str]:
        """Put blobs in a new file, and return their places."""
        return self._write(self._make(), 0, blobs)

    def append(self, run: int, blob: Blob) -> str:
        """Add a blob to the file of a run's log, and return its place."""
        if run not in self._logs:
            self._logs[run], self._spare = (self._make(self._spare), 0), ""
        name, end = self._logs[run]
        self._logs[run] = name, end + len(blob)
        return self._write(name, end, [blob])[0]

    def uncache(self, place: str) -> None:
        """Let the system reuse the memory that holds a file which is unlikely to be read again."""
        if sys.platform == "linux" and hasattr(os, "posix_fadvise"):
            with suppress(OSError, ValueError), _opened(self._folder / _name(place)) as descriptor:
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)

    def close_log(self, run: int) -> None:
        """Add no more to the file of a run's log, whose places are about to be released."""
        name, end = self._logs.pop(run, ("", 0))
        if 0 < end <= _SPARE_BYTES:
            self._closed_log = name

    def keep_no_spare(self) -> None:
        """Have the end of the transaction free all the room that it can."""
        self._unused.update({self._spare} - {""})
        self._closed_log = self._spare = ""

    def release(self, places: Iterable[str]) -> None:
        """Have the files of some places removed if the transaction commits."""
        self._released.update(filter(str.isalnum, map(_name, places)))  # Damage may make a path.

    def sync(self) -> None:
        """Make the transaction's writes durable, just before it commits."""
        for name in self._written - self._released:
            sync(self._folder / name)
        if self._made:
            sync(self._folder)
        self._made = set()  # Even a commit that fails may have reached the disk.

    def end(self, *, committed: bool) -> None:
        """Remove the files that the transaction has left unused, or later if they are `kept`."""
        self._unused |= self._released if committed else self._made
        self._written, self._made, self._released = set(), set(), set()
        if not committed:
            self._logs.clear()
        if self._unused:
            with suppress(OSError), _opened(self._folder.parent) as folder:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if self._closed_log in self._unused and not self._spare:
                    self._spare = self._closed_log
                    self._unused.remove(self._spare)
                while self._unused:
                    (self._folder / self._unused.pop()).unlink(missing_ok=True)

    def prepare(self) -> set[str]:
        """Make the folder if need be, for its owner alone. Return the names of its files."""
        self._folder.mkdir(0o700, exist_ok=True)
        sync(self._folder.parent)
        names = set(os.listdir(self._folder))
        if self._folder.stat().st_mode & 0o077:
            make_private(*(self._folder / name for name in names), self._folder)
        return names

    def remove(self, names: set[str], places: Iterable[str]) -> None:
        """Remove those of some files that hold none of `places`."""
        self._released = names - set(map(_name, places))
        self.end(committed=True)

    def _make(self, spare: str = "") -> str:
        self._made.add(name := spare or uuid.uuid4().hex)
        (self._folder / name).touch(0o600)
        return name

    def _write(self, name: str, start: int, blobs: Sequence[Blob]) -> list[str]:
        self._written.add(name)
        with open(self._folder / name, "r+b") as file:
            file.seek(start)
            file.writelines(blobs)
        starts = accumulate(map(len, blobs), initial=start)
        return [f"{name} {start} {len(blob)}" for start, blob in zip(starts, blobs, strict=False)]


def _name(place: str) -> str:
    return place.partition(" ")[0]


def make_private(*paths: Path) -> None:
    """Take from everyone but their owner all rights to those of some paths that exist."""
    for path in paths:
        with suppress(FileNotFoundError, PermissionError):  # Some file systems have no modes.
            path.chmod(path.stat().st_mode & 0o700)


def sync(path: Path) -> None:
    """Make a file's contents, or a folder's list of names, durable."""
    with _opened(path) as descriptor:
        getattr(os, "fdatasync", os.fsync)(descriptor)  # macOS has only the slower one.


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    """Open a file or a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
