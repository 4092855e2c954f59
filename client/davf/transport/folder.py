"""How the programs that use a data folder, and its one server, find and outlast each other.

| File | Is |
| --- | --- |
| `davf.lock` | locked by the server |
| `davf.address` | where it listens. A server that was started on demand stops when this goes. |
| `davf.users` | locked, shared, by each program that uses the folder |
| `davf.turn` | locked by whoever is finding, starting or dismissing a server |

A lock ends with its process, so nothing that is killed leaves the folder stuck.
"""

import json
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Literal

from davf.errors import Unavailable

_CHANGE_SECONDS = 60
"""How long a server may take to start or to stop."""
_POLL_SECONDS = 0.02
_How = Literal["shared", "wait", "try", "release"]


def this_machine() -> str:
    """Return what tells apart the nodes of a cluster. A Mac's name changes with its network."""
    return socket.gethostname() if sys.platform == "linux" else sys.platform


@dataclass(frozen=True)
class Notice:
    """What a server says of itself, for as long as it serves."""

    address: str
    ca_file: str | None
    on_demand: bool
    machine: str = field(default_factory=this_machine)


class DataFolder:
    """The files beside a store by which its server is shared."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._notice = path / "davf.address"

    def claim(self) -> IO[bytes] | None:
        """Become the server, until the file is closed. Return None if there is one."""
        return self._lock("davf.lock", "try")

    def use(self) -> IO[bytes] | None:
        """Keep a server that was started on demand running, until the file is closed."""
        return self._lock("davf.users", "shared")

    def has_users(self) -> bool:
        """In one's turn, return whether any program uses the folder."""
        return self._is_locked("davf.users")

    def withdraw_if_unused(self) -> None:
        """Never waits: whoever has the turn may be waiting for the server that calls this."""
        if turn := self._lock("davf.turn", "try"):
            with turn:
                if not self.has_users():
                    self.withdraw()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Be the only one to look for the server, until the block ends."""
        file = self._lock("davf.turn", "wait")
        assert file is not None
        try:
            yield
        finally:
            _unlock(file)

    def post(self, notice: Notice) -> None:
        """Say that the folder is served."""
        with open(self._notice, "w", opener=_privately) as file:
            json.dump(asdict(notice), file)

    def withdraw(self) -> None:
        """Undo `post`."""
        self._notice.unlink(missing_ok=True)

    def notice(self) -> Notice | None:
        """Return what is posted, which a server that was killed may have left."""
        try:
            return Notice(**json.loads(self._notice.read_text()))
        except (FileNotFoundError, ValueError, TypeError):  # It may be half written.
            return None

    def server(self) -> Notice | None:
        """In one's turn, return the server's notice. Wait for one that is starting or stopping."""
        deadline = time.monotonic() + _CHANGE_SECONDS
        while self._is_locked("davf.lock"):
            if notice := self.notice():
                return notice
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"the data folder {self.path} is in use by a davf-server that has not yet "
                    "said where it listens; wait for it, or stop it"
                )
            time.sleep(_POLL_SECONDS)
        self.withdraw()
        return None

    def dismiss(self) -> None:
        """In one's turn, stop a server that was started on demand here, and wait for that."""
        notice = self.server()
        if notice and notice.on_demand and notice.machine == this_machine():
            self.withdraw()
            self.server()

    def _is_locked(self, name: str) -> bool:
        if file := self._lock(name, "try"):
            _unlock(file)
        return file is None

    def _lock(self, name: str, how: _How) -> IO[bytes] | None:
        file = open(self.path / name, "a+b", opener=_privately)  # noqa: SIM115
        try:
            _flock(file, how)
        except BlockingIOError:
            file.close()
            return None
        return file


def _flock(file: IO[bytes], how: _How) -> None:
    if sys.platform != "win32":  # No server runs there, but the client must load.
        from fcntl import LOCK_EX, LOCK_NB, LOCK_SH, LOCK_UN, flock

        flags = {"shared": LOCK_SH, "wait": LOCK_EX, "try": LOCK_EX | LOCK_NB, "release": LOCK_UN}
        flock(file, flags[how])


def _unlock(file: IO[bytes]) -> None:
    """Closing alone would leave the lock with a child that another thread forked meanwhile."""
    with file:
        _flock(file, "release")


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
