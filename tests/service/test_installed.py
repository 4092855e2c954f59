"""davf as others get it: from a wheel, from a git URL, and as docker-compose.yml runs it.

Each installation is real, but borrows its dependencies from the environment that runs the tests.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import psutil
import pytest

import davf
from tests.service.hosts import network
from tests.service.support import ROOT, output_of
from tests.support import eventually, need

IMAGE = (ROOT / "Dockerfile").read_text().replace("\\\n", "").rpartition("\nFROM ")[2]
"""The last stage of the Dockerfile."""

WATCH = """
import json, sys, time, urllib.request, davf
client = davf.connect()
while sum(run.last_status.table_version > 0 for run in client.list_runs()) < 3:
    time.sleep(0.5)
print(*sorted(run.diffusions(kept_only=True)[0].table.method for run in client.list_runs()))
token = {"Authorization": "Bearer " + open(sys.argv[2]).read().strip()}
def get(path, headers):
    return urllib.request.urlopen(urllib.request.Request(sys.argv[1] + path, None, headers))
print(json.load(get("connection", token))["address"])
for headers in token, {}:
    try:
        print(get("runs", headers).status)
    except urllib.error.HTTPError as error:
        print(error.code)
"""


def install(folder, source):
    """Return the `bin` of a new environment that has davf from `source`."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = folder / "bin/python"
    options = "--no-deps --no-index --no-build-isolation --ignore-installed"
    output_of(python, "-m", "pip", "install", *options.split(), source, cwd=folder)
    where = "import davf, davf_server, davf_agents as a; print(davf, davf_server, a)"
    assert output_of(python, "-c", where, cwd=folder).count(str(packages)) == 3
    # Numba reuses machine code only for the very same source, which `make` has compiled once.
    for code in ROOT.glob("*/davf*/*/__pycache__/*.nb[ci]"):
        (cache := packages.joinpath(*code.parts[-4:-1])).mkdir(exist_ok=True)
        shutil.copy(code, cache)
    return python.parent


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    """The wheel is built from just the files that .dockerignore lets into the image's build."""
    context = tmp_path_factory.mktemp("context")
    for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, context / name, ignore=lambda *_: ["__pycache__"])
        else:
            shutil.copy(ROOT / name, context)
    output_of(sys.executable, "-m", "hatchling", "build", "--target=wheel", cwd=context)
    [wheel] = context.glob("dist/*.whl")
    return install(tmp_path_factory.mktemp("wheel"), wheel)


@pytest.fixture
def from_git(tmp_path_factory):
    need(shutil.which("git") and (ROOT / ".git").exists(), "needs a git clone")
    return install(tmp_path_factory.mktemp("git"), f"git+{ROOT.as_uri()}")


@pytest.fixture(scope="module")
def services():
    need(shutil.which("docker-compose"), "needs docker-compose")
    return json.loads(output_of("docker-compose", "config", "--format=json", cwd=ROOT))["services"]


@contextmanager
def started(command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def stop(process, number):
    """Signal a process, see that it leaves no other behind, and return its exit status."""
    family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    process.send_signal(number)
    status = process.wait(60)
    eventually(lambda: not any(map(alive, family)))
    return status


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_compose_exposes_nothing_and_runs_nothing_as_root(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 2
    assert re.findall(r"^USER (.*)", IMAGE, re.MULTILINE) == ["10001"]
    for name, service in services.items():
        assert "user" not in service
        writable = {each["source"] for each in service["volumes"] if not each.get("read_only")}
        assert writable == ({"data", "token"} if name == "server" else set())
    assert {service["image"] for service in services.values()} == {"davf"}
    assert [name for name, service in services.items() if "build" in service] == ["server"]
    for scalable in ("algorithm1", "guided"):
        assert not {"ports", "container_name"} & services[scalable].keys()


def test_the_services_run_together_and_stop_cleanly(services, from_wheel, tmp_path):
    image = dict(re.findall(r"(\w+)=(\S+)", re.search(r"^ENV (.*)", IMAGE, re.MULTILINE)[1]))
    image |= {"PATH": f"{from_wheel}{os.pathsep}{os.environ['PATH']}", "HOME": str(tmp_path)}
    for step in re.findall(r"^RUN (python .*)", IMAGE, re.MULTILINE):
        output_of("sh", "-c", step, env=image, cwd=tmp_path)
    containers = {name: services[name] for name in ("server", "sidecar", "algorithm1", "guided")}
    assert containers == services
    containers["second"] = services["guided"]  # As with --scale guided=2.

    def launch(name, words):
        """Return what runs `words` in a container: only its own volumes are within its reach."""
        service = containers[name]
        mounts = {each["target"]: tmp_path / each["source"] for each in service["volumes"]}
        env = hosts.environment(image | service.get("environment", {}))
        for variable, value in env.items():
            if variable.startswith("DAVF_") and (path := Path(value)).is_absolute():
                volume = mounts.get(f"/{path.parts[1]}", tmp_path / name)
                env[variable] = str(volume.joinpath(*path.parts[2:]))
        return hosts.command(name, words), {"env": env, "cwd": tmp_path}

    def healthy(name):
        assert processes[name].poll() is None
        kind, *check = containers[name]["healthcheck"]["test"]
        assert kind == "CMD"
        command, options = launch(name, check)
        return subprocess.run(command, capture_output=True, **options).returncode == 0

    with network() as hosts, ExitStack() as stack:
        processes = {}
        for name, service in containers.items():
            hosts.add(name)
            assert all(needed in processes for needed in service.get("depends_on", {}))
            command, options = launch(name, service["command"])
            processes[name] = stack.enter_context(started(command, **options))
            if "healthcheck" in service:
                eventually(lambda: healthy(name), 120)  # noqa: B023
        watch = ["python", "-c", WATCH, "http://sidecar:8000/v1/", f"{tmp_path}/token/token"]
        command, options = launch("guided", watch)
        assert output_of(*command, **options).split("\n") == [
            "bellman bellman gcn",
            hosts.translate("{host_ip}:{published}".format(**services["server"]["ports"][0])),
            "200",
            "401",
            "",
        ]

        for name in ("algorithm1", "guided", "second", "server"):
            assert stop(processes[name], signal.SIGTERM) == 0, name
        assert not healthy("sidecar")
        assert stop(processes["sidecar"], signal.SIGTERM) == 0
    assert (tmp_path / "data/davf.sqlite").exists()


@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
def test_the_demo_gets_under_way_outside_the_checkout(request, tmp_path, source):
    command = [request.getfixturevalue(source) / "davf-agent", "demo", "--workers=1"]
    with started(command, cwd=tmp_path, stdout=subprocess.PIPE) as demo:
        url, address = (demo.stdout.readline().split()[-1] for _ in range(2))
        assert "<html" in httpx.get(url, trust_env=False, timeout=120).text
        with davf.connect(address) as client:
            eventually(lambda: any(run.last_status.episodes for run in client.list_runs()), 240)
        assert stop(demo, signal.SIGTERM) == 130
