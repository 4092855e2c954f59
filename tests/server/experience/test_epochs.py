import pytest
from gymnasium import spaces

import davf
from davf_server.experience.epochs import MAX_EPOCHS

LINE, MOVES = spaces.Discrete(10_000), spaces.Discrete(1)


def hop(writer, start, reward=0):
    writer.add_episode([start, start + 1], [0], [reward])
    writer.flush()


def starts(run):
    graph = run.graph()
    return sorted(graph.nodes[graph.starts > 0, 0].tolist())


def test_a_reset_empties_the_graph_but_keeps_the_totals(client, name):
    run = client.create_run(name, LINE, MOVES)
    with run.writer() as writer:
        hop(writer, 10, reward=1)
        run.diffuse()
        assert run.reset_graph() == 1
        status = run.status()
        assert (status.nodes, status.transitions, status.epoch) == (0, 1, 1)
        with pytest.raises(davf.NotReady, match="since its graph was reset"):
            run.diffuse()
        hop(writer, 20)
    assert starts(run) == [20]


def test_an_episode_that_spans_a_reset_keeps_its_start_and_its_goal(client, name):
    run = client.create_run(name, LINE, MOVES, gamma=0.5)
    with run.writer() as writer:
        writer.reset(0)
        writer.step(0, 0, 1, False, False)
        writer.flush()
        run.reset_graph()
        hop(writer, 20)
        writer.step(0, 1, 2, True, False)
    assert starts(run) == [0, 20]
    assert run.diffuse().values([0, 1]).tolist() == pytest.approx([0.5, 1])
    assert starts(run) == [20]


def test_periodic_resets_keep_a_goal_until_a_newer_one_is_there(client, name):
    run = client.create_run(name, LINE, MOVES, reset_every=2)
    with run.writer() as writer:
        for start in (10, 20, 30):
            hop(writer, start)
        assert starts(run) == [30]
        hop(writer, 40, reward=1)
        run.diffuse()
        hop(writer, 50)
        assert starts(run) == [30, 40, 50]
        hop(writer, 60, reward=1)
        assert starts(run) == [50, 60]
    assert [episode.epoch for episode in run.episodes()] == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("other", [{"signal": "novelty"}, {"sinks": [21]}], ids=str)
def test_a_table_of_something_else_uses_up_no_goal(client, name, other):
    run = client.create_run(name, LINE, MOVES)
    with run.writer() as writer:
        hop(writer, 10, reward=1)
        run.reset_graph()
        hop(writer, 20)
    run.diffuse(**other)
    assert run.diffuse().values(10) == 1


def test_epochs_that_nobody_diffuses_are_bounded(client, name):
    run = client.create_run(name, LINE, MOVES, reset_every=1)
    with run.writer() as writer:
        for start in range(0, 2000, 2):
            writer.add_episode([start, start + 1], [0], [1])
    assert starts(run) == list(range(0, 2000, 2))[-MAX_EPOCHS:]
