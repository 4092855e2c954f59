"""Each fault gives those that it hits a clear error, and leaves the rest served."""

import resource
import subprocess
import sys
from functools import partial
from shutil import disk_usage

import grpc
import psutil
import pytest
from gymnasium.spaces import Discrete

import davf
from benchmarks.soak import soak
from davf.v1 import service_pb2 as pb
from davf.v1.service_pb2_grpc import DavfServiceStub
from tests.service.proxy import Proxy
from tests.service.support import SLOW, corridor, events, one_step, running, walk
from tests.support import eventually, need


def test_kills_at_random_moments_lose_and_double_nothing(tmp_path):
    tally = soak(tmp_path, kills=3)
    assert tally.acknowledged > 0
    assert tally.passed, tally


@pytest.mark.parametrize("noticed", [True, False], ids=["reset", "silent"])
def test_a_batch_whose_answer_is_lost_counts_once(server, client, name, noticed):
    run = corridor(client, name)
    with (
        Proxy(server.address) as proxy,
        davf.connect(proxy.address, timeout=5) as distant,
        distant.get_run(name).writer() as writer,
    ):
        proxy.lose_answers()
        walk(writer, 100)
        eventually(lambda: run.status().transitions == 110)
        if noticed:
            proxy.cut()
        writer.flush(timeout=28)  # Less than it takes for a keepalive to fail.
        walk(writer, 1000)
    assert (run.status().transitions, run.graph().counts.sum()) == (1110, 1110)


def test_cuts_in_the_middle_of_a_backlog_lose_nothing(server, client, name):
    run = corridor(client, name)
    with (
        Proxy(server.address) as proxy,
        davf.connect(proxy.address) as distant,
        distant.get_run(name).writer() as writer,
    ):
        for _ in range(5):
            before = run.status().transitions
            walk(writer, 300_000)
            eventually(lambda: run.status().transitions > before)  # noqa: B023
            proxy.cut()
    assert (run.status().transitions, run.graph().counts.sum()) == (1_500_010, 1_500_010)
    run.delete()


def test_a_worker_that_dies_fails_its_own_diffusion_alone(start_server):
    server = start_server("--workers=2", "--inline-mb=0")
    with davf.connect(server.address, timeout=120) as client:
        unlucky, other = corridor(client, "unlucky", 20_000), corridor(client, "other")
        [worker] = psutil.Process(server.process.pid).children()
        job = running(unlucky.start_diffusion(**SLOW))
        spared = other.start_diffusion()
        worker.kill()
        with pytest.raises(davf.WorkerLost, match="was killed"):
            job.result()
        assert spared.result().values(9) == 1
        assert unlucky.diffuse().values(19_999) == 1
        assert unlucky.status().transitions == 20_000
    assert [event["run"] for event in events(server, "diffusion failed")] == ["unlucky"]


def test_a_worker_that_runs_out_of_memory_says_so_and_goes_on(start_server):
    server = start_server("--worker-memory-mb=1500", "--inline-mb=0")
    with davf.connect(server.address, timeout=120) as client:
        run = corridor(client, "large", 200_000)
        with pytest.raises(davf.LimitExceeded, match="ran out of memory"):
            run.diffuse(method="gcn", hidden=[512], device="cpu")
        assert run.diffuse().values(199_999) == 1
        assert run.status().transitions == 200_000


def test_a_write_that_fails_is_undone_and_can_be_made_again(start_server):
    server = start_server()
    limit = partial(psutil.Process(server.process.pid).rlimit, resource.RLIMIT_FSIZE)
    with davf.connect(server.address, timeout=120) as client:
        run, other = client.create_run("full", Discrete(10**9), Discrete(2)), corridor(client, "b")
        other.diffuse()
        limit((2 << 20, resource.RLIM_INFINITY))
        with run.writer() as writer:
            with pytest.raises(davf.LimitExceeded, match="disk is full"):  # noqa: PT012
                for acknowledged in range(0, 10**6, 20_000):
                    walk(writer, 20_000, start=acknowledged)
                    writer.flush()
            assert run.status().transitions == acknowledged > 0
            assert client.get_run("b").table().values(9) == 1
            limit((resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        assert events(server, "commit failed")[0]["runs"] == ["full"]
        assert run.graph().counts.sum() == acknowledged + 20_000
    server.kill()
    server.start()
    with davf.connect(server.address) as client:
        assert client.get_run("full").status().transitions == acknowledged + 20_000


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "--types=tmpfs", "--options=size=64m", "davf-test", tmp_path]
    need(subprocess.run(mount, capture_output=True).returncode == 0, "needs the right to mount")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_is_still_read_and_deleting_a_run_makes_room(small_disk, start_server):
    server = start_server(data_dir=small_disk)
    with davf.connect(server.address, timeout=120) as client:
        old, run = corridor(client, "old", 200_000), corridor(client, "full")
        run.diffuse()
        (small_disk / "filler").write_bytes(bytes(disk_usage(small_disk).free - (15 << 20)))
        with run.writer() as writer:
            walk(writer, 1000)
            for refused in (
                writer.flush,
                partial(run.diffuse, seed=1),
                partial(corridor, client, "c"),
            ):
                with pytest.raises(davf.LimitExceeded, match="full but for a reserve of 16 MiB"):
                    refused()
            assert run.status().transitions == run.graph().counts.sum() == 10
            assert client.get_run("full").table().values(9) == 1
            old.delete()
        assert run.graph().counts.sum() == 1010
    assert events(server, "the disk is full")[0]["run"] == "full"


def test_a_log_that_cannot_be_written_stops_nothing():
    command = [sys.executable, "-m", "davf_server", "--port=0", "--only=grpc", "--temporary"]
    with (
        open("/dev/full", "w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as server,
    ):
        try:
            with davf.connect(server.stdout.readline().split()[-1]) as client:
                assert corridor(client, "unlogged").status().transitions == 10
        finally:
            server.terminate()
    assert server.returncode == 0


@pytest.mark.parametrize("recreated", [False, True])
def test_a_run_deleted_under_a_writer_stops_that_writer_alone(client, name, recreated):
    doomed, other = corridor(client, name, 20_000), corridor(client, f"{name}-other")
    writer, job = doomed.writer(), doomed.start_diffusion(**SLOW)
    with other.writer() as bystander:
        walk(bystander, 5)
        doomed.delete()
        heir = corridor(client, name) if recreated else None
        walk(writer, 7)
        with pytest.raises(davf.NotFound, match="name used again" if recreated else "was deleted"):
            writer.close()
        with pytest.raises(davf.NotFound, match="was deleted"):
            job.result()
    assert other.status().transitions == 15
    assert heir is None or heir.status().transitions == 10


def begun(stream):
    next(stream)
    return stream


def test_clients_that_stop_reading_hold_up_nobody(start_server):
    server = start_server("--inline-mb=0")
    process = psutil.Process(server.process.pid)
    # A small window makes the server feel at once that nothing is being read.
    deaf = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]
    with (
        davf.connect(server.address, timeout=120) as client,
        grpc.insecure_channel(server.address, deaf) as channel,
    ):
        run, stub = corridor(client, "read", 300_000), DavfServiceStub(channel)
        run.diffuse()
        threads, memory = process.num_threads(), process.memory_info().rss
        tables = [begun(stub.GetTable(pb.GetTableRequest(run=run.ref))) for _ in range(20)]
        graphs = [begun(stub.GetGraph(pb.GetGraphRequest(run=run.ref))) for _ in range(60)]
        fed = corridor(client, "fed")
        requests = (one_step(fed, n, pb.StreamTransitionsRequest) for n in range(1, 501))
        answers = stub.StreamTransitions(requests)

        other = corridor(client, "other")
        assert other.diffuse().values(9) == 1
        assert process.num_threads() < threads + 20
        assert process.memory_info().rss < memory + (1000 << 20)  # All the copies: 1,200.
        assert len(run.graph().nodes) == 300_001
        with pytest.raises(grpc.RpcError, match="dropped this one as the slowest"):
            list(graphs[0])

        assert [answer.sequence for answer in answers] == list(range(1, 501))
        assert fed.status().transitions == 510
        run.delete()
        with pytest.raises(grpc.RpcError, match="removed while it was being read"):
            list(tables[0])
        server.stop()
    assert server.process.returncode == 0


def test_sigterm_under_load_is_clean_and_keeps_what_was_acknowledged(start_server):
    server = start_server("--inline-mb=0")
    with davf.connect(server.address) as client, grpc.insecure_channel(server.address) as channel:
        run = corridor(client, "busy", 20_000)
        running(run.start_diffusion(**SLOW))
        requests = (one_step(run, n, pb.StreamTransitionsRequest) for n in range(1, 10**6))
        answers = DavfServiceStub(channel).StreamTransitions(requests)
        acknowledged = next(answers).sequence
        server.process.terminate()
        with pytest.raises(grpc.RpcError):  # noqa: PT012
            for answer in answers:
                acknowledged = answer.sequence
        assert server.process.wait(60) == 0
        assert events(server)[-1]["event"] == "stopped"
        server.start()
        assert eventually(client.healthy)
        assert run.status().transitions == 20_000 + run.writers("raw")["raw"]
        assert run.writers("raw")["raw"] >= acknowledged
