"""Every format that davf has ever written must still open. stores/make.py says what each holds."""

import gzip
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import davf
from davf.v1.run_pb2 import Piece
from davf_server.store.database import FILE_NAME, FORMAT
from tests.service.stores.make import FILLER_STEPS, LABELS, LARGE_STEPS, greys
from tests.service.support import corridor, one_step

BATCHES = FILLER_STEPS + 2


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_kept_store_opens_and_its_runs_go_on(start_server, tmp_path, number):
    [kept] = Path(__file__).with_name("stores").glob(f"format-{number}.*")
    if number == 1:
        (tmp_path / FILE_NAME).write_bytes(gzip.decompress(kept.read_bytes()))
    else:
        shutil.unpack_archive(kept, tmp_path)
    server = start_server(data_dir=tmp_path)
    with davf.connect(server.address, timeout=120) as client:
        if number > 1:
            large = client.get_run("large")
            assert large.graph().counts.sum() == LARGE_STEPS + 100_000
            assert large.table().values(LARGE_STEPS - 1) == 1
        if number > 4:
            assert LABELS.items() <= vars(client.get_run("labelled")).items()
        assert client.get_run("reset").status().epoch == 1
        for nodes in ("exact", "landmarks", "radius"):
            run = client.get_run(nodes)
            assert (run.nodes, run.gamma, run.writers()) == (nodes, 0.5, {"first": BATCHES})
            assert (run.status().transitions, run.status().goals) == (FILLER_STEPS + 6, 2)
            assert run.table().values(2) > run.table().values(1) > 0

            request = one_step(run, BATCHES + 1)
            request.batch.writer = "first"
            request.batch.pieces[0].MergeFrom(Piece(episode="open", first_step=FILLER_STEPS))
            client.connection.call("AddTransitions", request)
            assert [episode.steps for episode in run.episodes()] == [3, 3, FILLER_STEPS + 1]
            assert run.diffuse().version == 2
            assert run.routes().observations[:3].tolist() == [0, 1, 2]
        exact = client.get_run("exact")
        assert exact.graph().counts.tolist() == [3, 2, 2, FILLER_STEPS]
        assert exact.table(1).values([0, 1, 2]).tolist() == [0.25, 0.5, 1]
        corridor(client, "new", 50_000).diffuse()
    server.kill()
    server.start()
    with davf.connect(server.address, timeout=120) as client:
        assert client.get_run("new").table().values(49_999) == 1
        assert not any(run.repair() for run in client.list_runs())
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:  # An older davf must refuse it now.
        assert db.execute("PRAGMA user_version").fetchone() == (FORMAT,)


@pytest.mark.parametrize("kept", ["costs-2", *(f"format-{n}" for n in range(3, FORMAT + 1))])
def test_a_kept_task_with_costs_has_its_profile_and_its_goals(start_server, tmp_path, kept):
    shutil.unpack_archive(Path(__file__).with_name("stores") / f"{kept}.tar.gz", tmp_path)
    with davf.connect(start_server(data_dir=tmp_path).address, timeout=120) as client:
        for run in map(client.get_run, ("costs-exact", "costs-landmarks")):
            status = run.status()
            assert (status.goals, status.profile.step_reward, status.profile.density) == (2, -1, 0)
            assert run.graph().goals.sum() == pytest.approx(2)
            assert run.diffuse(signal="auto").info.signal == "reward"


@pytest.mark.parametrize("number", range(4, FORMAT + 1))
def test_a_kept_run_of_images_has_its_route_and_its_network(start_server, tmp_path, number):
    shutil.unpack_archive(Path(__file__).with_name("stores") / f"format-{number}.tar.gz", tmp_path)
    with davf.connect(start_server(data_dir=tmp_path).address, timeout=120) as client:
        run = client.get_run("images")
        assert run.routes().actions[:, 0].tolist() == [1, 0.25]
        assert (run.routes().observations == greys(0, 100)).all()
        assert run.table().values(greys(90)) > run.table().values(greys(10))


def test_kept_table_files_open():
    """Both were saved by the first release. The second is the history table of vectors.json."""
    folder = Path(__file__).with_name("stores")
    exact, history = (davf.Table.load(folder / f"{name}-1.table") for name in ("exact", "history"))
    assert exact.values([0, 1, 2, 3]).tolist() == [0.25, 0.5, 1, 0]
    assert exact.action_values(1).tolist() == [0, 0.5]
    assert history.potential([[1], [1], [5], [-1]], episode=True).tolist() == [4, 5, 6, 0]
