"""Reads CSV as programs and spreadsheets save it.

Arrow does the bulk. The `csv` module, which knows line numbers, finds the header and the faults.
"""

import csv
import io
from collections.abc import Generator, Iterator
from functools import partial, reduce
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from davf.data.columns import Columns, Renames
from davf.data.source import Chunk, Source
from davf.errors import InvalidInput

_DELIMITERS = ",;\t|"
_HEADER_LINES = 100
_LINE_BYTES = 8 << 20
_BLANK = " \t\r\n\v\f"


def read_csv(path: Path, renames: Renames) -> Source:
    """Open a CSV file, which may be compressed with gzip."""
    file = _CsvFile(path, renames)
    return Source(file.columns, file.chunks(), file.delimiter)


class _CsvFile:
    def __init__(self, path: Path, renames: Renames) -> None:
        self._path = path
        self._compression = "gzip" if path.suffix.lower() == ".gz" else None
        self.columns, self.delimiter, self._header_line = self._find_header(renames)
        self._width = self._find_width()

    def chunks(self) -> Generator[Chunk, None, None]:
        """Yield the rows that are not blank, as text."""
        if not self._width:
            return
        used, rows, quotes_checked = self.columns.used, 0, False
        with pa.OSFile(str(self._path)) as file:
            size = file.size()
            for batch in self._batches(file):
                # A stray quote in a column that is not read would swallow the rows below it.
                others = (batch[n] for n in set(range(self._width)).difference(used))
                if not quotes_checked and any(map(_spans_lines, others)):
                    self._check_rows()
                    quotes_checked = True
                if pc.any(_blank(batch[used[0]])).as_py():
                    blank = reduce(pc.and_, (_blank(batch[n]) for n in used))
                    batch = batch.filter(pc.invert(blank))
                if len(batch):
                    cells = {position: batch[position] for position in used}
                    yield Chunk(cells, partial(self._locate, rows), file.tell() / size)
                    rows += len(batch)

    def _batches(self, file: pa.NativeFile) -> Iterator[pa.RecordBatch]:
        names = [str(position) for position in range(self._width)]
        try:
            yield from pyarrow.csv.open_csv(
                pa.input_stream(file, compression=self._compression),
                pyarrow.csv.ReadOptions(
                    column_names=names,
                    skip_rows=self._header_line,
                    block_size=min(_LINE_BYTES, max(1 << 20, self._width << 16)),
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=True,
                    invalid_row_handler=partial(_skip_if_blank, self.delimiter),
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            self._check_rows()
            raise

    def _find_header(self, renames: Renames) -> tuple[Columns, str, int]:
        """Take the line, and the delimiter, that give the most roles a column."""
        with self._text() as text:
            lines = list(islice(io.StringIO(text.read(_LINE_BYTES), newline=""), _HEADER_LINES))
        headers = [
            (Columns(next(csv.reader([line], delimiter=mark)), renames), mark, number)
            for number, line in enumerate(lines, 1)
            for mark in _DELIMITERS
            if mark in line and any(map(str.isalpha, line))
        ]
        best = max(headers, key=lambda h: (len(h[0].roles), len(h[0].names)), default=None)
        if not (best and best[0].roles) and any("\0" in line for line in lines):
            raise InvalidInput("it is not UTF-8 text. Save it as CSV UTF-8, Parquet or NPZ")
        if best is None:
            raise InvalidInput(
                "it has no header. Its first line should name the columns, parted by commas: "
                "episode,obs,action,reward,next_obs,terminated,truncated"
            )
        best[0].check()
        return best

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
            if any(cells[position].strip(_BLANK) for position in used)
        )
        return f"line {next(islice(lines, rows_before + row, None))}"

    def _check_rows(self) -> None:
        for line, cells in self._records(strict=True):
            if len(cells) != self._width:
                raise InvalidInput(
                    f"line {line} has {len(cells)} cells, not {self._width}. Give each column a "
                    f"cell, and put quotes around a cell that holds {self.delimiter!r}"
                )

    def _records(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Yield the cells of each row that has any, with the line that the row begins on."""
        with self._text() as text:
            lines = islice(text, self._header_line, None)
            reader = csv.reader(lines, delimiter=self.delimiter, strict=strict)
            line = self._header_line + 1
            try:
                for cells in reader:
                    if "".join(cells).strip(_BLANK):
                        yield line, cells
                    line = self._header_line + reader.line_num + 1
            except csv.Error as error:
                raise InvalidInput(
                    f"line {line} has a quote that is not closed where its cell ends ({error})"
                ) from None

    def _text(self) -> io.TextIOWrapper:
        stream = pa.input_stream(str(self._path), compression=self._compression)
        return io.TextIOWrapper(stream, "utf-8-sig", errors="replace", newline="")


def _skip_if_blank(delimiter: str, row: pyarrow.csv.InvalidRow) -> str:
    return "error" if row.text.strip(_BLANK + delimiter + '"') else "skip"


def _blank(text: pa.Array) -> pa.Array:
    return pc.invert(pc.binary_length(pc.ascii_trim_whitespace(text)).cast(pa.bool_()))


def _spans_lines(text: pa.Array) -> bool:
    characters = (text.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    return b"\n" in characters or b"\r" in characters
