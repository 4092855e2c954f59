"""The token and TLS, on gRPC and REST alike."""

import ssl
import stat

import grpc
import httpx
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

import davf
from davf.v1 import service_pb2
from tests.service.support import complaint, corridor, events
from tests.support import Server

METHODS = service_pb2.DESCRIPTOR.services_by_name["DavfService"].methods


@pytest.fixture(scope="module")
def token_file(tmp_path_factory):
    return tmp_path_factory.mktemp("secret") / "new" / "token"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, token_file):
    flags = "--http-port=0", f"--token-file={token_file}", "--log-level=debug"
    server = Server(tmp_path_factory.mktemp("data"), *flags)
    yield server
    server.stop()


@pytest.fixture
def token(guarded, token_file):
    return token_file.read_text().strip()


def get(url, token=None, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.get(url, headers=headers, trust_env=False, timeout=120, **options)


@pytest.mark.parametrize("only", ["grpc", "rest"])
def test_beyond_loopback_there_is_no_serving_without_a_token(tmp_path, only):
    assert "needs a token" in complaint(
        "--host=0.0.0.0", f"--only={only}", f"--data-dir={tmp_path}"
    )


def test_an_empty_token_file_opens_nothing(tmp_path):
    (tmp_path / "token").write_text("\n")
    assert "not empty" in complaint(f"--token-file={tmp_path / 'token'}", f"--data-dir={tmp_path}")


def test_a_generated_token_is_long_private_and_kept(start_server, token, token_file):
    assert len(token) >= 40
    assert stat.S_IMODE(token_file.stat().st_mode) == 0o600
    with davf.connect(start_server(f"--token-file={token_file}").address, token=token) as client:
        assert client.list_runs() == []


def test_every_call_but_health_needs_the_very_token(guarded, token):
    near_misses = [token, "Bearer ", f"Bearer {token[:-1]}", f"Bearer {token}x"]
    with grpc.insecure_channel(guarded.address) as channel:
        for metadata in [(), *([("authorization", miss)] for miss in near_misses)]:
            for method in METHODS:
                call = channel.unary_stream(f"/davf.v1.DavfService/{method.name}")
                assert call(b"", metadata=metadata).code() is grpc.StatusCode.UNAUTHENTICATED
        listing = iter([reflection_pb2.ServerReflectionRequest(list_services="")])
        reflected = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(listing)
        assert reflected.code() is grpc.StatusCode.UNAUTHENTICATED
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.SERVING


def test_one_token_opens_grpc_and_rest_and_shows_nowhere(guarded, token, token_file, monkeypatch):
    wrong = "a-wrong-token"
    refusal = pytest.raises(davf.Unauthenticated, match="DAVF_TOKEN")
    with davf.connect(guarded.address, token=wrong) as client, refusal:
        client.list_runs()
    monkeypatch.setenv("DAVF_TOKEN_FILE", str(token_file))
    with davf.connect(guarded.address, timeout=120) as client:
        corridor(client, "secret").diffuse()
        with pytest.raises(davf.NotFound):
            client.get_run("absent")
    url = f"{guarded.url}/v1/runs/secret"
    assert [get(url, given).status_code for given in (None, wrong, token)] == [401, 401, 200]
    assert get(url, params={"token": token}).status_code == 401

    named = {(event["event"], event.get("run")) for event in events(guarded)}
    assert {("run created", "secret"), ("diffusion done", "secret")} <= named
    assert ("call refused", "absent") in named
    family = psutil.Process(guarded.process.pid).children(recursive=True)
    shown = guarded.log() + str([child.cmdline() for child in family])
    assert token not in shown
    assert wrong not in shown


@pytest.mark.parametrize("flags", [["--host=0.0.0.0", "--max-runs=0"], ["--tls-key", __file__]])
def test_a_complaint_does_not_repeat_the_token(flags):
    assert "hush" not in complaint("--token=hush", *flags)


def test_tls_covers_grpc_and_rest(start_server, certificate):
    server = start_server("--http-port=0", "--token=t", *certificate.flags)
    with davf.connect(server.address, token="t", ca_file=certificate.cert) as client:
        assert corridor(client, "safe").status().transitions == 10
    with davf.connect(server.address, token="t") as plain, pytest.raises(davf.Unavailable):
        plain.list_runs()
    url, trust = f"{server.url}/v1/runs/safe", ssl.create_default_context(cafile=certificate.cert)
    assert url.startswith("https:")
    assert get(url, "t", verify=trust).status_code == 200
    with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        get(url, "t")
    assert events(server)


def test_files_that_are_no_certificate_are_named(tmp_path, certificate):
    swapped = f"--tls-cert={certificate.key}", f"--tls-key={certificate.cert}"
    assert "not a PEM certificate and its key" in complaint(f"--data-dir={tmp_path}", *swapped)


def test_no_run_name_becomes_a_path(start_server, tmp_path):
    server = start_server(data_dir=tmp_path / "data")
    before = set(tmp_path.rglob("*"))
    names = ["..\\up", "...", "~", "davf.sqlite", "C:x", "a'; DROP TABLE runs; --", "%2e%2e%2f"]
    with davf.connect(server.address, timeout=120) as client:
        for name in names:
            assert corridor(client, name).diffuse().info.run == name
        for name in ["../up", "/abs", "..", "a\0b", "a\nb"]:
            with pytest.raises(davf.InvalidInput, match="name"):
                corridor(client, name)
        assert [run.name for run in client.list_runs()] == sorted(names)
    assert {path.name for path in set(tmp_path.rglob("*")) - before} <= {
        "davf.sqlite-wal",
        "davf.sqlite-shm",
    }
