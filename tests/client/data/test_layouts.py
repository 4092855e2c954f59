"""Logs as other tools write them. The oracle is a plain list of the transitions that happened."""

import base64
import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import davf
from davf.data import read_arrays, segments
from davf.data.importing import import_log
from tests.client.data.logs import (
    BUFFER_STEPS,
    D4RL,
    RLLIB,
    arrays,
    expected,
    fill_buffer,
    held,
    random_log,
    save,
    save_arrays,
    save_parts,
)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(segments, "_BATCH_ROWS", 16)
    monkeypatch.setattr(read_arrays, "CHUNK_CELLS", 64)


@pytest.fixture
def store(client, name, tmp_path):
    """Import a path, or arrays, and return what the run then holds."""

    def store(log, columns=None):
        path = save_arrays(log, tmp_path / "log.npz") if isinstance(log, dict) else log
        store.report = import_log(client, name, path, columns=columns)
        return held(client.get_run(name))

    return store


def without(rows, *names):
    return [{key: cell for key, cell in row.items() if key not in names} for row in rows]


def knowable(rows):
    """The transitions that rows tell of without their next_obs."""
    lasts = {row["episode"]: number for number, row in enumerate(rows)}
    return [
        row | {"truncated": False} | ({"next_obs": row["obs"]} if row["terminated"] else {})
        for number, row in enumerate(rows)
        if row["terminated"] or number != lasts[row["episode"]]
    ]


@pytest.mark.parametrize("suffix", [".hdf5", ".H5", ".npz"])
def test_d4rl(store, tmp_path, suffix):
    rows = random_log(0)
    log = arrays(rows, D4RL) | {"infos/goal": np.ones((300, 2)), "metadata/algorithm": b"SAC"}
    assert store(save_arrays(log, tmp_path / f"log{suffix}")) == expected(rows)
    assert store.report.ignored_columns == ["infos/goal", "metadata/algorithm"]
    assert store.report.notes == []


def test_d4rl_with_no_next_observations_keeps_the_reward_that_ends_an_episode(store, tmp_path):
    rows = random_log(1)
    path = save_arrays(arrays(without(rows, "next_obs"), D4RL), tmp_path / "log.hdf5")
    assert store(path) == expected(knowable(rows))
    assert store.report.notes[-1].endswith(f"{300 - len(knowable(rows))} in all")


@pytest.mark.parametrize("seed", range(6))
def test_interleaved_episodes_need_no_next_observations(store, tmp_path, seed):
    rows = random_log(seed, lanes=1 + seed % 3, flagged=seed < 3)
    for suffix, stored in ((".npz", len(knowable(rows))), (".csv", 0), (".parquet", 0)):
        path = save(without(rows, "next_obs"), tmp_path / f"log{suffix}")
        assert store(path) == expected(knowable(rows))
        assert (store.report.new_rows, store.report.gaps) == (stored, 0)


def test_a_log_with_no_next_observations_may_grow(store, tmp_path):
    rows = random_log(2, lanes=3)
    for length in (101, 102, 300):
        found = store(save(without(rows[:length], "next_obs"), tmp_path / "log.npz"))
    assert found == expected(knowable(rows))


# Two trajectories along a line. The first passes through the goal, which is 3.
STATES = np.array([1, 2, 3, 4, 5, 2, 1, 0])
LAST = np.array([0, 0, 0, 0, 1, 0, 0, 1], np.float32)
RAW = {"observations": STATES, "actions": np.zeros(8, int), "terminals": LAST, "qpos": STATES}
COMPACT = RAW | {"valids": 1 - LAST, "terminals": np.array([0, 0, 0, 1, 1, 0, 1, 1.0])}
REGULAR = {
    "observations": np.array([1, 2, 3, 4, 2, 1]),
    "actions": np.zeros(6, int),
    "next_observations": np.array([2, 3, 4, 5, 1, 0]),
    "terminals": np.array([0, 0, 0, 1, 0, 1.0]),
}


@pytest.mark.parametrize("task", [False, True])
@pytest.mark.parametrize("log", [RAW, COMPACT, REGULAR], ids=["raw", "compact", "regular"])
def test_ogbench_terminates_only_where_a_mask_is_zero(store, log, task):
    success = log["observations"] == 3
    edges, rewards, starts, _ = store(
        log | ({"rewards": success - 1.0, "masks": 1.0 - success} if task else {})
    )
    steps = [(1, 2), (2, 3), (3, 4), (4, 5), (2, 1), (1, 0)]
    assert edges == Counter((tail, 0, head, task and tail == 3) for tail, head in steps)
    assert sum(rewards.values()) == (-5 if task else 0)
    assert starts == Counter([1, 2])
    assert (store.report.gaps, store.report.unflagged_episodes) == (0, 0)


def test_masks_are_not_read_beside_flags_that_are_certain(store):
    rows = random_log(3)
    log = arrays(rows, D4RL)
    assert store(log | {"masks": ~(log["terminals"] | log["timeouts"])}) == expected(rows)


@pytest.mark.parametrize("columns", [None, {"terminated": "done"}])
def test_a_done_that_is_a_time_limit_is_a_cut(store, tmp_path, columns):
    rows = [row | {"truncated": row["truncated"] > row["terminated"]} for row in random_log(4)]
    written = [row | {"done": row["terminated"] or row["truncated"]} for row in rows]
    path = save(without(written, "terminated"), tmp_path / "log.csv")
    assert store(path, columns) == expected(rows)


def test_a_done_beside_terminated_keeps_episodes_apart(store, tmp_path):
    rows = random_log(4)
    written = [row | {"done": row["terminated"] or row["truncated"]} for row in rows]
    path = save(without(written, "truncated", "next_obs", "episode"), tmp_path / "log.csv")
    assert store(path) == expected(knowable(rows))


WALK = {"observations": np.arange(12), "actions": np.zeros(12, int), "rewards": np.ones(12)}
CHAINED = WALK | {"next_observations": np.arange(1, 13)}
ENDS, EVEN = np.isin(np.arange(12), (2, 6, 11)), np.arange(12) % 4 == 3
UNSURE = [
    (CHAINED | {"dones": ENDS}, "so dones may or may not", {"terminated": "dones"}, 3),
    (CHAINED | {"dones": ENDS}, "--column truncated=dones", {"truncated": "dones"}, 0),
    (CHAINED | {"dones": ENDS}, "to mark time limits", {"terminated": []}, 0),
    (CHAINED | {"masks": ~ENDS}, "--column mask=masks", {"mask": "masks"}, 3),
    (WALK | {"terminals": ENDS}, "so terminals may or may not", {"terminated": "terminals"}, 3),
    (CHAINED | {"terminals": EVEN}, "exactly 4 steps", {"truncated": "terminals"}, 0),
    (CHAINED | {"terminals": EVEN}, "like a time limit", {"terminated": "terminals"}, 3),
    (CHAINED | {"dones": EVEN, "timeouts": 0 * EVEN}, "exactly 4", {"truncated": "dones"}, 0),
    (
        CHAINED | {"terminals": ENDS | EVEN, "timeouts": EVEN},
        "every time",
        {"done": "terminals"},
        2,
    ),
    (CHAINED | {"terminals": ENDS, "masks": np.ones((12, 4))}, "--column mask=", {"mask": []}, 3),
    (WALK | {"terminated": ENDS, "obs_next": np.arange(12)}, "'obs_next'", {"next_obs": []}, 3),
    (WALK | {"terminated": ENDS, "time_limit": EVEN}, "'time_limit'", {"truncated": []}, 3),
]


@pytest.mark.parametrize(("log", "message", "columns", "terminations"), UNSURE)
def test_an_unsure_meaning_is_named_and_can_be_settled(store, log, message, columns, terminations):
    with pytest.raises(davf.InvalidInput, match=message):
        store(log)
    assert sum(edge[3] for edge in store(log, columns)[0]) == terminations


def test_terminals_of_uneven_episodes_are_terminations(store):
    assert sum(edge[3] for edge in store(CHAINED | {"terminals": ENDS})[0]) == 3


@pytest.mark.parametrize("ring", [True, False], ids=["with pos", "arrays alone"])
@pytest.mark.parametrize(("environments", "steps"), [(1, 30), (3, 30), (3, 130)])
def test_a_replay_buffer_of_stable_baselines3(store, environments, steps, ring):
    log, rows = fill_buffer(environments, steps)
    if not ring:
        del log["pos"], log["full"]
    found, wanted = store(log), expected(rows[-BUFFER_STEPS * environments :])
    # Without pos, a buffer that has gone round does not say which of its steps is the oldest.
    in_order = ring or steps < BUFFER_STEPS
    assert found[:2] == wanted[:2]
    assert found == wanted or not in_order
    assert ("unfilled" in str(store.report.notes)) == (steps < BUFFER_STEPS)


def test_a_buffer_that_saves_memory_joins_no_step_to_the_wrong_one(store):
    log, rows = fill_buffer(2, 130, optimize_memory_usage=True, handle_timeout_termination=False)
    moves = {(row["obs"], row["action"], row["next_obs"]) for row in rows}
    edges = store(log)[0]
    assert sum(edges.values()) > BUFFER_STEPS
    assert {edge[:3] for edge in edges if not edge[3]} <= moves


def test_an_axis_for_environments_must_be_the_second(store):
    seen = np.arange(12).reshape(2, 6).T
    log = {"obs": seen, "action": 0 * seen, "reward": 0 * seen, "terminated": seen == 5}
    with pytest.raises(davf.InvalidInput, match="either could be time"):
        store(log)
    log["next_obs"] = seen + 1
    with pytest.raises(davf.InvalidInput, match="time runs along the second"):
        store({key: array.T for key, array in log.items()})
    with pytest.raises(davf.InvalidInput, match="step 2, environment 1, column reward has nan"):
        store(log | {"reward": np.where(seen == 8, np.nan, 0)})
    assert store(log)[2] == Counter([0, 6])
    assert store.report.observation_space.shape == ()


def rllib(rows):
    named = [{RLLIB[key]: cell for key, cell in row.items()} for row in rows]
    return [row | {"eps_id": f"e{row['eps_id']:x}", "agent_id": None} for row in named]


def test_rllibs_folder_of_parts(store, tmp_path):
    rows = random_log(5, lanes=2)
    folder = save_parts(rllib(rows[:275]), tmp_path / "cartpole-v1")
    (folder / "run-2").symlink_to(save_parts(rllib(rows[275:]), tmp_path / "elsewhere"))
    (folder / "metadata.json").write_text('{"by": "me"}')
    (folder / "._part-1.parquet").write_text("what macOS leaves")
    assert store(folder) == expected(rows)
    assert store.report.gaps == 0


def test_rays_tensor_columns(store, tmp_path):
    log = arrays(rows := random_log(5), RLLIB)
    table = pa.table(log)
    marks = {"ARROW:extension:name": "ray.data.arrow_tensor_v2", "ARROW:extension:metadata": "[1]"}
    for key in ("obs", "new_obs"):
        field = pa.field(key, pa.large_list(pa.int64()), metadata=marks)
        table = table.drop_columns(key).append_column(
            field, pa.array(log[key][:, None].tolist(), field.type)
        )
    pyarrow.parquet.write_table(table, path := tmp_path / "log.parquet")
    assert store(path) == expected(rows)


def test_a_partitions_folder_names_its_episode(store, tmp_path):
    rows = random_log(6, flagged=False)
    table = pa.Table.from_pylist(without(rows, "next_obs"))
    pyarrow.parquet.write_to_dataset(table, tmp_path / "log", ["episode"], use_threads=False)
    assert store(tmp_path / "log") == expected(knowable(rows))


@pytest.mark.parametrize("kind", ["rows", "SampleBatch", "MultiAgentBatch"])
def test_rllibs_json(store, tmp_path, kind):
    rows = random_log(7)
    lines = rllib(rows)
    if kind != "rows":
        lines = [pa.Table.from_pylist(lines[n : n + 70]).to_pydict() for n in range(0, 300, 70)]
        lines = [
            {"type": kind} | (batch if kind == "SampleBatch" else {"policy_batches": {"p": batch}})
            for batch in lines
        ]
    (tmp_path / "output-0.json").write_text("\n".join(map(json.dumps, lines)) + "\n\n")
    (tmp_path / "output-1.json").touch()
    assert store(tmp_path) == expected(rows)


def test_what_cannot_be_read_is_named(store, tmp_path):
    rows = rllib(random_log(0, count=50))
    packed = base64.b64encode(b"\x04\x22\x4d\x18\x68 a frame").decode()
    batch = pa.Table.from_pylist(rows).to_pydict() | {"type": "SampleBatch", "obs": packed}
    (tmp_path / "packed.json").write_text(json.dumps(batch))
    (tmp_path / "cut.json").write_text(f"{json.dumps(rows[0])}\n{json.dumps(rows[1])[:30]}")
    (tmp_path / "mixed.jsonl").write_text(
        "\n".join(map(json.dumps, [rows[0], rows[1] | {"obs": "n/a"}]))
    )
    (tmp_path / "buffer.pkl").touch()
    (tmp_path / "text.h5").write_text("obs,action")
    (tmp_path / "empty").mkdir()
    save_parts([row | {"obs": packed} for row in rows], tmp_path / "packed")
    save_parts([{"item": b"\x8a"}], tmp_path / "episodes")
    save_parts([*rows[:-1], rows[-1] | {"rewards": None}], tmp_path / "bad")
    save_parts(rows[:25] + without(rows[25:], "truncateds"), tmp_path / "uneven")
    for file, message in {
        "packed.json": "obs holds compressed pickles.*output_compress_columns",
        "packed": "obs holds compressed pickles",
        "episodes": "output_write_episodes=False",
        "cut.json": "line 2 of cut.json is not a whole JSON object",
        "mixed.jsonl": "line 2, column obs has 'n/a'",
        "buffer.pkl": "never loaded.*savez",
        "text.h5": "cannot read .*signature",
        "empty": "no Minari dataset, and no Parquet",
        "bad": "part-1.parquet, row 25, column rewards is empty",
        "uneven": "part-1.parquet lacks the column truncateds",
    }.items():
        with pytest.raises(davf.InvalidInput, match=message):
            store(tmp_path / file)
