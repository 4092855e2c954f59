"""Reuses freed memory."""

import ctypes
import platform
import threading
import time

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_KEPT_SECONDS = 30


def reuse_freed() -> None:
    """Give freed memory back only now and then. Call this before starting any thread.

    glibc would return each large array at once, and a third of the next job would be page faults.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    glibc = ctypes.CDLL(None)
    for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1)):
        glibc.mallopt(option, value)

    def give_back() -> None:
        while True:
            time.sleep(_KEPT_SECONDS)
            glibc.malloc_trim(0)

    threading.Thread(target=give_back, name="memory", daemon=True).start()
