"""Tells a log's format from its name."""

import re
from pathlib import Path
from typing import Literal, TypeAlias

from davf.data.folders import find_parts
from davf.data.read_parts import JSON, PARQUET
from davf.errors import InvalidInput

Format: TypeAlias = Literal["CSV", "Parquet", "JSON", "NPZ", "HDF5", "Minari"]

_SUFFIXES: dict[Format, tuple[str, ...]] = {
    "Parquet": PARQUET,
    "JSON": JSON,
    "NPZ": (".npz",),
    "HDF5": (".hdf5", ".h5", ".hdf"),
}
_PICKLES = (".pkl", ".pickle", ".pt", ".pth")
_MINARI_ID = re.compile(r"\w[\w/-]*-v\d+")
_MINARI_KEY = re.compile(rb'"(minari_version|data_format)"')


def format_of(path: Path) -> Format:
    """Return the format of a log that is to be read."""
    if path.is_dir():
        return _folder_format(path)
    if not path.exists() and _MINARI_ID.fullmatch(path.as_posix()):
        return "Minari"
    if not path.is_file():
        raise InvalidInput("save it as a file first" if path.exists() else "there is no such file")
    if path.suffix.lower() in _PICKLES:
        raise InvalidInput(
            "a pickle could run any code, so it is never loaded. Save its arrays as NPZ; "
            'for a Stable-Baselines3 buffer: numpy.savez("log.npz", **vars(buffer))'
        )
    return file_format(path)


def file_format(path: Path) -> Format:
    """Return the format that a file's name stands for."""
    suffix = path.suffix.lower()
    return next((form for form, suffixes in _SUFFIXES.items() if suffix in suffixes), "CSV")


def _folder_format(path: Path) -> Format:
    # Parts may lie beside notes of their own under this name, so only Minari's keys count.
    notes = [*path.glob("metadata.json"), *path.glob("data/metadata.json")]
    if any(_MINARI_KEY.search(file.read_bytes()) for file in notes):
        return "Minari"
    for inner in path.glob("*/**/data/metadata.json"):
        raise InvalidInput(f"it holds Minari datasets; name one, such as {inner.parents[1]}")
    if find_parts(path, PARQUET):
        return "Parquet"
    if find_parts(path, JSON):
        return "JSON"
    raise InvalidInput(
        "the folder holds no Minari dataset, and no Parquet or JSON parts. Name one of its files"
    )
