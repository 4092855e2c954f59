import multiprocessing
import os
import pickle
import signal
import socket
import subprocess
import sys

import psutil
import pytest
from gymnasium import spaces

import davf
from tests.support import eventually

LINE, MOVES = spaces.Discrete(10), spaces.Discrete(2)


def python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=False, **options
    )


def test_runs_are_created_found_listed_and_deleted(client, name):
    run = client.create_run(name, LINE, MOVES, gamma=0.5)
    found = client.get_run(name)
    assert (found.id, found.gamma, found.nodes) == (run.id, 0.5, "exact")
    assert (found.observation_space, found.action_space) == (LINE, MOVES)
    assert name in [each.name for each in client.list_runs()]
    client.delete_run(name)
    with pytest.raises(davf.NotFound, match=name):
        client.get_run(name)


def test_exist_ok_needs_the_same_settings(client, name):
    parts = {"a": LINE, "b": MOVES}
    run = client.create_run(name, spaces.Dict(list(parts.items())), MOVES)
    reordered = spaces.Dict(list(parts.items())[::-1])
    with pytest.raises(davf.AlreadyExists, match="exist_ok"):
        client.create_run(name, reordered, MOVES)
    with pytest.raises(davf.AlreadyExists, match=r"gamma 0\.99, not 0\.9"):
        client.create_run(name, reordered, MOVES, gamma=0.9, exist_ok=True)
    joined = client.create_run(name, reordered, MOVES, exist_ok=True)
    assert joined.id == run.id
    assert joined.observations.rows([{"b": 1, "a": 7}]).tolist() == [[7, 1]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"name": ""}, "name"),
        ({"name": "a/b"}, "without '/'"),
        ({"name": "line\nbreak"}, "printable"),
        ({"group": "a\nb"}, "a group is up to 128 printable"),
        ({"group": 7}, "a group is"),
        ({"config": [1]}, "config must map names"),
        ({"config": {(1, 2): 3}}, "cannot be written as JSON"),
        ({"config": {"a": "\ud800"}}, "cannot be written as JSON"),
        ({"name": 7}, "wrong type"),
        ({"gamma": 1.0}, "gamma must be above 0 and below 1"),
        ({"gamma": float("nan")}, "gamma"),
        ({"reset_every": -1}, "reset_every=-1"),
        ({"nodes": "grid"}, "exact, landmarks, radius or images"),
        ({"window": 100}, "not to exact"),
    ],
)
def test_bad_settings_create_nothing(client, name, arguments, cause):
    before = len(client.list_runs())
    with pytest.raises(davf.InvalidInput, match=cause):
        client.create_run(**{"name": name, **arguments}, observation_space=LINE, action_space=MOVES)
    assert len(client.list_runs()) == before


def test_a_recreated_name_fools_no_handle(client, name):
    old = client.create_run(name, LINE, MOVES)
    old.delete()
    client.create_run(name, LINE, MOVES)
    with pytest.raises(davf.NotFound, match="name used again"):
        old.status()


def test_an_absent_server_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        client = davf.connect(address)
        assert not client.healthy()
        with pytest.raises(davf.Unavailable, match=address):
            client.list_runs()


def test_a_silent_server_meets_the_deadline():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = davf.connect(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.2)
        with pytest.raises(davf.DeadlineExceeded, match="ListRuns"):
            client.list_runs()


def test_loopback_ignores_a_proxy(server):
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        env = {k: v for k, v in os.environ.items() if "proxy" not in k.lower()}
        env |= {"http_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}"}
        env |= {"DAVF_ADDRESS": server.address}
        assert python("import davf; print(davf.connect().healthy())", env=env).stdout == "True\n"


def test_the_client_imports_little():
    code = """
import sys, davf
print(sorted({"grpc", "numpy"} & set(sys.modules)))
davf.connect, davf.Table, davf.wrappers.ShapeReward
print(sorted({"torch", "numba", "davf_server"} & set(sys.modules)))
"""
    assert python(code).stdout == "[]\n[]\n"


def write_one_episode(writer):
    with writer:
        writer.add_episode([0, 1, 2], [1, 1], [0, 1])


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_writer_in_another_process_starts_afresh(client, name, method):
    run = client.create_run(name, LINE, MOVES)
    with run.writer() as writer:
        writer.add_episode([5, 6], [0], [0])
        context = multiprocessing.get_context(method)
        children = [context.Process(target=write_one_episode, args=[writer]) for _ in range(2)]
        for child in children:
            child.start()
        for child in children:
            child.join()
    assert [child.exitcode for child in children] == [0, 0]
    assert run.status().transitions == 5
    assert len(run.writers()) == 3


def test_a_private_server_ends_with_its_client():
    with davf.connect() as client:
        before = set(psutil.Process().children())
        run = client.create_run("private", LINE, MOVES)
        [server] = set(psutil.Process().children()) - before
        family = [server, *server.children(recursive=True)]
        pickle.loads(pickle.dumps(client)).close()
        assert run.status().transitions == 0
    assert not any(process.is_running() for process in family)
    with pytest.raises(davf.InvalidInput, match="closed"):
        run.status()


def test_a_private_server_outlives_no_killed_parent(tmp_path):
    code = """
import os, davf, psutil
from gymnasium.spaces import Discrete
run = davf.connect().create_run("killed", Discrete(2), Discrete(1))
with run.writer() as writer:
    writer.add_episode([0, 1], [0], [1])
run.diffuse(method="pvf")  # It needs a worker.
print(*(child.pid for child in psutil.Process().children(recursive=True)), flush=True)
os.kill(os.getpid(), 9)
"""
    parent = python(code, env={**os.environ, "TMPDIR": str(tmp_path)})
    assert parent.returncode == -signal.SIGKILL

    def ended(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    pids = list(map(int, parent.stdout.split()))
    assert len(pids) == 2
    eventually(lambda: all(map(ended, pids)))
    assert not list(tmp_path.iterdir())


def test_a_program_that_forgets_to_flush_loses_nothing(client, name):
    run = client.create_run(name, LINE, MOVES)
    code = f"""
import davf
writer = davf.connect({client.address!r}).get_run({name!r}).writer()
writer.add_episode([0] * 200_001, [0] * 200_000, [0] * 200_000)
"""
    assert python(code).stderr == ""
    assert run.status().transitions == 200_000
