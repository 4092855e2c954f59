"""The `davf` command. Only the command that runs imports gRPC, NumPy or Arrow."""

import json
import os
import sys
from collections.abc import Sequence
from importlib import import_module

import davf
from davf.cli.output import printable
from davf.cli.parser import UsageError, parse

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # As a shell reports SIGINT and SIGPIPE.


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    as_json = "--json" in argv
    try:
        arguments = parse(argv)
        module, _, function = arguments.handler.partition(":")
        command = getattr(import_module(f"davf.cli.{module}"), function)
        with davf.connect(arguments.address) as client:
            result = command(client, arguments)
        if result is not None:
            text = "\n".join(map(printable, result.lines))
            print(json.dumps(result.data, indent=2) if as_json else text, flush=True)
    except davf.DavfError as error:
        _complain(error.status, str(error), as_json)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        _complain(davf.Cancelled.status, "interrupted; the same command goes on from here", as_json)
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it at exit.
        return _PIPE_CLOSED
    except (OSError, UnicodeError) as error:
        _complain(davf.DavfError.status, str(error), as_json)
        return 1
    return 0


def _complain(code: str, message: str, as_json: bool) -> None:
    error = {"error": {"code": code, "message": message}}
    print(json.dumps(error) if as_json else f"davf: {printable(message)}", file=sys.stderr)
