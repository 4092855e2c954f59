"""Reads NPZ and HDF5 files, which hold an array for each column, a chunk at a time."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from davf.arrays import AnyArray
from davf.data.columns import BUFFER_FLAGS, Columns, Renames
from davf.data.source import CHUNK_CELLS, Chunk, Source, row_locator
from davf.data.vector import RING, count_environments, filled_steps
from davf.errors import InvalidInput

_Opener: TypeAlias = Callable[[list[str]], AbstractContextManager[Mapping[str, Any]]]
"""Opens the arrays of these names. Each has a `shape`, and is read by slicing."""

_CACHE_BYTES = 64 << 20  # HDF5 would otherwise inflate a stored block again for each slice of it.


def read_npz(path: Path, renames: Renames) -> Source:
    """Open an NPZ file."""
    with zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
    return _source(names, renames, partial(_unpacked, path))


def read_hdf5(path: Path, renames: Renames) -> Source:
    """Open an HDF5 file. An array inside a group is named as in `infos/goal`."""
    with open_hdf5(path) as file:
        if "episode_0" in file:
            raise InvalidInput("it is a part of a Minari dataset; name the dataset's folder")
        names: list[str] = []
        file.visit_links(names.append)
        names = [name for name in names if hasattr(file.get(name), "shape")]
    return _source(names, renames, lambda _: open_hdf5(path))


def open_hdf5(path: Path, mode: str = "r") -> Any:
    """Return an `h5py.File`."""
    try:
        import h5py
    except ImportError:
        raise InvalidInput(
            'HDF5 needs an extra: pip install ".[hdf5]" in a clone of davf'
        ) from None
    return h5py.File(path, mode, rdcc_nbytes=_CACHE_BYTES)


def _source(names: list[str], renames: Renames, opener: _Opener) -> Source:
    ring = list(RING) if {*RING, *BUFFER_FLAGS} <= set(names) else []
    columns, notes = Columns([name for name in names if name not in ring], renames), list[str]()
    columns.check()
    return Source(columns, _chunks(columns, ring, opener, notes), notes=notes)


def _chunks(
    columns: Columns, ring: list[str], opener: _Opener, notes: list[str]
) -> Generator[Chunk, None, None]:
    names = {position: columns.header[position] for position in columns.used}
    with opener([*names.values(), *ring]) as opened:
        arrays = {position: opened[name] for position, name in names.items()}
        shapes: dict[str, tuple[int, ...]] = {
            names[position]: array.shape or () for position, array in arrays.items()
        }
        lengths = {shape[:1] for shape in shapes.values()}
        if len(lengths) > 1 or () in lengths:
            listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
            raise InvalidInput(f"each array needs a row for each transition; got {listed}")
        total = max(lengths)[0]
        step = max(1, CHUNK_CELLS // sum(math.prod(shape[1:]) or 1 for shape in shapes.values()))
        environments = count_environments(columns, arrays, step)
        spans = [range(total)]
        if columns.is_replay_buffer:
            spans = filled_steps(columns, arrays, [opened[name][()] for name in ring], step)
        filled, read, width = sum(map(len, spans)), 0, environments or 1
        if filled < total:
            notes.append(f"{total - filled:,} steps of the buffer are unfilled, and were left out")
        for steps in (span[n : n + step] for span in spans for n in range(0, len(span), step)):
            cells = {
                position: _cells(array[steps.start : steps.stop], environments)
                for position, array in arrays.items()
            }
            read += len(steps)
            locate = row_locator(steps.start)
            if environments:
                locate = partial(_locate_step, steps.start, environments)
            yield Chunk(cells, locate, read / filled, width, steps.start * width)


def _locate_step(first: int, environments: int, row: int) -> str:
    return f"step {first + row // environments}, environment {row % environments}"


def _cells(rows: AnyArray, environments: int) -> Any:
    if environments:
        rows = rows.reshape(len(rows) * environments, *rows.shape[2:])
    if rows.dtype.kind in "USO":
        return pa.array(rows.astype(str).tolist())
    return np.ascontiguousarray(rows, rows.dtype.newbyteorder("="))


@contextmanager
def _unpacked(path: Path, names: list[str]) -> Iterator[Mapping[str, Any]]:
    """NumPy reads an array from an archive only whole, but maps one that has been unpacked."""
    with tempfile.TemporaryDirectory(prefix="davf-") as folder, zipfile.ZipFile(path) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.namelist()}

        def unpack(name: str) -> _Mapped:
            file = Path(folder, f"{names.index(name)}.npy")
            with archive.open(members[name]) as packed, file.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked, 1 << 20)
            try:
                return _Mapped(file)
            except ValueError as error:
                raise InvalidInput(f"{name} is not an array of numbers: {error}") from None

        with ThreadPoolExecutor() as pool:
            arrays = dict(zip(names, pool.map(unpack, names), strict=True))
        yield arrays


class _Mapped:
    """Copies each slice from a fresh map, since a kept one would keep its pages in memory."""

    def __init__(self, file: Path) -> None:
        array = np.lib.format.open_memmap(file, mode="r")
        self.shape = array.shape
        order = "F" if np.isfortran(array) else "C"
        self._map = partial(np.memmap, file, array.dtype, "r", array.offset, array.shape, order)

    def __getitem__(self, rows: Any) -> AnyArray:
        return np.array(self._map()[rows])
