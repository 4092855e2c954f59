"""Stores that must be refused, stores that must open, and backups."""

import shutil
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import davf
from davf_server.store.files import Files
from tests.service.support import complaint, corridor, run_server, walk
from tests.support import Server, eventually

STORE = "davf.sqlite"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """One store as a clean stop leaves it, and as a kill does."""
    stopped, killed = tmp_path_factory.mktemp("stopped"), tmp_path_factory.mktemp("killed")
    server = Server(stopped)
    with davf.connect(server.address, timeout=120) as client:
        corridor(client, "logged", 5000).diffuse()
    server.kill()
    shutil.copytree(stopped, killed, dirs_exist_ok=True)
    server.start()
    server.stop()
    return stopped, killed


def contents(folder):
    no_data = ".lock", ".turn", ".address", "-shm"
    kept = (path for path in folder.rglob("*") if not path.name.endswith(no_data))
    return {path.name: path.read_bytes() for path in kept if path.is_file()}


def files(folder):
    return set((folder / "davf-blobs").iterdir())


def execute(statement):
    def change(path):
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(statement)

    return change


def rewrite(edit):
    return lambda path: path.write_bytes(edit(path.read_bytes()))


DAMAGES = {
    "newer format": (execute("PRAGMA user_version = 99"), "has format 99"),
    "another program's": (execute("PRAGMA application_id = 7"), "not a davf store"),
    "emptied": (rewrite(lambda _: b""), "it is empty"),
    "text": (rewrite(lambda _: b"episode,obs\n" * 1000), "not a database"),
    "cut short": (rewrite(lambda data: data[: len(data) // 2]), "malformed"),
    "files alone": (lambda path: path.unlink(), "its files in davf-blobs are there"),
    "no episodes": (execute("DROP TABLE episodes"), "lacks the column episodes"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_bad_store_is_refused_with_its_cause_and_left_untouched(originals, tmp_path, damage):
    harm, cause = DAMAGES[damage]
    shutil.copytree(originals[0], tmp_path, dirs_exist_ok=True)
    harm(tmp_path / STORE)
    before = contents(tmp_path)
    line = complaint(f"--data-dir={tmp_path}")
    assert cause in line.lower()
    assert "left untouched" in line
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("harm", "cause"),
    [(lambda path: path.unlink(), "it is missing"), (rewrite(lambda _: b""), "it is empty")],
    ids=["removed", "emptied"],
)
def test_a_write_ahead_log_outlives_a_refusal(originals, tmp_path, harm, cause):
    shutil.copytree(originals[1], tmp_path, dirs_exist_ok=True)
    harm(tmp_path / STORE)
    before = contents(tmp_path)
    assert before[f"{STORE}-wal"]
    assert cause in complaint(f"--data-dir={tmp_path}")
    assert contents(tmp_path) == before


def rights_of_others(*paths):
    return {path.name: path.stat().st_mode & 0o077 for path in paths}


def test_a_store_is_its_owners_alone_even_if_it_was_not(originals, start_server, tmp_path):
    def stored(folder):
        return [*folder.glob(f"{STORE}*"), folder / "davf-blobs", *files(folder)]

    assert not any(rights_of_others(*stored(originals[1])).values())
    shutil.copytree(originals[1], tmp_path, dirs_exist_ok=True)
    for path in stored(tmp_path):
        path.chmod(0o755)
    start_server(data_dir=tmp_path)
    assert len(rights := rights_of_others(*stored(tmp_path))) >= 5
    assert not any(rights.values()), rights


def test_files_go_with_their_rows_but_not_during_a_backup(start_server):
    server = start_server()
    with davf.connect(server.address, timeout=120) as client:
        kept = corridor(client, "kept", 50_000)
        needed = files(server.data_dir)
        doomed = corridor(client, "doomed", 5000)
        doomed.diffuse()
        with Files(server.data_dir).kept():
            doomed.delete()
            assert files(server.data_dir) > needed
        kept.reset_graph()
        assert files(server.data_dir) == needed != set()
    server.kill()
    (server.data_dir / "davf-blobs/left-by-a-crash").write_bytes(b"half a table")
    server.start()
    eventually(lambda: files(server.data_dir) == needed)


def test_a_log_that_reuses_a_file_replays_only_its_own_entries(start_server):
    server, random = start_server(), np.random.default_rng(0)
    with davf.connect(server.address, timeout=120) as client:
        run = client.create_run("laps", Box(0, 1, (64,)), Discrete(2), nodes="radius", window=1000)
        with run.writer() as writer:
            for _ in range(150):  # 39 MB, which is several logs.
                states = random.random((1001, 64), np.float32)
                writer.add_episode(states, np.ones(1000, int), np.zeros(1000))
                writer.flush()
        assert sum(path.stat().st_size for path in files(server.data_dir)) < 20 << 20
    server.kill()
    server.start()
    with davf.connect(server.address, timeout=120) as client:
        assert client.get_run("laps").status().transitions == 150_000
        np.testing.assert_array_equal(client.get_run("laps").graph(max_neighbours=0).nodes, states)


def test_a_backup_taken_under_a_writer_serves_a_whole_state(start_server, tmp_path):
    server, stop = start_server(), threading.Event()
    with davf.connect(server.address, timeout=120) as client:
        run = corridor(client, "live", 40_000)  # One batch, large enough for a file.
        run.diffuse()

        def write():
            with run.writer() as writer:
                while not stop.wait(0.002):
                    walk(writer, 40_000)
                    writer.flush()

        writing = threading.Thread(target=write)
        writing.start()
        try:
            before = run.status().transitions
            ran = run_server(f"--data-dir={server.data_dir}", f"--backup={tmp_path / STORE}")
            after = run.status().transitions
        finally:
            stop.set()
            writing.join()
    assert (ran.returncode, ran.stderr) == (0, "")
    assert [path.name for path in tmp_path.iterdir()] == [STORE]
    assert rights_of_others(tmp_path / STORE) == {STORE: 0}
    assert "exists" in complaint(f"--data-dir={server.data_dir}", f"--backup={tmp_path / STORE}")

    with davf.connect(start_server(data_dir=tmp_path).address) as client:
        copy = client.get_run("live")
        status = copy.status()
        assert before < status.transitions <= after
        assert status.transitions == 40_000 * len(copy.episodes()) == copy.graph().counts.sum()
        assert (copy.id, copy.table().values(39_999)) == (run.id, 1)
