from importlib.util import find_spec

import numpy as np
import pytest
from gymnasium import spaces

import davf
from davf.data.importing import import_log
from tests.client.data.logs import expected, held, random_log, save
from tests.support import need

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Minari asks for an author.


@pytest.fixture
def create(tmp_path, monkeypatch):
    need(find_spec("minari"), "the minari extra is not installed")
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def create(episodes, observation_space, data_format="hdf5"):
        minari.create_dataset_from_buffers(
            "tests/walk-v0",
            [EpisodeBuffer(**episode) for episode in episodes],
            observation_space=observation_space,
            action_space=spaces.Discrete(3),
            data_format=data_format,
        )

    return create


def episode(observations):
    flags = {"terminations": [False, True], "truncations": [False, False]}
    return {"observations": observations, "actions": [0, 2], "rewards": [0.0, 1.0], **flags}


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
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


def test_a_dict_takes_the_runs_order_and_loses_its_text(client, name, create):
    parts = [("a", spaces.Discrete(5)), ("b", spaces.Discrete(5))]
    seen = {"a": [0, 1, 2], "b": [4, 4, 3], "mission": ["go"] * 3}
    create([episode(seen)], spaces.Dict([*parts, ("mission", spaces.Text(9))]))
    run = client.create_run(name, spaces.Dict(parts[::-1]), spaces.Discrete(3))
    assert import_log(client, name, "tests/walk-v0").ignored_columns == ["observations['mission']"]
    assert run.diffuse().values({"a": 1, "b": 4}) == pytest.approx(1)


def test_faults_are_named(client, name, create):
    seen = np.array([[0], [0.5], [1]], np.float32)
    create([episode(seen), episode(seen * 2)], spaces.Box(0, 1, (1,)))
    with pytest.raises(davf.InvalidInput, match="episode 1, step 1, column next_obs"):
        import_log(client, name, "tests/walk-v0")
    assert import_log(client, name, "tests/walk-v0", observations="float").new_rows == 4
    with pytest.raises(davf.InvalidInput, match="no Minari dataset"):
        import_log(client, name, "tests/other-v0")
