import numpy as np
import pytest

import davf
from davf_agents.experiment.plan import Trial
from davf_agents.mazes.dimensions import DIMENSIONS
from davf_agents.runs import Runs
from tests.server.planning.worlds import WALLS, move, wander


@pytest.mark.parametrize(
    ("shape", "thickness"), [("upright", 0.2), ("upright", 0.0), ("slanted", 0.05), ("box", 0.05)]
)
def test_nothing_passes_through_a_wall_thinner_than_a_step(client, name, shape, thickness):
    run, places = wander(client, name, WALLS[shape], thickness)
    heights = WALLS[shape](places)
    goal = places[np.abs(heights - 0.3).argmin()]
    behind, before = places[heights < 0], places[(heights > 0) & (heights < 0.2)]
    table, planner = run.diffuse(sinks=[goal]), run.planner()
    assert not table.values(behind).any()
    assert not any(map(table.follow(), behind[heights[heights < 0] > -0.2]))
    assert table.values(before).min() > 0
    assert np.isinf(planner.distance(behind, goal)).all()
    assert np.isfinite(planner.distance(before, goal)).all()
    with pytest.raises(davf.NoRoute, match="no recorded steps lead"):
        planner.act(behind[0], goal)


def test_open_ground_has_no_walls(client, name):
    run, places = wander(client, name, lambda places: places[..., 0] + 9, 0)
    assert not run.diffuse(sinks=places[:1]).nearest.walls


def test_values_and_routes_go_round_by_the_door(client, name, tmp_path):
    run, _ = wander(client, name, WALLS["upright"], 0.1, door=8)
    start, goal = np.float32([[4.85, 1], [5.3, 1]])
    run.diffuse(sinks=[goal]).save(tmp_path / "table")
    behind, at_the_door = davf.Table.load(tmp_path / "table").values([start, [4.85, 9]])
    assert behind < at_the_door

    planner = run.planner()
    route = planner.route(start, goal)
    np.testing.assert_array_equal(route[[0, -1]], [start, goal])
    assert route[:, 1].max() > 7.5
    place, steps = start, 0
    while np.linalg.norm(place - goal) > 0.2:
        action = planner.act(place, goal)
        assert run.action_space.contains(action)
        place, steps = move(place, action, WALLS["upright"], 0.1, 8), steps + 1
        assert steps < 120
    assert planner.distance(start, goal) == pytest.approx(steps, rel=0.3)
    assert planner.distance(goal, goal) == 0


def test_it_keeps_clear_of_a_wall_that_would_stop_it_for_ever(client, name):
    trial = Trial("3 dimensions", "planner", 102)
    assert DIMENSIONS.play(trial, Runs(client, name)).score >= 96
