"""A vector that is stepped as one batch must do just what its copies would do one by one."""

import copy
import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation
from stable_baselines3.common.vec_env import DummyVecEnv

import davf
from davf.v1.table_pb2 import Episodic, History
from davf.wrappers import RecordTransitions, ShapeReward, shaper
from tests.client.wrappers.corridor import Corridor, create_run, play


def corridor(floats=True):
    return Corridor(length=6, limit=25, wage=-0.25, floats=floats)


def in_parts():
    space = spaces.Dict(at=spaces.Box(0, 6, (1,)), odd=spaces.Discrete(2))
    return TransformObservation(corridor(), lambda at: {"at": at, "odd": int(at[0]) % 2}, space)


def in_pixels():
    def draw(place):
        picture = np.zeros((32, 32), np.uint8)
        picture[:, 4 * place : 4 * place + 4] = 255
        return picture

    return TransformObservation(corridor(False), draw, spaces.Box(0, 255, (32, 32), np.uint8))


def with_novelty(table):
    return replace(table, episodic=Episodic(size=0.5, decay=0.9))


def with_history(table):
    nearest = copy.deepcopy(table.nearest)
    line = History(current=[1], summed=[0.02], per_step=0.01, positions=table.nodes[:, 0])
    nearest.history.CopyFrom(line)
    return replace(table, nearest=nearest)


def drive(vector, steps=80):
    random = np.random.default_rng(0)
    vector.reset()
    results = [vector.step((random.random(vector.num_envs) < 0.6) * 1) for _ in range(steps)]
    vector.close()
    return results


@pytest.mark.parametrize(
    ("task", "change"),
    [
        (lambda: corridor(False), copy.copy),
        (lambda: corridor(False), with_novelty),
        (corridor, copy.copy),
        (corridor, with_history),
        (in_parts, copy.copy),
        (in_pixels, copy.copy),
    ],
    ids=["exact", "episodic", "landmarks", "history", "parts", "images"],
)
def test_every_kind_of_table_gives_the_same_rewards(client, name, task, change):
    with RecordTransitions(task(), run := create_run(client, name, task())) as env:
        play(env, 8)
    settings = {"table": change(run.diffuse()), "frozen": True, "scale": 3}
    expected = drive(DummyVecEnv([lambda: ShapeReward(task(), **settings)] * 4))
    results = drive(ShapeReward(DummyVecEnv([task] * 4), **settings))
    for (_, rewards, _, infos), (_, wanted, _, own) in zip(results, expected, strict=True):
        np.testing.assert_allclose(rewards, wanted, atol=1e-4)
        for key in ("raw_reward", "raw_return"):
            assert [info.get(key) for info in infos] == [info.get(key) for info in own]
    assert len({reward for step in results for reward in step[1].round(3)}) > 4


@pytest.mark.parametrize("wrapper", [RecordTransitions, ShapeReward])
@pytest.mark.parametrize("tray", [1, 7])
def test_the_same_steps_are_recorded(client, name, monkeypatch, wrapper, tray):
    monkeypatch.setattr("davf.batcher._TRAY_STEPS", tray)
    alone, batched = (create_run(client, name + side, corridor(False)) for side in "ab")
    drive(DummyVecEnv([lambda: wrapper(corridor(False), alone)] * 4))
    drive(wrapper(DummyVecEnv([lambda: corridor(False)] * 4), batched))

    def held(run):
        graph = run.graph()
        ends = graph.nodes[graph.tails, 0], graph.actions, graph.nodes[graph.heads, 0]
        edges = zip(*ends, graph.terminated, graph.counts, graph.reward_sums, strict=True)
        return sorted(edges), sorted(
            (e.steps, e.total_reward, e.terminated) for e in run.episodes()
        )

    assert held(batched) == held(alone)
    assert batched.status().transitions == 320


def test_a_flush_sends_the_steps_that_wait_in_a_batch(client, name):
    run = create_run(client, name, corridor())
    vector = RecordTransitions(DummyVecEnv([corridor] * 3), run)
    vector.reset()
    for step in range(1, 5):
        vector.step(np.zeros(3, int))
        vector.flush()
        assert run.status().transitions == 3 * step
    pickle.loads(pickle.dumps(vector._copies))
    vector.close()


def test_each_episode_keeps_its_table_until_it_proves_endless(client, name, monkeypatch):
    monkeypatch.setattr(shaper, "_LONG_EPISODE", 40)
    run = client.create_run(name, spaces.Discrete(1000), spaces.Discrete(2))
    endless = DummyVecEnv([lambda: Corridor(999, limit=10**6, wage=-1.0, floats=False)] * 2)
    rewards = np.array([step[1] for step in drive(ShapeReward(endless, run, blocking=True), 70)])
    assert (rewards[:64] == -1).all()
    assert (rewards[64:] != -1).all()


def test_a_bad_number_in_a_batch_is_named_and_nothing_earlier_is_lost(client, name):
    run = create_run(client, name, corridor())
    vector = RecordTransitions(DummyVecEnv([corridor] * 2), run)
    vector.reset()
    for _ in range(3):
        vector.step(np.zeros(2, int))
    vector.set_attr("wage", np.nan, 0)
    with pytest.raises(davf.InvalidInput, match="the reward is nan"):
        vector.step(np.zeros(2, int))
    vector.close()
    assert run.status().transitions == 6


def test_a_vector_that_is_asked_to_relabel_stops_shaping(client, name, monkeypatch):
    class Goal(Corridor):
        def compute_reward(self):
            return 0

    monkeypatch.setattr(shaper, "_WARM_UP", 100)
    for asks in (False, True):
        run = create_run(client, name + str(asks), Goal())
        vector = ShapeReward(DummyVecEnv([lambda: Goal(limit=10)] * 4), run, blocking=True)
        if asks:
            vector.env_method("compute_reward")
        shaped = [(r != [i["raw_reward"] for i in infos]).any() for _, r, _, infos in drive(vector)]
        assert not any(shaped[:25])
        assert any(shaped) != asks


def test_other_things_are_refused():
    with pytest.raises(davf.InvalidInput, match="or a vector of them"):
        ShapeReward([gym.make("CartPole-v1")])
    with pytest.raises(davf.InvalidInput, match="no argument scale"):
        RecordTransitions(DummyVecEnv([corridor]), scale=2)
