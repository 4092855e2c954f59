from contextlib import closing
from itertools import islice

import gymnasium as gym
import numpy as np
import pytest

import davf
from davf_agents.envs.grid import FourRooms, Maze
from davf_agents.experiment.plan import Trial
from davf_agents.runs import Runs
from davf_agents.tabular import gym_tasks, tuning
from davf_agents.tabular.algorithm1 import PLAIN, algorithm1
from davf_agents.tabular.arms import ARMS, CELLS, Arm
from davf_agents.tabular.convergence import converge
from davf_agents.tabular.guided import Guided
from davf_agents.tabular.players import Episode, GridPlayer, Player


@pytest.fixture
def runs(client, name):
    return Runs(client, name)


def steps_to_converge(episodes, grid, budget=100_000):
    with closing(episodes):
        return converge(episodes, grid.optimum, budget)[0]


class TwoGoals(gym.Env):
    """A corridor that pays 0.1 just left of the start and 1 far to the right."""

    observation_space = gym.spaces.Discrete(22, start=-1)
    action_space = gym.spaces.Discrete(2, start=7)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return self.place, {}

    def step(self, action):
        self.place += {7: -1, 8: 1}[action]
        reward = {-1: 0.1, 20: 1.0}.get(self.place, 0.0)
        return self.place, reward, reward > 0, False, {}


@pytest.mark.parametrize("method", ["gcn", "bellman", "laplacian"])
def test_algorithm_1_converges_far_sooner_than_actor_critic(runs, method):
    grid = Maze(15)
    plain = algorithm1(GridPlayer(grid, 0, 10**6), runs.create(grid), {}, **PLAIN)
    diffused = algorithm1(Player(Maze(15), 0), runs.create(grid), {"method": method})
    assert 5 * steps_to_converge(diffused, grid) < steps_to_converge(plain, grid, 900_000)
    assert runs.created[0].diffusions() == []
    assert runs.created[1].table().method == method


def test_both_players_record_the_same_graph(runs):
    graphs = []
    for player in (Player(Maze(7, slip=0.2), 3), GridPlayer(Maze(7, slip=0.2), 3, 10**5)):
        run = runs.create(player.env)
        with closing(algorithm1(player, run, {}, **PLAIN)) as episodes:
            assert sum(e.steps for e in islice(episodes, 5)) > 0
        graph = run.graph()
        columns = graph.nodes[graph.tails], graph.actions, graph.nodes[graph.heads], graph.counts
        graphs.append(sorted(np.column_stack([*columns, graph.reward_sums]).tolist()))
    assert graphs[0] == graphs[1]


def test_algorithm_1_diffuses_ever_less_often(runs):
    grid = FourRooms(7)
    run = runs.create(grid)
    with closing(algorithm1(Player(grid, 0), run, {})) as episodes:
        totals = np.cumsum([episode.steps for episode in islice(episodes, 30)])
    seen = sorted(diffusion.table.transitions for diffusion in run.diffusions())
    assert seen == [totals[goal - 1] for goal in (1, 2, 3, 6, 12, 24)]


def test_algorithm_1_diffuses_afresh_after_each_reset(runs):
    grid = FourRooms(9)
    run = runs.create(grid, reset_every=3)
    with closing(algorithm1(Player(grid, 0), run, {}, diffusions=1)) as episodes:
        lengths = [episode.steps for episode in islice(episodes, 19)]
    tables = [diffusion.table for diffusion in run.diffusions()]
    assert len(tables) == 7
    assert run.status().epoch == 6
    assert tables[0].nodes <= lengths[-1] + 1 < tables[-1].nodes


@pytest.mark.parametrize(("slip", "budget"), [(0, 800), (0.2, 8000)])
def test_the_guided_agent_needs_few_tries_of_each_action(runs, slip, budget):
    grid = Maze(15, slip=slip)  # 400 pairs of a state and an action.
    episodes = Guided(gym.wrappers.TimeLimit(grid, 2 * budget), 0, {}).episodes(runs.create(grid))
    assert steps_to_converge(episodes, grid, budget) is not None


def test_the_guided_agent_passes_a_small_goal_for_a_large_one(runs):
    env = TwoGoals()
    with closing(Guided(env, 0, {}).episodes(runs.create(env))) as episodes:
        assert list(islice(episodes, 10))[-1] == Episode(20, True)


def test_the_guided_agent_uses_its_route_while_it_still_explores(runs):
    env = gym.wrappers.TimeLimit(FourRooms(13), 45)
    with closing(Guided(env, 0, {}).episodes(runs.create(env))) as episodes:
        successes = [episode.succeeded for episode in islice(episodes, 40)]
    after_first = successes[successes.index(True) :]
    assert False in after_first
    assert all(after_first[n + 1] for n, won in enumerate(after_first[:-1]) if not won)
    assert all(successes[-5:])


def test_the_guided_agent_copes_with_negative_rewards(runs):
    outcome = gym_tasks.play(Trial("cliffwalking", "guided", 0), runs)
    assert outcome.score < 1000
    assert outcome.details["shortfall"] == 0


def test_the_true_model_knows_the_best_return():
    model = gym_tasks.TrueModel(gym.make("CliffWalking-v1").unwrapped)
    assert model.optimum == pytest.approx(-(1 - 0.99**13) / 0.01)


def test_a_continuous_environment_is_refused():
    with pytest.raises(davf.InvalidInput, match="needs discrete observations"):
        Guided(gym.make("CartPole-v1"), 0, {})


def test_every_reported_cell_has_settings_from_among_its_choices():
    for task, arm in CELLS:
        settings, choices = tuning.tuned(task, arm), ARMS[arm].choices
        assert settings.keys() == choices.keys()
        assert all(settings[name] in choices[name] for name in choices)


def test_tuning_prefers_steady_settings_to_quick_ones_that_often_fail(runs, monkeypatch):
    def start(grid, runs, seed, limit, *, steps, failures):
        yield Episode(limit if seed % 5 < failures else steps + 300 * (not failures), True)
        while True:
            yield Episode(int(grid.optimum), True)

    arm = Arm(start, {"steps": (9000, 2000, 1000, 4000), "failures": (2, 0)})
    monkeypatch.setitem(ARMS, "made-up", arm)
    outcome = tuning.search(Trial("fourrooms13", "made-up", 100), runs)
    assert (outcome.score, outcome.details["settings"]) == (1300, {"steps": 1000, "failures": 0})
