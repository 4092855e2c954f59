import pytest

from davf.wrappers import ShapeReward


@pytest.fixture
def shape(server, monkeypatch):
    """The one-liner, on the tests' server."""
    monkeypatch.setenv("DAVF_ADDRESS", server.address)
    made = []
    yield lambda *args, **kwargs: made.append(ShapeReward(*args, **kwargs)) or made[-1]
    for env in made:
        env.close()
