"""Bearer tokens. No message here ever repeats one."""

import os
import re
from pathlib import Path

from davf.errors import InvalidInput


def check_token(token: str) -> str:
    """Return a token that can travel in a header."""
    if not re.fullmatch(r"[!-~]+", token):
        raise InvalidInput("a token must be printable ASCII, not empty and without spaces")
    return token


def read_token(path: str | os.PathLike[str]) -> str:
    """Return the token that a file holds."""
    try:
        return check_token(Path(path).read_text("utf-8-sig", "replace").strip())
    except OSError as error:
        raise InvalidInput(f"cannot read the token file {path}: {error.strerror}") from None
