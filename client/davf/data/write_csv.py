"""Writes a CSV file again with shaped rewards, as its own program or spreadsheet saved it."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa

from davf.data.formulas import as_text
from davf.data.read_csv import CsvFile, compression_of, is_blank
from davf.data.shaped import Shaped

# Bytes that are not UTF-8 pass through as they are, and so does a byte-order mark.
_ENCODING, _ERRORS = "utf-8", "surrogateescape"
_BYTE_ORDER_MARK = "\ufeff"


def write_csv(path: Path, shaped: Shaped, target: Path) -> None:
    """Keep the title, the delimiter, the decimal mark, the line ends and every other cell."""
    log = CsvFile(path, shaped.columns.renames)
    packed = pa.output_stream(target.open("wb"), compression=compression_of(target))
    with (
        log.text(_ENCODING, _ERRORS) as old,
        io.TextIOWrapper(packed, _ENCODING, _ERRORS, newline="") as new,
    ):
        top = list(islice(old, log.header_line))
        if top[0].startswith(_BYTE_ORDER_MARK):
            top[0] = top[0][new.write(_BYTE_ORDER_MARK) :]
        *title, header = top
        guard = _Guard()
        # A title need not be CSV: it may leave a quote open.
        cell = re.compile(f'[^{re.escape(log.delimiter)}"\r\n]+')
        new.writelines(cell.sub(lambda found: guard(found[0]), line) for line in title)
        ending = header[len(header.rstrip("\r\n")) :]
        # The writer quotes only the line breaks that are in its own line end, so it keeps both.
        lines = SimpleNamespace(write=lambda line: new.write(line.removesuffix("\r\n") + ending))
        writer = csv.writer(lines, delimiter=log.delimiter)
        names = next(csv.reader([header], delimiter=log.delimiter))
        names += [""] * (log.width - len(names))
        writer.writerow([*map(guard, names), *shaped.added])
        rows = csv.reader(old, delimiter=log.delimiter)
        writer.writerows(_shaped_rows(rows, len(names), shaped, guard))
    if guard.count:
        shaped.notes.append(
            f"text that a spreadsheet would run got a leading ': {guard.count:,} in all"
        )


class _Guard:
    """Keeps text from being run, and counts the cells that it changed."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, cell: str) -> str:
        text = as_text(cell)
        self.count += text != cell
        return text


def _shaped_rows(
    rows: Iterator[list[str]], width: int, shaped: Shaped, guard: _Guard
) -> Iterator[list[str]]:
    used, position = shaped.columns.used, shaped.reward_position
    texts = [*set(range(width)).difference(used), *shaped.columns.roles.get("episode", ())]
    pairs, used_cells, mark = shaped.each(), itemgetter(*used), shaped.decimal
    for cells in rows:
        if is_blank(cells):
            yield cells
            continue
        cells += [""] * (width - len(cells))
        is_transition = not is_blank(used_cells(cells))
        for n in texts:
            cells[n] = guard(cells[n])
        if not is_transition:
            yield [*cells, "", ""]
            continue
        paid, worth = next(pairs)
        reward, value = repr(paid).replace(".", mark), repr(worth).replace(".", mark)
        if position is not None:
            cells[position], reward = reward, cells[position]
        yield [*cells, reward, value]
