"""Diffusion options on the wire, where each value is JSON or a bare word.

The server declares and checks the options, so a client needs no list of them.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from davf.errors import InvalidInput


def encode_options(options: Mapping[str, Any]) -> dict[str, str]:
    """Return options as text. `None` leaves an option at its default.

    >>> encode_options({"method": "gcn", "hidden": (64, 32), "seed": None})
    {'method': 'gcn', 'hidden': '[64, 32]'}
    """
    return {name: _encode(name, value) for name, value in options.items() if value is not None}


def decode_options(options: Mapping[str, str]) -> dict[str, Any]:
    """Undo `encode_options`."""
    return {name: _decode(options[name]) for name in sorted(options)}


def _encode(name: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    try:
        return json.dumps(np.asarray(value).tolist())
    except (TypeError, ValueError):
        raise InvalidInput(
            f"option {name} must be a word, a number or a list of numbers; got {value!r}"
        ) from None


def _decode(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
