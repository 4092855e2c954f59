import gymnasium as gym
import networkx as nx
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import davf
from davf_agents.envs import make
from davf_agents.envs.grid import FourRooms, Maze


def floor(grid):
    graph = nx.grid_2d_graph(*grid.walls.shape)
    graph.remove_nodes_from(map(tuple, np.argwhere(grid.walls)))
    return graph


@pytest.mark.parametrize("slip", [0, 0.2])
@pytest.mark.parametrize("name", ["FourRooms13", "FourRooms22", "FourRooms29", "Maze25", "Maze41"])
def test_registered_grids_pass_gymnasiums_checks(name, slip):
    check_env(gym.make(f"davf/{name}-v0", slip=slip).unwrapped, skip_close_check=True)


def test_four_rooms_13_has_the_classic_104_cells():
    assert len(FourRooms(13).cells) == 104


@pytest.mark.parametrize("size", [5, 6, 7, 12, 25, 40])
@pytest.mark.parametrize("kind", [FourRooms, Maze])
def test_any_size_is_connected_from_corner_to_corner(kind, size):
    grid = kind(size)
    assert grid.walls.shape == (size, size)
    assert nx.is_connected(floor(grid))
    assert grid.cells[[0, grid.goal]].tolist() == [[1, 1], [size - 2, size - 2]]
    assert grid.optimum == nx.shortest_path_length(floor(grid), (1, 1), (size - 2, size - 2))


def test_a_maze_depends_on_its_layout_and_has_loops():
    assert (Maze(25, 3).walls == Maze(25, 3).walls).all()
    assert (Maze(25, 3).walls != Maze(25, 4).walls).any()
    assert len(nx.cycle_basis(floor(Maze(25, 3)))) == 6  # 5% of its 121 inner walls.


def test_only_the_goal_pays_and_ends():
    grid = Maze(9)
    route = nx.shortest_path(floor(grid), (1, 1), (7, 7))
    actions = {(-1, 0): 0, (0, 1): 1, (1, 0): 2, (0, -1): 3}
    grid.reset()
    assert grid.step(0)[0].tolist() == [1, 1]  # Into a wall.
    for step, cell in zip(np.diff(route, axis=0), route[1:], strict=True):
        observation, reward, terminated, truncated, _ = grid.step(actions[tuple(step)])
        arrived = cell == (7, 7)
        assert (tuple(observation), reward, terminated, truncated) == (
            cell,
            arrived,
            arrived,
            False,
        )


def test_a_slip_goes_each_other_way_equally_often():
    grid = FourRooms(13, slip=0.3)
    grid.reset(seed=0)
    arrivals = []
    for _ in range(6000):
        grid.reset()
        arrivals.append(tuple(grid.step(1)[0]))
    shares = [arrivals.count(cell) / 6000 for cell in [(1, 2), (2, 1), (1, 1)]]
    assert shares == pytest.approx([0.7, 0.1, 0.2], abs=0.02)


def test_the_optimum_with_slip_is_that_of_the_best_of_all_policies():
    grid = Maze(5, slip=0.2)
    inner = len(grid.cells) - 1
    chances = np.zeros((inner, 4, inner + 1))
    for state, action, way in np.ndindex(inner, 4, 4):
        chances[state, action, grid.moves[state, way]] += 0.8 if way == action else 0.2 / 3
    policies = np.array(list(np.ndindex(*[4] * inner)))
    systems = np.eye(inner) - chances[np.arange(inner), policies, :inner]
    assert grid.optimum == pytest.approx(np.linalg.solve(systems, np.ones(inner))[:, 0].min())


@pytest.mark.parametrize(
    ("env_id", "arguments", "message"),
    [
        ("davf/Maze-v0", {"size": 4}, "size must be .* got 4"),
        ("davf/Maze-v0", {"size": 10**6}, "size must be"),
        ("davf/Maze-v0", {"layout": -1}, "layout must be"),
        ("davf/FourRooms-v0", {"slip": "much"}, "slip must be .* got 'much'"),
        ("davf/FourRooms-v0", {"colour": 1}, "colour"),
        ("davf/Mace-v0", {}, "Maze"),
    ],
)
def test_a_bad_request_names_the_cause(env_id, arguments, message):
    with pytest.raises(davf.InvalidInput, match=message):
        make(env_id, **arguments)


def test_door_key_keeps_its_layout_and_shows_all_of_it():
    env = make("davf/DoorKey8x8-v0")
    first, second = env.reset(seed=1)[0], env.reset(seed=2)[0]
    assert first.shape == (8, 8, 3)
    assert (first == second).all()
