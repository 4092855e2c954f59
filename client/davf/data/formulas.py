"""Keeps a spreadsheet from running text as a formula."""

import re

_FORMULA = re.compile(r" *[=+\-@\t\r\n]")
_NUMBER = re.compile(
    r"\s*([+-]?\d*|-\d{1,3}([.,'\s]\d{3})+)([.,]\d*)?(e[+-]?\d+)?%?\s*|-inf", re.IGNORECASE
)


def as_text(cell: str) -> str:
    """Return a CSV cell with a leading `'` if it would be run. A number stays a number.

    >>> [as_text(cell) for cell in ("=1+1", "-1,5", "+1 555 0100", "left")]
    ["'=1+1", '-1,5', "'+1 555 0100", 'left']
    """
    return "'" + cell if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
