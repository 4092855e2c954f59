"""Ray listens on every interface, so its cluster runs in namespaces that end with the test."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import davf
from tests.support import need

UNSHARE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "--map-root-user"]


def test_a_two_node_cluster():
    need(shutil.which("unshare") and shutil.which("ip"), "needs unshare and ip")
    need(subprocess.run([*UNSHARE, "true"]).returncode == 0, "needs the right to make namespaces")
    inside = Path(__file__).with_name("on_a_cluster.py")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # Ray's socket paths must be short.
        env = {
            "RAY_TMPDIR": folder,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Makes every node's address loopback.
            "RAY_AUTH_MODE": "disabled",
        }
        shell = ["sh", "-c", 'ip link set lo up && "$@"; exit', "-"]
        tests = [sys.executable, "-m", "pytest", "-q", f"--basetemp={folder}/tests", inside]
        ran = subprocess.run(
            [*UNSHARE, *shell, *tests], env=os.environ | env, capture_output=True, text=True
        )
    assert ran.returncode == 0, ran.stdout[-6000:] + ran.stderr[-2000:]


def test_a_cluster_that_is_not_there_is_named(start_server):
    with pytest.raises(davf.Unavailable, match="cannot join a Ray cluster at nowhere"):
        start_server("--ray-address=nowhere")
