import sqlite3
from importlib.resources import files

import numpy as np
import pytest
from gymnasium import spaces

from davf.v1 import run_pb2
from davf.v1 import service_pb2 as pb
from davf_server.store.damage import Damage
from davf_server.store.episodes import Episodes

LUCKY = [702, 2500, 4100]


def write(client, name, episodes):
    run = client.create_run(name, spaces.Discrete(1), spaces.Discrete(1))
    with run.writer() as writer:
        for steps, reward, terminated in episodes:
            rewards = [0] * (steps - 1) + [reward]
            writer.add_episode([0] * (steps + 1), [0] * steps, rewards, terminated)
    return run


def curve(run, size):
    request = pb.GetCurveRequest(run=run.ref, stretches=size)
    return run.client.connection.call("GetCurve", request).stretches


def test_a_sample_and_a_curve_both_show_rare_rewards(client, name):
    run = write(client, name, [(1, n in LUCKY, True) for n in range(1, 5001)])
    for size in (20, 100, 1000):
        sample = run.episodes(thin=size)
        assert size / 2 <= len(sample) <= size
        assert [episode.number for episode in sample if episode.total_reward] == LUCKY
        assert sum(s.episodes * s.mean_reward for s in curve(run, size)) == pytest.approx(3)
    assert [len(run.episodes(thin=size)) for size in (1, 2)] == [1, 2]


@pytest.mark.parametrize("size", [1, 7, 64, 300])
def test_a_curve_sums_up_every_episode(client, name, size):
    steps = np.array([2000] * 3 + [2, 3] * 148)
    rewards = np.random.default_rng(0).normal(size=len(steps))
    found = curve(write(client, name, zip(steps, rewards, [True] * 299, strict=True)), size)
    assert len(found) <= size
    parts = np.split(np.arange(299), np.cumsum([stretch.episodes for stretch in found]))
    assert not len(parts.pop())
    for stretch, part in zip(found, parts, strict=True):
        assert stretch.transitions == steps[: part[-1] + 1].sum()
        for field, numbers in (("reward", rewards[part]), ("steps", steps[part])):
            told = [getattr(stretch, f"{kind}_{field}") for kind in ("least", "mean", "most")]
            assert told == pytest.approx([numbers.min(), numbers.mean(), numbers.max()])
    if size >= 64:  # Long episodes are not lumped together.
        assert [stretch.episodes for stretch in found[:2]] == [1, 1]


@pytest.mark.parametrize(("last", "shown"), [((3, 0, False), 2), ((5, 0, False), 3)])
def test_a_curve_leaves_out_an_episode_that_was_stopped(client, name, last, shown):
    assert len(curve(write(client, name, [(5, 0, False), (2, 1, True), last]), 10)) == shown


def test_old_records_thin_out_but_for_rare_rewards():
    db = sqlite3.connect(":memory:")
    db.executescript(files("davf_server.store").joinpath("schema.sql").read_text())
    episodes, ending = Episodes(db, Damage()), run_pb2.ENDING_TERMINATED
    rows = [(n, 0, 1, float(n in LUCKY), ending, n, "", 1, 1, 0.0) for n in range(1, 5001)]
    episodes.insert(1, rows)
    for last in (3000, 4990):
        episodes.thin(1, last, 100)
    kept = episodes.page(1, 0, 5000)
    assert 50 <= len(kept) <= 110
    assert [episode.number for episode in kept if episode.total_reward] == LUCKY
    assert [episode.number for episode in kept[-10:]] == list(range(4991, 5001))
