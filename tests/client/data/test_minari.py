import io
from importlib.util import find_spec

import numpy as np
import pytest
from gymnasium import spaces

import davf
from davf.data.importing import import_log
from davf.data.shaping import shape_log
from tests.client.data.logs import expected, held, random_log, save
from tests.support import need

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Minari asks for an author.


@pytest.fixture
def create(tmp_path, monkeypatch):
    need(find_spec("minari"), "the minari extra is not installed")
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def create(episodes, observation_space, data_format="hdf5", **options):
        minari.create_dataset_from_buffers(
            "tests/walk-v0",
            [EpisodeBuffer(**episode) for episode in episodes],
            observation_space=observation_space,
            action_space=spaces.Discrete(3),
            data_format=data_format,
            **options,
        )

    return create


def episode(observations):
    flags = {"terminations": [False, True], "truncations": [False, False]}
    return {"observations": observations, "actions": [0, 2], "rewards": [0.0, 1.0], **flags}


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_a_dataset_is_its_rows(client, name, tmp_path, create, data_format):
    rows = random_log(0, count=60)
    keys = {"actions": "action", "rewards": "reward", "observations": "next_obs"}
    keys |= {"terminations": "terminated", "truncations": "truncated"}
    episodes = {}
    for row in rows:
        empty = {key: [] for key in keys} | {"observations": [row["obs"]]}
        for key, column in episodes.setdefault(row["episode"], empty).items():
            column.append(row[keys[key]])
    create(episodes.values(), spaces.Discrete(12), data_format)

    assert import_log(client, name, "tests/walk-v0").observation_space == spaces.Discrete(12)
    for same in (tmp_path / "tests/walk-v0", save(rows, tmp_path / "log.csv")):
        assert import_log(client, name, same).new_rows == 0
    assert held(client.get_run(name)) == expected(rows)


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_minari_loads_a_shaped_dataset(client, name, tmp_path, create, data_format):
    import minari

    parts = {"a": spaces.Discrete(5), "b": spaces.Discrete(2)}
    walks = [{"a": [0, 1, 2], "b": [0, 1, 0]}, {"a": [3, 0, 4], "b": [1, 0, 0]}]
    create([episode(seen) for seen in walks], spaces.Dict(parts), data_format)
    import_log(client, name, "tests/walk-v0")
    table = client.get_run(name).diffuse(shaping=True)
    shape_log(table, "tests/walk-v0", tmp_path / "tests/shaped-v0")
    loaded = (minari.load_dataset(f"tests/{which}-v0") for which in ("walk", "shaped"))
    for seen, old, new in zip(walks, *loaded, strict=True):
        first, second, _ = table.potential(seen)
        assert second != 0
        assert new.rewards == pytest.approx([0.99 * second - first, 1 - second])
        assert (old.rewards.tolist(), new.observations["a"].tolist()) == ([0, 1], seen["a"])
    with pytest.raises(davf.InvalidInput, match="shaped already"):
        shape_log(table, "tests/shaped-v0", tmp_path / "twice")
    with pytest.raises(davf.InvalidInput, match="inside it"):
        shape_log(table, "tests/walk-v0", tmp_path / "tests/walk-v0/data/copy")


def test_a_dict_takes_the_runs_order_and_loses_its_text(client, name, create):
    parts = [("a", spaces.Discrete(5)), ("b", spaces.Discrete(5))]
    seen = {"a": [0, 1, 2], "b": [4, 4, 3], "mission": ["go"] * 3}
    create([episode(seen)], spaces.Dict([*parts, ("mission", spaces.Text(9))]))
    run = client.create_run(name, spaces.Dict(parts[::-1]), spaces.Discrete(3))
    assert import_log(client, name, "tests/walk-v0").ignored_columns == ["observations['mission']"]
    assert run.diffuse().values({"a": 1, "b": 4}) == pytest.approx(1)


@pytest.mark.parametrize("scale", [1, 2])
def test_numbers_that_pass_their_box_are_kept(client, name, create, scale):
    seen = np.array([[0], [0.5], [1]], np.float32)
    parts = {"place": spaces.Box(0, 1, (1,)), "room": spaces.Discrete(3)}
    episodes = [episode({"place": x, "room": [0, 1, 2]}) for x in (seen, seen * scale)]
    create(episodes, spaces.Dict(parts))
    report = import_log(client, name, "tests/walk-v0", nodes="exact")
    assert client.get_run(name).graph().nodes[:, 0].max() == scale
    assert (report.observation_space == spaces.Dict(parts)) == (not report.notes) == (scale == 1)
    assert report.observation_space["room"] == parts["room"]
    assert import_log(client, name, "tests/walk-v0").new_rows == 0


def grids(side, highest):
    return np.random.default_rng(0).integers(highest + 1, size=(3, side, side), dtype=np.uint8)


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_a_grid_stored_as_jpeg_is_refused(client, name, create, data_format):
    create([episode(grids(32, 5))], spaces.Box(0, 255, (32, 32), np.uint8), data_format)
    with pytest.raises(davf.InvalidInput, match=r"JPEG.*have merged.*jpeg_encoding=False"):
        import_log(client, name, "tests/walk-v0")


def test_a_grid_stored_whole_is_exact(client, name, create):
    create([episode(grids(32, 5))], spaces.Box(0, 255, (32, 32), np.uint8), jpeg_encoding=False)
    assert import_log(client, name, "tests/walk-v0").notes == []
    assert client.get_run(name).diffuse().known(grids(32, 5)[:2]).all()


def test_pictures_stored_as_jpeg_come_with_a_note(client, name, create):
    create([episode(grids(32, 255))], spaces.Box(0, 255, (32, 32), np.uint8))
    assert "JPEG" in import_log(client, name, "tests/walk-v0").notes[0]


def test_a_small_grid_that_an_older_minari_encoded_is_refused(client, name, tmp_path, create):
    import h5py
    from PIL import Image

    create([episode(grids(7, 5))], spaces.Box(0, 255, (7, 7), np.uint8))
    Image.fromarray(grids(7, 5)[0]).save(encoded := io.BytesIO(), format="JPEG")
    with h5py.File(tmp_path / "tests/walk-v0/data/main_data.hdf5", "a") as file:
        del file["episode_0/observations"]
        file["episode_0/observations"] = [np.frombuffer(encoded.getvalue(), np.uint8)] * 3
    with pytest.raises(davf.InvalidInput, match="as JPEG, which does not keep their numbers"):
        import_log(client, name, "tests/walk-v0")


def test_faults_are_named(client, name, tmp_path, create):
    seen, box = np.array([[0], [0.5], [1]], np.float32), spaces.Box(0, 1, (1,))
    create([episode(seen), episode(seen * 2)], box)
    client.create_run(name, box, spaces.Discrete(3))
    for path, message in {
        "tests/walk-v0": "episode 1, step 1, column next_obs",
        "tests/other-v0": "no Minari dataset",
        tmp_path / "tests": "name one, such as .*walk-v0",
        tmp_path / "tests/walk-v0/data/main_data.hdf5": "name the dataset's folder",
    }.items():
        with pytest.raises(davf.InvalidInput, match=message):
            import_log(client, name, path)
