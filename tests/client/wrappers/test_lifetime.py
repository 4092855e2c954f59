"""Wrappers that are dropped, pickled, handed a table, left failing or never reset."""

import gc
import pickle
import threading

import gymnasium as gym
import psutil
import pytest

from davf.wrappers import RecordTransitions, ShapeReward
from tests.client.wrappers.corridor import Corridor, create_run, play
from tests.support import eventually

WRAPPERS = {
    "record": RecordTransitions,
    "shape": ShapeReward,
    "blocking": lambda *arguments: ShapeReward(*arguments, blocking=True),
}


def threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("davf")}


@pytest.mark.parametrize("own_run", [True, False])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_dropped_wrapper_delivers_its_steps(client, name, monkeypatch, wrapper, own_run):
    monkeypatch.setenv("DAVF_ADDRESS", client.address)
    before = threads()
    env = WRAPPERS[wrapper](Corridor(), create_run(client, name, Corridor()) if own_run else None)
    steps = sum(len(rewards) for _, rewards, _, _ in play(env, 3))
    env.reset()
    env.step(0)
    run = client.get_run(env.run.name)
    del env
    gc.collect()
    eventually(lambda: threads() <= before)
    assert (run.status().transitions, run.status().episodes) == (steps + 1, 4)


def test_a_dropped_wrapper_stops_its_server():
    before = threads(), set(psutil.Process().children())
    env = ShapeReward(Corridor())
    play(env, 9)
    [server] = set(psutil.Process().children()) - before[1]
    del env
    gc.collect()
    eventually(lambda: not server.is_running() and threads() <= before[0])


def test_a_pickle_that_outlives_its_private_server_starts_another():
    with ShapeReward(Corridor(), blocking=True, gamma=0.9) as env:
        play(env, 5)
        saved, old = pickle.dumps(env), env.table.info
    with pickle.loads(saved) as env, pickle.loads(saved) as sibling:
        for copy in env, sibling:  # As a vector does.
            copy.reset()
        assert sibling.run.id == env.run.id
        play(env, 1)
        assert env.table.info == old
        play(env, 30)
        assert (env.table.info.run, env.run.gamma) == (env.run.name, 0.9)
        assert env.run.id != old.run_id


def test_a_given_table_gives_way_only_to_one_that_knows_as_much(shape):
    lender = shape(Corridor(), blocking=True)
    play(lender, 40)
    task = Corridor(limit=3)
    env = shape(task, table=lender.table, blocking=True)
    play(env, 20)
    assert env.run.table().info.signal == "novelty"
    task.limit = 40
    play(env, 5)
    assert env.run.table().info.signal == "reward"
    assert env.table is lender.table
    play(env, 80)
    assert env.table.info.run == env.run.name


def test_an_episode_that_never_ends_is_shaped(shape):
    env = shape(Corridor(length=10**6, limit=None, wage=-1), blocking=True)
    env.reset()
    rewards = [env.step(step % 3 > 0)[1] for step in range(1500)]
    assert set(rewards[:1000]) == {-1}
    assert -1 not in rewards[1100:]
    assert env.table.info.transitions > 1400


@pytest.mark.parametrize(
    ("options", "words"), [({}, "look dense"), ({"method": "gcn"}, "gcn needs sparse rewards")]
)
def test_doing_nothing_is_said_once(shape, caplog, options, words):
    play(shape(gym.make("CartPole-v1"), blocking=True, **options), 120)
    assert [words in record.message for record in caplog.records] == [True]
