import pickle
from itertools import pairwise

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import davf
from davf.arrays import pack
from davf.v1 import service_pb2 as pb
from tests.server.planning.worlds import STEP


def logged(client, name, edges, states=64, actions=4):
    """Return a run of `(state, action, next state, terminated)`, with no reward."""
    run = client.create_run(name, spaces.Discrete(states), spaces.Discrete(actions))
    with run.writer() as writer:
        for state, action, after, terminated in edges:
            writer.add_episode([state, after], [action], [0.0], terminated)
    return run


def chain(*states, action=0):
    return [(a, action, b, False) for a, b in pairwise(states)]


@pytest.mark.parametrize("seed", range(6))
def test_distances_and_actions_are_those_of_value_iteration(client, name, seed):
    random, count = np.random.default_rng(seed), 40
    tails, actions = np.divmod(np.arange(count * 3).repeat(4), 3)
    heads = (tails + random.integers(-3, 4, len(tails))) % count
    edges = zip(tails.tolist(), actions.tolist(), heads.tolist(), [False] * 480, strict=True)
    planner = logged(client, name, edges).planner()
    chances = np.zeros((count, 3, count))
    np.add.at(chances, (tails, actions, heads), 0.25)
    for goal in (0, 17):
        steps = np.zeros(count)
        for _ in range(2000):
            steps = (1 + chances @ steps).min(axis=1) * (np.arange(count) != goal)
        np.testing.assert_allclose(planner.distance(np.arange(count), goal), steps, rtol=1e-2)
        for state in set(range(count)) - {goal}:
            chosen = 1 + chances[state, planner.act(state, goal)] @ steps
            assert chosen == pytest.approx(steps[state], rel=1e-2)


@pytest.mark.parametrize("trap", [[(0, 1, 63, True)], [(0, 1, 63, False), (63, 0, 63, False)]])
def test_a_long_walk_beats_a_short_cut_that_may_trap(client, name, trap):
    planner = logged(client, name, chain(*range(51)) + [(0, 1, 50, False)] * 99 + trap).planner()
    assert (planner.act(0, 50), planner.distance(0, 50)) == (0, 50)
    assert planner.route(0, 50).tolist() == list(range(51))
    assert (planner.act(0, 63), planner.route(0, 63).tolist()) == (1, [0, 63])


def test_a_gamble_is_taken_if_it_is_harmless_or_the_only_way(client, name):
    gambles = [(0, 1, 50, False), (0, 1, 1, False), (50, 1, 60, False), (50, 1, 61, True)]
    planner = logged(client, name, chain(*range(51)) + gambles).planner()
    assert (planner.act(0, 50), planner.distance(0, 50)) == (1, pytest.approx(25.5))
    assert (planner.act(50, 60), planner.distance(50, 60)) == (1, pytest.approx(1))


def test_the_frozen_lake_is_crossed_as_often_as_it_can_be(client, name):
    lake = gym.make("FrozenLake-v1").unwrapped.P
    edges = [
        (state, action, after, ends)
        for state in set(range(16)) - {5, 7, 11, 12, 15}
        for action in range(4)
        for _, after, _, ends in lake[state][action]
    ]
    planner, chance = logged(client, name, edges).planner(), np.arange(16) == 15
    policy = {state: planner.act(state, 15) for state, *_ in edges}
    chance = chance.astype(float)
    for _ in range(1000):
        for state, action in policy.items():
            chance[state] = sum(p * chance[after] for p, after, _, _ in lake[state][action])
    assert chance[0] == pytest.approx(14 / 17)


def test_it_says_when_no_route_is_known(client, name):
    run = logged(client, name, chain(0, 1, 2))
    planner = run.planner()
    assert planner.distance([0, 2, 9, 0, 2], [2, 0, 2, 9, 2]).tolist() == [2, *[np.inf] * 3, 0]
    assert planner.distance(0, [1, 2]).tolist() == [1, 2]
    for ends, cause in [((2, 0), "no recorded"), ((0, 9), "the goal"), ((9, 0), "the observation")]:
        for ask in (planner.act, planner.route):
            with pytest.raises(davf.NoRoute, match=cause):
                ask(*ends)
    with pytest.raises(davf.InvalidInput, match="2 observations and 3 goals"):
        planner.distance([0, 1], [0, 1, 2])
    with pytest.raises(davf.InvalidInput, match="give a goal"):
        planner.act(0)
    with pytest.raises(davf.InvalidInput, match="outside the space"):
        planner.act(0, 64)
    assert not run.diffusions()
    with pytest.raises(davf.NotReady, match="no transitions"):
        client.create_run(f"{name}-empty", run.observation_space, run.action_space).planner()


def test_a_planner_keeps_its_chart_and_outlives_a_restart(start_server):
    server = start_server()
    with davf.connect(server.address) as client:
        run = logged(client, "chain", chain(0, 1, 2, 3))
        planner = run.planner()
        assert run.planner().chart.id == planner.chart.id
        with run.writer() as writer:
            writer.add_episode([0, 3], [1], [0.0], False)
        assert (planner.distance(0, 3), run.planner().distance(0, 3)) == (3, 1)
        assert pickle.loads(pickle.dumps(planner)).act(0, 2) == 0
        server.kill()
        server.start()
        assert (planner.distance(0, 1), planner.distance(0, 3)) == (1, 1)


def test_a_goal_environment_with_whole_numbers_and_actions_that_are_floats(client, name):
    cell = spaces.Box(1, 9, (1,), np.int64)
    keys = "observation", "achieved_goal", "desired_goal"
    run = client.create_run(name, spaces.Dict(dict.fromkeys(keys, cell)), spaces.Box(-1, 1, (1,)))

    def seen(place, goal):
        return dict(zip(keys, np.array([[place], [place], [goal]]), strict=True))

    with run.writer() as writer:  # Each episode ends at its own goal, and none goes all the way.
        for start, goal in [(1, 4), (4, 7), (7, 5)]:
            way = np.sign(goal - start)
            places = [seen(place, goal) for place in range(start, goal + way, way)]
            rewards = np.arange(1, len(places)) == len(places) - 1
            writer.add_episode(places, np.full((len(rewards), 1), way / 2), 1.0 * rewards, True)
    planner = run.planner()
    assert (planner.distance(seen(1, 7)), planner.distance(seen(7, 9), [6])) == (6, 1)
    assert planner.distance(seen(1, 2), seen(5, 9)) == 4
    assert (planner.act(seen(5, 7)), planner.act(seen(7, 6))) == ([0.5], [-0.5])
    route = planner.route(seen(3, 6))
    assert route["achieved_goal"].ravel().tolist() == [3, 4, 5, 6]
    assert route["desired_goal"].ravel().tolist() == [6] * 4


def test_among_floats_it_walks_round_a_teleporter_with_actions_that_it_had_to_learn(client, name):
    """The teleporter leads to the goal or to a closed cell. The actions' order is arbitrary."""
    random, pushes = np.random.default_rng(0), np.array([[0, -1], [1, 0], [-1, 0], [0, 1]])
    goal, cell = np.array([9.0, 2.0]), np.array([20.0, 2.0])

    def step(place, action):
        to = place + STEP * (pushes[action] + random.normal(0, 0.2, 2))
        if place[0] > 15:
            return to.clip(cell - 0.5, cell + 0.5)
        if np.linalg.norm(to - [3, 2]) < 0.7:
            return goal if random.random() < 2 / 3 else cell
        return to.clip(0, [10, 4])

    run = client.create_run(name, spaces.Box(0, 21, (2,), np.float64), spaces.Discrete(4))
    with run.writer() as writer:
        for _ in range(400):
            places, actions = [random.uniform(0, [10, 4])], random.integers(4, size=20).repeat(3)
            for action in actions:
                places.append(step(places[-1], action))
            writer.add_episode(places, actions, np.zeros(60), False)
    planner = run.planner()
    for _ in range(20):
        path = [np.array([1.0, 2.0])]
        while np.linalg.norm(path[-1] - goal) > 0.3:
            path.append(step(path[-1], planner.act(path[-1], goal)))
            assert len(path) < 90
        assert len(path) > 25
    assert planner.distance(cell, goal) == np.inf

    def gamble():
        place = np.array([1.0, 2.0])
        for _ in range(30):
            place = step(place, planner.act(place, cell))
            if place[0] > 8:
                return True
        return False

    assert all(gamble() for _ in range(20)), "it is the only way into the cell"


def test_other_languages_get_the_same_answers(client, name):
    run = logged(client, name, chain(0, 1, 2) + chain(2, 3, action=3))

    def plan(observations, goals, **fields):
        ends = {"observations": observations, "goals": goals}
        arrays = {end: pack(np.array(rows), as_numbers=True) for end, rows in ends.items()}
        return client.connection.call("Plan", pb.PlanRequest(run=run.ref, **arrays, **fields))

    answer = plan([2, 0, 3], [3, 2, 0], with_routes=True)
    assert (answer.distances, answer.actions[:2]) == ([1, 2, np.inf], [3, 0])
    assert [list(route.ints) for route in answer.routes] == [[2, 3], [0, 1, 2], []]
    with run.writer() as writer:
        writer.add_episode([0, 3], [1], [0.0], False)
    assert plan([0, 1], [3], chart=answer.chart).distances == [3, 2]
    assert plan([0, 1], [3], chart="gone").distances == [1, 2]
    request = pb.GetWaysRequest(run=run.ref, chart=answer.chart, goals=[4])
    with pytest.raises(davf.InvalidInput, match="4 nodes"):
        list(client.connection.stream("GetWays", request))
    run = logged(client, name + "-empty", [])  # To chart it would raise NotReady.
    with pytest.raises(davf.LimitExceeded, match="4096"):
        plan([0] * 4097, [3])


@pytest.mark.parametrize("length", [200, 5000])
def test_along_one_smooth_episode_the_distance_is_the_steps_that_it_took(client, name, length):
    angles = np.linspace(0, 3, length + 1)
    arc = np.column_stack([np.cos(angles), np.sin(angles)])
    run = client.create_run(name, spaces.Box(-1, 1, (2,)), spaces.Discrete(2))
    with run.writer() as writer:
        writer.add_episode(arc, np.arange(length) % 2, np.zeros(length), False)
    planner = run.planner()
    assert planner.distance(arc[0], arc[-1]) == pytest.approx(length, rel=0.15)
    assert planner.distance(arc[-1], arc[0]) == np.inf


def beside_a_room(client, name, push, move):
    """Return the planner of walks along y = 0. A room elsewhere shows what each action does."""
    random = np.random.default_rng(0)
    run = client.create_run(name, spaces.Box(-99, 99, (2,)), spaces.Box(-1, 1, (2,)))
    with run.writer() as writer:
        for free, drawn in random.uniform(-1, 1, (60, 2, 50, 2)):
            for row, taken, moved in [(-20, free, free), (0, push(drawn), move(push(drawn)))]:
                places = np.cumsum([[0, row], *moved * STEP], axis=0)
                writer.add_episode(places, taken, np.zeros(50), False)
    return run.planner()


def test_a_corridor_that_was_only_walked_one_way_is_walked_back(client, name):
    planner = beside_a_room(client, name, lambda drawn: drawn / [4, 2] + [0.75, 0], np.copy)
    path = [np.array([8.0, 0.0])]
    while np.linalg.norm(path[-1] - [1, 0]) > 0.5:
        path.append(path[-1] + STEP * planner.act(path[-1], [1, 0]))
        assert len(path) < 120


def test_a_conveyor_has_no_way_back(client, name):
    planner = beside_a_room(client, name, np.copy, lambda taken: taken * [1, 0] + [2, 0])
    assert planner.distance([20, 0], [2, 0]) == np.inf > planner.distance([2, 0], [20, 0])
