import pickle

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

import davf
from davf.layout import Layout
from davf.table.exact import ExactLookup

SPACES = [
    spaces.Discrete(5, start=-2),
    spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[0, 1], [-1, 7]]),
    spaces.MultiBinary(70),
    spaces.MultiBinary([2, 2]),
    spaces.Box(0, 255, (3, 3, 2), np.uint8),
    spaces.Box(-(2**62), 2**62, (1,), np.int64),
    spaces.Box(0, 1, (3,), np.bool_),
    spaces.Box(-1.0, 1.0, ()),
    spaces.Box(-np.inf, np.inf, (17,), np.float64),
    spaces.Box(np.float32([-1.2, -0.07]), np.float32([0.6, 0.07])),
    spaces.Tuple([spaces.Discrete(32), spaces.Discrete(11), spaces.Discrete(2)]),
    spaces.Dict(
        b=spaces.Box(-1, 1, (2,)), a=spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)])
    ),
]


def samples(space, count=20):
    space.seed(0)
    return [space.sample() for _ in range(count)]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_every_way_in_gives_the_same_rows(space):
    layout, members = pickle.loads(pickle.dumps(Layout.of(space))), samples(space)
    rows = layout.rows(members)
    assert layout.space == space
    assert rows.shape == (len(members), layout.width)
    assert b"".join(map(layout.encode, members)) == rows.tobytes()
    assert np.array_equal(layout.from_flat(rows.ravel()), rows)
    assert np.array_equal(layout.rows([layout.member(row) for row in rows]), rows)
    assert all(space.contains(layout.member(row)) for row in rows)
    assert layout.rows([]).shape == (0, layout.width)


@pytest.mark.parametrize("space", SPACES[:2] + SPACES[-3:], ids=str)
def test_a_vector_environments_batch_is_its_members(space):
    layout, batched = Layout.of(space), batch_space(space, 4)
    [batch] = samples(batched, 1)
    assert np.array_equal(layout.rows(batch), layout.rows(list(iterate(batched, batch))))


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_lookup_agrees_with_a_dict(space):
    layout = Layout.of(space)
    rows = layout.rows(samples(space, 200))
    nodes = np.unique(rows[:3], axis=0)[::-1]
    expected = {row.tobytes(): index for index, row in enumerate(nodes)}
    found = ExactLookup(layout, nodes).find(rows)
    assert found.tolist() == [expected.get(row.tobytes(), -1) for row in rows]


def test_indices_number_every_member_once():
    layout = Layout.of(SPACES[1])
    rows = layout.from_index(np.arange(layout.size))
    assert len(np.unique(layout.from_flat(rows), axis=0)) == 2 * 3 * 4 * 5
    assert layout.index(rows).tolist() == list(range(layout.size))


@pytest.mark.parametrize(
    ("space", "member", "cause"),
    [
        (
            spaces.Discrete(5, start=2),
            1,
            "has 1; that is outside the space, which runs from 2 to 6",
        ),
        (spaces.Discrete(5), 1.5, "whole number"),
        (spaces.Discrete(5), "1", "must be numbers"),
        (spaces.Discrete(5), None, "must be numbers"),
        (spaces.Discrete(5), 2**70, "must be numbers"),
        (spaces.Discrete(5), [1, 2], "expected one observation"),
        (spaces.Box(0, 255, (2,), np.uint8), [1, 256], "256 at element 1"),
        (spaces.Box(0, 255, (2,), np.uint8), [-1, 0], "outside the space"),
        (spaces.Box(-1, 1, (2,)), np.float32([0, np.nan]), "nan at element 1"),
        (spaces.Box(-1, 1, (2,)), np.float32([0, 1.5]), "outside the space"),
        (spaces.Box(-np.inf, np.inf, (2,)), np.float32([np.inf, 0]), "finite"),
        (spaces.Box(-1, 1, (2,)), np.zeros(3, np.float32), r"shape \(2,\)"),
        (spaces.Box(-1, 1, (2,)), [[0], [0, 1]], "differ in shape"),
        (SPACES[-2], (1, 2), "does not have the parts"),
        (SPACES[-1], {"b": [0, 0]}, "does not have the parts"),
        (SPACES[-1], {"b": [0, 0], "a": (3, [0, 0])}, r"observation\['a'\]\[0\] has 3"),
    ],
)
def test_a_bad_member_is_refused_with_its_cause(space, member, cause):
    with pytest.raises(davf.InvalidInput, match=cause):
        Layout.of(space).encode(member)


def test_numbers_are_cast_to_the_declared_type_first():
    layout = Layout.of(spaces.Box(-0.07, 0.07, (1,), np.float32))
    assert layout.encode(np.float64([0.07])) == layout.encode(np.float32([0.07]))


def test_a_space_without_rows_is_refused():
    with pytest.raises(davf.InvalidInput, match="observe="):
        Layout.of(spaces.Dict(mission=spaces.Text(9)))
