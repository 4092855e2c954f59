"""Writes a file whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from davf.errors import InvalidInput


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft that replaces `path` once complete. A pipe or a device is written in place."""
    try:
        if path.exists() and not path.is_file():
            yield path
            return
        real = path.resolve()
        with tempfile.TemporaryDirectory(prefix=".davf-", dir=real.parent) as folder:
            draft = Path(folder, path.name)
            yield draft
            if real.exists():
                shutil.copymode(real, draft)
            os.replace(draft, real)
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror or error}") from None
