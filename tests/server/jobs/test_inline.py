"""A server that does light work itself, as a private one does."""

import numpy as np
import psutil
import pytest
from gymnasium import spaces

import davf
from tests.support import Server, eventually

PLANE = spaces.Box(-np.inf, np.inf, (2,))


@pytest.fixture(scope="module")
def inline(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("data"), "--inline-mb=1")
    with davf.connect(server.address, timeout=120) as client:
        yield client, psutil.Process(server.process.pid)
    server.stop()
    assert server.process.returncode == 0


def corridor(client, name, length):
    run = client.create_run(name, spaces.Discrete(length + 1), spaces.Discrete(1))
    with run.writer() as writer:
        writer.add_episode(range(length + 1), [0] * length, np.arange(length) == length - 1)
    return run


def answers(client, name, nodes):
    """Ask for everything twice, since work that changed the run's own arrays would show then."""
    run, random = client.create_run(name, PLANE, spaces.Discrete(2), nodes=nodes), np.random
    with run.writer() as writer:
        for seed in range(8):
            moves = random.default_rng(seed).integers(-1, 2, (100, 2))
            writer.add_episode(moves.cumsum(axis=0), moves[1:, 0] > 0, np.arange(99) == 98)
    for seed in range(2):
        table = run.diffuse(shaping=True, seed=seed)
        yield from (table.nodes, table.node_potentials, run.graph().counts, run.routes().weights)
        yield run.planner().distance(table.nodes[:5], table.nodes[5:10])


@pytest.mark.parametrize("nodes", ["exact", "landmarks"])
def test_it_answers_as_a_worker_does_without_starting_one(inline, client, name, nodes):
    lean, process = inline
    before = process.children()
    for ours, theirs in zip(answers(lean, name, nodes), answers(client, name, nodes), strict=True):
        np.testing.assert_allclose(ours, theirs)
    assert process.children() == before
    assert not any("libtorch" in mapped.path for mapped in process.memory_maps())


def test_cancelling_stops_the_work(inline, name):
    lean, process = inline
    run, before = corridor(lean, name, 5000), process.children()
    job = run.start_diffusion(method="laplacian", steps=1_000_000)
    eventually(lambda: job.status().progress > 0)
    threads = {thread.id for thread in process.threads()}
    job.cancel()
    with pytest.raises(davf.Cancelled):
        job.result()
    eventually(lambda: threads - {thread.id for thread in process.threads()}, 5)
    assert run.diffuse().values(4999) == 1
    assert process.children() == before


def test_large_work_goes_to_a_worker(inline, name):
    lean, process = inline
    assert corridor(lean, name, 50_000).diffuse().values(49_999) == 1
    assert len(process.children()) == 1
