import pickle

import numpy as np
import pytest
from gymnasium import spaces

import davf


@pytest.fixture
def run(client, name):
    run = client.create_run(name, spaces.Discrete(9, start=1), spaces.Discrete(2), gamma=0.5)
    with run.writer() as writer:
        writer.add_episode([1, 2, 3, 4], [1, 1, 1], [0, 0, 8])
    return run


def test_a_table_answers_for_one_observation_or_many(run):
    table = run.diffuse()
    assert table.values([1, 2, 3, 4, 9]).tolist() == pytest.approx(
        [2, 4, 8, 0, table.default_value]
    )
    assert table.known([1, 9]).tolist() == [True, False]
    assert table.action_values(np.array([2, 3]))[:, 1].tolist() == pytest.approx([4, 8])
    for read in (table.values, table.potential, table.known, table.action_values):
        together = read([2, 9])
        for index, state in enumerate([2, 9]):
            assert np.array_equal(read(state), together[index])
            assert np.array_equal(read(np.int32(state)), together[index])
            assert np.array_equal(read([state]), together[index : index + 1])
        assert len(read([])) == 0
    with pytest.raises(davf.InvalidInput, match="outside the space"):
        table.values([0])


def test_a_table_says_how_it_was_made_and_cannot_be_changed(run):
    table = run.diffuse(seed=3)
    info = table.info
    assert (info.run, info.method, info.units, info.transitions) == (
        run.name,
        "bellman",
        "return",
        3,
    )
    assert info.options == {"method": "bellman", "seed": 3}
    table.values([1])[0] = 99
    with pytest.raises(ValueError, match="read-only"):
        table.node_values[0] = 99
    assert table.values(1) == pytest.approx(2)


def test_a_table_survives_a_file_and_a_pickle(run, tmp_path):
    table, path = run.diffuse(), tmp_path / "table"
    table.save(path)
    for copy in (davf.Table.load(path), pickle.loads(pickle.dumps(table))):
        assert copy.info == table.info
        assert np.array_equal(copy.action_values(range(1, 10)), table.action_values(range(1, 10)))
    whole = path.read_bytes()
    for size in range(0, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(davf.DamagedData):
            davf.Table.load(path)


def test_tables_are_versioned_and_fetched_only_when_changed(run):
    with pytest.raises(davf.NotFound, match="no table yet"):
        run.table()
    first = run.diffuse()
    assert run.table() is first
    assert run.diffuse() is first
    other = run.diffuse(method="laplacian")
    assert (first.version, other.version, run.table().version) == (1, 2, 2)
    assert run.table(series=first.info.series).version == run.table(1).version == 1
    with pytest.raises(davf.NotFound, match="no table 7; its latest is 2"):
        run.table(7)


def test_shaping_adds_the_discounted_change_of_potential(run):
    table = run.diffuse()  # The potentials of states 1, 2 and 3 are 0, 1/2 and 1.
    shaped = table.shape([3, 1, 2], [8, 0, -1], [3, 2, 3], [True, False, False])
    assert shaped.tolist() == pytest.approx([8 - 1, 0.25, -1 + 0.5 - 0.5])
    assert table.shape(1, 0, 2, False) == pytest.approx(0.25)
    with pytest.raises(davf.InvalidInput, match="2 observations, 1 next"):
        table.shape([1, 2], [0, 0], [2], [False, False])
