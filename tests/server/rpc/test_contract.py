"""The service as a client in another language sees it, with gRPC left at its defaults."""

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from gymnasium import spaces

from davf.v1 import run_pb2, service_pb2_grpc
from davf.v1 import service_pb2 as pb

Code = grpc.StatusCode


@pytest.fixture(scope="module")
def channel(server):
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield channel


@pytest.fixture
def stub(channel):
    return service_pb2_grpc.DavfServiceStub(channel)


@pytest.fixture
def run(client, name):
    return client.create_run(name, spaces.Discrete(2**60), spaces.Discrete(2), gamma=0.5)


def batch(sequence=1, **changes):
    fields = {
        "writer": "raw",
        "sequence": sequence,
        "pieces": [{"steps": 2, "ending": "ENDING_TERMINATED"}],
        "observations": {"ints": [0, 2**53 + 1, 2]},
        "actions": {"floats": [1, 1]},
        "rewards": {"ints": [0, 4]},
    }
    return run_pb2.Batch(**fields | changes)


def add(stub, run, batch):
    return stub.AddTransitions(pb.AddTransitionsRequest(run=run.ref, batch=batch))


def refusal(call, *arguments):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments)
    return caught.value.code(), caught.value.details()


def test_health_and_reflection_are_served(channel):
    check = health_pb2_grpc.HealthStub(channel).Check
    for service in ("", "davf.v1.DavfService"):
        status = check(health_pb2.HealthCheckRequest(service=service)).status
        assert status == health_pb2.HealthCheckResponse.SERVING
    assert "davf.v1.DavfService" in ProtoReflectionDescriptorDatabase(channel).get_services()


def test_a_stream_acknowledges_a_repeat_and_ends_at_a_gap(stub, run):
    requests = [
        pb.StreamTransitionsRequest(run=run.ref, batch=batch(n)) for n in (1, 2, 1, 2, 4, 5)
    ]
    answers = stub.StreamTransitions(iter(requests))
    assert [next(answers).sequence for _ in range(4)] == [1, 2, 1, 2]
    code, details = refusal(next, answers)
    assert (code, "send batch 3 first" in details) == (Code.FAILED_PRECONDITION, True)
    assert run.status().transitions == 4


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"writer": ""}, "writer"),
        ({"sequence": 0}, "counts from 1"),
        ({"observations": {"ints": [0, 1]}}, "need 3 observations"),
        ({"observations": {"ints": [0, 1, -1]}}, "-1 of row 2; that is outside"),
        ({"observations": {"floats": [0, 1, 0.5]}}, "whole number"),
        ({"observations": {"data": b"123"}}, "needs a dtype"),
        ({"observations": {"data": b"12345", "dtype": "DTYPE_INT32"}}, "5 bytes"),
        ({"actions": {"ints": [1], "floats": [1]}}, "use one"),
        ({"rewards": {"floats": [0, float("nan")]}}, "reward of step 1 is nan"),
        ({"pieces": [{"steps": 2, "ending": 9}]}, "unknown ending"),
        ({"pieces": [{"steps": 2}, {}]}, "piece 1 of the batch has no steps"),
        (
            {
                "pieces": [{"steps": 1}, {"steps": 1, "first_step": 5}],
                "observations": {"ints": [0] * 4},
            },
            "needs first_step 1; got 5",
        ),
    ],
)
def test_a_bad_batch_changes_nothing(stub, run, changes, cause):
    code, details = refusal(add, stub, run, batch(**changes))
    assert (code, cause in details) == (Code.INVALID_ARGUMENT, True), details
    assert (run.status().transitions, run.status().nodes, run.writers()) == (0, 0, {})


def test_bytes_that_are_no_request_are_invalid(channel):
    call = channel.unary_unary("/davf.v1.DavfService/GetRun")
    assert refusal(call, b"\xff\xff")[0] == Code.INVALID_ARGUMENT


def test_a_table_comes_as_numbers_once_and_is_evaluated_remotely(stub, run):
    add(stub, run, batch())
    started = stub.StartDiffusion(pb.StartDiffusionRequest(run=run.ref, wait=120))
    assert started.diffusion.table.version == 1
    header, body = stub.GetTable(pb.GetTableRequest(run=run.ref, as_numbers=True))
    assert header.part.info.nodes == 3
    assert list(body.part.rows[0].nodes.ints) == [0, 2**53 + 1, 2]
    assert list(body.part.rows[0].values.floats) == pytest.approx([2, 4, 0])
    again = stub.GetTable(pb.GetTableRequest(run=run.ref, known_version=1))
    assert list(again) == [pb.GetTableResponse(not_modified=True)]
    request = pb.EvaluateTableRequest(run=run.ref, observations={"ints": [2**53 + 1, 2**53]})
    answer = stub.EvaluateTable(request)
    assert (list(answer.known), answer.values[0]) == ([True, False], pytest.approx(4))
    assert answer.action_values[1] == pytest.approx(4)


def test_a_large_table_fits_a_default_client(stub, run):
    steps = 200_000
    with run.writer() as writer:
        writer.add_episode(np.arange(steps + 1), np.zeros(steps, int), np.ones(steps))
    run.diffuse()
    answers = list(stub.GetTable(pb.GetTableRequest(run=run.ref, as_numbers=True)))
    assert sum(answer.ByteSize() for answer in answers) > 4 << 20
    assert sum(len(rows.values.floats) for a in answers for rows in a.part.rows) == steps + 1


def test_episodes_are_paged_and_thinned(stub, run):
    with run.writer() as writer:
        for _ in range(250):
            writer.add_episode([0, 1], [0], [0])
    first = stub.ListEpisodes(pb.ListEpisodesRequest(run=run.ref))
    assert (len(first.episodes), first.next_page_token) == (100, "100")
    assert [episode.number for episode in run.episodes(after=100)] == list(range(101, 251))
    assert len(run.episodes(limit=7)) == 7
    thinned = [episode.number for episode in run.episodes(thin=20)]
    assert (thinned[0], thinned[-1], 10 <= len(thinned) <= 20) == (1, 250, True)
    bad = pb.ListEpisodesRequest(run=run.ref, page_token="²")
    assert refusal(stub.ListEpisodes, bad)[0] == Code.INVALID_ARGUMENT
