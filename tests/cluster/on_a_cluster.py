"""Run by test_ray.py, inside its namespaces."""

import json
import socket
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import ray
from ray._private.node import Node
from ray.cluster_utils import Cluster

import davf
from benchmarks import graphs
from tests.support import Server, eventually

GRAPH = graphs.grid(graphs.maze_cells(41), slip=0.2)
SLOW = {"method": "laplacian", "steps": 1_000_000, "step_size": 0.001}


@pytest.fixture(scope="module")
def cluster():
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    settings = {
        "health_check_initial_delay_ms": 0,  # Notice deaths soon.
        "health_check_period_ms": 500,
        "enable_metrics_collection": False,
    }
    lean = {"no_monitor": True, "include_log_monitor": False}
    cluster = Cluster()
    # That process asks cloud metadata services where it is, even with usage statistics off.
    with mock.patch.object(Node, "start_api_server"):
        cluster.add_node(resources={"head": 1}, _system_config=settings, **lean)
    cluster.add_node(**lean)
    ray.init(cluster.address)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture(scope="module")
def remote(cluster, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("data"), f"--ray-address={cluster.address}")
    with davf.connect(server.address) as client:
        yield graphs.create_run(client, "remote", GRAPH)
    server.stop()
    assert server.process.returncode == 0


@pytest.fixture(scope="module")
def local(client):
    return graphs.create_run(client, "local", GRAPH)


def under_way(job):
    eventually(lambda: 0 < job.status().progress < 1, seconds=120)
    return job


def test_tables_and_errors_are_those_of_local_workers(remote, local):
    for options in ({}, {"method": "gcn", "seed": 5}):
        ours, theirs = remote.diffuse(**options), local.diffuse(**options)
        assert np.array_equal(ours.node_values, theirs.node_values)
    with pytest.raises(davf.InvalidInput, match="features has no row"):
        remote.diffuse(features=([0], [[1.0]]))


def test_cancelling_frees_the_cluster(remote):
    job = under_way(remote.start_diffusion(**SLOW, seed=1))
    eventually(lambda: ray.available_resources()["CPU"] < 2)
    job.cancel()
    assert job.status().state == "cancelled"
    eventually(lambda: ray.available_resources()["CPU"] == 2)


def test_an_experiment_gives_the_same_results(cluster, remote, server, tmp_path):
    def scores(folder, *flags):
        command = "from davf_agents.cli import main; raise SystemExit(main())"
        trials = ["--tasks", "fourrooms13", "--arms", "guided", "--seeds", "3", "--workers", "2"]
        arguments = ["experiment", "tabular", *trials, f"--out={folder}", *flags]
        subprocess.run([sys.executable, "-c", command, *arguments], check=True)
        lines = (folder / "results.jsonl").read_text().splitlines()
        return {record["seed"]: record["score"] for record in map(json.loads, lines)}

    on_ray = f"--ray-address={cluster.address}", f"--address={remote.client.address}"
    expected = scores(tmp_path / "local", f"--address={server.address}")
    assert len(expected) == 3
    assert scores(tmp_path / "ray", *on_ray) == expected


def test_a_node_killed_in_mid_job_loses_nothing(cluster, remote, local):
    @ray.remote(num_cpus=1, resources={"head": 1})
    class Occupant:
        def arrive(self):
            pass

    occupant = Occupant.remote()  # With the head full, the job must run on the other node.
    ray.get(occupant.arrive.remote())
    slow = SLOW | {"steps": 100_000}
    job = under_way(remote.start_diffusion(**slow))
    [node] = cluster.worker_nodes
    cluster.remove_node(node, allow_graceful=False)
    assert job.status().state == "running"
    ray.kill(occupant)
    assert np.array_equal(job.result().node_values, local.diffuse(**slow).node_values)
