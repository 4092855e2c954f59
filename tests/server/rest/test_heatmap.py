import io

import numpy as np
import pytest
from gymnasium import spaces
from matplotlib.image import imread

from tests.server.rest.calls import path, read

_ = None


@pytest.fixture
def walk(http, client, name):
    """Diffuse one episode through these states to a goal, and return a way to see its heat map."""

    def make(space, states, gamma=0.5, **settings):
        run = client.create_run(name, space, spaces.Discrete(1), gamma=gamma, **settings)
        steps = len(states) - 1
        with run.writer() as writer:
            writer.add_episode(states, [0] * steps, [0] * (steps - 1) + [1])
        run.diffuse()
        assert http.get(path(run, "/values.png")).status_code == 200
        return lambda **query: read(http, path(run, "/heatmap"), **query)

    return make


def rows(heat):
    return np.reshape(heat["cells"], (heat["y"]["cells"], heat["x"]["cells"])).tolist()


def test_a_grid_is_drawn_as_a_grid(http, corner):
    heat = read(http, path(corner, "/heatmap"))
    assert rows(heat) == [[1 / 16, 1 / 8, 1 / 4, 1 / 2], [_, _, _, 1], [_, _, _, 0]]
    assert (heat["grid"], heat["sources"], heat["sinks"]) == (True, [0], [7])
    assert (heat["scale"], heat["low"], heat["high"]) == ("linear", 1 / 16, 1)
    assert heat["goals"] == heat["ends"] == [11]
    turned = read(http, path(corner, "/heatmap"), x=0)
    assert rows(turned) == np.transpose(rows(heat)).tolist()
    potentials = read(http, path(corner, "/heatmap"), field="potential")
    assert potentials["cells"][1] == corner.table().potential((0, 1))


def test_numbered_states_are_folded_into_rows(walk):
    heat = walk(spaces.Discrete(9, start=-2), [-2, 2, 6])
    assert rows(heat()) == [[0.5, _, _], [_, 1, _], [_, _, 0]]
    assert rows(heat(columns=5)) == [[0.5, _, _, _, 1], [_, _, _, 0, _]]


def test_the_dimensions_that_vary_are_chosen_and_a_cell_shows_its_best(walk):
    states = [(1, 0, 0, 0), (1, 0, 0, 1), (1, 1, 1, 0), (1, 1, 1, 1)]
    heat = walk(spaces.MultiDiscrete([2] * 4), states)()
    assert (heat["y"]["label"], heat["x"]["label"]) == ("obs_1", "obs_2")
    assert rows(heat) == [[0.5, _], [_, 1]]


def test_tiny_values_get_a_logarithmic_scale(walk):
    heat = walk(spaces.Discrete(64), range(42))
    assert (heat()["scale"], heat()["low"]) == ("log", pytest.approx(0.5**40))
    assert (heat(scale="linear")["scale"], heat(scale="linear")["high"]) == ("linear", 1)


def test_a_goal_s_own_zero_does_not_use_up_the_colours(walk):
    heat = walk(spaces.Discrete(64), range(64), gamma=0.999)()
    assert (heat["cells"][63], heat["low"]) == (0, pytest.approx(0.999**62))


def test_a_goal_is_where_a_gain_arrives_and_a_pit_is_none(http, client, name):
    run = client.create_run(name, spaces.Discrete(4), spaces.Discrete(3), gamma=0.5)
    with run.writer() as writer:
        writer.add_episode([0, 1, 2], [0, 1], [0, 1])
        writer.add_episode([0, 1, 0, 1, 3], [0, 0, 0, 2], [0, 0, 0, 0])
    run.diffuse()
    heat = read(http, path(run, "/heatmap"))
    assert (heat["sinks"], heat["goals"], heat["ends"], heat["low"]) == ([1], [2], [2], 0)
    run.diffuse(sinks=[0])
    assert read(http, path(run, "/heatmap"))["goals"] == [0]


@pytest.mark.parametrize(
    ("space", "state", "labels", "pair"),
    [
        (
            spaces.Dict(keys=spaces.MultiBinary(2), x=spaces.Discrete(9), y=spaces.Discrete(9)),
            lambda n: {"keys": [n > 2, n > 5], "x": n, "y": 8 - n},
            "keys_0 keys_1 x y",
            {"x", "y"},
        ),
        (
            spaces.Dict(goal=spaces.Box(0, 1, (2,)), robot=spaces.Dict(at=spaces.Box(0, 1, (3,)))),
            lambda n: {"goal": [1, 1], "robot": {"at": [n / 9] * 3}},
            "goal_0 goal_1 robot_at_0 robot_at_1 robot_at_2",
            {"robot_at_0", "robot_at_1"},
        ),
        (
            spaces.Tuple([spaces.Discrete(2), spaces.Discrete(9), spaces.Discrete(9)]),
            lambda n: (n % 2, n, n // 2),
            "obs_0 obs_1 obs_2",
            {"obs_1", "obs_2"},
        ),
    ],
    ids=["lone numbers", "nested", "tuple"],
)
def test_dimensions_are_named_and_a_telling_pair_comes_first(walk, space, state, labels, pair):
    heat = walk(space, [state(n) for n in range(9)])()
    assert heat["labels"] == labels.split()
    assert {heat["x"]["label"], heat["y"]["label"]} == pair


def test_hidden_dimensions_do_not_colour_what_was_never_visited(walk):
    angles, noise = np.linspace(0, 5, 900), np.random.default_rng(0).normal(0, 0.02, (900, 4))
    states = np.column_stack([np.cos(angles), np.sin(angles), noise.cumsum(axis=0).clip(-1, 1)])
    heat = walk(spaces.Box(-1, 1, (6,), np.float64), states)()
    rows, columns = np.divmod(np.flatnonzero(np.isfinite(np.array(heat["cells"], float))), 96)
    assert len(rows) > 200
    np.testing.assert_allclose(np.hypot(rows - 47.5, columns - 47.5) / 48, 1, atol=0.12)


def test_a_long_name_fits_its_picture(http, make_corner, name):
    picture = http.get(path(make_corner(name.ljust(128, "W")), "/values.png")).content
    ink = imread(io.BytesIO(picture))[..., 0] < 0.5
    assert ink[:80].any()
    assert not ink[:, [0, 1, 2, -3, -2, -1]].any()
    assert not ink[:3].any()


def test_neighbouring_huge_integers_get_cells_of_their_own(walk):
    base = 2**62 + 1
    states = np.array([[-base, base], [-base, base + 1], [-base + 1, base + 1]])
    heat = walk(spaces.Box(-(2**63), 2**63 - 1, (2,), np.int64), states)()
    assert rows(heat) == [[0.5, 1], [_, 0]]
    assert (heat["x"]["low"], heat["y"]["low"]) == (str(base), str(-base))


@pytest.mark.parametrize("nodes", ["landmarks", "radius"])
def test_a_plane_shows_what_the_table_gives(walk, client, name, nodes):
    angles = np.linspace(0, 5, 300)
    ring = 0.7 * np.column_stack([np.cos(angles), np.sin(angles)])
    heat = walk(spaces.Box(-1, 1, (2,), np.float64), ring, gamma=0.99, nodes=nodes)()
    x, y = (a["low"] + a["step"] * (np.arange(a["cells"]) + 0.5) for a in (heat["x"], heat["y"]))
    centres = np.array([(across, up) for up in y for across in x])
    table, cells = client.get_run(name).table(), np.array(heat["cells"], float)
    known = table.known(centres)
    assert known.any()
    assert not heat["grid"]
    np.testing.assert_allclose(cells[known], table.values(centres[known]), atol=1e-9)
    assert np.isnan(cells[np.linalg.norm(centres, axis=1) < 0.3]).all()


def box(dtype, width=2, bound=np.inf):
    return spaces.Box(-bound, bound, (width,), dtype)


@pytest.mark.parametrize(
    ("space", "states", "nodes"),
    [
        (spaces.Discrete(1), [0, 0], None),
        (spaces.Discrete(2**62), [0, 2**61, 2**62 - 1], None),
        (spaces.Box(0, 2**64 - 1, (2,), np.uint64), np.uint64([[0, 1], [2**64 - 1, 2]]), None),
        (spaces.Box(0, 1, (2,), np.bool_), [[False, True], [True, True]], None),
        (spaces.MultiDiscrete([2000, 3]), [[0, 0], [1999, 2]], None),
        (spaces.MultiDiscrete([9, 9]), [[0, 0], [4, 4], [8, 8]], "landmarks"),
        (box(np.float32, 1), [[0.5], [1.5], [2.5]], None),
        (box(np.float32, 1, 3), [[0], [1], [2]], "exact"),
        (box(np.float16), [[0.5, 3], [1.5, 3], [2.5, 3]], None),
        (box(np.float64), [[-1e308, 1e-320], [1e308, 2e-320]], "exact"),
        (box(np.float64), [[1e300, 1e9], [1e300, 1e9 + 1e-6]], "exact"),
        (spaces.Tuple([spaces.Discrete(3), box(np.float32, 1)]), [(0, [0.5]), (2, [1.5])], None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_every_kind_of_space_can_be_drawn(walk, space, states, nodes):
    heat = walk(space, states, nodes=nodes)()
    assert len(heat["cells"]) == heat["x"]["cells"] * heat["y"]["cells"] <= 512 * 512
    assert heat["low"] <= heat["high"]
    assert heat["sources"]
    assert None not in [heat["cells"][cell] for cell in heat["sources"] + heat["sinks"]]
