"""The server keeps to its budget, however much its store holds."""

import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from gymnasium.spaces import Box, Discrete

import davf
from davf_server.granted import granted_memory
from tests.service.support import corridor, events, walk
from tests.support import Server, eventually

BUDGET_MB, RUNS, FRAMES = 32, 16, 2000
SCREEN = Box(0, 255, (100, 100), np.uint8)  # So the runs hold ten times the budget.


def memory_mb(server):
    return psutil.Process(server.process.pid).memory_info().rss >> 20


def film(run, episodes=20):
    """Write episodes of 100 frames, which have the run's number in them."""
    frames = np.zeros((101, 100, 100), np.uint8)
    frames[:, 0, 0], frames[:, 50:] = int(run.name), np.arange(101)[:, None, None]
    with run.writer() as writer:
        for _ in range(episodes):
            writer.add_episode(frames, [0] * 100, np.arange(100) == 99)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("data"), f"--memory-mb={BUDGET_MB}", "--workers=1")
    yield server
    server.stop()


def test_a_store_of_ten_budgets_is_written_opened_and_served(small):
    with davf.connect(small.address, timeout=120) as client:
        corridor(client, "warm")
        empty = memory_mb(small)
        runs = [client.create_run(str(number), SCREEN, Discrete(2)) for number in range(RUNS)]
        for run in runs:
            film(run)
        assert memory_mb(small) < empty + 4 * BUDGET_MB  # With batches on their way, and copies.
        with ThreadPoolExecutor(3) as pool:  # No two of them fit in memory together.
            list(pool.map(film, runs[:3], [2] * 3))
        before = [(run.name, run.status().transitions, run.status().goals) for run in runs]
        assert [count for _, count, _ in before] == [FRAMES + 200] * 3 + [FRAMES] * (RUNS - 3)
    small.kill()
    small.start()
    with davf.connect(small.address, timeout=120) as client:
        listed = [
            (r.name, r.last_status.transitions, r.last_status.goals) for r in client.list_runs()
        ]
        assert listed[:-1] == sorted(before)
        assert memory_mb(small) < empty + BUDGET_MB
        for number in range(RUNS):
            run = client.get_run(str(number))
            assert run.writers()
            if number % 5 == 0:
                assert run.routes().observations[0, 0, 0] == number
                assert run.diffuse(landmarks=8).info.transitions == run.status().transitions
        assert memory_mb(small) < empty + 6 * BUDGET_MB  # With copies for workers, too.


def test_a_run_past_the_budget_is_refused_writes_and_nothing_else(small):
    with davf.connect(small.address, timeout=120) as client:
        run, other = corridor(client, "growing"), corridor(client, "other")
        with run.writer() as writer:
            with pytest.raises(davf.LimitExceeded, match=f"budget for runs is {BUDGET_MB} MiB"):  # noqa: PT012
                for acknowledged in range(10, 10**7, 20_000):
                    walk(writer, 20_000, start=acknowledged)
                    writer.flush()
            assert run.status().transitions == acknowledged > 100_000
            with other.writer() as bystander:
                walk(bystander, 5)
            assert other.diffuse().values(9) == 1
            assert run.diffuse().values(acknowledged - 1) > 0
            run.reset_graph()
        assert run.graph().counts.sum() == 20_000


def test_an_idle_run_leaves_memory_and_goes_on_where_it_was(start_server):
    server = start_server("--idle-seconds=0.1", "--log-level=debug")
    with davf.connect(server.address, timeout=120) as client:
        run = client.create_run("idle", Discrete(9), Discrete(2))
        with run.writer() as writer:
            writer.reset(0)
            writer.step(1, -0.0, 1, False, False)
            writer.flush()
            eventually(lambda: events(server, "run left memory"))
            writer.step(1, -0.0, 2, True, False)
        assert [(episode.steps, episode.total_reward) for episode in run.episodes()] == [(2, 0)]


def test_memory_that_runs_out_all_the_same_stops_nothing(start_server):
    server = start_server("--inline-mb=0")
    process = psutil.Process(server.process.pid)
    with davf.connect(server.address, timeout=120) as client:
        run = client.create_run("wide", Box(0, 255, (2**20,), np.uint8), Discrete(2))
        other, rows = corridor(client, "other"), np.zeros((2, 2**20), np.uint8)
        with run.writer() as writer:
            for number in range(128):  # The next node doubles the 128 MiB that hold them.
                rows[:, 0] = number
                writer.add_episode(rows, [0], [0])
            writer.flush()
            limit = process.memory_info().data + (100 << 20)
            process.rlimit(resource.RLIMIT_DATA, (limit, resource.RLIM_INFINITY))
            writer.add_episode(rows + 1, [0], [0])
            with pytest.raises(davf.LimitExceeded, match="ran out of memory"):
                writer.flush()
            assert (run.status().transitions, other.graph().counts.sum()) == (128, 10)
            process.rlimit(resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)
        assert run.status().nodes == 129


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/", {"memory.max": 900}),
        ("0::/job/step", {"job/memory.max": 900, "job/step/memory.max": "max"}),
        ("0::/user", {"user/memory.max": 1000, "user/memory.high": 900}),
        ("5:cpu,cpuacct:/a\n4:memory:/a/b", {"memory/a/b/memory.limit_in_bytes": 900}),
        ("4:memory:/docker/unseen\n0::/", {"memory/memory.limit_in_bytes": 900}),
    ],
    ids=["container", "ancestor", "high", "version 1", "container of version 1"],
)
def test_a_cgroup_limits_the_memory(tmp_path, membership, limits):
    unlimited = granted_memory(tmp_path)
    assert unlimited == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert granted_memory(tmp_path) == 900


def test_the_defaults_follow_the_memory():
    code = (
        "import resource; resource.setrlimit(resource.RLIMIT_DATA, (1536 << 20,) * 2)\n"
        "from davf_server.settings import Settings; print(Settings().memory_mb, Settings().workers)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "256 1\n"
