"""Without a token, a server answers the user who started it, and nobody else."""

import os
import socket
import subprocess
import sys
from contextlib import closing

import httpx
import pytest
from gymnasium.spaces import Discrete

import davf
from davf_server.owner import Owner
from tests.service.support import corridor
from tests.support import need

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a token does this")

NOBODY = 65534
STRANGER = f"""
import os, sys, grpc, httpx, davf.client
from davf.v1 import service_pb2 as pb
from grpc_health.v1 import health_pb2, health_pb2_grpc
address, url, borrowed = sys.argv[1:]
http = httpx.Client(base_url=url, trust_env=False, timeout=120)
"".encode("idna")  # The last import: this user may not be able to read Python's files.
os.setuid({NOBODY})
channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
paths = [
    f"/davf.v1.DavfService/{{method.name}}"
    for method in pb.DESCRIPTOR.services_by_name["DavfService"].methods
] + ["/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"]
print(*{{channel.unary_stream(path)(b"").code().name for path in paths}})
print(health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status)
for headers in {{}}, {{"X-Forwarded-For": borrowed}}:
    answers = [http.get(path, headers=headers) for path in ("/v1/runs", "/metrics", "/readyz")]
    print(*(answer.status_code for answer in answers))
try:
    davf.connect(address).list_runs()
except davf.Unauthenticated as error:
    print(error)
"""


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_another_user_is_refused_every_call(start_server, host):
    need(os.geteuid() == 0, "needs root, to become another user")
    if host == "::1" and not has_ipv6():
        pytest.skip("needs IPv6")
    server = start_server("--http-port=0", f"--host={host}")
    with davf.connect(server.address) as client, httpx.Client(trust_env=False) as http:
        run = corridor(client, "mine")
        answer = http.get(f"{server.url}/v1/runs/mine", timeout=120)
        assert answer.status_code == 200
        own_port = answer.extensions["network_stream"].get_extra_info("client_addr")[1]
        borrowed = f"{server.address.rpartition(':')[0]}:{own_port}"
        command = [sys.executable, "-c", STRANGER, server.address, server.url, borrowed]
        *codes, message = subprocess.check_output(command, text=True).splitlines()
        assert codes == ["UNAUTHENTICATED", "1", "403 403 200", "403 403 200"]
        assert "only the user who started it" in message
        assert run.status().transitions == 10


def test_a_connection_that_is_closed_or_gone_is_nobodys():
    with closing(Owner()) as owner, socket.create_server(("127.0.0.1", 0)) as listener:
        here = listener.getsockname()
        caller = socket.create_connection(here)
        there = caller.getsockname()
        caller.shutdown(socket.SHUT_WR)  # As netcat does, while it waits for the answer.
        assert owner.made(there, here)
        caller.close()
        assert not owner.made(there, here)
        assert not owner.made(here, ("127.0.0.1", 1))


def test_a_private_server_takes_a_token():
    with davf.connect(token="secret") as client:
        client.create_run("mine", Discrete(2), Discrete(2))
        assert not davf.connect(client.address).healthy()
        assert davf.connect(client.address, token="secret").healthy()
