import networkx as nx
import numpy as np
import pytest
from gymnasium import spaces

import davf
from davf.arrays import unpack
from davf.v1 import service_pb2 as pb


@pytest.fixture
def played(client, name):
    """Return a run that holds some episodes, each `(states, actions, last reward or None)`."""

    def play(episodes, observations=None, actions=None, cost=0.0, **settings):
        both = observations or spaces.Discrete(1000), actions or spaces.Discrete(4)
        run = client.create_run(name, *both, **settings)
        write(run, episodes, cost)
        return run

    return play


def write(run, episodes, cost=0.0):
    with run.writer() as writer:
        for states, actions, prize in episodes:
            rewards = np.full(len(actions), -cost, float)
            rewards[-1] = -cost if prize is None else prize
            writer.add_episode(states, actions, rewards, terminated=prize is not None)


def corridor(*states, prize=1.0):
    """Action 0 goes down, 1 goes up and 2 stays."""
    return states, [{-1: 0, 1: 1, 0: 2}[move] for move in np.diff(states)], prize


def first_route(routes):
    return routes.observations[routes.routes == 0], routes.actions[routes.routes == 0]


def test_a_route_is_an_episode_without_its_detours(played):
    routes = played([corridor(0, 1, 1, 0, 1, 2, 1, 2, 3, 4)]).routes()
    assert (routes.observations.tolist(), routes.actions.tolist()) == ([0, 1, 2, 3], [1] * 4)
    assert (routes.reached.all(), routes.weights.tolist()) == (True, [0.25] * 4)


def test_a_run_with_no_steps_has_no_routes(played):
    routes = played([]).routes()
    assert (len(routes), routes.lead, routes.observations.shape) == (0, 0, (0,))
    with pytest.raises(davf.NotReady, match="no routes"):
        routes.sample(1, np.random.default_rng(0))


@pytest.mark.parametrize("seed", range(8))
def test_where_all_is_seen_a_route_is_a_shortest_path_that_can_be_replayed(played, seed):
    rng = np.random.default_rng(seed)
    moves = np.clip(np.arange(40)[:, None] + rng.integers(1, 4, (40, 4)) * [-1, -1, 1, 1], 0, 39)
    states, actions = [0], []
    while states[-1] != 39:
        actions.append(rng.integers(4))
        states.append(moves[states[-1], actions[-1]])
    seen, taken = first_route(played([(states, actions, 1)]).routes())
    assert [0, *moves[seen, taken]] == [*seen, 39]
    assert len(seen) == nx.shortest_path_length(nx.DiGraph(nx.utils.pairwise(states)), 0, 39)


def test_places_that_look_alike_are_no_short_cut(played):
    """View 1 is seen on each side of a door, 5. Action 3 leads on from both, to different ends."""
    views, actions = [0, 1, 2, 1, 2, 5, 6, 1, 7, 9], [0, 3, 1, 3, 2, 2, 0, 3, 0]
    seen, taken = first_route(played([(views, actions, 1)]).routes())
    assert (seen.tolist(), taken.tolist()) == ([0, 1, 2, 5, 6, 1, 7], [0, 3, 2, 2, 0, 3, 0])


@pytest.mark.parametrize("failure", ["death", "trap", "back to the start"])
def test_a_gamble_that_paid_is_not_taught(played, failure):
    """From state 1, action 3 jumps next to the goal one time in ten. Walking always arrives."""
    walk, lucky = corridor(*range(9)), ([0, 1, 7, 8], [1, 3, 1], 1)
    unlucky = {
        "death": ([0, 1, 50], [1, 3], 0),
        "trap": ([0, 1, 50, 50], [1, 3, 1], None),
        "back to the start": ([0, 1, 0, 0], [1, 3, 2], None),
    }[failure]
    routes = played([walk, lucky, *[unlucky] * 9] * 3).routes()
    at_the_choice = (routes.observations == 1) & routes.reached
    assert set(routes.actions[at_the_choice]) == {1}


def test_with_no_goal_the_ways_that_open_up_the_most_weigh_the_most(played):
    routes = played([corridor(5, 4, 5, 6, 6, 7, 8, prize=None)]).routes()
    steps = zip(routes.observations.tolist(), routes.actions.tolist(), strict=True)
    weights = dict(zip(steps, routes.weights * 7, strict=True))
    assert weights == pytest.approx({(5, 0): 1, (5, 1): 3, (6, 1): 2, (7, 1): 1})
    assert (routes.reached.any(), routes.lead) == (False, pytest.approx(1))


def test_exploring_teaches_no_death(played):
    routes = played([corridor(0, 1, 2, 3, prize=-1)]).routes()
    assert routes.observations.tolist() == [0, 1]


def test_an_open_episode_counts(played):
    run = played([])
    writer = run.writer()
    writer.reset(3)
    writer.step(1, 0, 4, False, False)
    writer.flush()
    assert run.routes().observations.tolist() == [3]


@pytest.mark.parametrize(("cost", "prize"), [(0, 1e-4), (0, 1e4), (1, -1), (0.04, 10)])
def test_the_lead_fades_as_the_learner_catches_up(played, cost, prize):
    dawdling = corridor(*[0] * 80, 1, 2, 3, prize=prize)
    run = played([corridor(*[0] * 90, prize=None), dawdling] * 4, cost=cost)
    leads = [run.routes().lead]
    for count in (16, 128):
        write(run, [corridor(0, 1, 2, 3, prize=prize)] * count, cost)
        leads.append(run.routes().lead)
    assert leads[0] > 0.9 > leads[1] > 0.1
    assert leads[2] == pytest.approx(0, abs=1e-9)


def test_a_large_prize_outweighs_many_small_ones(played):
    small, large = corridor(5, 4, 3, prize=0.1), corridor(5, 6, 7, 8, 9)
    routes = played([*[small] * 20, large, *[small] * 20]).routes()
    assert (routes.observations.tolist(), routes.lead) == ([5, 6, 7, 8], 1)


def test_goals_that_recur_each_end_a_route(played):
    run = played([])
    states, actions, _ = corridor(0, 1, 0, 1, 2, 3, 2, 3, 4, 5, 5)
    with run.writer() as writer:
        writer.add_episode(states, actions, [0, 0, 0, 1, 0, 0, 0, 0, 1, 0], terminated=False)
    routes = run.routes()
    assert routes.observations.tolist() == [2, 3, 4, 0, 1]
    assert routes.routes.tolist() == [0, 0, 0, 1, 1]


def test_dense_rewards_give_no_lead(played):
    assert played([corridor(*range(30), prize=1)] * 5, cost=-1).routes().lead == 0


def test_floats_in_a_dict_and_continuous_actions(played):
    """A point goes out and back along y, then along x to the goal, and never quite retraces."""
    rng = np.random.default_rng(0)
    moves = np.repeat([[0, 1], [0, -1], [1, 0]], 10, axis=0) + rng.normal(0, 0.02, (30, 2))
    places = np.cumsum([[0, 0], *moves], axis=0)
    space = spaces.Dict(at=spaces.Box(-20, 20, (2,)), gear=spaces.Discrete(2))
    seen = {"at": places, "gear": np.ones(31, int)}
    routes = played([(seen, moves, 1)], space, spaces.Box(-2, 2, (2,))).routes()
    np.testing.assert_allclose(routes.observations["at"], places[20:30], atol=1e-5)
    np.testing.assert_allclose(routes.actions, moves[20:], atol=1e-6)
    assert routes.observations["gear"].tolist() == [1] * 10


def test_a_sample_follows_the_weights_and_the_doubts(played):
    routes = played([corridor(5, 6, 7, 8, prize=None)]).routes()
    seen, taken = routes.sample(20_000, np.random.default_rng(0))
    assert np.bincount(seen)[5:] / 20_000 == pytest.approx([3 / 6, 2 / 6, 1 / 6], abs=0.02)
    assert np.bincount(taken) / 20_000 == pytest.approx([0.075, 0.775, 0.075, 0.075], abs=0.02)


def test_a_goal_outlasts_the_steps_after_it_and_a_restart_but_not_a_reset(start_server):
    server = start_server()
    with davf.connect(server.address, timeout=120) as client:
        run = client.create_run("long", spaces.Discrete(9), spaces.Box(-1, 1, (30,)))
        idle = np.zeros(20_001, int), np.zeros((20_000, 30)), None
        write(run, [([0, 1, 0, 2, 3], np.eye(30)[:4], 1), *[idle] * 8])
        server.kill()
        server.start()
        seen, taken = first_route(client.get_run("long").routes())
        assert (seen.tolist(), taken.argmax(axis=1).tolist()) == ([0, 2], [2, 3])
        run.reset_graph()
        assert not run.routes()


def test_other_languages_get_plain_numbers(client, played):
    run = played([corridor(0, 1, 0, 1, 2)])
    request = pb.GetRoutesRequest(run=run.ref, as_numbers=True)
    [answer] = client.connection.stream("GetRoutes", request, 60)
    assert (answer.part.observations.ints, answer.part.actions.ints) == ([0, 1], [1, 1])
    assert unpack(answer.part.weights).tolist() == [0.5, 0.5]


@pytest.mark.parametrize(("ambiguous", "steps"), [(False, 5), (True, 26)])
def test_among_look_alikes_a_long_loop_is_cut_only_on_evidence(played, ambiguous, steps):
    """The loop from view 4 and back may have fetched a key, if views can mislead."""
    views = [0, 1, 2, 1 if ambiguous else 3, 4, *range(10, 30), 4, 5]
    actions = [0] * 4 + [1] * 21 + [2]
    assert len(played([(views, actions, 1)]).routes()) == steps


def test_loops_are_kept_and_nothing_leads_where_progress_is_hidden(client, name):
    """The observation is a speed, and the reward is for the distance, which it does not show."""
    run = client.create_run(name, spaces.Box(-9, 9, (1,)), spaces.Box(-1, 1, (1,)))
    speeds = np.random.default_rng(0).normal(0.1, 1, (40, 101, 1)).astype("f")
    beyond = speeds.cumsum(axis=1)[:, 1:, 0] > 12
    with run.writer() as writer:
        for seen, paid in zip(speeds, beyond, strict=True):
            writer.add_episode(seen, np.zeros((100, 1)), 1.0 * paid, False)
    routes = run.routes()
    assert routes.lead == 0
    starts = {seen.item() for seen in speeds[:, 0]}
    ways = [routes.observations[routes.routes == n] for n in set(routes.routes[routes.reached])]
    assert min(way.sum() for way in ways if way[0].item() in starts) > 12 - 4


def test_in_a_goal_environment_routes_lead_to_places_that_were_never_a_goal(client, name):
    keys, line = ("observation", "achieved_goal", "desired_goal"), spaces.Box(0, 10, (1,))
    run = client.create_run(name, spaces.Dict(dict.fromkeys(keys, line)), spaces.Box(-1, 1, (1,)))
    random = np.random.default_rng(0)
    with run.writer() as writer:
        for start in random.uniform(2, 8, 80):
            pushes = random.uniform(-1, 1, (60, 1))
            places = np.cumsum([[start], *pushes / 10], axis=0).clip(0, 9)
            seen = dict(zip(keys, (places, places, np.full_like(places, 10)), strict=True))
            writer.add_episode(seen, pushes, np.zeros(60), False)
    routes = run.routes()
    wish = routes.observations["desired_goal"] - routes.observations["achieved_goal"]
    far = abs(wish) > 0.3
    assert (routes.lead, routes.reached.all(), routes.doubts.any()) == (1, True, False)
    assert far.sum() > 500
    assert np.mean(np.sign(routes.actions[far]) == np.sign(wish[far])) > 0.98
