"""Counts the messages inside a request before it is parsed.

An empty message takes two bytes on the wire and some sixty once parsed, so a request within the
size limit could otherwise take a gigabyte just to be refused.
"""

from functools import cache

from google.protobuf.descriptor import Descriptor

from davf.errors import LimitExceeded
from davf_server.runs.batch import MAX_PIECES

_HARMLESS_BYTES = 2 << 20
_MAX_FIELDS = MAX_PIECES + 1000
_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def check_field_count(data: bytes, kind: Descriptor) -> None:
    """Refuse a large request that has more fields than any valid one. It may still be malformed."""
    if len(data) <= _HARMLESS_BYTES:
        return
    fields, pending = 0, [(0, len(data), kind)]
    while pending:
        at, end, kind = pending.pop()
        while at < end:
            if (fields := fields + 1) > _MAX_FIELDS:
                raise LimitExceeded(f"the request has more than {MAX_PIECES} pieces or other parts")
            tag, at = _varint(data, at)
            size = _FIXED_BYTES.get(tag & 7, 0)
            if tag & 7 == _VARINT:
                _, at = _varint(data, at)
            elif tag & 7 == _SIZED:
                size, at = _varint(data, at)
                if inner := _holders(kind).get(tag >> 3):
                    pending.append((at, at + size, inner))
            at += size


@cache
def _holders(kind: Descriptor) -> dict[int, Descriptor]:
    """Return the fields, by number, whose messages can hold further messages."""
    inner = {field.number: field.message_type for field in kind.fields if field.message_type}
    return {n: held for n, held in inner.items() if any(f.message_type for f in held.fields)}


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, at = data[at], at + 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value, at
