import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import davf
from davf.wrappers import RecordTransitions
from tests.support import eventually

LINE, MOVES = spaces.Discrete(100), spaces.Discrete(1)


def record(run, *episodes):
    """Each episode is its rewards, and ends the task in a cell of its own."""
    with run.writer() as writer:
        for number, rewards in enumerate(episodes):
            writer.add_episode([*range(len(rewards)), 99 - number], [0] * len(rewards), rewards)
            writer.flush()
    return run.status()


@pytest.mark.parametrize("nodes", ["exact", "landmarks", "radius"])
@pytest.mark.parametrize("scale", [1e-4, 1e4])
@pytest.mark.parametrize(
    ("episodes", "step", "goals"),
    [
        pytest.param([[0, 0, 0, 0], [0] * 5 + [1]], 0, 1, id="a goal alone"),
        pytest.param([[-1] * 5, [-1] * 9], -1, 2, id="the end of the costs"),
        pytest.param([[-0.04] * 4 + [-1], [-0.04] * 7 + [10]], -0.04, 1, id="a pit, then a goal"),
        pytest.param([[-1] * 5, [-1] * 7 + [10], [-1] * 5], -1, 1, id="a pit that looked a goal"),
        pytest.param([[-1] * 9 + [0, 0, -1, 0, -5]], -1, 2, id="a free region"),
        pytest.param([[1], [1] * 9, [1] * 20], 1, 0, id="staying alive"),
        pytest.param([[1] * 9 + [-10], [1] * 9 + [50]], 1, 1, id="a bonus and a goal"),
        pytest.param([[0, 0] + [1] * 30], 0, 1, id="a goal to stay at"),
    ],
)
def test_goals_are_told_from_ordinary_steps(client, name, nodes, scale, episodes, step, goals):
    run = client.create_run(name, LINE, MOVES, nodes=nodes)
    status = record(run, *(scale * np.array(rewards) for rewards in episodes))
    assert (status.profile.step_reward, status.goals) == (scale * step, goals)
    assert status.profile.scale == scale * np.abs(np.concatenate(episodes)).max()
    assert run.graph().goals.sum() == pytest.approx(goals)


@pytest.mark.parametrize(
    ("task", "density"),
    [
        ("CartPole-v1", 1),
        ("Pendulum-v1", 1),
        ("HalfCheetah-v5", 1),
        ("MountainCar-v0", 0),
        ("MountainCarContinuous-v0", 0),
        ("Taxi-v4", 0),
    ],
)
def test_well_known_tasks_are_dense_or_sparse(client, name, task, density):
    env = gym.make(task, max_episode_steps=40)
    run = client.create_run(name, env.observation_space, env.action_space)
    with RecordTransitions(env, run) as env:
        env.action_space.seed(0)
        for seed in range(4):
            env.reset(seed=seed)
            while not any(env.step(env.action_space.sample())[2:4]):
                pass
    assert run.status().profile.density == density
    assert run.status().goals == 0 or task == "HalfCheetah-v5"
    assert run.diffuse(signal="auto").info.signal == ("reward" if density else "novelty")


def test_what_a_task_reports_beats_the_guess(client, name):
    run = client.create_run(name, LINE, MOVES)
    assert record(run, [-1] * 5).goals == 1
    with run.writer() as writer:
        for said in ([False] * 4, [False, True, True, False]):
            writer.reset(0)
            for step, success in enumerate(said):
                writer.step(0, -1, step + 1, step == 3, False, success)
    graph = run.graph()
    assert (run.status().goals, run.status().profile.reported) == (1, True)
    assert graph.nodes[graph.goals > 0].tolist() == [[1]]


def test_a_user_can_fix_any_field(client, name):
    run = client.create_run(name, LINE, MOVES, profile={"goal_above": 0.5, "scale": 7})
    status = record(run, [0, 0.1, 0, 0, 0.1], [0, 0, 1])
    assert (status.goals, status.profile.scale) == (1, 7)
    with pytest.raises(davf.AlreadyExists, match="profile"):
        client.create_run(name, LINE, MOVES, exist_ok=True)


def test_the_window_keeps_the_goal_of_a_task_with_costs(client, name):
    run = client.create_run(name, LINE, MOVES, nodes="landmarks", window=100)
    record(run, [-1] * 9)
    with run.writer() as writer:
        for _ in range(50):
            writer.add_episode(range(11), [0] * 10, [-1] * 10, terminated=False)
    assert run.graph().goals.sum() == pytest.approx(1)


def test_the_profile_outlives_a_restart(start_server, name):
    server = start_server()
    with davf.connect(server.address) as client:
        run = client.create_run(name, LINE, MOVES)
        with run.writer() as writer:  # Enough to make a checkpoint.
            writer.add_episode(
                np.zeros(2_000_001, int), np.zeros(2_000_000, int), [-0.1] * 2_000_000
            )
        before = run.status()
        server.kill()
        server.start()
        eventually(client.healthy)
        assert (run.status().profile, run.status().goals) == (before.profile, 1)
