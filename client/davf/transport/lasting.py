"""Calls to whichever server has a data folder, which is started if there is none."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import grpc

from davf.errors import Unavailable
from davf.transport.connection import Connection
from davf.transport.folder import DataFolder, Notice, this_machine
from davf.transport.private import FOR_ONE_USER, ServerProcess, check_can_serve
from davf.transport.token import given_token
from davf.v1.service_pb2_grpc import DavfServiceStub


class FolderConnection(Connection):
    """Follows the folder from server to server, and pickles as the folder."""

    def __init__(self, path: Path, token: str | None, timeout: float) -> None:
        super().__init__("", None, None, timeout)
        self.folder = DataFolder(path)
        self._given_token = token
        self._use: IO[bytes] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return FolderConnection, (self.folder.path, self._given_token, self.timeout)

    @property
    def address(self) -> str:
        """The `host:port` at which the folder's server was last found."""
        if not (self._address or self._closed):
            self._find()
        return self._address or ""

    def call(self, method: str, request: Any, timeout: float | None = None) -> Any:
        """Make a call that has one answer, of the next server if this one has gone."""
        self.address  # noqa: B018  (A server that cannot start should be tried only once.)
        try:
            return super().call(method, request, timeout)
        except Unavailable:
            return super().call(method, request, timeout)

    def stream(self, method: str, request: Any, timeout: float | None = None) -> Iterator[Any]:
        """Likewise for a stream of answers, unless it has begun or its requests are spent."""
        answers = super().stream(method, request, timeout)
        try:
            return chain(list(islice(answers, 1)), answers)
        except Unavailable:
            if isinstance(request, Iterator):
                raise
            return super().stream(method, request, timeout)

    def close(self) -> None:
        """Close the channel. The folder's last user stops a server that was started on demand."""
        super().close()
        use, self._use = self._use, None
        if use:
            use.close()
            with suppress(FileNotFoundError), self.folder.turn():
                if not self.folder.has_users():
                    self.folder.dismiss()

    def _open(self) -> tuple[grpc.Channel, DavfServiceStub]:
        self._find()
        return super()._open()

    def _find(self) -> None:
        check_can_serve()
        folder = self.folder
        try:
            folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with folder.turn():
                earlier, self._use = self._use, folder.use()  # The folder may be a new one.
                if earlier:
                    earlier.close()
                notice = folder.server() or self._start()
        except Unavailable:
            raise
        except OSError as error:
            raise Unavailable(
                f"cannot keep runs in {folder.path} ({error.strerror}); set DAVF_DATA_DIR to "
                "another folder, or DAVF_ADDRESS to a server"
            ) from None
        if notice.machine != this_machine():
            raise Unavailable(
                f"the data folder {folder.path} is served on {notice.machine}, and machines cannot "
                "share one; set DAVF_ADDRESS to a server, or DAVF_DATA_DIR to a local folder"
            )
        self._token = None if notice.on_demand else given_token(self._given_token)
        self._address, self._ca_file = notice.address, notice.ca_file

    def _start(self) -> Notice:
        flags = *FOR_ONE_USER, f"--data-dir={self.folder.path}"
        server = ServerProcess("--on-demand", *flags)
        with suppress(RuntimeError):  # The program is ending, so there will be nothing to reap.
            threading.Thread(target=server.wait, name="reaper", daemon=True).start()
        return Notice(server.address, None, on_demand=True)
