import json
import shutil
import ssl
import subprocess
import sys

import httpx
import pytest
from gymnasium import spaces

import davf
from tests.server.rest.calls import read, refusal
from tests.support import eventually, need


def test_the_sidecar_outlives_the_grpc_server_and_stops_cleanly(start_server):
    server = start_server()
    sidecar = start_server("--only=rest", f"--address={server.address}")
    with davf.connect(server.address) as client:
        client.create_run("r", spaces.Discrete(2), spaces.Discrete(2))
    with httpx.Client(base_url=sidecar.url, timeout=120, trust_env=False) as http:
        with http.stream("GET", "/v1/runs/r/events") as listening:
            server.kill()
            assert "UNAVAILABLE" in listening.read().decode().partition("event: error")[2]
        for route in read(http, "/openapi.json")["paths"].keys() - {"/healthz", "/v1/connection"}:
            url = route.format(name="r") + "?start=0&goal=1" * route.endswith("/route")
            assert refusal(http.get(url))[:2] == (503, "UNAVAILABLE")
        assert read(http, "/healthz") == {"status": "ok"}

        server.start()
        eventually(lambda: http.get("/readyz").status_code == 200)
        with http.stream("GET", "/v1/runs/r/events") as listening:
            lines = listening.iter_lines()
            assert next(lines) == "event: status"
            sidecar.stop()
            assert "event: error" not in list(lines)
    assert (sidecar.process.returncode, sidecar.log()) == (0, "")


def test_tls_and_a_token_on_both_hops(start_server, tmp_path):
    need(shutil.which("openssl"), "openssl is not installed")
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=localhost -addext"
    names = "subjectAltName=DNS:localhost,IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), names, "-out", cert, "-keyout", key],
        check=True,
        capture_output=True,
    )
    server = start_server("--http-port=0", f"--tls-cert={cert}", f"--tls-key={key}", "--token=t0k")
    options = {"headers": {"Authorization": "Bearer t0k"}, "timeout": 120, "trust_env": False}
    trusting = ssl.create_default_context(cafile=cert)
    assert httpx.get(f"{server.url}/v1/runs", verify=trusting, **options).json()["runs"] == []
    with pytest.raises(httpx.TransportError):
        httpx.get(server.url.replace("https", "http"), **options)

    tokenless = start_server("--only=rest", f"--address={server.address}", f"--ca-file={cert}")
    status, _, message = refusal(httpx.get(f"{tokenless.url}/v1/runs", **options))
    assert status == 502
    assert "sidecar's token" in message


def test_uvicorn_s_warnings_are_structured_too(sidecar, http):
    with pytest.raises(httpx.TransportError):
        http.get(sidecar.url.replace("http", "https"))
    line = eventually(lambda: [line for line in sidecar.log().splitlines() if "Invalid" in line])[0]
    assert json.loads(line)["level"] == "warning"


def test_the_sidecar_starts_without_the_slow_libraries():
    code = "import sys, davf_server.rest.serve; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "fastapi" in loaded
    assert not {"torch", "numba", "matplotlib", "scipy", "pyarrow"} & set(loaded)
