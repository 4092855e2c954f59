"""The `davf-server` command."""

import os
import sqlite3
import sys
from argparse import ArgumentParser
from importlib.metadata import version
from importlib.util import find_spec

from davf.errors import DavfError, InvalidInput


def main() -> None:
    """Serve, or take a backup. An error is one line on standard error."""
    if sys.platform == "win32":
        sys.exit("davf-server runs on Linux and macOS; on Windows, use WSL or a container")
    if not find_spec("pydantic_settings"):
        sys.exit('davf-server needs the server extra: pip install ".[server]" in a clone of davf')
    # BLAS would size its pool from the host, and spin while others need the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        _run()
    except (DavfError, OSError, sqlite3.Error) as error:
        sys.exit(f"davf-server: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _run() -> None:
    from pydantic import ValidationError
    from pydantic_settings import CliSettingsSource

    from davf_server import logs
    from davf_server.settings import Settings

    parser = ArgumentParser("davf-server", description=Settings.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('davf')}")
    try:
        flags: CliSettingsSource[Settings] = CliSettingsSource(
            Settings,
            root_parser=parser,
            cli_kebab_case=True,
            cli_implicit_flags=True,
            cli_hide_none_type=True,
        )
        settings = Settings(**flags(args=True)())
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        if first["loc"]:  # The input of a check on the whole model would hold the token.
            problem = (
                f"--{first['loc'][0]}: ".replace("_", "-") + f"{problem}; got {first['input']}"
            )
        raise InvalidInput(problem) from None
    logs.configure(settings.log_level)
    if settings.backup:
        from davf_server.store.backup import backup

        backup(settings.data_dir, settings.backup)
        print(f"copied the store to {settings.backup}")
    else:
        from davf_server.launch import launch

        launch(settings)
