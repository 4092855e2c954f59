import uuid

import httpx
import pytest
from gymnasium import spaces

from davf.transport.private import ServerProcess


@pytest.fixture(scope="session")
def sidecar(server):
    with ServerProcess("--only=rest", f"--address={server.address}") as sidecar:
        yield sidecar


@pytest.fixture(scope="session")
def http(sidecar):
    with httpx.Client(base_url=sidecar.url, timeout=120, trust_env=False) as http:
        yield http


@pytest.fixture(scope="session")
def make_corner(client):
    """Make a run on a 3 by 4 grid whose one episode goes along the top and down the right side.

    With gamma 0.5, its cells are worth 1/16, 1/8, 1/4, 1/2, 1 and, at the goal, 0.
    """

    def make(name):
        run = client.create_run(name, spaces.MultiDiscrete([3, 4]), spaces.Discrete(2), gamma=0.5)
        with run.writer() as writer:
            path = [(0, 0), (0, 1), (0, 2), (0, 3), (1, 3), (2, 3)]
            writer.add_episode(path, [0, 0, 0, 1, 1], [0, 0, 0, 0, 1])
        run.diffuse()
        return run

    return make


@pytest.fixture(scope="session")
def corner(make_corner):
    """One such run, for tests that only read."""
    return make_corner(f"corner-{uuid.uuid4().hex[:8]}")


@pytest.fixture(params=["<script>", '=1+1 é%2F#?"\\&$x_$', "é" * 128], ids=["tag", "signs", "long"])
def awkward(request, make_corner):
    """Such a run under a name that means something in a URL, a page, a header or a formula."""
    run = make_corner(request.param)
    yield run
    run.delete()
