"""The clients that are not Python, against a server with a token."""

import doctest
import os
import re
import statistics
import subprocess
from shutil import which

import pytest

import davf
from tests.service.support import ROOT, output_of
from tests.support import Server, need

TOKEN = "examples-token"
NODE = ROOT / "examples/node"
CPP = ROOT / "examples/cpp"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("data"), f"--token={TOKEN}")
    yield server
    server.stop()


@pytest.fixture
def env(guarded):
    return os.environ | {"DAVF_ADDRESS": guarded.address, "DAVF_TOKEN": TOKEN}


@pytest.fixture
def node():
    need(which("node") and (NODE / "node_modules").exists(), "needs npm ci in examples/node")
    return ["node", NODE / "agent.js"]


@pytest.fixture(scope="module")
def cpp():
    need(which("grpc_cpp_plugin"), "needs the packages that examples/cpp/Makefile names")
    output_of("make", "--jobs=2", "-C", CPP)
    return [CPP / "build/agent"]


@pytest.mark.parametrize(("agent", "shortest"), [("node", 24), ("cpp", 30)])
def test_an_agent_learns_from_gcn_tables(request, guarded, env, name, agent, shortest):
    printed = output_of(*request.getfixturevalue(agent), name, env=env)
    steps = [int(count) for count in re.findall(r"(\d+) steps", printed)]
    assert shortest <= statistics.median(steps[-10:]) <= 1.5 * shortest
    with davf.connect(guarded.address, token=TOKEN) as client:
        run = client.get_run(name)
        assert [episode.steps for episode in run.episodes()] == steps
        assert run.status().transitions == sum(steps)
        assert [diffusion.table.method for diffusion in run.diffusions()] == ["gcn"] * 3


@pytest.mark.parametrize("agent", ["node", "cpp"])
def test_an_agent_speaks_tls_and_reports_a_refusal(request, start_server, certificate, agent):
    server = start_server(f"--token={TOKEN}", *certificate.flags)
    address = server.address.replace("127.0.0.1", "localhost")
    env = os.environ | {"DAVF_ADDRESS": address, "DAVF_CA_FILE": str(certificate.cert)}
    command = request.getfixturevalue(agent)
    ran = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert ran.returncode == 1
    assert "needs its bearer token" in ran.stderr


def test_node_passes_the_vectors(node, env):
    printed = output_of("node", "--test", "--test-reporter=tap", cwd=NODE, env=env)
    assert "a conversation with a server" in printed
    assert "# fail 0" in printed


def test_the_grpcurl_page_says_what_happens(env):
    need(which("grpcurl"), "needs grpcurl")
    page = (ROOT / "examples/grpcurl.md").read_text()
    script = "\necho ---\n".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    expected = ["", *re.findall(r"```text\n(.*?)```", page, re.DOTALL)]
    printed = output_of("bash", "-c", f"exec 2>&1\n{script}", env=env).split("---\n")
    loosely = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for want, got in zip(expected, printed, strict=True):
        assert doctest.OutputChecker().check_output(want, got, loosely), got
