import json
from pathlib import Path

import pytest

from davf.cli import main

SAMPLE = Path(__file__).parents[3] / "examples" / "walks.csv"


class Command:
    """Runs `davf` in this process, against the tests' server."""

    def __init__(self, address, capsys):
        self._address, self._capsys = address, capsys

    def __call__(self, *words):
        status, output, errors = self._run(words)
        assert (status, errors) == (0, "")
        return output

    def json(self, *words):
        return json.loads(self(*words, "--json"))

    def fails(self, *words, status=1):
        """Return the one line of an error."""
        actual, output, errors = self._run(words)
        assert (actual, output, errors.count("\n")) == (status, "", 1)
        return errors

    def _run(self, words):
        status = main(["--address", self._address, *map(str, words)])
        return status, *self._capsys.readouterr()


@pytest.fixture
def command(server, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(server.address, capsys)


@pytest.fixture
def walks(command, client, name):
    """A run of the sample log: a room of 3 by 4 cells, with its goal at (2, 3)."""
    command("import", name, SAMPLE)
    return client.get_run(name)
