"""Lists and copies the files of a log that is a folder."""

import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path

_SUMMARY = re.compile(r"_(common_)?metadata|\..*\.crc")


def find_parts(path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Return a file, or the files under a folder with `part-2` before `part-10`."""
    if not path.is_dir():
        return [path]
    parts = [
        file
        for file in _files(path)
        if file.suffix.lower() in suffixes
        and not any(name.startswith(("_", ".")) for name in file.relative_to(path).parts)
    ]
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(40), str(part)))


def copy_all_but(parts: Collection[Path], folder: Path, target: Path) -> None:
    """Copy a folder, less the parts to be rewritten and any summary or checksum of them.

    `shutil.copytree` would copy permissions too, and the parts could not join a read-only folder.
    """
    skipped = set(parts)
    for file in _files(folder):
        copy = target / file.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if file not in skipped and not _SUMMARY.fullmatch(file.name):
            shutil.copyfile(file, copy)


def _files(folder: Path) -> list[Path]:
    walk = os.walk(folder, onerror=_raise, followlinks=True)
    return [Path(parent, name) for parent, _, names in walk for name in names]


def _raise(error: OSError) -> None:
    raise error  # `os.walk` would pass over a folder that it cannot list.
