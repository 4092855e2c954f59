"""Hosts unlike the one that the tests run on. macOS and Windows are only imitated."""

import os
import resource
import socket
import stat
import sys
from contextlib import ExitStack

import httpx
import numpy as np
import pytest

import davf
from davf.cpus import granted_cpus
from davf.transport.private import ServerProcess
from davf_server.settings import Settings
from tests.service.support import corridor, output_of, walk

NOT_ON_MACOS = """
import os, socket
for name in "fdatasync posix_fadvise posix_fallocate sched_getaffinity O_DIRECT O_TMPFILE".split():
    vars(os).pop(name, None)
os.process_cpu_count = os.cpu_count  # As Python defines it where there is no sched_getaffinity.
vars(socket).pop("AF_NETLINK", None)
"""
ON_WINDOWS = """
import os, signal, sys
import asyncio, filelock, grpc, gymnasium as gym, multiprocessing, numpy.random, pyarrow
import pydantic, scipy.spatial, tqdm  # Each has ways of its own there.
for name in "register_at_fork fork fdatasync sched_getaffinity".split():
    vars(os).pop(name, None)
del signal.SIGKILL, signal.SIGALRM, signal.SIGPIPE
sys.modules.update(fcntl=None, resource=None, pwd=None, termios=None)

import importlib, pathlib, re, davf.cli
root = pathlib.Path(davf.__file__).parents[1]
for path in root.glob("davf/**/[!_]*.py"):
    needs_more = re.search("(?m)^(from|import) (torch|minari|stable_baselines3)", path.read_text())
    if not needs_more and "sb3" not in path.parts:
        importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts))
make = lambda: davf.wrappers.ShapeReward(gym.make("FrozenLake-v1"), blocking=True)
vector = gym.vector.SyncVectorEnv([make] * 2)
vector.reset()
for _ in range(100):
    vector.step(vector.action_space.sample())
[name] = {env.run.name for env in vector.envs}
assert vector.envs[0].table is not None
vector.close()
assert davf.cli.main(["export", name, "graph", "graph.npz"]) == 0

sys.platform = "win32"
del os.environ["DAVF_ADDRESS"]
try:
    davf.connect().list_runs()
except davf.Unavailable as error:
    print(error)
"""


@pytest.fixture
def macos(tmp_path, monkeypatch):
    """Takes Linux's own calls away from every process that starts, and gives it a new home."""
    (tmp_path / "sitecustomize.py").write_text(NOT_ON_MACOS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(tmp_path))


def test_without_linuxs_calls_a_generated_token_keeps_others_out(macos, tmp_path, monkeypatch):
    with ServerProcess("--temporary") as server:
        with davf.connect(server.address, timeout=120) as client:
            assert corridor(client, "long", 50_000).diffuse().values([49_999]) == [1]
        token_file = tmp_path / ".davf/token"
        assert stat.S_IMODE(token_file.stat().st_mode) == 0o600
        bearer = {"Authorization": f"Bearer {token_file.read_text().strip()}"}
        with httpx.Client(base_url=server.url, trust_env=False, timeout=120) as http:
            assert [http.get("/v1/runs", headers=h).status_code for h in ({}, bearer)] == [401, 200]
        monkeypatch.setenv("HOME", str(tmp_path / "another"))
        with pytest.raises(davf.Unauthenticated):
            davf.connect(server.address).list_runs()


def test_the_client_needs_nothing_that_windows_lacks(server, tmp_path):
    env = os.environ | {"DAVF_ADDRESS": server.address}
    printed = output_of(sys.executable, "-c", ON_WINDOWS, env=env, cwd=tmp_path)
    assert "does not run on Windows" in printed
    assert (tmp_path / "graph.npz").exists()


def test_a_trainer_may_hold_thousands_of_files_open():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 4000), limits[1]))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(3000):
            stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        with davf.connect() as client:
            assert corridor(client, "busy").status().transitions == 10


@pytest.mark.parametrize("long", [float("inf"), 1e300, 1e10, sys.maxsize, np.float32(60)])
def test_a_timeout_may_be_as_long_as_one_likes(server, name, long):
    with davf.connect(server.address, timeout=long) as client:
        run = corridor(client, name)
        with run.writer(timeout=long, linger=long) as writer:
            walk(writer, 10)
            writer.flush(long)
        assert run.diffuse(timeout=long).info.transitions == 20
        assert run.start_diffusion(signal="novelty").result(long).version == 2


@pytest.mark.parametrize("timeout", [-1, 0, float("nan"), None, "60"])
def test_a_timeout_that_is_none_is_named(timeout):
    with pytest.raises(davf.InvalidInput, match="timeout must be a"):
        davf.connect(timeout=timeout)


def test_a_long_linger_does_not_hold_up_a_program_that_has_ended(client, name):
    run = corridor(client, name)
    writer = f"davf.connect({client.address!r}).get_run({name!r}).writer(linger=1e9)"
    output_of(sys.executable, "-c", f"import davf; {writer}.add_episode([0, 1], [0], [0])")
    assert run.status().transitions == 11


@pytest.mark.parametrize("variable", ["http_proxy", "https_proxy", "grpc_proxy"])
def test_only_grpc_proxy_leads_to_a_proxy(server, monkeypatch, variable):
    # gRPC reads this form as it would a container's name: davf does not know it for loopback.
    address = f"dns:///{server.address}"
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv(variable, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        assert davf.connect(address).healthy() == (variable != "grpc_proxy")
        assert davf.connect(server.address).healthy()


def test_a_kubernetes_service_named_davf_changes_no_port(monkeypatch):
    monkeypatch.setenv("DAVF_PORT", "tcp://10.0.0.11:6000")
    monkeypatch.setenv("DAVF_HTTP_PORT", "tcp://10.0.0.12:80")
    monkeypatch.setenv("DAVF_PORT_6000_TCP_PORT", "6000")
    assert (Settings().port, Settings().http_port) == (50051, 8000)


@pytest.mark.parametrize(
    ("files", "limited"),
    [
        ({"cpu.max": "100000 100000"}, True),
        ({"cpu.max": "max 100000"}, False),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, True),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, False),
    ],
)
def test_a_quota_of_either_cgroup_version_counts(tmp_path, files, limited):
    (tmp_path / "cpu").mkdir()
    all_cpus = granted_cpus(tmp_path)
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    assert granted_cpus(tmp_path) == (1 if limited else all_cpus)
