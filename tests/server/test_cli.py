import os
import socket
import subprocess
import sys
from importlib.metadata import version

import psutil
import pytest


def complaint(tmp_path, *flags, env=()):
    command = [sys.executable, "-m", "davf_server", "--port=0", "--http-port=0", *flags]
    ran = subprocess.run(
        command,
        cwd=tmp_path,
        env=os.environ | dict(env),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert ran.returncode == 1
    [line] = ran.stderr.splitlines()
    return line


@pytest.mark.parametrize("flag", ["--port", "--http-port"])
def test_a_port_in_use_is_named(tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = complaint(tmp_path, f"{flag}={port}")
    assert f"127.0.0.1:{port} (Address already in use); choose another {flag}" in line


def test_a_data_folder_in_use_is_named(tmp_path, server):
    assert "in use by another davf-server" in complaint(tmp_path, f"--data-dir={server.data_dir}")


def test_a_bad_setting_is_named_whether_flag_or_variable(tmp_path):
    assert "--max-runs: " in complaint(tmp_path, "--max-runs=0")
    assert "--workers: " in complaint(tmp_path, env={"DAVF_WORKERS": "many"})


def test_sigterm_stops_the_server_its_sidecar_and_its_worker(start_server):
    server = start_server("--http-port=0", "--inline-mb=0")
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as http:
        http.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert http.recv(12) == b"HTTP/1.1 200"
    children = psutil.Process(server.process.pid).children()
    server.stop()
    assert (server.process.returncode, len(children)) == (0, 2)
    assert not any(child.is_running() for child in children)


def test_the_version_is_the_packages():
    printed = subprocess.check_output([sys.executable, "-m", "davf_server", "--version"], text=True)
    assert printed == f"davf-server {version('davf')}\n"
