import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

import davf
from davf_agents.catalogue import AGENTS, EXPERIMENTS
from davf_agents.cli import main
from davf_agents.experiment.plan import Experiment
from tests.support import eventually

COMMAND = [str(Path(sys.executable).with_name("davf-agent"))]
# The demo in full is CI's to run. This one has a single, small grid.
SMALL_DEMO = """
import sys
from davf_agents import cli, demo
demo._TASKS, demo._SEEDS = ["fourrooms13"], range(1)
sys.exit(cli.main(sys.argv[1:]))
"""


@pytest.fixture
def run_here(server, capsys, monkeypatch):
    """Run the command in this process, and return its status, output and errors."""
    monkeypatch.setenv("DAVF_ADDRESS", server.address)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield lambda *arguments: (main(list(map(str, arguments))), *capsys.readouterr())
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def launch(tmp_path):
    started = []

    def start(*arguments, command=COMMAND):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(
            subprocess.Popen([*command, *arguments], cwd=tmp_path, start_new_session=True, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def press_ctrl_c(process):
    """Signal as a terminal does, check that nothing lives on, and return the exit status."""
    family = psutil.Process(process.pid).children(recursive=True)
    assert family
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=120)[1]
    eventually(lambda: all(map(has_ended, family)))
    return process.returncode


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_help_imports_nothing_heavy():
    code = "import sys, davf_agents.cli; print({'numpy', 'grpc'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_catalogue_names_real_things():
    assert all(callable(entry.load()) for entry in AGENTS.values())
    assert all(isinstance(entry.load(), Experiment) for entry in EXPERIMENTS.values())


@pytest.mark.parametrize(
    ("flags", "method"),
    [
        (["--agent=plain", "--env=FrozenLake-v1", "--option=actor_step=1"], None),
        (["--agent=algorithm1", "--env=davf/Maze-v0", "--env-option=size=7"], "gcn"),
        (["--agent=algorithm1", "--env=CliffWalking-v1", "--method=bellman"], "bellman"),
        (["--env=Blackjack-v1"], "bellman"),
    ],
)
def test_train_records_every_episode(run_here, client, name, flags, method):
    status, output, _ = run_here("train", *flags, "--run", name, "--episodes=60", "--seed=1")
    run = client.get_run(name)
    assert status == 0
    assert f"{run.status().transitions:,} steps; 60 episodes" in output
    assert {diffusion.table.method for diffusion in run.diffusions()} == {method} - {None}


def test_runs_are_apart_unless_shared(run_here, client, name):
    train = ["train", "--steps=10"]
    names = {re.search(r"in run (\S+),", run_here(*train)[1])[1] for _ in range(2)}
    assert [client.get_run(each).status().transitions for each in names] == [10, 10]
    for _ in range(2):
        assert run_here(*train, "--run", name, "--shared", "--group=g", "--seed=3")[0] == 0
    assert run_here(*train, "--run", name)[0] == 1
    run = client.get_run(name)
    assert (run.status().transitions, run.group, run.config["seed"]) == (20, "g", 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --env Nowhere-v0", "cannot make the environment 'Nowhere-v0'"),
        ("train --env CartPole-v1", "needs discrete observations"),
        ("train --shared", "--shared needs --run"),
        ("train --agent plain --method gcn", "takes no method"),
        ("train --option metod=gcn", "did you mean method"),
        ("train --agent algorithm1 --env davf/Maze41-v0 --steps 9 --method gnc", "got 'gnc'"),
        ("train --agent plain --option critic_step=2", "critic_step must be a number from 0 to 1"),
        ("train --gamma 2", "gamma"),
        ("experiment --arms best", "there is no arm 'best'"),
    ],
)
def test_bad_input_gets_a_message_and_makes_no_run(run_here, client, arguments, message):
    before = len(client.list_runs())
    status, _, errors = run_here(*arguments.split())
    assert status == 1
    assert message in errors
    assert len(client.list_runs()) == before


def test_sigterm_stops_training_with_every_step_stored(launch, server, client, name):
    process = launch("train", "--steps=0", "--run", name, "--address", server.address)
    eventually(lambda: any(r.name == name and r.status().transitions for r in client.list_runs()))
    process.terminate()
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    assert f"\n{client.get_run(name).status().transitions:,} steps" in output


def test_sigterm_does_not_wait_long_for_a_server_that_is_gone(launch, start_server):
    server = start_server()
    process = launch("train", "--agent=plain", "--steps=0", "--address", server.address)
    with davf.connect(server.address) as client:
        eventually(lambda: any(run.status().transitions for run in client.list_runs()))
    server.kill()
    process.terminate()
    _, errors = process.communicate(timeout=50)  # A writer would wait for 60 s.
    assert process.returncode == 1
    assert "Traceback" not in errors
    assert server.address in errors


def test_an_experiment_resumes_after_ctrl_c(launch, run_here, server, client, tmp_path):
    raw = tmp_path / "results.jsonl"
    flags = ["experiment", "--tasks=fourrooms22", "--workers=1", f"--out={tmp_path}"]
    runs = len(client.list_runs())
    process = launch(*flags, "--arms=bellman", "--seeds=9999", "--address", server.address)
    eventually(lambda: raw.exists() and raw.read_text().count("\n") >= 2, 120)
    eventually(lambda: any(run.group == "fourrooms22 bellman" for run in client.list_runs()))
    assert press_ctrl_c(process) == 130
    assert len(client.list_runs()) == runs
    first = raw.read_text()

    status, output, _ = run_here(*flags, "--arms", "bellman", "actor-critic", "--seeds=2")
    assert status == 0
    assert len(client.list_runs()) == runs
    assert raw.read_text().startswith(first)
    added = map(json.loads, raw.read_text().removeprefix(first).splitlines())
    assert [(line["arm"], line["seed"]) for line in added] == [("actor-critic", n) for n in (0, 1)]
    assert (tmp_path / "table.md").read_text() in output
    assert {path.name for path in tmp_path.glob("*.png")} == {"figure-1.png", "figure-3.png"}


def test_the_demo_keeps_its_dashboard_open_and_leaves_nothing_behind(launch, tmp_path):
    process = launch(
        "demo", "--keep-open", "--workers=1", command=[sys.executable, "-c", SMALL_DEMO]
    )
    output = ""
    while "until Ctrl-C" not in output:
        output += (line := process.stdout.readline())
        assert line, process.stderr.read()
    steps = dict(re.findall(r"\| fourrooms13 +\| (\S+) +\| ([\d,]+)", output))
    plain, gcn, guided = (int(steps[a].replace(",", "")) for a in ("actor-critic", "gcn", "guided"))
    assert plain > 3 * max(gcn, guided)
    assert (tmp_path / "davf-demo" / "demo.png").read_bytes().startswith(b"\x89PNG")
    url = re.search(r"Dashboard: (\S+)", output)[1]
    assert "fourrooms13-guided" in httpx.get(f"{url}/v1/runs", trust_env=False, timeout=60).text
    assert press_ctrl_c(process) == 0
