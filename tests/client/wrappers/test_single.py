import os
import pickle
import signal
import subprocess
import sys

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import check_env

import davf
from davf.wrappers import RecordTransitions, ShapeReward
from tests.client.wrappers.corridor import Corridor, create_run, play
from tests.support import eventually


@pytest.mark.parametrize("floats", [True, False])
@pytest.mark.parametrize(("prize", "wage"), [(1, 0), (-1, -1)])
def test_each_episode_is_shaped_by_the_table_that_it_began_with(shape, floats, prize, wage):
    env = shape(Corridor(6, prize=prize, wage=wage, floats=floats), blocking=True, gamma=0.9)
    endings = set()
    for seed in range(14):
        table = env.table
        [(observations, rewards, raws, terminated)] = play(env, 1, seed)
        potentials = table.potential(observations) if table else np.zeros(len(observations))
        potentials[-1] *= not terminated
        assert rewards == pytest.approx(raws + 0.9 * potentials[1:] - potentials[:-1], abs=1e-5)
        assert set(raws) <= {prize, wage}
        endings.add((terminated, bool(potentials.any())))
    assert endings >= {(True, True), (False, True)}


@pytest.mark.parametrize("floats", [True, False])
@pytest.mark.parametrize(("prize", "wage"), [(1, 0), (500, -0.5), (-1, -1)])
def test_novelty_leads_outwards_and_then_reward_to_the_goal(shape, floats, prize, wage):
    task = Corridor(12, limit=33, prize=prize, wage=wage, floats=floats)
    env, places = shape(task, blocking=True), np.arange(12)[:, None] if floats else np.arange(12)
    play(env, 1, seed=1)
    assert env.table.info.signal == "novelty"
    assert env.table.potential(places[11]) > env.table.potential(places[0])
    task.limit = 2000
    play(env, 6)
    assert env.table.info.signal == "reward"
    potentials = env.table.potential(places)
    assert (np.diff(potentials) > 0).all()
    # It promises less than the goal pays, but a good part of it.
    assert 0.4 * prize < potentials[-1] < prize if prize > 0 else abs(potentials[-1]) < 25


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1", "HalfCheetah-v5"])
def test_dense_rewards_pass_unchanged(shape, task):
    env = shape(gym.make(task, max_episode_steps=100), blocking=True)
    for _, rewards, raws, _ in play(env, 6):
        assert (rewards == raws).all()
    assert env.table is not None


def test_blocking_runs_repeat_even_with_several_copies(client, name):
    def rewards(name):
        task = gym.make("MountainCar-v0")
        run = client.create_run(name, task.observation_space, task.action_space, window=300)
        envs = [ShapeReward(gym.make("MountainCar-v0", 70), run, blocking=True) for _ in range(3)]
        vector = gym.vector.SyncVectorEnv([lambda env=env: env for env in envs])
        vector.reset(seed=0)
        vector.action_space.seed(0)
        seen = [vector.step(vector.action_space.sample())[1] for _ in range(250)]
        vector.close()
        return np.array(seen)

    first = rewards(name)
    assert (first[-20:] != -1).all()
    np.testing.assert_array_equal(first, rewards(name + "-again"))


def test_a_frozen_wrapper_keeps_its_table_and_records_nothing(shape):
    env = shape(Corridor(), blocking=True)
    play(env, 8)
    env.frozen, table, status = True, env.table, env.run.status()
    env.run.diffuse(signal="novelty")
    expected = np.concatenate([rewards for _, rewards, _, _ in play(env, 5)])
    assert not set(expected) <= {0, 1}
    for frozen in (
        shape(Corridor(), env.run, frozen=True),
        shape(Corridor(), table=table, frozen=True),
        pickle.loads(pickle.dumps(env)),
    ):
        assert (np.concatenate([rewards for _, rewards, _, _ in play(frozen, 5)]) == expected).all()
    assert env.run.status().transitions == status.transitions


@pytest.mark.parametrize(
    ("settings", "gamma"),
    [({"frozen": True, "gamma": 0.5}, 0.5), ({"frozen": True}, 0.9), ({"blocking": True}, 0.99)],
)
def test_a_borrowed_table_shapes_with_the_learners_discount(shape, settings, gamma):
    lender = shape(Corridor(), blocking=True, gamma=0.9)
    play(lender, 8)
    env = shape(Corridor(), table=lender.table, **settings)
    [(observations, rewards, raws, terminated)] = play(env, 1)
    potentials = lender.table.potential(observations)
    potentials[-1] *= not terminated
    assert rewards == pytest.approx(raws + gamma * potentials[1:] - potentials[:-1], abs=1e-5)


def test_training_outlives_the_server_and_catches_up(start_server, name, caplog):
    server = start_server()
    with davf.connect(server.address) as client:
        env = ShapeReward(Corridor(), create_run(client, name, Corridor()))
        played = []
        eventually(lambda: played.extend(play(env, 1, len(played))) or env.table)

        os.kill(server.process.pid, signal.SIGSTOP)  # Any step that waited would now hang.
        played += play(env, 20)
        server.kill()
        eventually(lambda: played.extend(play(env, 1, len(played))) or caplog.records)
        table = env.table
        played += play(env, 200)
        assert env.table is table
        assert (played[-1][1] != played[-1][2]).any()

        server.start()
        eventually(lambda: played.extend(play(env, 1, len(played))) or env.table is not table)
        env.close()
        assert env.run.status().transitions == sum(len(rewards) for _, rewards, _, _ in played)
    assert ["with the last table" in record.message for record in caplog.records] == [True]


@pytest.mark.parametrize("blocking", [True, False])
def test_training_outlives_its_run(shape, caplog, blocking):
    env = shape(Corridor(), blocking=blocking)
    eventually(lambda: play(env, 3) and env.table)
    env.run.delete()
    eventually(lambda: play(env, 3) and caplog.records)
    play(env, 30)
    assert len(caplog.records) == 1


def test_observe_chooses_what_the_graph_sees(shape):
    task = gym.make("minigrid:MiniGrid-Empty-5x5-v0")
    with pytest.raises(davf.InvalidInput, match="observe="):
        shape(task).reset()
    env = shape(task, observe=lambda seen: (seen["image"], seen["direction"]), blocking=True)
    [*_, (observations, rewards, raws, _)] = play(env, 3)
    assert "mission" in observations[0]
    assert env.run.nodes == "exact"
    assert (rewards != raws).any()


def test_steps_outside_the_declared_bounds_are_recorded(shape, client, name):
    task = gym.make("Pendulum-v1")
    narrow = gym.wrappers.TransformObservation(task, lambda seen: 9 * seen, None)
    for env in (shape(narrow), shape(task, create_run(client, name, task))):
        env.reset()
        env.step(np.array([50.0]))
        env.flush()
        assert env.run.status().transitions == 1


@pytest.mark.parametrize("method", ["gcn", "bellman", "pvf"])
def test_any_method_can_shape(shape, method):
    env = shape(Corridor(), blocking=True, method=method)
    play(env, 10)
    assert env.table.method == method
    assert env.table.potential([3.0]) > env.table.potential([0.0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methd": "gcn"}, "did you mean method"),
        ({"method": "gnc"}, "option method"),
        ({"radius": 1}, "applies to radius, not to landmarks"),
        ({"epochs": 0}, "option epochs"),
        ({"sinks": [[1, 2, 3]]}, "must have shape"),
        ({"scale": -1}, "scale must"),
        ({"scale": "loud"}, "scale must"),
        ({"gamma": 1}, "gamma must"),
        ({"gamma": "0.9"}, "gamma must"),
        ({"blocking": "no"}, "blocking must"),
        ({"run": "maze"}, "run must"),
        ({"table": "car.table"}, "table must"),
        ({"observe": "image"}, "observe must"),
        ({"profile": {"sacle": 1}}, "profile takes"),
        ({"profile": {"density": 2}}, "density must"),
    ],
)
def test_a_mistake_is_raised_as_the_wrapper_is_made(arguments, message):
    with pytest.raises(davf.InvalidInput, match=message):
        ShapeReward(Corridor(), **arguments)


def test_a_run_or_a_table_of_another_task_is_refused(shape):
    env = shape(Corridor(), blocking=True)
    play(env, 8)
    for borrowed in ({"run": env.run}, {"table": env.table}):
        with pytest.raises(davf.InvalidInput, match=r"\(1,\)"):
            ShapeReward(gym.make("MountainCar-v0"), **borrowed)
    with pytest.raises(davf.InvalidInput, match="observe must"):
        shape(Corridor(), observe=str).reset()


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_gymnasium_accepts_it(shape):
    env = shape(gym.make("MountainCar-v0"), frozen=True)
    check_env(env, skip_render_check=True)
    assert gym.make(env.spec).frozen


def test_recording_changes_nothing_and_loses_nothing(client, name):
    run = create_run(client, name, Corridor())
    with RecordTransitions(Corridor(), run) as env:
        played = play(env, 9)
    assert [(e.steps, e.total_reward, e.terminated) for e in run.episodes()] == [
        (len(rewards), rewards.sum(), terminated)
        for _, rewards, _, terminated in play(Corridor(), 9)
    ]
    assert all(set(rewards) <= {0, 1} for _, rewards, _, _ in played)
    assert run.status().table_version == 0


def test_a_program_that_never_closes_leaves_no_server_and_never_loads_torch():
    code = """
import sys, davf, gymnasium, psutil
env = davf.wrappers.ShapeReward(gymnasium.make("MountainCar-v0"))
while env.table is None:
    env.reset()
    while not env.step(0)[3]:
        pass
assert not {"torch", "numba"} & set(sys.modules)
print(*(child.pid for child in psutil.Process().children()))
"""
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    eventually(lambda: not psutil.pid_exists(int(ran.stdout)))
