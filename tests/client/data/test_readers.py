import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from gymnasium import spaces

import davf
from davf.data.infer import describe_space
from davf.data.log import read_log
from tests.client.data.logs import HEADER, random_log, save

CLEAN = """\
episode,obs_0,obs_1,action,reward,next_obs_0,next_obs_1,terminated,truncated
0,0.5,1200,1,0,0.25,1300,false,false
0,0.25,1300,0,-1.5,1.125,1400,true,false
1,0.5,1200,1,1000,0.25,1300,false,true
"""
ROWS = [
    [0, 0, 1],
    [[0.5, 1200], [0.25, 1300], [0.5, 1200]],
    [[1], [0], [1]],
    [0, -1.5, 1000],
    [[0.25, 1300], [1.125, 1400], [0.25, 1300]],
    [False, True, False],
    [False, False, True],
]
ARRAYS = dict(zip(HEADER.split(","), ROWS, strict=True))
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read(path, columns=None, decimal=None):
    with read_log(path, columns or {}, decimal, (None, None), lambda done: None) as log:
        return [column.tolist() for column in log.spool.read(0, len(log.spool))[:7]], log


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, **options):
        path = tmp_path / "log.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(path, **options)[0]

    return read_text


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


SAVED = {
    "clean": CLEAN,
    "a byte-order mark and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": GERMAN,
    "translated flags": GERMAN.replace("true", "WAHR").replace("false", "FALSCH"),
    "quoted decimal commas": each_line(lambda line: '"' + line.replace(";", '","') + '"', GERMAN),
    "capitals": CLEAN.upper(),
    "flags as numbers": CLEAN.replace("true", "1.0").replace("false", "0"),
    "names as words": CLEAN.replace("next_obs_", "Next Obs ").replace("obs_0", "obs[0]"),
    "a title": 'Walks; "second try, 12 May\n\nsep=;\n' + GERMAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,,,\n  \n,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "other ways to write numbers": CLEAN.replace("1000", "+1.0E+03").replace("-", "−"),
    "columns in another order": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "a last delimiter on the rows alone": CLEAN.replace("e\n", "e,\n"),
    "a last delimiter on the header alone": CLEAN.replace("d\n", "d,\n"),
    "notes over two lines": each_line(lambda line: line + ',"a,\nb"').replace('"a,\nb"', "note", 1),
    "notes in another encoding": each_line(lambda line: line + ",Zoë").encode("cp1252"),
}


@pytest.mark.parametrize("form", SAVED)
def test_csv_as_people_save_it(read_text, form):
    assert read_text(SAVED[form]) == ROWS


def test_a_mark_that_may_part_thousands_needs_the_option(read_text):
    text = "obs;action;reward;next_obs;terminated\n0;0;5;1;0\n1;0;1.250;2;1\n"
    with pytest.raises(davf.InvalidInput, match=r"line 3, column reward has '1\.250'.*--decimal"):
        read_text(text)
    assert read_text(text, decimal=",")[3] == [5, 1250]
    assert read_text(text, decimal=".")[3] == [5, 1.25]
    assert read_text(text.replace(";5;", ";0.5;"))[3] == [0.5, 1.25]
    assert read_text(text.replace(";", "\t"))[3] == [5, 1.25]
    assert read_text(text.replace("1.250", "1\xa0250,5"), decimal=",")[3] == [5, 1250.5]
    for unclear in (text.replace(".", ","), text.replace(";5;", ";0,5;").replace(";", "\t")):
        with pytest.raises(davf.InvalidInput, match="decimals or thousands"):
            read_text(unclear)
    with pytest.raises(davf.InvalidInput, match="line 3, column reward"):
        read_text(text.replace("1.250", "1.25"), decimal=",")


FAULTS = {
    "line 3, column reward has 'n/a'": CLEAN.replace("-1.5", "n/a"),
    "line 3, column next_obs_0 has 'inf'": CLEAN.replace("1.125", "inf"),
    "line 3, column next_obs_1 is empty": CLEAN.replace("1400", "").replace("1000", "x"),
    "line 3, column terminated has '2'": CLEAN.replace("true", "2"),
    "line 4, column reward has '1e200'": CLEAN.replace("1000", "1e200"),
    "line 4, column reward has '1\ufffd'": CLEAN.replace("1000", "1é").encode("cp1252"),
    "line 4, column episode is empty": CLEAN.replace("\n1,", "\n,"),
    "line 5, column episode has 'Total'": CLEAN + "Total,1,1,2,998.5,1,1,1,1\n",
    "line 7, column reward has 'x'": SAVED["a title"].replace("1000", "x"),
    "line 16, column reward has 'x'": SAVED["empty rows"].replace("1000", "x"),
    "line 6, column reward has 'x'": SAVED["notes over two lines"].replace("1000", "x"),
    "line 3 should have 9 cells, but has 10": CLEAN.replace("-1.5", "-1,5"),
    "line 4 should have 9 cells, but has 7": CLEAN[:-14],
    "line 5 should have 9 cells, but has 1": (CLEAN + "Zoë\n").encode("cp1252"),
    "line 2 has a quote that is not closed": each_line(lambda line: line + ",a").replace(
        "e,a", 'e,"a', 1
    ),
    "line 3 has a quote that is not closed": SAVED["columns in another order"].replace(
        "0.25,0\n", '0.25,"0\n'
    ),
    "no column for reward among .*'gain'.*--column reward=NAME": CLEAN.replace("reward", "gain"),
    "obs cannot be read from 'obs_0', 'obs_2'": CLEAN.replace(",obs_1", ",obs_2"),
    "reward cannot be read from 'reward', 'Reward'": CLEAN.replace("truncated", "Reward"),
    "obs has 2 numbers a row, but next_obs has 1": CLEAN.replace("next_obs_1", "other"),
    "no rows": HEADER,
    "no header": "",
    "not UTF-8": CLEAN.encode("utf-16"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_in_csv_is_named(read_text, message):
    with pytest.raises(davf.InvalidInput, match=message):
        read_text(FAULTS[message])


@pytest.mark.parametrize(
    "cell",
    [
        "#N/A",
        "#REF!",
        "#NAME?",
        "#DIV/0!",
        "#NV",
        "#\u041d/\u0414",
        "Err:502",
        "###",
        " n/a",
        "NULL",
    ],
)
def test_an_error_or_a_missing_value_is_no_episode(read_text, cell):
    with pytest.raises(davf.InvalidInput, match="line 4, column episode has"):
        read_text(CLEAN.replace("\n1,", f"\n{cell},"))


@pytest.mark.parametrize("cell", ["#12", "#1/2", "nab", "-1"])
def test_an_id_may_look_a_little_like_an_error(read_text, cell):
    assert len(set(read_text(CLEAN.replace("\n1,", f"\n{cell},"))[0])) == 2


def test_a_fault_far_down_has_its_line(read_text):
    text = HEADER + "\n" + "0,1,0,0,1,false,false\n\n" * 60_000 + "0,1,0,0,?,true,false\n"
    with pytest.raises(davf.InvalidInput, match="line 120002, column next_obs"):
        read_text(text)


def test_a_line_of_spaces_far_down_loses_and_repeats_nothing(read_text):
    lines = [f"0,{n},0,0,{n + 1},false,false\n" for n in range(100_000)]
    lines.insert(90_000, "  \n")
    assert read_text(HEADER + "\n" + "".join(lines))[1] == [[n] for n in range(100_000)]


def test_columns_can_be_mapped(read_text):
    text = "run,x,y,a,r1,to_0,to_1,done,late\n" + CLEAN.partition("\n")[2]
    columns = {"episode": "run", "obs": ["x", "y"], "action": "a", "reward": "r1"}
    columns |= {"next_obs": "to", "terminated": "done", "truncated": "late"}
    assert read_text(text, columns=columns) == ROWS
    for wrong, message in [
        ({"truncated": "early"}, "no column 'early'"),
        ({"state": "x"}, "one of episode, obs"),
        ({"reward": ["x", "y"]}, "reward cannot be read"),
    ]:
        with pytest.raises(davf.InvalidInput, match=message):
            read_text(text, columns=columns | wrong)


def test_numbered_columns_go_by_number(read_text):
    names = sorted(f"{stem}_{n}" for stem in ("obs", "next_obs") for n in range(12))
    cells = [name.rpartition("_")[2] for name in names]
    text = f"action,reward,terminated,{','.join(names)}\n0,0,1,{','.join(cells)}\n"
    assert read_text(text)[1] == [list(range(12))]


def test_gzip(tmp_path):
    path = tmp_path / "log.csv.gz"
    path.write_bytes(gzip.compress(GERMAN.encode()))
    assert read(path)[0] == ROWS


def test_parquet_with_lists_categories_and_text(tmp_path):
    columns = ARRAYS | {
        "episode": pa.array(["0", "0", "1"]).dictionary_encode(),
        "obs": pa.array(ARRAYS["obs"], pa.list_(pa.float32(), 2)),
        "reward": pa.array(["0", "-1.5", "1000"], pa.large_string()),
        "info": [{"lives": 3}] * 3,
    }
    pyarrow.parquet.write_table(pa.table(columns), path := tmp_path / "log.PARQUET")
    rows, log = read(path)
    assert (rows, log.ignored) == (ROWS, ["info"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reward": [0, None, 1]}, "row 2, column reward is empty"),
        ({"terminated": [False, None, True]}, "row 2, column terminated is empty"),
        ({"episode": [0, 0, None]}, "row 3, column episode is empty"),
        ({"obs": [[1], [1, 2], [1, 2]]}, r"row 1, column obs has \[1\]; lists must"),
        ({"obs": [[1, 2], [1, 2], [1, None]]}, r"row 3, column obs has \[1, None\]"),
        ({"action": ["left", "right", "left"]}, "row 1, column action has 'left'"),
        ({"action": [{"a": 1}] * 3}, "column action must hold numbers"),
    ],
)
def test_a_fault_in_parquet_is_named(tmp_path, change, message):
    pyarrow.parquet.write_table(pa.table(ARRAYS | change), path := tmp_path / "log.parquet")
    with pytest.raises(davf.InvalidInput, match=message):
        read(path)


def test_npz_under_the_names_that_offline_datasets_use(tmp_path):
    names = [
        "episode",
        "observations",
        "actions",
        "rewards",
        "next_observations",
        "terminals",
        "timeouts",
    ]
    arrays = {name: np.asfortranarray(rows) for name, rows in zip(names, ROWS, strict=True)}
    arrays["rewards"] = arrays["rewards"].astype(">f4")[:, None]
    np.savez(path := tmp_path / "log.npz", info=np.array([{}]), **arrays)
    assert read(path)[0] == ROWS


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reward": [0, 1]}, r"a row for each transition; got .*reward \(2,\)"),
        ({"reward": np.array([0, 1, None])}, "reward is not an array of numbers"),
        ({"reward": [0, 1j, 0]}, "reward must hold numbers"),
        ({"reward": np.zeros((3, 2))}, "reward has 2 numbers a row"),
        ({"episode": np.zeros((3, 2))}, "episode .* one id"),
        ({"episode": [0, np.nan, 1]}, "row 2, column episode has nan"),
    ],
)
def test_a_fault_in_npz_is_named(tmp_path, change, message):
    np.savez(path := tmp_path / "log.npz", **ARRAYS | change)
    with pytest.raises(davf.InvalidInput, match=message):
        read(path)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".npz"])
def test_a_damaged_file_is_read_or_refused(tmp_path, suffix):
    path = save(random_log(0, count=20), tmp_path / f"log{suffix}")
    whole, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for trial in range(100):
        damaged = bytearray(whole[: random.integers(1, len(whole))] if trial < 10 else whole)
        damaged[random.integers(len(damaged))] = random.integers(256)
        path.write_bytes(damaged)
        try:
            read(path)
        except davf.InvalidInput as error:
            refused += str(path) in str(error)
    assert refused > 10


@pytest.mark.parametrize(
    ("observations", "actions", "observation_space", "action_space"),
    [
        ([3.0, 9.0], [1, 2], "Box(any int64, shape ())", spaces.Discrete(3)),
        ([[0.5], [1]], [-1, 1], "Box(any float64, shape (1,))", spaces.Discrete(3, start=-1)),
        (
            np.ones((2, 3, 2), "u1"),
            [[0, 1], [2, 1]],
            "Box(any int64, shape (3, 2))",
            spaces.MultiDiscrete([3, 2]),
        ),
        (
            np.full(2, 0.1, "f4"),
            [0.5, 1],
            "Box(any float32, shape ())",
            spaces.Box(-np.inf, np.inf, (), float),
        ),
    ],
)
def test_inferred_spaces(tmp_path, observations, actions, observation_space, action_space):
    path = tmp_path / "log.npz"
    arrays = {"obs": observations, "next_obs": observations, "action": actions}
    np.savez(path, reward=[0, 1], terminated=[0, 1], **arrays)
    _, log = read(path)
    assert describe_space(log.observations.space) == observation_space
    assert log.actions.space == action_space
