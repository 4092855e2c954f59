"""A run's group and config. They describe it, and change nothing that the server computes."""

import json
import reprlib
from collections.abc import Mapping
from typing import Any

from davf.errors import InvalidInput, LimitExceeded
from davf.limits import CONFIG_BYTES, CONFIG_DEPTH, NAME_LENGTH


def check_group(group: str) -> str:
    """Return a group's name, if it can be shown."""
    if not (isinstance(group, str) and len(group) <= NAME_LENGTH and group.isprintable()):
        raise InvalidInput(
            f"a group is up to {NAME_LENGTH} printable characters; got {reprlib.repr(group)}"
        )
    return group


def encode_config(config: Mapping[str, Any]) -> str:
    """Return a config as JSON. Arrays become lists, and whatever else JSON lacks becomes text.

    >>> encode_config({"hidden": (64, 64), "clip": float("inf"), "rate": 1j})
    '{"hidden":[64,64],"clip":"Infinity","rate":"1j"}'
    """
    if not isinstance(config, Mapping):
        raise InvalidInput(f"config must map names to values; got {reprlib.repr(config)}")
    try:
        plain = json.loads(json.dumps(config, default=_plain), parse_constant=str)
        data = json.dumps(plain, ensure_ascii=False, separators=(",", ":")).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"config cannot be written as JSON: {error}") from None
    if len(data) > CONFIG_BYTES:
        raise LimitExceeded(f"config takes {len(data)} bytes as JSON; the limit is {CONFIG_BYTES}")
    if _nests_past(plain, CONFIG_DEPTH):
        raise LimitExceeded(f"config nests more than {CONFIG_DEPTH} levels deep")
    return data.decode()


def decode_config(text: str) -> dict[str, Any]:
    """Undo `encode_config`. No text is an empty config."""
    if len(text) > CONFIG_BYTES:
        raise LimitExceeded(f"config takes {len(text)} bytes as JSON; the limit is {CONFIG_BYTES}")
    try:
        config = json.loads(text or "{}")
    except (ValueError, RecursionError):
        config = None
    if not isinstance(config, dict):
        raise InvalidInput(f"config must be a JSON object; got {reprlib.repr(text)}")
    return config


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") and not callable(value) else str(value)


def _nests_past(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return not levels or any(_nests_past(item, levels - 1) for item in items)
