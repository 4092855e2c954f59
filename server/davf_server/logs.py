"""Structured logs on standard error: JSON lines, or columns on a terminal."""

import logging
import os
import sys
from contextlib import suppress
from typing import Any, NoReturn

import structlog


def configure(level: str) -> None:
    """Set up logging for this process."""
    # gRPC's own lines have another form, and any stranger's failed handshake would add one.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    terminal = sys.stderr.isatty()
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,  # Plain text: locals could hold the token.
            structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
            if terminal
            else structlog.processors.JSONRenderer(),
            _write,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(getattr(logging, level.upper())),
        cache_logger_on_first_use=True,
    )


def _write(_logger: object, _level: str, line: Any) -> NoReturn:
    with suppress(OSError):  # A log on a full disk must not fail the work that it describes.
        os.write(sys.stderr.fileno(), f"{line}\n".encode(errors="replace"))
    raise structlog.DropEvent
