"""Pages of lists."""

import reprlib
from collections.abc import Iterable
from typing import TypeVar

from google.protobuf.message import Message

from davf import limits
from davf.errors import InvalidInput

_Item = TypeVar("_Item", bound=Message)
_DEFAULT_ITEMS = 100


def page_size(asked: int) -> int:
    """Return how many items a page may hold."""
    return min(asked or _DEFAULT_ITEMS, limits.PAGE_ITEMS)


def number_in(token: str, default: int) -> int:
    """Return the number that a page token holds."""
    if token and not (token.isascii() and token.isdigit() and len(token) <= 18):
        raise InvalidInput(
            f"page_token must be the next_page_token of the page before; got {reprlib.repr(token)}"
        )
    return int(token) if token else default


def fill_page(items: Iterable[tuple[object, _Item]], size: int) -> tuple[list[_Item], str]:
    """Take items, each with the token that resumes after it. Return them and the next token."""
    page: list[_Item] = []
    weight, last = 0, None
    for token, item in items:
        weight += item.ByteSize()
        if page and (len(page) == size or weight > 2 * limits.PART_BYTES):
            return page, str(last)
        page.append(item)
        last = token
    return page, ""
