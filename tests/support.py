"""What tests in every folder share."""

import os
import time

import pytest

from davf.transport.private import ServerProcess


def need(condition, reason):
    """Skip a test whose tool is missing. CI installs every tool, so there it fails instead."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def eventually(condition, seconds=60):
    """Return the first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return result


class Server:
    """A real server, which can be killed and started again on the same port and data folder."""

    def __init__(self, data_dir, *flags):
        self.data_dir = data_dir
        self._flags = [f"--data-dir={data_dir}", *map(str, flags)]
        if not any(flag.startswith(("--only", "--http-port")) for flag in self._flags):
            self._flags.append("--only=grpc")
        self.start()
        if self.address:
            self._flags.append(f"--port={self.address.rpartition(':')[2]}")

    def start(self):
        self._child = ServerProcess(*self._flags)
        self.process, self.log = self._child.process, self._child.log
        self.address, self.url = self._child.address, self._child.url

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self._child.stop()
