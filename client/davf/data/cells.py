"""Turns a column's cells into numbers. A cell that is no number becomes NaN."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from davf.arrays import EXACT, AnyArray, Bools, Ints
from davf.errors import InvalidInput

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
# A spreadsheet that saves semicolons usually translates TRUE and FALSE as well.
_TRUE = "true|t|yes|y|wahr|vrai|verdadero|verdadeiro|vero|waar"
_FALSE = "false|f|no|n|falsch|faux|falso|onwaar"
_WHOLE = re.compile(rb"(-?\d{1,20})([.,]0+)?")
_EXPONENT = re.compile(rb"\d(\.\d+)?[eE]\+\d\d?")
_NOT_ID = re.compile(
    rb"-*|nan|n/?a|n\.a\.|<na>|null|none"  # What programs and people write for a missing cell.
    rb"|#+|#.+[!?]|#\D{1,3}/\D{1,3}|#nv|#getting_data|err:\d+"  # Errors, in any language.
    rb"|totals?|grand total|sum",
    re.IGNORECASE,
)


class NumberReader:
    """Reads the numbers of one file, and watches for a decimal mark that may not be one.

    `1,234` is above a thousand in one country and below two in another. It is read as a decimal,
    and `check_marks` refuses the file unless some other cell, such as `0,5`, bears that out.
    """

    def __init__(self, decimal: str | None, delimiter: str) -> None:
        if decimal not in (None, ".", ","):
            raise InvalidInput(f"the decimal mark is '.' or ','; got {decimal!r}")
        self._decimal = decimal
        self._delimiter = delimiter
        self._proven = {"."} if delimiter == "," else set()
        self._doubts: dict[str, Callable[[], str]] = {}
        self._untidy: set[str] = set()

    def read(self, cells: Any, name: str, describe: Callable[[int], str]) -> AnyArray:
        """Return an array with a row for each cell. `describe` names a row's cell in errors."""
        if isinstance(cells, np.ndarray):
            if cells.dtype.kind not in "biuf" or not cells.size:
                raise InvalidInput(f"{name} must hold numbers; got {cells.dtype} {cells.shape}")
            return cells
        kind = cells.type
        if pa.types.is_dictionary(kind):
            return self.read(cells.dictionary_decode(), name, describe)
        if isinstance(kind, pa.BaseExtensionType):
            return self.read(cells.storage, name, describe)
        if hasattr(kind, "value_type"):
            return self._read_lists(cells, name, describe)
        if kind in (pa.string(), pa.large_string(), pa.string_view()):
            return self._read_text(cells.cast(pa.string()), name, describe)
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()):
            if not (pa.types.is_decimal(kind) or pa.types.is_null(kind)):
                raise InvalidInput(f"column {name} must hold numbers; got {kind}")
            cells = cells.cast(pa.float64())
        return _to_numpy(cells)

    @property
    def decimal(self) -> str:
        """The decimal mark that was given, or that the cells so far have shown."""
        return self._decimal or ("," if "," in self._proven else ".")

    def check_marks(self) -> None:
        """Once the whole file has been read, raise if it can be read in two ways."""
        commas = self._delimiter == ";" or "," in self._proven
        for mark, describe in self._doubts.items():
            if mark not in self._proven and (mark == "," or commas):
                raise InvalidInput(
                    f"{describe()}, whose {mark!r} may mark decimals or thousands. "
                    "Give the decimal mark: --decimal . or --decimal ,"
                )

    def _read_lists(self, cells: Any, name: str, describe: Callable[[int], str]) -> AnyArray:
        lengths = _to_numpy(pc.list_value_length(cells).fill_null(0))
        width = int(np.median(lengths))
        if (wrong := (lengths != width) | (lengths == 0)).any():
            raise InvalidInput(f"{describe(int(wrong.argmax()))}; lists must all be equally long")
        inner = self.read(cells.flatten(), name, lambda row: describe(row // width))
        return inner.reshape(len(cells), width, *inner.shape[1:])

    def _read_text(self, text: Any, name: str, describe: Callable[[int], str]) -> AnyArray:
        if name not in self._untidy and self._decimal != ",":
            with suppress(pa.ArrowInvalid):
                numbers = _parse(text)
                self._watch(text, ".", describe)
                return numbers
            self._untidy.add(name)  # A cast that fails is slow, so do not try it again.
        text = pc.replace_substring(pc.replace_substring(text, "\xa0", " "), "−", "-")
        text = pc.ascii_lower(pc.ascii_trim_whitespace(text))
        for mark in ".,":
            self._watch(text, mark, describe)
        if self._decimal:
            text = _ungroup(text, self._decimal)
        text = pc.replace_substring(text, ",", ".")
        with suppress(pa.ArrowInvalid):
            _parse(text[:100])
            return _parse(text)
        for words, digit in ((_TRUE, "1"), (_FALSE, "0")):
            text = pc.replace_substring_regex(text, f"^({words})$", digit)
        text = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None)
        return _parse(pc.ascii_ltrim(text, "+"))

    def _watch(self, text: Any, mark: str, describe: Callable[[int], str]) -> None:
        if self._decimal or mark in self._proven:
            return
        marked = pc.match_substring(text, mark).true_count
        if marked:
            doubtful = pc.match_substring_regex(text, rf"^[+-]?[1-9]\d?\d?\{mark}\d\d\d$")
            if doubtful.true_count < marked:
                self._proven.add(mark)
            else:
                self._doubts.setdefault(mark, partial(describe, pc.index(doubtful, True).as_py()))


def episode_keys(cells: Any) -> tuple[Ints, Bools]:
    """Return a number for each episode id, the same in every format, and which cells are no id."""
    if isinstance(cells, np.ndarray):
        if cells.size != len(cells):
            raise InvalidInput(f"episode must hold one id a row; got {cells.shape[1:]}")
        cells = pa.array(cells.ravel())
    if pa.types.is_integer(cells.type) and not cells.null_count:
        return _to_numpy(cells).astype(np.int64), np.zeros(len(cells), bool)
    if cells.type not in (pa.binary(), pa.large_binary(), pa.binary(16)):
        cells = cells.cast(pa.string())
    encoded = cells.cast(pa.binary()).dictionary_encode(null_encoding="encode")
    names = [(name or b"").strip() for name in encoded.dictionary.to_pylist()]
    indices = _to_numpy(encoded.indices)
    keys = np.array([_key(name) for name in names], np.uint64).view(np.int64)
    return keys[indices], np.array([bool(_NOT_ID.fullmatch(name)) for name in names])[indices]


def _key(name: bytes) -> int:
    if whole := _WHOLE.fullmatch(name):
        return int(whole[1]) % 2**64
    if _EXPONENT.fullmatch(name):
        return round(float(name)) % 2**64
    return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest())


def _parse(text: Any) -> AnyArray:
    if pc.match_substring_regex(text[:1], "(?i)^(true|false)$").true_count:
        return _to_numpy(text.cast(pa.bool_()))
    numbers = _to_numpy(text.cast(pa.float64()))
    if np.abs(numbers).max() >= EXACT:
        with suppress(pa.ArrowInvalid):
            return _to_numpy(text.cast(pa.int64()))
    return numbers


def _ungroup(text: Any, decimal: str) -> Any:
    """Drop the marks between thousands, and spoil a cell that has the other mark elsewhere."""
    other = "," if decimal == "." else "."
    marks = f"[{other} '\u202f]"
    grouped = rf"^[+-]?[1-9]\d?\d?({marks}\d\d\d)+(\{decimal}\d*)?$"
    bare = pc.replace_substring_regex(text, marks, "")
    text = pc.if_else(pc.match_substring_regex(text, grouped), bare, text)
    return pc.replace_substring(text, other, "?")


def _to_numpy(cells: Any) -> AnyArray:
    if cells.null_count:
        cells = cells.cast(pa.float64(), safe=False)
    numbers: AnyArray = cells.to_numpy(zero_copy_only=False)
    return numbers
