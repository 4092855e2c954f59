import os
import subprocess
import sys
from pathlib import Path

import davf_server

CALLER = """
from davf_server.kernels.compiled import kernel
from inner import factor

@kernel
def scaled(x):
    return x * factor()
"""
INNER = """
from davf_server.kernels.compiled import inlined

@inlined
def factor():
    return {}
"""


def test_a_kernel_is_compiled_again_when_only_a_file_that_it_inlines_changes(tmp_path):
    def run():
        code = "from caller import scaled; print(scaled(1), len(scaled.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-Bc", code], cwd=tmp_path, text=True)

    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "inner.py").write_text(INNER.format(2))
    assert [run(), run()] == ["2 0\n", "2 1\n"]
    (tmp_path / "inner.py").write_text(INNER.format(3))
    assert run() == "3 0\n"


def test_every_kernel_lies_in_the_folder_that_the_cache_key_covers():
    root = Path(davf_server.__file__).parent
    compiling = ("import numba", "from numba", "kernels.compiled import")
    users = {
        p.parent.name for p in root.rglob("*.py") if any(c in p.read_text() for c in compiling)
    }
    assert users == {"kernels"}


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "inner.py").write_text(INNER.format(2))
    (blocked := tmp_path / "__pycache__").touch()  # Not even root can make a folder in a file.
    env = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    code = "from caller import scaled; print(scaled(1), scaled.stats.cache_path)"
    command = [sys.executable, "-Bc", code]
    assert subprocess.check_output(command, cwd=tmp_path, env=env, text=True) == "2 None\n"
