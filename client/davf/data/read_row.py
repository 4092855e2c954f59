"""Reads one observation that a person typed, in a command or in a URL."""

import reprlib

import numpy as np

from davf.arrays import AnyArray
from davf.errors import InvalidInput
from davf.layout import Layout

_PUNCTUATION = str.maketrans(dict.fromkeys(',;()[]"', " "))


def read_row(place: str, text: str, layout: Layout) -> AnyArray:
    """Return the checked row that `text` lists the numbers of. `place` names it in errors."""
    words = text.translate(_PUNCTUATION).split()
    try:
        # Whole numbers must not pass through floats, which would round the large ones.
        numbers = np.array([int(w) if w.lstrip("-").isdecimal() else float(w) for w in words])
    except ValueError:
        numbers = np.empty(0)
    if len(numbers) != layout.width or numbers.dtype == object:
        width = f"{layout.width:,} number{'s' * (layout.width > 1)}"
        raise InvalidInput(
            f"{place}: an observation is {width}, parted by commas; got {reprlib.repr(text)}"
        )
    try:
        row: AnyArray = layout.from_flat(numbers, bounded=False)[0]
    except InvalidInput as error:
        raise InvalidInput(f"{place}: {error}") from None
    return row
