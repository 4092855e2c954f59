"""Keeps freed memory for reuse."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def reuse(most_bytes: int) -> None:
    """Hold on to that much. glibc would hand each array back, and the next would page-fault."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, most_bytes)
