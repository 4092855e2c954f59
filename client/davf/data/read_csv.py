"""Reads CSV as programs and spreadsheets save it.

Arrow does the bulk. The `csv` module, which knows line numbers, finds the header and the faults.
"""

import csv
import io
import os
import reprlib
from collections.abc import Generator, Iterable, Iterator
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from davf.data.columns import Columns, Renames
from davf.data.source import Chunk, Source
from davf.errors import InvalidInput

_DELIMITERS = ",;\t|"
_HEADER_LINES = 100
_BLOCK_BYTES = 8 << 20
_BLANK = " \t\r\n\v\f"


def read_csv(path: Path, renames: Renames) -> Source:
    """Open a CSV file, which may be compressed with gzip."""
    file = CsvFile(path, renames)
    return Source(file.columns, file.chunks(), file.delimiter)


def compression_of(path: Path) -> str | None:
    """Return Arrow's name for how a file is compressed."""
    return "gzip" if path.suffix.lower() == ".gz" else None


def is_blank(cells: Iterable[str]) -> bool:
    """Whether cells hold nothing but spaces."""
    return not "".join(cells).strip(_BLANK)


class CsvFile:
    """A file whose header has been found."""

    def __init__(self, path: Path, renames: Renames) -> None:
        self._path = path
        self._compression = compression_of(path)
        self.columns, self.delimiter, self.header_line = self._find_header(renames)
        self.width = self._find_width()
        self._checked = False

    def chunks(self) -> Generator[Chunk, None, None]:
        """Yield the rows that are not blank, as text."""
        if not self.width:
            return
        used, rows = self.columns.used, 0
        texts = [*set(range(self.width)).difference(used), *self.columns.roles.get("episode", ())]
        for batch, done in self._batches():
            # A stray quote in a column that need not hold numbers would swallow the rows below it.
            if any(_spans_lines(batch[position]) for position in texts):
                self._check_rows()
            if _blank(batch[used[0]]).true_count:
                batch = batch.filter(pc.invert(reduce(pc.and_, (_blank(batch[n]) for n in used))))
            if len(batch):
                yield Chunk({n: batch[n] for n in used}, partial(self._locate, rows), done)
                rows += len(batch)

    def _batches(self) -> Iterator[tuple[pa.RecordBatch, float]]:
        count = 0
        try:
            for batch in self._parse(on_uneven_row=None):
                yield batch
                count += 1
        except pa.ArrowInvalid:
            self._check_rows()
            # Only blank rows are uneven, so they can go. Arrow cannot take up where it stopped.
            yield from islice(self._parse(on_uneven_row=lambda row: "skip"), count, None)

    def _parse(self, on_uneven_row: Any) -> Iterator[tuple[pa.RecordBatch, float]]:
        """Yield blocks of rows, each with the share of the file that has been read."""
        names = [str(position) for position in range(self.width)]
        reading = pyarrow.csv.ReadOptions(
            column_names=names,
            skip_rows=self.header_line,
            block_size=min(_BLOCK_BYTES, max(1 << 20, self.width << 16)),
            use_threads=False,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=on_uneven_row
        )
        as_text = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        )
        with pa.OSFile(os.fsencode(self._path)) as file:
            size, stream = file.size(), pa.input_stream(file, compression=self._compression)
            for batch in pyarrow.csv.open_csv(stream, reading, parsing, as_text):
                yield batch, min(1, file.tell() / size)

    def _find_header(self, renames: Renames) -> tuple[Columns, str, int]:
        """Take the first line, and the delimiter, that give every role a column."""
        with self.text() as text:
            lines = list(islice(io.StringIO(text.read(_BLOCK_BYTES), newline=""), _HEADER_LINES))
        if any("\0" in line for line in lines):
            raise InvalidInput("it is not UTF-8 text. Save it as CSV UTF-8, Parquet or NPZ")
        headers = (
            (Columns(next(csv.reader([line], delimiter=mark)), renames), mark, number)
            for number, line in enumerate(lines, 1)
            for mark in _DELIMITERS
            if mark in line
        )
        incomplete = []
        for columns, delimiter, line in headers:
            if not columns.missing:
                columns.check()
                return columns, delimiter, line
            incomplete.append(columns)
        if incomplete:
            max(incomplete, key=lambda columns: (len(columns.roles), len(columns.names))).check()
        raise InvalidInput(
            "it has no header. Its first line should name the columns, parted by commas: "
            "episode,obs,action,reward,next_obs,terminated,truncated"
        )

    def _find_width(self) -> int:
        """Count a row's cells. Only the header, or only the rows, may end with a delimiter."""
        header = self.columns.names
        _, first = next(self._records(), (0, []))
        spare = [*header[len(first) :], *first[len(header) :]]
        return len(header) if first and "".join(spare).strip() else len(first)

    def _locate(self, rows_before: int, row: int) -> str:
        used = self.columns.used
        lines = (
            line
            for line, cells in self._records()
            if not is_blank(cells[position] for position in used)
        )
        return f"line {next(islice(lines, rows_before + row, None))}"

    def _check_rows(self) -> None:
        """Raise at the first row that is uneven or badly quoted. It is slow, so is done once."""
        checked, self._checked = self._checked, True
        for line, cells in () if checked else self._records(strict=True):
            if len(cells) != self.width:
                raise InvalidInput(
                    f"line {line} should have {self.width} cells, but has {len(cells)}: "
                    f"{reprlib.repr(self.delimiter.join(cells))}. Give each column a cell, and "
                    f"put quotes around a cell that holds {self.delimiter!r}"
                )

    def _records(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Yield the cells of each row that has any, with the line that the row begins on."""
        with self.text() as text:
            lines = islice(text, self.header_line, None)
            reader = csv.reader(lines, delimiter=self.delimiter, strict=strict)
            line = self.header_line + 1
            try:
                for cells in reader:
                    if not is_blank(cells):
                        yield line, cells
                    line = self.header_line + reader.line_num + 1
            except csv.Error as error:
                raise InvalidInput(
                    f"line {line} has a quote that is not closed where its cell ends ({error})"
                ) from None

    def text(self, encoding: str = "utf-8-sig", errors: str = "replace") -> io.TextIOWrapper:
        """Open the file from its beginning."""
        stream = pa.input_stream(pa.OSFile(os.fsencode(self._path)), compression=self._compression)
        return io.TextIOWrapper(stream, encoding, errors, newline="")


def _blank(text: pa.Array) -> pa.Array:
    return pc.invert(pc.binary_length(pc.ascii_trim_whitespace(text)).cast(pa.bool_()))


def _spans_lines(text: pa.Array) -> bool:
    characters = (text.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    return b"\n" in characters or b"\r" in characters
