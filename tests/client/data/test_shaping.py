"""The oracle is the shaping formula, one row at a time, over a dict of the table's nodes."""

import csv
import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import davf
from davf.data import read_arrays
from davf.data.importing import import_log
from davf.data.shaping import shape_log
from tests.client.data.logs import (
    BUFFER_STEPS,
    D4RL,
    HEADER,
    RLLIB,
    arrays,
    fill_buffer,
    random_log,
    save,
    save_arrays,
    save_parts,
)

ROWS = [row | {"reward": 1.0 * row["terminated"]} for row in random_log(0, lanes=2)]
GAMMA = 0.9


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(read_arrays, "CHUNK_CELLS", 64)


@pytest.fixture(scope="module")
def run(client, tmp_path_factory):
    path = save(ROWS, tmp_path_factory.mktemp("log") / "log.csv")
    run = client.get_run(import_log(client, "to be shaped", path, gamma=GAMMA).run)
    yield run
    client.delete_run(run.name)


@pytest.fixture(scope="module")
def table(run):
    table = run.diffuse(shaping=True)
    assert len(set(table.node_potentials)) > 3
    return table


def oracle(table, rows):
    """Return the shaped rewards and the values."""
    nodes = table.nodes[:, 0].tolist()
    potential = dict(zip(nodes, table.node_potentials, strict=True))
    value = dict(zip(nodes, table.node_values, strict=True))
    rewards = [
        row["reward"]
        + (0 if row["terminated"] else GAMMA * potential[row["next_obs"]])
        - potential[row["obs"]]
        for row in rows
    ]
    return [pytest.approx(x, abs=1e-6) for x in (rewards, [value[row["obs"]] for row in rows])]


def load(path):
    if path.suffix == ".npz":
        return dict(np.load(path))
    import h5py

    with h5py.File(path) as file:
        file.visit((names := []).append)
        return {name: file[name][()] for name in names if name != "infos"}


@pytest.mark.parametrize("suffix", [".npz", ".hdf5"])
@pytest.mark.parametrize("kind", [np.float32, np.int8])
def test_arrays_are_kept(table, tmp_path, suffix, kind):
    log = arrays(ROWS, D4RL) | {"infos/goal": np.arange(7, dtype="u2")}
    log["rewards"] = log["rewards"].astype(kind)[:, None]
    path = save_arrays(log, tmp_path / f"log{suffix}")
    before = path.read_bytes()
    shape_log(table, path, target := tmp_path / f"copy{suffix}")
    copy = load(target)
    rewards, values = copy.pop("rewards"), copy.pop("davf_value")
    assert [rewards[:, 0], values[:, 0]] == oracle(table, ROWS)
    assert rewards.dtype == (kind if kind == np.float32 else float)
    log["davf_raw_reward"] = log.pop("rewards")
    assert {key: (x.dtype, x.tolist()) for key, x in copy.items()} == {
        key: (x.dtype, x.tolist()) for key, x in log.items()
    }
    assert path.read_bytes() == before


def test_rewards_in_another_hdf5_file_are_left_alone(table, tmp_path):
    log = arrays(ROWS, D4RL)
    other = save_arrays({"r": log.pop("rewards")}, tmp_path / "other.h5")
    path, before = save_arrays(log, tmp_path / "log.h5"), other.read_bytes()
    import h5py

    with h5py.File(path, "a") as file:
        file["rewards"] = h5py.ExternalLink(other, "r")
    shape_log(table, path, tmp_path / "copy.h5")
    assert load(tmp_path / "copy.h5")["rewards"] == oracle(table, ROWS)[0]
    assert other.read_bytes() == before


def test_a_log_with_no_rewards_or_next_observations(table, tmp_path):
    log = arrays(ROWS, {"episode": "episode"} | D4RL)
    del log["rewards"], log["next_observations"]
    report = shape_log(table, save_arrays(log, tmp_path / "log.npz"), tmp_path / "copy.npz")
    assert report.added_columns == ["rewards", "davf_value"]
    lasts = {row["episode"]: number for number, row in enumerate(ROWS)}
    cut = [number for number in lasts.values() if not ROWS[number]["terminated"]]
    rewards = load(tmp_path / "copy.npz")["rewards"]
    whole = [row | {"reward": 0} for number, row in enumerate(ROWS) if number not in cut]
    assert np.delete(rewards, cut) == oracle(table, whole)[0]
    assert rewards[cut].tolist() == [0] * len(cut) != []


@pytest.mark.parametrize("steps", [30, 130])
def test_each_step_of_a_replay_buffer_stays_in_its_place(table, tmp_path, steps):
    log, rows = fill_buffer(3, steps)
    shape_log(table, save_arrays(log, tmp_path / "log.npz"), tmp_path / "copy.npz")
    places = np.arange(steps)[-BUFFER_STEPS:] % BUFFER_STEPS
    with np.load(tmp_path / "copy.npz") as copy:
        found = [copy[name][places].ravel() for name in ("rewards", "davf_value")]
        assert found == oracle(table, rows[-3 * BUFFER_STEPS :])
        assert not copy["rewards"][steps:].any()
        assert set(copy) > set(log)


def test_a_folder_of_parquet_keeps_its_files_and_columns(table, tmp_path):
    rows = [{RLLIB[key]: x for key, x in row.items()} | {"info": {"by": "=me"}} for row in ROWS]
    folder = save_parts(rows, tmp_path / "log")
    (folder / "README").write_text("mine")
    shape_log(table, folder, target := tmp_path / "copy")
    parts = [target / f"run-1/part-{number}.parquet" for number in range(12)]
    copy = [row for part in parts for row in pyarrow.parquet.read_table(part).to_pylist()]
    assert [[row.pop(key) for row in copy] for key in ("rewards", "davf_value")] == oracle(
        table, ROWS
    )
    for row in copy:
        row["rewards"] = row.pop("davf_raw_reward")
    assert (copy, (target / "README").read_text()) == (rows, "mine")


@pytest.mark.parametrize("codec", ["NONE", "ZSTD", "LZ4"])
def test_a_parquet_file_keeps_its_schema(table, tmp_path, codec):
    log = pa.table(arrays(ROWS, D4RL) | {"by": pa.array(["a"] * 300).dictionary_encode()})
    log = log.set_column(2, "rewards", log["rewards"].cast("float32"))
    path, target = tmp_path / "log.pq", tmp_path / "copy.parquet"
    pyarrow.parquet.write_table(
        log.replace_schema_metadata({"a": "b"}), path, 70, compression=codec
    )
    shape_log(table, path, target)
    copy = pyarrow.parquet.read_table(target)
    assert copy["rewards"].to_pylist() == oracle(table, ROWS)[0]
    assert (copy.schema.types[:7], copy.schema.metadata) == (log.schema.types, {b"a": b"b"})
    groups = (pyarrow.parquet.read_metadata(file).row_group(4) for file in (path, target))
    assert len({(group.num_rows, group.column(0).compression) for group in groups}) == 1


def test_json_keeps_its_batches_and_rows(table, tmp_path):
    batch = pa.Table.from_pylist(ROWS[:-1]).to_pydict() | {"type": "SampleBatch"}
    (tmp_path / "log.json").write_text(f"{json.dumps(batch)}\n{json.dumps(ROWS[-1])}")
    shape_log(table, tmp_path / "log.json", tmp_path / "copy.json")
    first, last = map(json.loads, (tmp_path / "copy.json").read_text().splitlines())
    assert [[*first.pop(key), last[key]] for key in ("reward", "davf_value")] == oracle(table, ROWS)
    assert first == {"davf_raw_reward": batch.pop("reward")} | batch


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz"])
def test_csv_comes_back_as_it_was_saved(table, tmp_path, suffix):
    rows = [row | {"reward": -0.5} for row in ROWS[:5]]
    notes = ["=1+1", "-1,5", '"a;\nb"', "Zo\udceb", "@me"]
    lines = [";".join(map(str, row.values())).replace(".", ",") for row in rows]
    lines = [f"{line};{note}" for line, note in zip(lines, notes, strict=True)]
    lines = ['\ufeffWalks;=NOW();"12 May', f"{HEADER.replace(',', ';')};note", *lines]
    lines[4:4] = ["", ";;;;;;;+more"]
    data = "\r\n".join(lines).encode(errors="surrogateescape")
    path, target = tmp_path / f"log{suffix}", tmp_path / f"copy{suffix}"
    path.write_bytes(data if suffix == ".csv" else gzip.compress(data))
    assert shape_log(table, path, target).notes[-1].endswith("4 in all")

    data = target.read_bytes() if suffix == ".csv" else gzip.decompress(target.read_bytes())
    title, _, text = data.decode(errors="surrogateescape").partition("\r\n")
    assert title == "\ufeffWalks;'=NOW();\"12 May"
    header, *copy = csv.reader(io.StringIO(text, newline=""), delimiter=";")
    assert header == [*HEADER.split(","), "note", "davf_raw_reward", "davf_value"]
    assert [copy.pop(2), copy.pop(2)] == [[], [""] * 7 + ["'+more", "", ""]]
    assert [row[7] for row in copy] == ["'=1+1", "-1,5", "a;\nb", "Zo\udceb", "'@me"]
    assert ([row[8] for row in copy], "." in text) == (["-0,5"] * 5, False)
    numbers = [[float(row[n].replace(",", ".")) for row in copy] for n in (3, 9)]
    assert numbers == oracle(table, rows)


@pytest.mark.parametrize("ending", ["\n", "\r"])
def test_a_cell_keeps_its_line_breaks_and_an_unread_column_its_name(table, tmp_path, ending):
    lines = [f"{HEADER},a,b", '0,0,1,5,1,0,0,"x\ry","x\ny"', ""]
    (path := tmp_path / "log.csv").write_bytes(ending.join(lines).encode())
    shape_log(table, path, tmp_path / "copy.csv", columns={"reward": []})
    header = f"{lines[0]},davf_reward,davf_value"
    assert (tmp_path / "copy.csv").read_bytes().decode().startswith(header + ending + lines[1])


def test_floats_are_shaped_as_the_table_shapes_them(client, name, tmp_path):
    seen = np.linspace(0, 1, 101)[:, None, None] * np.ones((2, 2), np.float32)
    ends = np.arange(100) == 99
    log = {"obs": seen[:-1], "action": 0 * ends, "reward": 1.0 * ends, "terminated": ends}
    import_log(client, name, path := save_arrays(log, tmp_path / "log.npz"))
    table = client.get_run(name).diffuse(shaping=True)
    shape_log(table, path, tmp_path / "copy.npz")
    rewards = load(tmp_path / "copy.npz")["reward"]
    assert rewards == pytest.approx(table.shape(seen[:-1], log["reward"], seen[1:], ends))
    # Shaping changes an episode's return by its first potential alone.
    assert rewards @ 0.99 ** np.arange(100) == pytest.approx(0.99**99 - table.potential(seen[0]))


def test_a_state_that_the_table_does_not_know_is_counted(table, tmp_path):
    path = save([ROWS[0], ROWS[1] | {"obs": 99}], tmp_path / "log.npz")
    assert shape_log(table, path, tmp_path / "copy.npz").notes[0].endswith("default: 1 in all")
    assert load(tmp_path / "copy.npz")["davf_value"][1] == table.default_value


def test_nothing_is_ever_lost(run, table, tmp_path):
    path, folder = save(ROWS, tmp_path / "log.csv"), save_parts(ROWS, tmp_path / "parts")
    bad = save([*ROWS, ROWS[0] | {"obs": "?"}], tmp_path / "bad.csv")
    shape_log(table, path, copy := tmp_path / "copy.csv")
    (tmp_path / "soft.csv").symlink_to(path)
    (tmp_path / "hard.csv").hardlink_to(path)

    def files():
        return {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")}

    before = files()
    for log, target, message in [
        (path, "parts/../log.csv", "the log itself"),
        (path, "soft.csv", "the log itself"),
        (path, "hard.csv", "the log itself"),
        (folder, "parts/run-1/copy", "inside it"),
        (folder, ".", "give a new name"),
        (folder, "log.csv", "give a new name"),
        (path, "copy.npz", r"the log is CSV.*shaped\.csv"),
        (path, "absent/copy.csv", "cannot write .*No such file"),
        (bad, "copy.csv", "line 302, column obs"),
        (copy, "twice.csv", "shaped already"),
    ]:
        with pytest.raises(davf.InvalidInput, match=message):
            shape_log(table, log, tmp_path / target)
    with pytest.raises(davf.InvalidInput, match="not in the units of the reward"):
        shape_log(run.diffuse(), path, copy)
    assert files() == before


@pytest.mark.parametrize("length", [200, 300])
def test_a_log_that_changes_meanwhile_is_refused(table, tmp_path, length):
    path = save(ROWS[:250], tmp_path / "log.csv")

    def change(done):
        save(ROWS[:length], tmp_path / "new.csv").replace(path)

    with pytest.raises(davf.InvalidInput, match="changed while it was being read"):
        shape_log(table, path, tmp_path / "copy.csv", progress=change)
    assert list(tmp_path.iterdir()) == [path]
