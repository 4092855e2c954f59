from itertools import count
from types import SimpleNamespace

import pytest

from davf_agents.experiment.plan import Outcome, Trial
from davf_agents.levels import experiments, tasks
from davf_agents.levels.rivals import EpisodicBonus
from davf_agents.runs import Runs


@pytest.fixture
def play(client, name, monkeypatch):
    monkeypatch.setitem(tasks.TASKS, "small", tasks.Task("DoorKey-5x5-v0", 25_000))
    monkeypatch.setattr(client, "writers", type(client.writers)())  # `play` closes them all.
    return lambda arm: experiments.play(Trial("small", arm, 0), Runs(client, name))


@pytest.mark.parametrize("arm", ["routes", "served"])
def test_a_small_door_and_key_is_solved(play, arm):
    outcome = play(arm)
    assert (outcome.score, outcome.details["wins"]) == (outcome.details["steps"], 90)


def test_a_trial_that_runs_out_of_steps_fails(play):
    outcome = play("plain budget=5000")
    assert (outcome.score, outcome.details["steps"]) == (None, 5000)


def test_the_bonus_is_paid_once_for_each_view_of_an_episode():
    env = EpisodicBonus(tasks.make(tasks.TASKS["DoorKey-8x8"], tasks.Score(99)), 0.5)
    for _ in range(2):
        env.reset(seed=0)
        assert [env.step(0)[1] for _ in range(5)] == [0.5, 0.5, 0.5, 0, 0]


def test_noise_makes_every_frame_unique():
    env = tasks.make(tasks.TASKS["DoorKey-8x8-noisy"], tasks.Score(99))
    env.reset(seed=0)
    assert len({env.step(6)[0].tobytes() for _ in range(20)}) == 20


def test_the_clock_is_read_only_for_a_trial_that_solves(client, name, monkeypatch):
    def timed(steps):
        monkeypatch.setattr(experiments, "play", lambda *_: Outcome(steps, {"steps": 7}))
        return experiments.SECONDS.play(Trial("small", "plain", 0), Runs(client, name))

    monkeypatch.setattr(experiments, "time", SimpleNamespace(perf_counter=count(0, 2.5).__next__))
    assert timed(7) == Outcome(2.5, {"steps": 7})
    assert timed(None).score is None
