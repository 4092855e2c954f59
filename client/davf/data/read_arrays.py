"""Reads Parquet and NPZ files, a chunk at a time."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Generator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from davf.data.columns import Columns, Renames
from davf.data.source import CHUNK_CELLS, Chunk, Source, row_locator
from davf.errors import InvalidInput


def read_parquet(path: Path, renames: Renames) -> Source:
    """Open a Parquet file. An observation or an action may be one column of lists."""
    columns = Columns(pyarrow.parquet.read_schema(path).names, renames)
    columns.check()
    return Source(columns, _parquet_chunks(path, columns))


def read_npz(path: Path, renames: Renames) -> Source:
    """Open an NPZ file, whose arrays have a row for each transition."""
    with zipfile.ZipFile(path) as archive:
        columns = Columns([name.removesuffix(".npy") for name in archive.namelist()], renames)
    columns.check()
    return Source(columns, _npz_chunks(path, columns))


def _parquet_chunks(path: Path, columns: Columns) -> Generator[Chunk, None, None]:
    with pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
        total, rows = file.metadata.num_rows, 0
        if not total:
            return
        names = {position: file.schema_arrow[position].name for position in columns.used}
        batches = partial(file.iter_batches, columns=list(names.values()), use_threads=False)
        row_cells = 1 + sum(row.nbytes for row in islice(batches(1), 1)) // 8
        for batch in batches(max(1, CHUNK_CELLS // row_cells)):
            chunk = {position: batch[name] for position, name in names.items()}
            yield Chunk(chunk, row_locator(rows), (rows + len(batch)) / total)
            rows += len(batch)
    if rows != total:
        raise InvalidInput(f"it is damaged: it should have {total} rows, but has {rows}")


def _npz_chunks(path: Path, columns: Columns) -> Generator[Chunk, None, None]:
    # NumPy reads an array from an archive only whole, but maps one that has been unpacked.
    with tempfile.TemporaryDirectory(prefix="davf-") as folder, zipfile.ZipFile(path) as archive:
        files = {position: Path(folder, f"{position}.npy") for position in columns.used}
        shapes = {}
        for position, file in files.items():
            with archive.open(archive.infolist()[position]) as packed, file.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
            name = columns.names[position]
            try:
                shapes[name] = np.load(file, mmap_mode="r").shape
            except ValueError as error:
                raise InvalidInput(f"{name} is not an array of numbers: {error}") from None
        lengths = {shape[:1] for shape in shapes.values()}
        if len(lengths) > 1 or () in lengths:
            listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
            raise InvalidInput(f"each array needs a row for each transition; got {listed}")
        [(total,)] = lengths
        step = max(1, CHUNK_CELLS // sum(math.prod(shape[1:]) or 1 for shape in shapes.values()))
        for start in range(0, total, step):
            chunk = {position: _slice(file, start, step) for position, file in files.items()}
            yield Chunk(chunk, row_locator(start), min(1, (start + step) / total))


def _slice(file: Path, start: int, count: int) -> Any:
    """Copy rows from a fresh map, since one that was kept would keep its pages in memory."""
    rows = np.load(file, mmap_mode="r")[start : start + count]
    if rows.dtype.kind in "US":
        return pa.array(rows.astype(str).tolist())
    return np.array(rows, rows.dtype.newbyteorder("="), order="C")
