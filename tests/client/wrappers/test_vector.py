import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from davf.wrappers import RecordTransitions, ShapeReward
from tests.client.wrappers.corridor import Corridor, create_run, play


def corridor():
    return Corridor(limit=12, floats=False)


def drive(vector, steps):
    """Act at random, resetting by hand where the mode asks for it."""
    vector.reset(seed=0)
    vector.action_space.seed(0)
    results = []
    for _ in range(steps):
        results.append(vector.step(vector.action_space.sample()))
        ended = results[-1][2] | results[-1][3]
        if vector.metadata["autoreset_mode"] is AutoresetMode.DISABLED and ended.any():
            vector.reset(options={"reset_mask": ended})
    vector.close()
    return results


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("inside", [True, False], ids=["each copy", "the vector"])
@pytest.mark.parametrize("wrapper", [RecordTransitions, ShapeReward])
def test_no_transition_joins_two_episodes(client, name, mode, inside, wrapper):
    run = create_run(client, name, corridor())
    make = (lambda: wrapper(corridor(), run)) if inside else corridor
    vector = SyncVectorEnv([make] * 3, autoreset_mode=mode)
    results = drive(vector if inside else wrapper(vector, run), 100)
    graph = run.graph()
    tails, heads = graph.nodes[graph.tails, 0], graph.nodes[graph.heads, 0]
    assert (heads == np.maximum(0, tails + 2 * graph.actions - 1)).all()
    assert (graph.terminated == (heads == 4)).all()
    assert graph.reward_sums.sum() == sum(step[2].sum() for step in results) > 0
    idle = sum((step[2] | step[3]).sum() for step in results[:-1])
    assert graph.counts.sum() == 300 - idle * (mode is AutoresetMode.NEXT_STEP)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_is_shaped_as_its_copies_would_be(client, name, mode):
    inside, outside = (create_run(client, name + side, corridor()) for side in "ab")
    copies = [lambda: ShapeReward(corridor(), inside, blocking=True)] * 3
    expected = drive(SyncVectorEnv(copies, autoreset_mode=mode), 60)
    vector = SyncVectorEnv([corridor] * 3, autoreset_mode=mode)
    results = drive(ShapeReward(vector, outside, blocking=True), 60)
    np.testing.assert_array_equal([step[1] for step in results], [step[1] for step in expected])
    assert all((step[4]["raw_reward"] == step[2]).all() for step in results)
    assert any((step[1] != step[2]).any() for step in results)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_reports_each_episodes_own_return(client, name, mode):
    vector = SyncVectorEnv([lambda: Corridor(limit=12, wage=-0.25)] * 3, autoreset_mode=mode)
    run = create_run(client, name, Corridor())
    earned, endings = np.zeros(3), 0
    for _, _, terminated, truncated, info in drive(ShapeReward(vector, run, blocking=True), 40):
        earned += info["raw_reward"]
        ended = terminated | truncated
        assert ("raw_return" in info) == ended.any()
        if ended.any():
            assert (info["_raw_return"] == ended).all()
            assert (info["raw_return"] == earned * ended).all()
        earned[ended], endings = 0, endings + ended.sum()
    assert endings > 6


def test_a_natively_vectorised_environment_works(client, name):
    run = create_run(client, name, gym.make("CartPole-v1"))
    results = drive(ShapeReward(gym.make_vec("CartPole-v1", 4), run), 50)
    assert run.status().transitions == sum(step[1].sum() for step in results)


def test_a_wrapper_beneath_may_reset_by_itself(client, name):
    run = create_run(client, name, corridor())
    with ShapeReward(gym.wrappers.Autoreset(corridor()), run) as env:
        env.reset()
        for _ in range(14):
            env.step(1)
    assert [episode.steps for episode in run.episodes()] == [4, 4, 4]


def test_only_the_copies_in_one_vector_share_a_run_unasked(server, monkeypatch):
    monkeypatch.setenv("DAVF_ADDRESS", server.address)
    names = []
    for _ in range(2):
        vector = SyncVectorEnv([lambda: ShapeReward(corridor())] * 3)
        drive(vector, 3)
        names += {env.run.name for env in vector.envs}
    for env in [ShapeReward(corridor()), ShapeReward(corridor())]:
        with env:
            play(env, 1)
            names.append(env.run.name)
    assert len(names) == len(set(names)) == 4


def test_forked_workers_feed_the_run_of_their_parent(client, name):
    run = create_run(client, name, corridor())
    copies = [lambda: ShapeReward(corridor(), run, blocking=True)] * 2
    results = drive(AsyncVectorEnv(copies, context="fork", autoreset_mode="SameStep"), 80)
    assert run.status().transitions == 160
    assert any((step[1] != step[2]).any() for step in results)


WORKERS = """
import sys, gymnasium as gym, numpy as np, psutil, davf

def make():
    return davf.wrappers.ShapeReward(gym.make("MountainCar-v0"))

def servers():
    children = psutil.Process().children(recursive=True)
    return [c for c in children if c.status() != "zombie" and "--temporary" in c.cmdline()]

if __name__ == "__main__":
    library, method = sys.argv[1:]
    if library == "sb3":
        from stable_baselines3.common.vec_env import SubprocVecEnv
        vector = SubprocVecEnv([make] * 2, method)
    else:
        vector = gym.vector.AsyncVectorEnv([make] * 2, context=method)
    vector.reset()
    while not all(abs(reward + 1) > 1e-9 and reward for reward in vector.step(np.ones(2, int))[1]):
        pass
    assert len({run.id for run in vector.get_attr("run")}) == 1
    [server] = servers()
    vector.close()
    server.wait(30)
"""


@pytest.mark.parametrize(
    ("library", "method"), [("gymnasium", "forkserver"), ("sb3", "fork"), ("sb3", "spawn")]
)
def test_the_bare_line_in_each_worker_shares_one_run_and_one_server(tmp_path, library, method):
    (script := tmp_path / "train.py").write_text(WORKERS)
    ran = subprocess.run([sys.executable, script, library, method], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")


@pytest.mark.parametrize("named", [False, True])
def test_the_copies_in_one_process_share_their_tables_and_outlive_each_other(
    server, client, name, monkeypatch, named
):
    monkeypatch.setenv("DAVF_ADDRESS", server.address)
    settings = {"blocking": True, "name": name if named else None}
    vector = SyncVectorEnv([lambda: ShapeReward(corridor(), **settings)] * 3)
    vector.reset(seed=0)
    first, *others = vector.envs
    play(first, 10)
    first.close()
    for env in others:
        assert env.table is None
        env.reset()
        assert env.table.version >= first.table.version
        play(env, 10)
    vector.close()
    run = client.get_run(first.run.name)
    assert len(run.writers()) == 1
    assert run.status().episodes == 30
