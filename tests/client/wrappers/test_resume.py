"""Named runs, on a shared server and in a data folder."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest
from gymnasium.vector import SyncVectorEnv

import davf
from davf.transport.folder import DataFolder, Notice
from davf.wrappers import RecordTransitions, ShapeReward
from tests.client.wrappers.corridor import Corridor, create_run, play
from tests.client.wrappers.test_vector import corridor, drive
from tests.support import eventually

ROOT = Path(__file__).parents[3]


def steps_of(played):
    return sum(len(rewards) for _, rewards, _, _ in played)


def is_shaped(episode):
    return (episode[1] != episode[2]).any()


@pytest.mark.parametrize("floats", [True, False])
def test_a_name_carries_its_run_on_and_shapes_the_first_episode(shape, client, name, floats):
    task = Corridor(floats=floats)
    with shape(task, name=name, gamma=0.9, group="g", config={"lr": 1, "day": 1}) as env:
        before = play(env, 8)
    assert not is_shaped(before[0])
    with shape(task, name=name, config={"day": 2}) as env:
        after = play(env, 1)
        assert (env.table.info.signal, env.table.info.gamma) == ("reward", 0.9)
    assert is_shaped(after[0])
    run = client.get_run(name)
    assert run.last_status.transitions == steps_of(before + after)
    assert (run.group, run.config) == ("g", {"lr": 1, "day": 2})


def test_vectors_and_their_copies_take_names(shape, client, name):
    drive(RecordTransitions(SyncVectorEnv([corridor] * 2), name=name, group="g"), 100)
    whole = ShapeReward(SyncVectorEnv([corridor] * 2), name=name, config={"copies": 2})
    copies = SyncVectorEnv([lambda: ShapeReward(corridor(), name=name)] * 2)
    for vector in whole, copies:
        [(_, rewards, *_)] = drive(vector, 1)
        assert rewards.all()
    run = client.get_run(name)
    assert (run.group, run.config, len(run.writers())) == ("g", {"copies": 2}, 3)


def test_a_name_takes_up_a_run_that_was_made_by_hand(shape, client, name):
    task = Corridor()
    run = client.create_run(name, task.observation_space, task.action_space, window=64)
    assert play(env := shape(task, name=name, group="g"), 1)
    assert (env.run.id, env.run.window, env.run.group) == (run.id, 64, "g")


def test_a_frozen_wrapper_finds_a_named_run_and_makes_none(shape, client, name):
    with pytest.raises(davf.NotFound, match=name):
        shape(Corridor(), name=name, frozen=True).reset()
    with shape(Corridor(), name=name, blocking=True) as env:
        played = play(env, 8)
    with shape(Corridor(), name=name, frozen=True) as env:
        assert is_shaped(play(env, 1)[0])
    assert client.get_run(name).last_status.transitions == steps_of(played)


@pytest.mark.parametrize(
    ("task", "settings", "words"),
    [
        (Corridor(length=5, floats=False), {}, r"observation space Discrete\(5\), not Discrete\(6"),
        (corridor(), {"gamma": 0.5}, "gamma 0.99, not 0.5"),
        (corridor(), {"profile": {"scale": 7}}, "scale .*, not 7"),
    ],
)
def test_another_tasks_name_is_refused(shape, client, name, task, settings, words):
    create_run(client, name, corridor())
    with pytest.raises(davf.InvalidInput, match=words):
        shape(task, name=name, group="new", **settings).reset()
    assert client.get_run(name).group == ""


def test_wrong_labels_raise_at_once(client, name):
    run = create_run(client, name, corridor())
    for wrong in {"name": 7}, {"group": 7}, {"config": 7}, {"run": run, "name": name}:
        with pytest.raises(davf.InvalidInput, match=list(wrong)[-1]):
            ShapeReward(corridor(), **wrong)


SEED = """
import sys, davf
from tests.client.wrappers.corridor import Corridor, play
env = davf.wrappers.ShapeReward(Corridor(floats=False), name=sys.argv[1], blocking=True)
steps = 0
for _ in sys.stdin:
    steps += sum(len(rewards) for _, rewards, _, _ in play(env, 8))
    env.flush()
    print(steps, env.run.client.address, flush=True)
"""


class Seed:
    """A program that plays whenever it is asked to, and never closes its wrapper."""

    def __init__(self, name):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [sys.executable, "-c", SEED, name]
        self.process = subprocess.Popen(command, cwd=ROOT, text=True, **pipes)

    def ask(self):
        print(file=self.process.stdin, flush=True)

    def hear(self):
        steps, self.address = self.process.stdout.readline().split()
        self.steps = int(steps)

    def play(self):
        self.ask()
        self.hear()

    def end(self):
        assert self.process.communicate() == ("", "")


def servers_of(folder):
    flag = f"--data-dir={folder}"
    return [p for p in psutil.process_iter(["cmdline"]) if flag in (p.info["cmdline"] or ())]


def test_seeds_share_a_folder_which_davf_server_can_take_over(tmp_path, monkeypatch, start_server):
    monkeypatch.setenv("DAVF_DATA_DIR", str(folder := tmp_path / "runs"))
    seeds = {name: Seed(name) for name in "ab"}
    for act in Seed.ask, Seed.hear:
        for seed in seeds.values():
            act(seed)
    [server] = servers_of(folder)
    first, second = sorted(seeds.values(), key=lambda seed: seed.process.pid != server.ppid())
    first.end()  # The one that started the server.
    second.play()
    assert first.address == second.address

    shown = start_server("--http-port=0", data_dir=folder)
    second.play()
    assert second.address == shown.address
    for name, seed in seeds.items():
        run = httpx.get(f"{shown.url}/v1/runs/{name}", trust_env=False, timeout=120).json()
        assert run["status"]["transitions"] == seed.steps

    shown.kill()
    second.play()
    assert second.address != shown.address
    second.process.kill()
    second.process.communicate()
    eventually(lambda: not servers_of(folder))


def test_a_pickle_resumes_in_its_folder_wherever_that_is_now(tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    with ShapeReward(corridor(), name="kept", blocking=True) as env:
        before = play(env, 20)
        saved, run_id = pickle.dumps(env), env.run.id
    assert DataFolder(here / "davf-data").server() is None
    monkeypatch.chdir(shutil.move(here, tmp_path / "there"))
    with pickle.loads(saved) as env:
        after = play(env, 3)
        env.flush()
        assert (env.run.id, env.run.status().transitions) == (run_id, steps_of(before + after))
        saved = pickle.dumps(env)
        monkeypatch.chdir(tmp_path)
        with pickle.loads(saved) as twin:
            assert is_shaped(play(twin, 1)[0])
            assert twin.run.id == run_id
    assert is_shaped(after[0])
    assert [path.name for path in tmp_path.iterdir()] == ["there"]


def test_a_folder_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(davf.Unavailable, match=r"cannot keep runs in .*file"):
        davf.connect(data_dir=tmp_path / "file").list_runs()
    folder = DataFolder(tmp_path)
    with folder.claim(), davf.connect(data_dir=tmp_path) as client:
        folder.post(notice := Notice("127.0.0.1:0", None, True, machine="node-7"))
        with pytest.raises(davf.Unavailable, match="served on node-7"):
            client.list_runs()
        client.close()
        assert folder.notice() == notice
