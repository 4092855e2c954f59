import signal
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from gymnasium import spaces

import davf
from tests.support import eventually


@pytest.fixture
def run(client, name):
    run = client.create_run(name, spaces.Discrete(100), spaces.Discrete(2), gamma=0.5)
    write(run, [0, 1, 2, 3])
    return run


def write(run, states):
    with run.writer() as writer:
        steps = len(states) - 1
        writer.add_episode(states, [0] * steps, [0] * (steps - 1) + [1])


@contextmanager
def paused_workers(server, run):
    """Hold jobs in their running state for as long as a test needs."""
    run.diffuse(seed=99)
    workers = psutil.Process(server.process.pid).children()
    for worker in workers:
        worker.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for worker in workers:
            if worker.is_running():
                worker.send_signal(signal.SIGCONT)


def start_running(run):
    job = run.start_diffusion()
    eventually(lambda: job.status().state == "running")
    run.writers()  # It queues behind the job's snapshot.
    return job


def test_requests_join_a_job_only_if_it_will_include_their_data(server, run):
    with paused_workers(server, run):
        running = start_running(run)
        assert run.start_diffusion().id == running.id
        write(run, [10, 11])
        waiting = run.start_diffusion()
        write(run, [20, 21])
        assert run.start_diffusion().id == waiting.id != running.id
        assert [d.state for d in run.diffusions()] == ["waiting", "running", "done"]
        assert run.status().active_diffusions == 2
    assert running.result().known([0, 10, 20]).tolist() == [True, False, False]
    assert waiting.result().known([0, 10, 20]).tolist() == [True, True, True]


def test_a_waiter_that_leaves_cancels_nothing(server, run):
    with paused_workers(server, run):
        job = start_running(run)
        with pytest.raises(davf.DeadlineExceeded, match="It goes on"):
            run.diffuse(timeout=0.05)
    assert job.result().values(0) == pytest.approx(0.25)


def test_a_cancelled_job_is_recorded_and_the_next_one_runs(server, run):
    with paused_workers(server, run):
        running = start_running(run)
        write(run, [10, 11])
        waiting = run.start_diffusion()
        waiting.cancel()
        running.cancel()
    for job in (running, waiting):
        with pytest.raises(davf.Cancelled):
            job.result()
    assert run.diffuse().known(10)
    assert [d.state for d in run.diffusions()] == ["done", "cancelled", "cancelled", "done"]


def test_named_sinks_make_a_series_of_their_own(run):
    plain, named = run.diffuse(), run.diffuse(sinks=[1])
    assert plain.info.series != named.info.series
    assert named.values(1) > named.values(0) > named.values(2)
    with pytest.raises(davf.NotReady, match="sink 50 is not in the graph"):
        run.diffuse(sinks=[50])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"methd": "gcn"}, "no option 'methd'; did you mean method"),
        ({"method": "magic"}, "option method: .*'bellman'.*got 'magic'"),
        ({"method": ["gcn"]}, "option method"),
        ({"seed": -1}, "option seed: .*got -1"),
        ({"seed": object()}, "option seed"),
        ({"method": "bellman", "preset": "paper"}, "preset applies to gcn, not to bellman"),
        ({"radius": 0.1}, "radius applies to radius, not to exact"),
        ({"sinks": []}, "sinks is empty"),
        ({"sources": [100]}, "outside the space"),
        ({"features": [1, 2, 3]}, "features must be a pair"),
        ({"features": ([0, 1], np.ones((3, 2)))}, "a row for each"),
        ({"features": ([0], [[1]]), "method": "bellman"}, "features apply to gcn"),
    ],
)
def test_a_bad_request_starts_nothing(run, options, cause):
    with pytest.raises(davf.InvalidInput, match=cause):
        run.diffuse(**options)
    assert run.diffusions() == []


def test_an_empty_run_says_what_it_needs(client, name):
    run = client.create_run(name, spaces.Discrete(2), spaces.Discrete(2))
    with pytest.raises(davf.NotReady, match="no transitions yet"):
        run.diffuse()
    assert "no transitions yet" in run.diffusions()[0].error
