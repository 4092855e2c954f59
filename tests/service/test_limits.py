"""Past each limit there is a refusal that names it, and the server has allocated nothing large."""

from contextlib import contextmanager
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import davf
from davf.v1 import run_pb2
from davf.v1 import service_pb2 as pb
from davf.v1.space_pb2 import DTYPE_FLOAT64, DTYPE_UINT8, Array, Space
from tests.service.support import SLOW, corridor, one_step, running, walk
from tests.support import Server

TWO = {"discrete": {"n": 2}}
HUGE = 2**32 - 1


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    flags = "--max-nodes=30000 --max-edges=40000 --max-jobs=2 --workers=1"
    server = Server(tmp_path_factory.mktemp("data"), *flags.split())
    with davf.connect(server.address, timeout=120) as server.client:
        corridor(server.client, "warm").diffuse()
        yield server
    server.stop()


@contextmanager
def refused(server, cause, error=davf.LimitExceeded):
    status = Path(f"/proc/{server.process.pid}/status")

    def peak_mb():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) >> 10

    before = peak_mb()
    with pytest.raises(error, match=cause):
        yield
    assert peak_mb() < before + 200
    assert server.client.healthy()


def nested(depth):
    return reduce(lambda inner, _: {"tuple": {"spaces": [inner]}}, range(depth), TWO)


SPACES = {
    "a vast box": ({"box": {"shape": [HUGE] * 3, "dtype": DTYPE_UINT8}}, "limit is 1048576"),
    "a wide row": ({"box": {"shape": [200_000], "dtype": DTYPE_FLOAT64}}, "limit is 1048576"),
    "many bits": ({"multi_binary": {"shape": [HUGE]}}, "limit is 1048576"),
    "many axes": ({"box": {"shape": [1] * 1000, "dtype": DTYPE_UINT8}}, "limit is 16"),
    "deep": (nested(9), "more than 8 deep"),
    "many parts": ({"tuple": {"spaces": [TWO] * 100_000}}, "limit is 1024"),
}


@pytest.mark.parametrize("kind", SPACES)
@pytest.mark.parametrize("field", ["observation_space", "action_space"])
def test_spaces(strict, name, kind, field):
    space, cause = SPACES[kind]
    settings = {"observation_space": TWO, "action_space": TWO, field: Space(**space)}
    with refused(strict, cause):
        strict.client.connection.call(
            "CreateRun", pb.CreateRunRequest(name=name, settings=settings)
        )


def test_the_deepest_space_is_allowed(strict, name):
    settings = {"observation_space": nested(8), "action_space": TWO}
    strict.client.connection.call("CreateRun", pb.CreateRunRequest(name=name, settings=settings))
    assert strict.client.get_run(name).observations.width == 1


def test_the_window(strict, name):
    with refused(strict, "at most; got 4294967295"):
        strict.client.create_run(name, Discrete(2), Discrete(2), nodes="radius", window=HUGE)


def test_messages_and_batches(strict, name):
    run, call = corridor(strict.client, name), strict.client.connection.call
    large, claiming, shredded = (one_step(run, 1) for _ in range(3))
    large.batch.observations.CopyFrom(Array(dtype=DTYPE_UINT8, data=bytes(33 << 20)))
    claiming.batch.pieces[0].steps = HUGE
    shredded.batch.pieces.extend([run_pb2.Piece(steps=1)] * 250_000)
    with refused(strict, "larger than max"):
        call("AddTransitions", large)
    with refused(strict, "need 4294967296 observations", davf.InvalidInput):
        call("AddTransitions", claiming)
    with refused(strict, "limit is 250000"):
        call("AddTransitions", shredded)
    assert run.status().transitions == 10


def test_nodes_and_edges(strict, name):
    run = corridor(strict.client, name, 29_999)
    with refused(strict, "30001 nodes; the limit is 30000"), run.writer() as writer:
        walk(writer, 1, start=29_999)
    with refused(strict, "40001 edges; the limit is 40000"), run.writer() as writer:
        writer.add_episode(np.arange(10_003), np.zeros(10_002, int), np.zeros(10_002))
    with run.writer() as writer:  # Known ground can still be walked.
        walk(writer, 29_999)
    assert (run.status().transitions, run.status().nodes) == (2 * 29_999, 30_000)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"epochs": 10**9}, "epochs.* 10000"),
        ({"hidden": [10**9]}, "hidden.* 1024"),
        ({"hidden": [8] * 1000}, "hidden.* 8"),
        ({"method": "pvf", "eigenvectors": 10**9}, "eigenvectors.* 1024"),
        ({"method": "laplacian", "steps": 10**12}, "steps.* 1000000"),
    ],
)
def test_options(strict, options, cause):
    with refused(strict, cause, davf.InvalidInput):
        strict.client.get_run("warm").start_diffusion(**options)


def test_evaluated_observations(strict):
    run = strict.client.get_run("warm")
    rows = Array(dtype=DTYPE_UINT8, data=bytes(30 << 20))
    with refused(strict, "at most 100000 observations"):
        run.client.connection.call(
            "EvaluateTable", pb.EvaluateTableRequest(run=run.ref, observations=rows)
        )


def test_queued_jobs(strict, name):
    run = corridor(strict.client, name, 20_000)
    first, second = running(run.start_diffusion(**SLOW)), run.start_diffusion(**SLOW, seed=1)
    with refused(strict, "2 diffusions running or waiting"):
        run.start_diffusion(seed=2)
    assert (
        run.start_diffusion(**SLOW, seed=1).id == second.id
    )  # Joining takes no place in the queue.
    first.cancel()
    assert run.diffuse(seed=2).values(19_999) == 1
    second.cancel()


def test_runs_and_job_time(start_server):
    server = start_server("--max-runs=1", "--job-seconds=0.5", "--inline-mb=0")
    with davf.connect(server.address) as client:
        run = corridor(client, "only", 20_000)
        with pytest.raises(davf.LimitExceeded, match="1 runs, which is its limit"):
            corridor(client, "second")
        with pytest.raises(davf.LimitExceeded, match=r"limit of 0\.5 s"):
            run.diffuse(**SLOW)
        run.delete()
        assert corridor(client, "second").status().transitions == 10
