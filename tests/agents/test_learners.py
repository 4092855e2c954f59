import numpy as np
import pytest

from davf_agents.envs.grid import FourRooms, Maze
from davf_agents.tabular.actor_critic import ActorCritic
from davf_agents.tabular.convergence import converge
from davf_agents.tabular.players import Episode, GridPlayer, Player
from davf_agents.tabular.q_learning import QLearning
from davf_agents.tabular.sweeping import Sweeping

STEPS = {"actor_step": 2.0, "critic_step": 0.2, "clip": 3}
LEARNERS = [
    (ActorCritic, {"actor_step": 30, "critic_step": 0.5, "clip": 3, "trace": 0.9}),
    (QLearning, {"optimism": 0.1, "step": 0.5, "epsilon": 0.01}),
    (Sweeping, {"optimism": 1, "tries": 2, "backups": 100}),
]


def forever(player, learner):
    while True:
        yield player.play(learner)


@pytest.mark.parametrize(("kind", "settings"), LEARNERS)
def test_the_compiled_loop_plays_the_same_episodes_as_the_environment(kind, settings):
    lengths = []
    for player in (Player(Maze(7, slip=0.2), 5), GridPlayer(Maze(7, slip=0.2), 5, 10**6)):
        if kind is Sweeping:  # Its queue breaks ties by number, so the numbers must agree too.
            player._numbers = {row.tobytes(): n for n, row in enumerate(player.env.cells)}
        learner = kind.new(len(player.env.cells), 4, 0.99, **settings)
        lengths.append([player.play(learner) for _ in range(20)])
    assert lengths[0] == lengths[1]


@pytest.mark.parametrize(("kind", "settings"), LEARNERS)
def test_each_learner_converges(kind, settings):
    grid = FourRooms(9)
    player = GridPlayer(grid, 0, 50_000)
    learner = kind.new(player.states, player.actions, 0.99, **settings)
    assert converge(forever(player, learner), grid.optimum, 20_000)[0] is not None


@pytest.mark.parametrize("trace", [0, 0.9, 1])
def test_actor_critic_equals_the_textbook_with_dense_traces(trace):
    rng = np.random.default_rng(0)
    learner = ActorCritic.new(5, 3, 0.95, trace=trace, **STEPS)
    values, preferences = np.zeros(5), np.zeros((5, 3))
    for _ in range(4):
        state, critic_trace, actor_trace = 0, np.zeros(5), np.zeros((5, 3))
        for time in range(30):
            chances = np.exp(preferences[state]) / np.exp(preferences[state]).sum()
            luck, after, reward, last = rng.random(), rng.integers(5), rng.normal(), time == 29
            action = learner.act(state, luck)
            assert action == np.searchsorted(np.cumsum(chances), luck)
            learner.learn(time, state, action, reward, after, last)

            critic_trace, actor_trace = 0.95 * trace * critic_trace, 0.95 * trace * actor_trace
            critic_trace[state], actor_trace[state] = 1, np.eye(3)[action] - chances
            error = reward + 0.95 * values[after] * (not last) - values[state]
            values += 0.2 * error * critic_trace
            preferences, state = (preferences + 2.0 * error * actor_trace).clip(-3, 3), after
    assert learner.values == pytest.approx(values)
    assert learner.preferences == pytest.approx(preferences)


def test_sweeping_ends_with_the_true_values():
    grid = Maze(11)
    player = GridPlayer(grid, 0, 50_000)
    learner = Sweeping.new(player.states, 4, 0.99, optimism=1, tries=1, backups=1000)
    assert [player.play(learner).steps for _ in range(20)][-1] == grid.optimum
    assert learner.values[0] == pytest.approx(0.99 ** (grid.optimum - 1), rel=1e-4)


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [
        ([500, 100] + [10] * 10, 600),
        ([500, 60] + [10] * 9, 500),  # A mean of exactly 1.5 times the optimum counts.
        ([1000] + [15] * 10, 1000),
        ([1001] + [10] * 100, None),
        ([16] * 100, None),
        ([10] * 9, None),
    ],
)
def test_steps_to_converge(lengths, expected):
    assert converge((Episode(steps, True) for steps in lengths), 10, 1000)[0] == expected


def test_short_failures_are_not_convergence():
    episodes = [Episode(3, False)] * 20 + [Episode(10, True)] * 10
    assert converge(episodes, 10, 1000)[0] == 60
