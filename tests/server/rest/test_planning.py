import numpy as np
import pytest
from gymnasium import spaces

from tests.server.rest.calls import path, read, refusal

PATH = [[0, 1], [0, 2], [0, 3], [1, 3], [2, 3]]


def record(client, name, space, *episodes):
    run = client.create_run(name, space, spaces.Discrete(len(episodes)))
    with run.writer() as writer:
        for action, states in enumerate(episodes):
            steps = len(states) - 1
            writer.add_episode(states, [action] * steps, [0] * steps, terminated=False)
    run.diffuse(signal="novelty")
    return run


def test_a_route_between_observations_or_cells(http, corner):
    route = {"steps": pytest.approx(4, abs=0.1), "waypoints": PATH, "message": ""}
    assert read(http, path(corner, "/route"), start="0,1", goal="2,3") == route
    on_map = path(corner, "/heatmap/route")
    assert read(http, on_map, start=1, goal=11) == route | {"cells": [1, 2, 3, 7, 11]}
    assert read(http, on_map, start=3, goal=11, x=0, y=1)["cells"] == [3, 6, 9, 10, 11]
    assert corner.status().table_version == 1


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("/route?start=0,3&goal=0,0", "no recorded steps lead"),
        ("/route?start=0,0&goal=2,0", "no recorded steps lead"),
        ("/heatmap/route?start=3&goal=0", "no recorded steps lead"),
        ("/heatmap/route?start=0&goal=8", "the goal is unvisited in table 1"),
    ],
)
def test_it_says_so_when_no_route_is_known(http, corner, url, words):
    route = http.get(path(corner, url)).json()
    assert (route["steps"], route["waypoints"]) == (None, [])
    assert words in route["message"]


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("/route?start=0,0", "goal: field required"),
        ("/route?start=0&goal=0,1", "start: an observation is 2 numbers"),
        ("/route?start=0,0&goal=0,9", "goal: "),
        ("/heatmap/route?start=0&goal=12", "from 0 to 11; got 12"),
    ],
)
def test_bad_ends_are_named(http, corner, url, words):
    status, _, message = refusal(http.get(path(corner, url)))
    assert status == 400
    assert words in message


def test_a_run_without_steps_is_not_ready(http, client, name):
    run = client.create_run(name, spaces.Discrete(2), spaces.Discrete(2))
    assert refusal(http.get(path(run, "/route?start=0&goal=1")))[0] == 409


def test_of_the_states_in_a_cell_the_nearest_are_joined(http, client, name):
    far = [(0, 0, 0), (1, 0, 0), (2, 0, 0), (2, 1, 0)]
    run = record(client, name, spaces.MultiDiscrete([3, 3, 2]), far, [(0, 0, 1), (2, 1, 1)])
    route = read(http, path(run, "/heatmap/route"), start=0, goal=7)
    assert route["waypoints"] == [[0, 0, 1], [2, 1, 1]]


@pytest.mark.parametrize("goal_task", [False, True])
def test_a_route_on_a_plane_keeps_to_the_data(http, client, name, goal_task):
    angles, space = np.linspace(0, 5, 200), spaces.Box(-1, 1, (2,), np.float64)
    states = 0.7 * np.column_stack([np.cos(angles), np.sin(angles)])
    ends = ((states[[10, -10]] + 1) * 48).astype(int) @ [1, 96]
    if goal_task:
        space = spaces.Dict(dict.fromkeys(["achieved_goal", "desired_goal", "observation"], space))
        states = [{"achieved_goal": s, "desired_goal": [0, 0], "observation": s} for s in states]
    run = record(client, name, space, states)
    route = read(http, path(run, "/heatmap/route"), start=ends[0], goal=ends[1])
    rows, columns = np.divmod(route["cells"], 96)
    assert len(rows) > 20
    np.testing.assert_allclose(np.hypot(rows - 47.5, columns - 47.5) / 48, 0.7, atol=0.05)
    assert route["steps"] == pytest.approx(
        run.planner().distance(states[10], states[-10]), rel=0.05
    )


def test_a_route_follows_the_name_to_a_new_run(http, client, make_corner, name):
    run = make_corner(name)
    assert read(http, path(run, "/route"), start="0,0", goal="0,2")["steps"] == 2
    for walk in ([0, 1, 2, 3], [0, 3]):  # Another space, and then the same one.
        run.delete()
        run = client.create_run(name, spaces.Discrete(4), spaces.Discrete(1))
        with run.writer() as writer:
            writer.add_episode(walk, [0] * len(walk[1:]), [0] * len(walk[1:]), False)
        route = read(http, path(run, "/route"), start=0, goal=3)
        assert route["waypoints"] == [[state] for state in walk]
    run.delete()
    assert http.get(path(run, "/route?start=0&goal=3")).status_code == 404
