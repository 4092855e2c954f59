import threading
from collections import Counter, defaultdict

import numpy as np
import pytest
from gymnasium import spaces

import davf
from davf.v1.run_pb2 import ENDING_TERMINATED, Piece
from tests.support import eventually

LINE, MOVES = spaces.Discrete(8, start=3), spaces.Discrete(3, start=-1)


def random_episodes(seed, count):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        steps = int(rng.integers(1, 12))
        rewards = rng.choice([0, 0, 1, 2, -1], steps).tolist()
        states, actions = rng.integers(3, 11, steps + 1), rng.integers(-1, 2, steps)
        yield states.tolist(), actions.tolist(), rewards, bool(rng.integers(2))


def count_by_hand(episodes):
    edges, starts, goals = defaultdict(lambda: [0, 0]), Counter(), Counter()
    for states, actions, rewards, terminated in episodes:
        starts[states[0]] += 1
        for step, reward in enumerate(rewards):
            ends = terminated and step == len(rewards) - 1
            edge = edges[states[step], actions[step] + 1, states[step + 1], ends]
            edge[0] += 1
            edge[1] += reward
            goals[states[step]] += reward > 0 and not (step and rewards[step - 1] > 0)
    return dict(edges), starts, +goals


def count_by_server(run):
    graph = run.graph()
    states = graph.nodes[:, 0]
    keys = zip(
        states[graph.tails], graph.actions, states[graph.heads], graph.terminated, strict=True
    )
    edges = dict(
        zip(keys, map(list, zip(graph.counts, graph.reward_sums, strict=True)), strict=True)
    )
    starts, goals = (
        +Counter(dict(zip(states, c, strict=True))) for c in (graph.starts, graph.goals)
    )
    return edges, starts, goals


def play(writer, episode, after_step=lambda: None):
    states, actions, rewards, terminated = episode
    writer.reset(states[0])
    for step, (action, reward) in enumerate(zip(actions, rewards, strict=True), 1):
        last = step == len(actions)
        writer.step(action, reward, states[step], last and terminated, last and not terminated)
        after_step()


@pytest.mark.parametrize("seed", range(3))
def test_however_episodes_are_split_the_graph_is_the_one_counted_by_hand(client, name, seed):
    run, rng = client.create_run(name, LINE, MOVES), np.random.default_rng(seed)
    episodes, extras = list(random_episodes(seed, 30)), random_episodes(seed + 100, 1000)
    with run.writer() as writer:

        def interrupt():
            if rng.random() < 0.2:
                writer.flush()
            if rng.random() < 0.1:
                episodes.append(next(extras))
                writer.add_episode(*episodes[-1])

        for episode in episodes[:]:
            play(writer, episode, interrupt)
    expected = count_by_hand(episodes)
    assert count_by_server(run) == expected
    status = run.status()
    assert (status.episodes, status.goals) == (len(episodes), expected[2].total())
    assert sorted((e.steps, e.total_reward, e.terminated) for e in run.episodes()) == sorted(
        (len(rewards), sum(rewards), terminated) for _, _, rewards, terminated in episodes
    )


def test_several_writers_share_a_run(client, name):
    run = client.create_run(name, LINE, MOVES)

    def write(seed):
        with run.writer() as writer:
            for episode in random_episodes(seed, 20):
                play(writer, episode)
                writer.flush()

    threads = [threading.Thread(target=write, args=[seed]) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert count_by_server(run) == count_by_hand(
        e for s in range(4) for e in random_episodes(s, 20)
    )


def test_steps_arrive_without_a_flush(client, name):
    run = client.create_run(name, LINE, MOVES)
    with run.writer() as writer:
        writer.reset(3)
        for count in (1, 2):
            writer.step(0, 0.0, 4, False, False)
            eventually(lambda count=count: run.status().transitions == count)


def test_an_abandoned_episode_is_truncated_and_joins_nothing(client, name):
    run = client.create_run(name, LINE, MOVES)
    with run.writer() as writer:
        writer.reset(9)
        writer.reset(3)
        writer.step(0, 0, 4, False, False)
        writer.flush()
        writer.reset(7)
        writer.step(0, 0, 8, False, False)
    assert count_by_server(run) == count_by_hand(
        [([3, 4], [0], [0], False), ([7, 8], [0], [0], False)]
    )
    assert [episode.terminated for episode in run.episodes()] == [False, False]


def test_a_refused_call_records_nothing(client, name):
    run = client.create_run(name, LINE, MOVES)
    with run.writer() as writer:
        with pytest.raises(davf.InvalidInput, match="call reset"):
            writer.step(0, 0, 4, False, False)
        writer.reset(3)
        for step, cause in [
            ((2, 0, 4), "action has 2"),
            ((0, float("nan"), 4), "reward is nan"),
            ((0, "1", 4), "rewards must be numbers"),
            ((0, 10**400, 4), "rewards must be numbers"),
            ((0, 0, 11), "observation has 11"),
        ]:
            with pytest.raises(davf.InvalidInput, match=cause):
                writer.step(*step, False, False)
        with pytest.raises(davf.InvalidInput, match="2 observations and 2 actions"):
            writer.add_episode([3, 4], [0, 0], [0, 0])
        with pytest.raises(davf.InvalidInput, match="each of 1 steps; got 2"):
            writer.add_episode([3, 4], [0], [0, 0])
        writer.step(0, np.float32(1), 5, True, False)
    assert count_by_server(run) == count_by_hand([([3, 5], [0], [1], True)])
    with pytest.raises(davf.InvalidInput, match="closed"):
        writer.reset(3)


def test_a_reused_buffer_and_a_negative_zero_do_no_harm(client, name):
    run = client.create_run(name, spaces.Box(-1, 1, (2,)), MOVES, nodes="exact")
    observation = np.zeros(2, np.float32)
    with run.writer() as writer:
        writer.reset(observation)
        for value in (0.5, -0.0):
            observation[:] = value
            writer.step(0, 0, observation, False, False)
    assert run.graph().nodes.tolist() == [[0, 0], [0.5, 0.5]]


def test_a_long_episode_and_its_table_pass_grpcs_default_size(client, name):
    steps = 300_000
    run = client.create_run(name, spaces.Discrete(steps + 1), spaces.Discrete(1), gamma=0.99999)
    with run.writer() as writer:
        writer.add_episode(
            np.arange(steps + 1), np.zeros(steps, int), np.arange(steps) == steps - 1
        )
    assert [(e.steps, e.total_reward) for e in run.episodes()] == [(steps, 1)]
    expected = 0.99999 ** np.arange(steps)[::-1]
    np.testing.assert_allclose(run.diffuse().values(np.arange(steps)), expected, rtol=1e-6)


def test_the_same_batches_under_the_same_id_count_once(client, name):
    run = client.create_run(name, LINE, MOVES)
    for batches in (2, 3):
        with run.writer(id="log") as writer:
            for _ in range(batches):
                writer.add_batch([3, 4], [0], [1.0], [Piece(steps=1, ending=ENDING_TERMINATED)])
    assert (run.status().transitions, run.writers()) == (3, {"log": 3})


def test_an_outage_fills_a_bounded_buffer_and_loses_nothing(start_server, monkeypatch):
    monkeypatch.setattr("davf.writer._CAPACITY_BYTES", 2 << 20)
    server = start_server()
    with davf.connect(server.address) as client:
        run = client.create_run("outage", spaces.Box(0, 1, (1000,)), MOVES)
        writer, observation, taken = run.writer(timeout=0.3), np.ones(1000, np.float32), 0
        server.kill()
        writer.reset(observation)

        def fill():
            nonlocal taken
            while taken < 10_000:
                writer.step(0, 0, observation, False, False)
                taken += 1

        with pytest.raises(davf.Unavailable, match="kept for the next flush"):
            fill()
        assert not writer.has_room
        assert 500 < taken < 1000
        server.start()
        writer.flush(timeout=60)
        assert run.status().transitions == taken


def test_writers_side_by_side_keep_their_episodes_apart_in_one_batch(client, name):
    run = client.create_run(name, spaces.Discrete(12), spaces.Discrete(1))
    first = run.writer(linger=None)
    writers = [first, *(davf.Writer(run, beside=first) for _ in range(2))]
    for lane, writer in enumerate(writers):
        writer.reset(4 * lane)
    for step in (1, 2, 3):
        for lane, writer in reversed(list(enumerate(writers))):
            writer.step(0, lane, 4 * lane + step, step == 3, False)
        if step == 1:
            writers[1].flush()
            assert run.status().transitions == 3
    first.close()
    assert run.writers() == {first.id: 2}
    writers[2].add_episode([0, 1], [0], [7])
    writers[2].close()
    assert [episode.total_reward for episode in run.episodes()] == [0, 3, 6, 7]
    graph = run.graph()
    assert (graph.nodes[graph.heads] - graph.nodes[graph.tails] == 1).all()
