"""Ties a child process's life to its parent's."""

import os
import threading
import time
from collections.abc import Callable

_POLL_SECONDS = 0.2


def when_orphaned(parent: int, action: Callable[[], object]) -> None:
    """Call `action`, on another thread, once process `parent` is no longer this one's parent."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        action()

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()
