"""Damage is confined to what it touches, has a name, and can be removed."""

import shutil
import sqlite3
import struct
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import pytest

import davf
from davf.cli import main
from davf_server.store import database
from davf_server.store.backup import backup
from davf_server.store.records import FILED, SEALED
from tests.service.support import complaint, corridor, events, walk
from tests.support import Server, eventually

STORE, STEPS = database.FILE_NAME, 5000


def execute(folder, statement, name=""):
    """Run some SQL, in which RUN stands for the key of the run `name`."""
    with closing(sqlite3.connect(folder / STORE)) as db, db:
        key = f"(SELECT key FROM runs WHERE name = '{name}')"
        return db.execute(statement.replace("RUN", key)).fetchall()


def sql(statement):
    return lambda folder, name: execute(folder, statement, name)


def in_file(rows, harm):
    def change(folder, name):
        [(place,)] = execute(folder, f"SELECT data FROM {rows} AND run = RUN LIMIT 1", name)
        harm(folder / "davf-blobs" / place.split()[0])

    return change


def edited(edit):
    return lambda path: path.write_bytes(edit(path.read_bytes()))


def flipped(data):
    return data[:-1] + bytes([data[-1] ^ 1])


def change_gamma(folder, name):
    [(message,)] = execute(folder, "SELECT message FROM runs WHERE key = RUN", name)
    message = message.replace(struct.pack("<d", 0.99), struct.pack("<d", 0.9))
    execute(folder, f"UPDATE runs SET message = x'{message.hex()}' WHERE key = RUN", name)


OLD, LATEST = "table_parts WHERE version = 1", "table_parts WHERE version = 2"
REPAIRABLE = {
    "an old table has lost its file": (in_file(OLD, Path.unlink), "table 1"),
    "the latest table has a bit flipped": (in_file(LATEST, edited(flipped)), "table 2"),
    "a table is cut short": (in_file(OLD, edited(lambda data: data[:-1])), "table 1"),
    "a table lacks a part": (sql(f"DELETE FROM {OLD} AND part = 1 AND run = RUN"), "table 1"),
    "a return changed": (
        sql("UPDATE episodes SET total_reward = 2 WHERE run = RUN"),
        "episode records",
    ),
    "an episode is missing": (sql("DELETE FROM episodes WHERE run = RUN"), "episode records"),
    "a diffusion is blank": (
        sql("UPDATE diffusions SET message = x'00' WHERE run = RUN AND number = 1"),
        "diffusion records",
    ),
}
FATAL = {
    "a batch is blank": (sql("UPDATE log SET data = zeroblob(9) WHERE run = RUN"), "graph"),
    "a batch is missing": (sql("DELETE FROM log WHERE run = RUN AND kind = 'batch'"), "graph"),
    "the discount changed": (change_gamma, "settings"),
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("original"))
    with davf.connect(server.address, timeout=120) as client:
        for name in (*REPAIRABLE, *FATAL, "healthy", "unsummarised"):
            run = corridor(client, name, STEPS)
            run.diffuse()
            run.diffuse(seed=1)
        with corridor(client, "many episodes").writer() as writer:
            for _ in range(1000):
                walk(writer, 1)
            idle = np.zeros(2_000_000, int)  # Enough for a checkpoint.
            writer.add_episode(np.append(idle, 0), idle, idle)
    server.stop()
    return server.data_dir


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "store")


def checked(server):
    eventually(lambda: events(server, "store checked"))
    return davf.connect(server.address, timeout=120)


def damage_in(client):
    findings = ((run.name, f) for run in client.list_runs() for f in run.last_status.findings)
    return {name: finding.message for name, finding in findings if finding.code == "damaged"}


def goes_on(run):
    before = run.status().transitions
    with run.writer() as writer:
        walk(writer, 7)
    return run.graph().counts.sum() == before + 7 and run.diffuse().known(6)


def test_damaged_records_are_named_confined_and_removed(folder, start_server, tmp_path, capsys):
    harms, copy = REPAIRABLE | FATAL, tmp_path / "backup"
    for name, (harm, _) in harms.items():
        harm(folder, name)
    execute(folder, "UPDATE summaries SET message = x'00' WHERE run = RUN", "unsummarised")
    line = complaint(f"--data-dir={folder}", f"--backup={copy}")
    assert all(f"run {name!r} ({part})" in line for name, (_, part) in harms.items()), line
    assert list(tmp_path.iterdir()) == [folder]

    server = start_server("--http-port=0", data_dir=folder)
    with checked(server) as client:
        assert (named := damage_in(client)).keys() == harms.keys()
        assert all(f"{part} is damaged" in named[name] for name, (_, part) in harms.items())
        assert client.get_run("unsummarised").status().transitions == STEPS
        assert client.get_run("unsummarised").diffuse().version == 3
        assert goes_on(client.get_run("healthy"))

        for name, (_, part) in REPAIRABLE.items():
            run = client.get_run(name)
            reads = {"episode records": run.episodes, "diffusion records": run.diffusions}
            if name != "an episode is missing":
                with pytest.raises(davf.DamagedData, match=part):
                    reads[part]() if part in reads else run.table(int(part[-1]))
            assert goes_on(run)
            assert (run.repair(), run.repair()) == ([part], [])
            assert run.table().version == 3
        for name, (_, part) in FATAL.items():
            run = client.get_run(name)
            for call in (run.diffuse, run.reset_graph, run.repair):
                with pytest.raises(davf.DamagedData, match=f"{part} is damaged.* davf delete"):
                    call()
        assert client.get_run("a batch is blank").table().values(STEPS - 1) == 1

        listed = httpx.get(f"{server.url}/v1/runs", trust_env=False).text
        assert listed.count('"damaged"') == len(FATAL)
        main(["--address", server.address, "runs"])
        assert capsys.readouterr().out.count(" damaged ") == len(FATAL)
        for name in FATAL:
            client.delete_run(name)
        assert damage_in(client) == {}
    backup(folder, copy)


def test_damage_while_serving_is_never_sent(server, client, name, capsys):
    run = corridor(client, name)
    run.diffuse()
    for table in ("table_parts", "log"):
        execute(server.data_dir, f"UPDATE {table} SET data = zeroblob(9) WHERE run = RUN", name)
    with pytest.raises(davf.DamagedData, match="table 1 is damaged"):
        client.get_run(name).table()
    assert run.diffuse().version == 2  # The same request no longer gets the same table.
    assert len(run.diffusions()) == 2  # The failed read left no old view of the store behind.
    assert main(["--address", server.address, "repair", name]) == 0
    assert capsys.readouterr().out == "Removed the damage in: graph, table 1.\n"
    assert run.repair() == []  # The graph was still in memory, and has been written afresh.


def test_every_column_is_covered(original, tmp_path):
    whole, folder = tmp_path / "whole", tmp_path / "store"
    backup(original, whole)
    folder.mkdir()
    unread = {"runs.name", "log.position"}  # The record has the name too, and order alone matters.
    for table in SEALED.keys() - {"summaries"}:
        for _, column, kind, *_ in execute(original, f"PRAGMA table_info({table})"):
            if f"{table}.{column}" not in unread and column != "run":
                shutil.copy(whole, folder / STORE)
                changed = f"{column} || 1" if kind in ("TEXT", "BLOB") else f"{column} + 1e4"
                execute(folder, f"UPDATE {table} SET {column} = {changed}")
                with pytest.raises(davf.DamagedData):
                    backup(folder, tmp_path / f"{table}.{column}")


def blank_a_page(folder, holding):
    data = (folder / STORE).read_bytes()
    start = data.index(holding) // 8192 * 8192
    (folder / STORE).write_bytes(data[:start] + bytes(8192) + data[start + 8192 :])


def test_a_lost_page_costs_its_own_records_alone(folder, start_server, tmp_path):
    query = "SELECT seal FROM episodes WHERE run = RUN AND number = 500"
    [(seal,)] = execute(folder, query, "many episodes")
    execute(folder, "VACUUM")  # No stale copy of the record is left.
    blank_a_page(folder, seal.to_bytes(4))
    with pytest.raises(davf.DamagedData, match="Start the server again"):
        backup(folder, tmp_path / "backup")
    with checked(start_server(data_dir=folder)) as client:
        assert list(damage_in(client)) == ["many episodes"]
        run = client.get_run("many episodes")
        assert run.repair() == ["episode records"]
        assert 850 < len(run.episodes()) < 1002
        assert goes_on(run)
        assert len(client.get_run("healthy").episodes()) == 1
    assert (folder / f"{STORE}.damaged").exists()
    backup(folder, tmp_path / "backup")


def test_runs_whose_own_page_is_lost_can_be_deleted(folder, start_server):
    execute(folder, "VACUUM")
    [(message,)] = execute(folder, "SELECT message FROM runs WHERE key = 1")
    query = " UNION ".join(f"SELECT data FROM {t} WHERE typeof(data) = 'text'" for t in FILED)
    files = [folder / "davf-blobs" / place.split()[0] for (place,) in execute(folder, query)]
    blank_a_page(folder, message)
    with checked(start_server(data_dir=folder)) as client:
        named = damage_in(client)
        assert len(named) == len(client.list_runs()) > len(REPAIRABLE)
        for name in named:
            client.delete_run(name)
        assert {file.exists() for file in files} == {False}
        assert goes_on(corridor(client, "new"))


@pytest.mark.parametrize("harm", ["checkpoint", "batch"])
def test_an_upgrade_keeps_earlier_damage_in_sight(tmp_path, harm):
    shutil.unpack_archive(Path(__file__).with_name("stores") / "format-4.tar.gz", tmp_path)
    backup(tmp_path, tmp_path / "whole")
    with closing(sqlite3.connect(tmp_path / "whole")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (4,)
    table = "checkpoints" if harm == "checkpoint" else "log"
    cut = "CAST(substr(data, 1, 200) || 'x' || substr(data, 202) AS BLOB)"
    execute(tmp_path, f"UPDATE {table} SET data = {cut} WHERE run = RUN", "exact")
    with pytest.raises(davf.DamagedData, match=r"has damage in run 'exact' \(graph\)\."):
        backup(tmp_path, tmp_path / "damaged")
