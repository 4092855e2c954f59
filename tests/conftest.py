import os
import signal
import uuid

import pytest

import davf
from tests.support import Server

# A developer's own server is never what a test should reach.
for variable in [name for name in os.environ if name.startswith("DAVF_")]:
    del os.environ[variable]

# A shell's background job ignores Ctrl-C, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("data"))
    yield server
    server.stop()


@pytest.fixture(scope="session")
def client(server):
    with davf.connect(server.address, timeout=120) as client:
        yield client


@pytest.fixture
def name():
    return f"run-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def start_server(tmp_path_factory):
    """Start servers of the test's own. They start no worker for light work, to be quick.

    Pass `--inline-mb=0` for one whose workers do everything, and `--http-port=0` for its sidecar.
    """
    started = []

    def start(*flags, data_dir=None):
        data_dir = data_dir or tmp_path_factory.mktemp("data")
        started.append(Server(data_dir, "--inline-mb=64", *flags))
        return started[-1]

    yield start
    for server in started:
        server.stop()
