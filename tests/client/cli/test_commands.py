import io
import json
import os
import pty
import re
import socket
import subprocess
import sys
import termios
import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import davf
from davf.cli import main
from davf.cli.output import aligned
from davf.cli.parser import parse

ROOT = Path(__file__).parents[3]
SAMPLE = ROOT / "examples" / "walks.csv"


@pytest.fixture
def nowhere():
    """An address that is ours, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_help_loads_nothing_heavy():
    program = "import sys, davf.cli\ntry: davf.cli.main(['--help'])\nfinally: print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "diffuse" in output
    assert not {"grpc", "numpy", "pyarrow", "tqdm", "gymnasium"} & set(output.split())


def test_the_address_is_never_a_private_server(monkeypatch):
    assert parse(["runs"]).address == "127.0.0.1:50051"
    monkeypatch.setenv("DAVF_ADDRESS", "a:1")
    assert parse(["runs"]).address == "a:1"
    assert parse(["--address", "b:1", "runs"]).address == "b:1"
    assert parse(["diffuse", "maze", "--address=c:1"]).address == "c:1"


def test_other_flags_become_options_wherever_they_stand():
    words = "diffuse --method gcn maze --learning-rate=0.1 --shift -1 --sink -1,2 --flag --json"
    arguments = parse(words.split())
    assert (arguments.run, arguments.sink) == ("maze", ["-1,2"])
    options = {"method": "gcn", "learning_rate": "0.1", "shift": "-1", "flag": "true"}
    assert arguments.options == options
    assert parse(["diffuse", "--", "--odd"]).run == "--odd"


def test_runs_and_status(command, walks, name):
    assert re.search(rf"^{name} +exact +220 +8 +3 +11 ", command("runs"), re.MULTILINE)
    [listed] = [run for run in command.json("runs") if run["name"] == name]
    assert listed == command.json("status", name)
    assert (listed["transitions"], listed["action_space"]) == (220, "Discrete(4)")
    assert "11 nodes, 39 edges" in command("status", name)


def test_groups_and_configs_show(command, client, name):
    labels = {"group": "shaped", "config": {"note": "迷路\x1b", "lr": 0.1}}
    client.create_run(name, spaces.Discrete(9), spaces.Discrete(2), **labels)
    assert re.search(rf"^{name} .* never +shaped$", command("runs"), re.MULTILINE)
    assert r'{"note": "迷路\u001b", "lr": 0.1}' in command("status", name)
    assert labels.items() <= command.json("status", name).items()


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert capsys.readouterr().out == f"davf {project['version']}\n"


def test_status_says_why_a_run_is_not_learning(command, client, name):
    run = client.create_run(name, spaces.Discrete(9), spaces.Discrete(2))
    with run.writer() as writer:
        writer.add_episode([0] * 5001, [0] * 5000, [0] * 5000)
    finding = run.status().findings[0]
    assert finding.message in command("status", name)
    assert command.json("status", name)["findings"][0]["code"] == finding.code


def test_diffuse_passes_options_on(command, walks, name):
    made = command.json("diffuse", name)
    assert (made["method"], made["version"], made["highest_value"]) == ("bellman", 1, 1)
    assert "laplacian" in command("diffuse", name, "--method", "laplacian")
    assert "did you mean method" in command.fails("diffuse", name, "--metod", "gcn")
    assert "--sink" in command.fails("diffuse", name, "--sinks", "0,0")
    assert "no option" in command.fails("diffuse", name, "--self", "1")


def test_diffuse_takes_sources_and_sinks(command, walks, name):
    Path("sinks.txt").write_text('\ufeff0, 3\r\n\r\n(1 0)\r\n,\r\n"0";"3"')
    command("diffuse", name, "--source", "2,2", "--sink", "@sinks.txt", "--sink", "0,1")
    table = walks.table()
    assert sorted(table.nodes[table.node_labels == 2].tolist()) == [[0, 1], [0, 3], [1, 0]]
    assert table.nodes[table.node_labels == 1].tolist() == [[2, 2]]
    assert "2 numbers" in command.fails("diffuse", name, "--sink", "1")
    assert "whole number" in command.fails("diffuse", name, "--sink", "1,0.5")
    assert "cannot read absent.txt" in command.fails("diffuse", name, "--sink", "@absent.txt")
    Path("wide.txt").write_text("2,2", "utf-16")
    assert "wide.txt is not UTF-8" in command.fails("diffuse", name, "--sink", "@wide.txt")


def test_import_says_what_it_did(command, name):
    Path("log.csv").write_text("s,a,r,t,done,when\n0,0,0,1,0,x\n2,1,1,3,0,y\n")
    pairs = ("obs=s", "action=a", "reward=r", "next_obs=t", "terminated=done")
    words = ["import", name, "log.csv", *(f"--column={pair}" for pair in pairs), "--actions", 5]
    assert "would store 2 rows in the new run" in command(*words, "--dry-run")
    output = command(*words, "--gamma", 0.5)
    for part in ("Discrete(5)", "not read: when", "1 episode with no end", "1 row whose obs"):
        assert part in output
    again = command.json(*words)
    assert (again["rows"], again["new_rows"], again["created"]) == (2, 0, False)
    assert command.json("status", name)["gamma"] == 0.5


def test_import_says_when_a_log_passes_the_longest_window(command, name, monkeypatch):
    np.savez("log.npz", obs=np.arange(41) / 2, action=np.zeros(41), terminals=np.arange(41) == 40)
    assert "only 16 transitions; a new run keeps up to" in command(
        "import", name, "log.npz", "--window", 16
    )
    monkeypatch.setattr("davf.batch.WINDOW_BYTES", 30 * (8 + 16))
    assert "only 30 transitions; that is the server's" in command("import", name + "2", "log.npz")


def test_without_a_server_only_a_dry_run_works(command, nowhere):
    words = ["import", "run", SAMPLE, "--address", nowhere]
    assert "No server answered" in command(*words, "--dry-run")
    assert f"cannot reach a davf server at {nowhere}" in command.fails(*words)


def test_delete_asks_only_at_a_terminal(command, walks, name, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdin", Terminal("n\n"))
    assert "220 transitions? [y/N]" in command.fails("delete", name)
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    assert command.json("delete", name) == {"deleted": name}
    with pytest.raises(davf.NotFound):
        walks.status()


def test_errors_are_one_line(command, name):
    assert name in command.fails("status", name)
    assert "no such file" in command.fails("import", name, "absent.csv")
    assert "gamma" in command.fails("import", name, SAMPLE, "--gamma", 2)
    assert "davf import --help" in command.fails("import", name, status=2)
    assert "--nope" in command.fails("runs", "--nope", status=2)
    assert json.loads(command.fails("status", name, "--json"))["error"]["code"] == "NOT_FOUND"


def test_users_text_cannot_drive_the_terminal(command, name):
    Path("log.csv").write_text("obs,action,reward,next_obs,terminated,\x1b[2J\n0,0,0,1,1,\n")
    assert r"not read: \x1b[2J" in command("import", name, "log.csv")
    assert r"\x1b]0;\n" in command.fails("import", name, "\x1b]0;\n.csv")
    assert aligned([("run", "n"), ("迷路", 1000), ("a", 1)]) == [
        "run       n",
        "迷路  1,000",
        "a         1",
    ]


def test_a_terminal_gets_progress_bars(server, name, monkeypatch):
    screen, end = pty.openpty()
    termios.tcsetwinsize(end, (24, 80))
    with open(end, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        assert main(["import", name, str(SAMPLE), "--address", server.address]) == 0
        assert main(["diffuse", name, "--address", server.address]) == 0
    shown = b""
    with open(screen, "rb", buffering=0) as file, suppress(OSError):  # Linux's end of a terminal.
        while part := file.read(4096):
            shown += part
    assert all(stage in shown for stage in (b"checking", b"storing", b"diffusing"))


def test_a_closed_pipe_is_quiet(server, walks, name):
    reader, writer = os.pipe()
    os.close(reader)
    words = ["-m", "davf.cli", "export", name, "graph", "--address", server.address]
    done = subprocess.run([sys.executable, *words], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_route_prints_waypoints_or_says_that_there_are_none(command, client, name):
    run = client.create_run(name, spaces.MultiDiscrete([3, 3]), spaces.Discrete(2))
    with run.writer() as writer:
        writer.add_episode([[0, 0], [0, 1], [0, 0], [1, 0], [2, 0]], [0, 0, 1, 1], [0] * 4, False)
    lines = command("route", name, "0,1", "(2, 0)").splitlines()
    assert lines == ["0,1", "0,0", "1,0", "2,0", "4 waypoints, about 3 steps."]
    assert "no route is known" in command.fails("route", name, "2,0", "0,0")
    assert "TO: an observation is 2 numbers" in command.fails("route", name, "0,0", "1")
