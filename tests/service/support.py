"""What the tests of the service share."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from gymnasium.spaces import Discrete

from davf.v1 import run_pb2, service_pb2, space_pb2
from tests.support import eventually

ROOT = Path(__file__).parents[2]
SLOW = {"method": "laplacian", "steps": 1_000_000}
"""Options that keep a worker busy for a long time on a corridor of 20,000 steps."""


def output_of(*command, **options):
    """Run a command that must succeed, and return what it printed."""
    ran = subprocess.run(command, capture_output=True, text=True, timeout=280, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def corridor(client, name, steps=10):
    """Create a run, and walk it from state 0 to a goal at state `steps`."""
    run = client.create_run(name, Discrete(10**9), Discrete(2))
    with run.writer() as writer:
        walk(writer, steps)
    return run


def walk(writer, steps, start=0):
    """Record an episode that passes `steps` states in order, and ends at a goal."""
    rewards = 1.0 * (np.arange(steps) == steps - 1)
    writer.add_episode(start + np.arange(steps + 1), np.ones(steps, int), rewards)


def one_step(run, sequence, kind=service_pb2.AddTransitionsRequest):
    """Return a request that adds one episode of one step to a corridor."""
    batch = run_pb2.Batch(
        writer="raw",
        sequence=sequence,
        pieces=[run_pb2.Piece(steps=1, ending=run_pb2.ENDING_TRUNCATED)],
        observations=space_pb2.Array(ints=[0, 1]),
        actions=space_pb2.Array(ints=[1]),
        rewards=space_pb2.Array(floats=[0]),
    )
    return kind(run=run.ref, batch=batch)


def running(job):
    """Return a job once a worker has taken it."""
    eventually(lambda: job.status().state == "running")
    return job


def events(server, event=None):
    """Return what a server has logged. Every line must be JSON."""
    logged = [json.loads(line) for line in server.log().splitlines()]
    return [entry for entry in logged if event in (None, entry["event"])]


def run_server(*flags):
    """Run a `davf-server` that is expected to end by itself."""
    command = [sys.executable, "-m", "davf_server", "--port=0", "--only=grpc", *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def complaint(*flags):
    """Return the one line with which `davf-server` refuses to start."""
    ran = run_server(*flags)
    assert ran.returncode == 1
    [line] = ran.stderr.splitlines()
    return line
