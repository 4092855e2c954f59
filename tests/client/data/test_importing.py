from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium import spaces

import davf
from davf.data import read_arrays, read_parts, segments
from davf.data.importing import import_log
from tests.client.data.logs import HEADER, expected, held, random_log, save


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Make a few hundred rows cross many chunks and batches."""
    monkeypatch.setattr(segments, "_BATCH_ROWS", 16)
    monkeypatch.setattr(read_arrays, "CHUNK_CELLS", 160)
    monkeypatch.setattr(read_parts, "CHUNK_CELLS", 160)


def interrupt(stage, done):
    if stage == "storing":
        raise KeyboardInterrupt


@pytest.mark.parametrize("seed", range(12))
def test_the_run_holds_what_a_plain_reading_finds(client, name, tmp_path, seed):
    rows = random_log(seed, lanes=1 + seed % 4, jumps=0.2 * (seed % 2), flagged=seed < 8)
    suffix = (".csv", ".parquet", ".npz")[seed % 3]
    report = import_log(client, name, save(rows, tmp_path / f"log{suffix}"))
    run = client.get_run(name)
    assert held(run) == expected(rows)

    episodes, gaps = {}, 0
    for number, row in enumerate(rows):
        _, steps, total, _, state = episodes.get(row["episode"], (0, 0, 0, False, row["obs"]))
        gaps += state != row["obs"]
        total += row["reward"]
        episodes[row["episode"]] = number, steps + 1, total, row["terminated"], row["next_obs"]
    in_order = [episode[1:4] for episode in sorted(episodes.values())]
    assert [(e.steps, e.total_reward, e.terminated) for e in run.episodes()] == in_order
    assert (report.rows, report.new_rows, report.created) == (300, 300, True)
    assert (report.episodes, report.gaps) == (len(episodes), gaps)


@pytest.mark.parametrize("ids", ["lanes", "words", "none"])
def test_episodes_need_no_numbers_of_their_own(client, name, tmp_path, ids):
    rows = random_log(0)
    renamed = {"lanes": lambda n: n % 2, "words": lambda n: f"try {n}", "none": lambda n: None}[ids]
    written = [row | {"episode": renamed(row["episode"])} for row in rows]
    written = [{key: cell for key, cell in row.items() if cell is not None} for row in written]
    import_log(client, name, save(written, tmp_path / "log.csv"))
    assert held(client.get_run(name)) == expected(rows)


def test_the_same_rows_count_once_in_any_format(client, name, tmp_path):
    rows = [row | {"obs": row["obs"] / 10, "reward": 0.1} for row in random_log(0)]
    single = [row | {k: np.float32(row[k]) for k in ("episode", "obs", "reward")} for row in rows]
    files = [save(rows, tmp_path / f"log.{form}") for form in ("csv", "csv", "parquet", "npz")]
    files.append(save(single, tmp_path / "single.npz"))
    assert [import_log(client, name, file).new_rows for file in files] == [300, 0, 0, 0, 0]
    assert client.get_run(name).status().transitions == 300


def test_an_interrupted_import_goes_on_from_another_format(client, name, tmp_path):
    rows = random_log(1, lanes=3)
    with pytest.raises(KeyboardInterrupt):
        import_log(client, name, save(rows, tmp_path / "log.csv"), progress=interrupt)
    stored = client.get_run(name).status().transitions
    assert 0 < stored < 300
    assert import_log(client, name, save(rows, tmp_path / "log.npz")).new_rows == 300 - stored
    assert held(client.get_run(name)) == expected(rows)


def test_an_import_rides_out_a_killed_server(start_server, tmp_path):
    server, rows, kills = start_server(), random_log(2), []

    def kill_once(stage, done):
        if stage == "storing" and not kills:
            kills.append(done)
            server.kill()
            server.start()

    with davf.connect(server.address) as client:
        path = save(rows, tmp_path / "log.csv")
        import_log(client, "run", path, progress=kill_once)
        assert kills[0] < 1
        assert import_log(client, "run", path).new_rows == 0
        assert client.get_run("run").status().transitions == 300


def test_a_log_that_has_grown_adds_only_its_new_rows(client, name, tmp_path):
    rows, path = random_log(3, count=600, lanes=3), tmp_path / "log.csv"
    lengths = [37, 38, 200, 37, 200]
    added = [import_log(client, name, save(rows[:n], path)).new_rows for n in lengths]
    assert added == [37, 1, 162, 0, 0]
    with pytest.raises(KeyboardInterrupt):
        import_log(
            client, name, save(rows[:500], path), progress=lambda s, d: d > 0.5 and interrupt(s, d)
        )
    assert 200 < client.get_run(name).status().transitions < 500
    import_log(client, name, save(rows, path))
    assert held(client.get_run(name)) == expected(rows)


def test_logs_that_begin_alike_both_count(client, name, tmp_path):
    first = random_log(4)
    second = [*first[:-1], first[-1] | {"reward": 7.0}]
    third = [row | {"episode": row["episode"] + 1000} for row in first]
    for rows in (first, second, third):
        assert import_log(client, name, save(rows, tmp_path / "log.csv")).new_rows == 300
    assert held(client.get_run(name)) == expected(first, second, third)


def test_imports_at_the_same_moment_count_once(client, name, tmp_path):
    rows = random_log(5, lanes=2)
    files = [save(rows, tmp_path / f"log.{form}") for form in ("csv", "parquet", "npz")]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda file: import_log(client, name, file), files))
    assert held(client.get_run(name)) == expected(rows)


def test_a_second_log_may_go_where_the_first_did_not(client, name, tmp_path):
    first, far = random_log(6), 2**62 + 1
    second = [row | {k: row[k] + far for k in ("obs", "next_obs")} for row in random_log(7)]
    second[0] |= {"obs": -5}
    for rows in (first, second):
        import_log(client, name, save(rows, tmp_path / "log.csv"))
    run = client.get_run(name)
    assert held(run) == expected(first, second)
    assert run.diffuse().known([0, far, far - 1]).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("row", "column", "option"),
    [
        ("0,1,3,0,2,1,0", "action", {"actions": 4}),
        ("0,1,1,0,2.5,1,0", "next_obs", {"observations": "float"}),
    ],
)
def test_what_a_run_cannot_hold_is_named_with_the_remedy(
    client, name, tmp_path, row, column, option
):
    first, second = save(random_log(0), tmp_path / "first.csv"), tmp_path / "second.csv"
    second.write_text(f"{HEADER}\n0,0,1,0,1,0,0\n{row}\n")
    import_log(client, name, first)
    with pytest.raises(
        davf.InvalidInput, match=f"line 3, column {column} .*--{next(iter(option))}"
    ):
        import_log(client, name, second)
    with pytest.raises(davf.InvalidInput, match="was created with"):
        import_log(client, name, second, **option)
    assert client.get_run(name).status().transitions == 300
    assert [import_log(client, name + "2", f, **option).new_rows for f in (first, second)] == [
        300,
        2,
    ]


def test_a_log_fills_a_run_that_an_agent_made(client, name, tmp_path):
    space = spaces.Dict({"a": spaces.Discrete(3), "b": spaces.Box(0, 1, (1,))})
    run = client.create_run(name, space, spaces.Discrete(2), gamma=0.9)
    path = tmp_path / "log.csv"
    header = "obs_0,obs_1,action,reward,next_obs_0,next_obs_1,terminated\n0,0.5,1,1,2,1,1\n"
    for row, column in (("0,0.5,1,1,1.5,9,1", "next_obs_0"), ("2,1.5,1,1,1,0,1", "obs_1")):
        path.write_text(header + row)
        with pytest.raises(davf.InvalidInput, match=f"line 3, column {column} has '1.5'"):
            import_log(client, name, path)
    path.write_text(header)
    with pytest.raises(davf.InvalidInput, match=r"created with gamma 0\.9, not 0\.5"):
        import_log(client, name, path, gamma=0.5)
    assert import_log(client, name, path).created is False
    assert run.status().transitions == 1


def test_a_bad_last_row_stores_nothing(client, name, tmp_path):
    rows = random_log(0)
    rows[-1]["reward"] = np.nan
    with pytest.raises(davf.InvalidInput, match="row 300, column reward has nan"):
        import_log(client, name, save(rows, tmp_path / "log.parquet"))
    with pytest.raises(davf.NotFound):
        client.get_run(name)


def test_a_dry_run_tells_what_would_be_stored(client, name, tmp_path):
    rows, path = random_log(0), tmp_path / "log.csv"
    assert import_log(client, name, save(rows[:100], path), dry_run=True).new_rows == 100
    with pytest.raises(davf.NotFound):
        client.get_run(name)
    import_log(client, name, path)
    assert import_log(client, name, save(rows, path), dry_run=True).new_rows == 200
    assert client.get_run(name).status().transitions == 100


@pytest.mark.parametrize("nodes", [None, "landmarks", "radius"])
def test_a_graph_of_floats_keeps_a_long_log_or_says_that_it_cannot(client, name, tmp_path, nodes):
    rows = [row | {"obs": row["obs"] + 0.5} for row in random_log(0)]
    path = save(rows, tmp_path / "log.csv")
    assert import_log(client, name, path, nodes=nodes).full_window == 0
    run = client.get_run(name)
    with pytest.raises(davf.LimitExceeded):
        client.create_run(
            name + "1", run.observations.space, run.actions.space, window=run.window + 1
        )
    assert import_log(client, name + "2", path, window=100).full_window == 100
