"""Writes Parquet and JSON Lines again with shaped rewards, as one file or as a folder of parts."""

import json
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from davf.arrays import Floats
from davf.data.folders import copy_all_but, find_parts
from davf.data.read_parts import JSON, PARQUET, json_columns, json_lines
from davf.data.shaped import RAW_REWARD, VALUE, Shaped


def write_parquet(path: Path, shaped: Shaped, target: Path) -> None:
    """Keep each file's schema, row groups and compression."""
    _write(path, PARQUET, _write_parquet, shaped, target)


def write_json(path: Path, shaped: Shaped, target: Path) -> None:
    """Keep each line's keys, in their order."""
    _write(path, JSON, _write_json, shaped, target)


def with_results(table: pa.Table, reward_name: str, rewards: Floats, values: Floats) -> pa.Table:
    """Return an Arrow table with the shaped rewards in the place of its own."""
    if reward_name in table.column_names:
        place, raw = table.column_names.index(reward_name), table[reward_name]
        kind = pa.float32() if raw.type == pa.float32() else pa.float64()
        table = table.set_column(place, table.field(place).with_type(kind), pa.array(rewards, kind))
        table = table.append_column(RAW_REWARD, raw)
    else:
        table = table.append_column(reward_name, pa.array(rewards))
    return table.append_column(VALUE, pa.array(values))


def _write(
    path: Path,
    suffixes: tuple[str, ...],
    write: Callable[[Path, Shaped, Path], None],
    shaped: Shaped,
    target: Path,
) -> None:
    parts = find_parts(path, suffixes)
    if path.is_dir():
        copy_all_but(parts, path, target)
    for part in parts:
        write(part, shaped, target / part.relative_to(path))


def _write_parquet(part: Path, shaped: Shaped, target: Path) -> None:
    def shape(table: pa.Table) -> pa.Table:
        return with_results(table, shaped.reward_name, *shaped.take(len(table)))

    with pyarrow.parquet.ParquetFile(part) as file:
        groups = range(file.num_row_groups)
        codec = file.metadata.row_group(0).column(0).compression if groups else "UNCOMPRESSED"
        codec = {"UNCOMPRESSED": "NONE"}.get(codec, codec)
        schema = shape(pa.Table.from_batches([], file.schema_arrow)).schema
        with pyarrow.parquet.ParquetWriter(target, schema, compression=codec) as writer:
            for group in groups:
                writer.write_table(shape(file.read_row_group(group)))


def _write_json(part: Path, shaped: Shaped, target: Path) -> None:
    with target.open("w", encoding="utf-8") as lines:
        for _, record in json_lines(part):
            held, batched = json_columns(record)
            if shaped.reward_position is not None:
                held[RAW_REWARD] = held[shaped.reward_name]
            results = shaped.take(len(held[shaped.action_name]) if batched else 1)
            for name, column in zip((shaped.reward_name, VALUE), results, strict=True):
                held[name] = column.tolist() if batched else column.item()
            lines.write(json.dumps(record) + "\n")
