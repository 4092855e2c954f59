"""Reads Parquet and JSON Lines, as one file or as a folder of parts."""

import json
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet

from davf.data.columns import VECTORS, Columns, Renames
from davf.data.folders import find_parts
from davf.data.source import CHUNK_CELLS, Chunk, Source, row_locator
from davf.errors import InvalidInput

PARQUET = (".parquet", ".pq")
JSON = (".json", ".jsonl")
_PICKLED = "BCJNG"  # How an LZ4 frame begins in Base64. RLlib puts a pickle in it.
_JSON_ROWS = 1 << 12


def read_parquet(path: Path, renames: Renames) -> Source:
    """Open Parquet. An observation or an action may be one column of lists."""
    return _source(path, PARQUET, renames, _parquet_names, _parquet_chunks)


def read_json(path: Path, renames: Renames) -> Source:
    """Open JSON Lines, where a line is one row or one of RLlib's batches."""
    return _source(path, JSON, renames, _json_names, _json_chunks)


def json_lines(part: Path) -> Iterator[tuple[int, Any]]:
    """Yield the object on each line that has one, with the line's number."""
    with part.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if line.strip():
                try:
                    record = json.loads(line)
                except ValueError:
                    record = None
                if not isinstance(record, dict):
                    raise InvalidInput(
                        f"line {number} of {part.name} is not a whole JSON object; "
                        "write one on each line"
                    )
                yield number, record


def json_columns(record: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """Return the object that holds a line's columns, and whether each has several rows."""
    if record.get("type") != "MultiAgentBatch":
        return record, record.get("type") == "SampleBatch"
    policies = record["policy_batches"]
    if not isinstance(policies, dict) or len(policies) != 1:
        raise InvalidInput("a MultiAgentBatch must hold just one policy; give each its own log")
    return next(iter(policies.values())), True


def _source(
    path: Path,
    suffixes: tuple[str, ...],
    renames: Renames,
    names_of: Callable[[Path], list[str]],
    chunks_of: Callable[[Path, dict[int, str]], Iterator[Chunk]],
) -> Source:
    parts = find_parts(path, suffixes)
    headers = [_header(names_of(part), _partition(path, part)) for part in parts]
    if not any(headers):
        raise InvalidInput("it has no rows")
    columns = Columns(_header(headers[0], chain.from_iterable(headers)), renames)
    columns.check()
    names = {position: columns.header[position] for position in columns.used}

    def chunks() -> Generator[Chunk, None, None]:
        for count, (part, header) in enumerate(zip(parts, headers, strict=True)):
            prefix = f"{part.relative_to(path)}, " if part != path else ""
            for name in set(names.values()).difference(header) if header else ():
                raise InvalidInput(f"{part.relative_to(path)} lacks the column {name}")
            constants = _partition(path, part)
            stored = {position: name for position, name in names.items() if name not in constants}
            for chunk in chunks_of(part, stored):
                rows = len(chunk.cells[min(stored)])
                cells = {p: pa.repeat(constants[names[p]], rows) for p in names.keys() - stored}
                cells |= chunk.cells
                _refuse_pickles(columns, cells)
                locate = partial(_prefixed, prefix, chunk.locate)
                yield Chunk(cells, locate, (count + chunk.done) / len(parts))

    return Source(columns, chunks())


def _header(names: list[str], more: Iterable[str]) -> list[str]:
    """Add the names that are new. One that `names` repeats stays so, for `Columns` to refuse."""
    return [*names, *(name for name in dict.fromkeys(more) if name not in names)]


def _prefixed(prefix: str, locate: Callable[[int], str], row: int) -> str:
    return prefix + locate(row)


def _partition(path: Path, part: Path) -> dict[str, str]:
    """Return the columns that folders stand for, as `episode=3` does."""
    folders = (name.partition("=") for name in part.relative_to(path).parent.parts)
    return {unquote(name): unquote(cell) for name, equals, cell in folders if equals}


def _refuse_pickles(columns: Columns, cells: Mapping[int, Any]) -> None:
    for position in (columns.roles[role][0] for role in VECTORS if role in columns.roles):
        first = cells[position][0].as_py()
        if isinstance(first, str) and first.startswith(_PICKLED):
            raise InvalidInput(
                f"column {columns.names[position]} holds compressed pickles, which could run any "
                "code and are never loaded. Have RLlib record with output_compress_columns=[]"
            )


def _parquet_names(part: Path) -> list[str]:
    names: list[str] = pyarrow.parquet.read_schema(part).names
    if names == ["item"]:
        raise InvalidInput(
            "it holds RLlib's packed episodes, not columns. Have RLlib record with "
            "output_write_episodes=False and output_compress_columns=[]"
        )
    return names


def _parquet_chunks(part: Path, names: dict[int, str]) -> Iterator[Chunk]:
    with pyarrow.parquet.ParquetFile(part, pre_buffer=False, buffer_size=1 << 16) as file:
        total, rows = file.metadata.num_rows, 0
        if not total:
            return
        batches = partial(file.iter_batches, columns=list(names.values()), use_threads=False)
        row_cells = 1 + sum(row.nbytes for row in islice(batches(1), 1)) // 8
        for batch in batches(max(1, CHUNK_CELLS // row_cells)):
            cells = {position: batch[name] for position, name in names.items()}
            yield Chunk(cells, row_locator(rows), (rows + len(batch)) / total)
            rows += len(batch)
    if rows != total:
        raise InvalidInput(f"{part.name} is damaged: it should have {total} rows, but has {rows}")


def _json_names(part: Path) -> list[str]:
    return [name for _, line in islice(json_lines(part), 1) for name in json_columns(line)[0]]


def _json_chunks(part: Path, names: dict[int, str]) -> Iterator[Chunk]:
    rows = _json_rows(part, list(names.values()))
    while block := list(islice(rows, _JSON_ROWS)):
        places, *columns = zip(*block, strict=True)
        cells = dict(zip(names, map(_json_cells, columns), strict=True))
        yield Chunk(cells, places.__getitem__, 0)


def _json_cells(column: tuple[Any, ...]) -> pa.Array:
    try:
        return pa.array(column)
    except (pa.ArrowException, OverflowError):
        # The types are mixed. As text, each cell is read or refused on its own.
        return pa.array(_texts(list(column)))


def _texts(cell: Any) -> Any:
    if isinstance(cell, list):
        return [_texts(inner) for inner in cell]
    return None if cell is None else str(cell)


def _json_rows(part: Path, names: list[str]) -> Iterator[tuple[Any, ...]]:
    """Yield each row's place, followed by its cells."""
    for number, record in json_lines(part):
        held, batched = json_columns(record)
        columns = [held.get(name) for name in names]
        if not batched:
            yield f"line {number}", *columns
            continue
        # A batch's compressed column is one string.
        count = max((len(column) for column in columns if isinstance(column, list)), default=1)
        lists = [column if isinstance(column, list) else [column] * count for column in columns]
        if any(len(column) != count for column in lists):
            raise InvalidInput(f"line {number} of {part.name} has columns of different lengths")
        yield from zip((f"line {number}, row {n + 1}" for n in range(count)), *lists, strict=True)
