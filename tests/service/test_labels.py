"""A run's group and config."""

import json
import pickle
from pathlib import PurePosixPath

import numpy as np
import pytest
from gymnasium import spaces

import davf
from davf.v1 import service_pb2 as pb

SPACES = spaces.Discrete(3), spaces.Discrete(2)


def test_a_resumed_run_takes_what_is_given_and_keeps_the_rest(start_server, tmp_path):
    server = start_server(data_dir=tmp_path)
    with davf.connect(server.address) as client:

        def resume(**given):
            run = client.create_run("a", *SPACES, exist_ok=True, **given)
            return run.group, run.config

        assert resume() == ("", {})
        first = {"lr": 0.1, "seed": 2**63 + 1}
        assert resume(group="plain", config=first) == resume() == ("plain", first)
        assert resume(group="") == ("", first)
        resume(group="shaped", config={"lr": 0.2})
        with pytest.raises(davf.AlreadyExists):
            resume(group="other", gamma=0.5)
    server.stop()
    with davf.connect(start_server(data_dir=tmp_path).address) as client:
        [run] = pickle.loads(pickle.dumps(client.list_runs()))
        assert (run.group, run.config) == ("shaped", {"lr": 0.2, "seed": 2**63 + 1})


def test_a_config_takes_what_scripts_hold(client, name):
    config = {"n": np.int64(3), "a": np.eye(1), "out": PurePosixPath("a/b"), "clip": np.inf}
    plain = {"n": 3, "a": [[1.0]], "out": "a/b", "clip": "Infinity"}
    assert client.create_run(name, *SPACES, config=config).config == plain


@pytest.mark.parametrize(
    ("labels", "error", "cause"),
    [
        ({"group": "g" * 129}, davf.InvalidInput, "128"),
        ({"config": "[1]"}, davf.InvalidInput, "JSON object"),
        ({"config": "[" * 9000}, davf.InvalidInput, "JSON object"),
        ({"config": '{"a":' * 17 + "1" + "}" * 17}, davf.LimitExceeded, "16 levels"),
        ({"config": json.dumps({"b": "x" * 9000})}, davf.LimitExceeded, "16384"),
    ],
)
def test_the_server_refuses_bad_labels(client, name, labels, error, cause):
    run = client.create_run(name, *SPACES, group="g", config={"a": "x" * 9000})
    settings = client.connection.call("GetRun", pb.GetRunRequest(run=run.ref)).run.settings
    request = pb.CreateRunRequest(name=name, settings=settings, exist_ok=True, **labels)
    with pytest.raises(error, match=cause):
        client.connection.call("CreateRun", request)
    after = client.get_run(name)
    assert (after.group, after.config) == (run.group, run.config)
