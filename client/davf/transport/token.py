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


def given_token(token: str | None, *, from_file: bool = True) -> str | None:
    """Return the token of the argument, else of `$DAVF_TOKEN`, else of `$DAVF_TOKEN_FILE`."""
    if token := token or os.environ.get("DAVF_TOKEN"):
        return check_token(token)
    path = os.environ.get("DAVF_TOKEN_FILE")
    return read_token(path) if path and from_file else None


def own_token_file() -> Path:
    """Where a user's servers keep their token, on a system that cannot tell users' calls apart."""
    return Path(os.path.expanduser("~/.davf/token"))


def read_token(path: str | os.PathLike[str]) -> str:
    """Return the token that a file holds."""
    try:
        return check_token(Path(path).read_text("utf-8-sig", "replace").strip())
    except OSError as error:
        raise InvalidInput(f"cannot read the token file {path}: {error.strerror}") from None
