import httpx
import pytest

from davf.transport.private import ServerProcess
from tests.server.rest.calls import path, read, refusal

TOKEN = "a-token-for-tests"
OPEN = ["/", "/healthz", "/readyz", "/docs", "/openapi.json", "/static/main.js"]


@pytest.fixture(scope="module")
def locked(server):
    flags = ["--only=rest", f"--address={server.address}", f"--token={TOKEN}", "--log-level=debug"]
    with ServerProcess(*flags) as sidecar:
        with httpx.Client(base_url=sidecar.url, timeout=120, trust_env=False) as http:
            yield http
        assert TOKEN not in sidecar.log()


def test_every_route_but_the_open_ones_needs_the_token(locked, corner):
    for url in OPEN:
        assert locked.get(url).status_code == 200
    routes = read(locked, "/openapi.json")["paths"]
    for route in routes.keys() - OPEN:
        url = route.format(name=corner.name) + ("?limit=1" if route.endswith("events") else "")
        assert routes[route]["get"]["security"]
        assert refusal(locked.get(url))[:2] == (401, "UNAUTHENTICATED")
        admitted = locked.get(url, headers={"Authorization": f"bearer {TOKEN}"})
        assert admitted.status_code == (400 if route.endswith("/route") else 200)  # It has no ends.


@pytest.mark.parametrize(
    "header",
    ["", "Bearer", TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", "Bearer é"],
)
def test_a_near_miss_is_refused(locked, header):
    response = locked.get("/v1/runs", headers={"Authorization": header.encode()})
    assert refusal(response)[0] == 401
    assert response.headers["www-authenticate"] == "Bearer"
    assert TOKEN[:-1] not in response.text


def test_a_token_in_the_url_does_not_count(locked):
    assert refusal(locked.get("/v1/runs", params={"token": TOKEN}))[0] == 401


def test_an_open_prefix_opens_nothing_else(locked):
    assert refusal(locked.get("/static/%2E%2E/v1/runs"))[0] == 404
    assert refusal(locked.get("/healthz/%2E%2E/v1/runs"))[0] == 401


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:8000"])
def test_this_machine_s_names_are_served(http, host):
    assert http.get("/v1/runs", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize("host", ["lab.example", "localhost.example:80", "127.0.0.1.example", ""])
def test_other_names_need_a_token(http, locked, host):
    for url in ("/", "/v1/runs"):
        assert refusal(http.get(url, headers={"Host": host}))[:2] == (403, "PERMISSION_DENIED")
    headers = {"Host": host, "Authorization": f"Bearer {TOKEN}"}
    assert locked.get("/v1/runs", headers=headers).status_code == 200


@pytest.mark.parametrize("origin", ["https://lab.example", "http://127.0.0.1:1", "null"])
def test_no_other_origin_may_read(http, sidecar, corner, origin):
    headers = {"Origin": origin, "Access-Control-Request-Method": "GET"}
    for method in ("GET", "OPTIONS"):
        response = http.request(method, path(corner), headers=headers)
        assert refusal(response)[0] == 403
        assert not any(name.startswith("access-control") for name in response.headers)
    own = http.get(path(corner), headers={"Origin": sidecar.url})
    assert own.status_code == 200
    assert own.headers["cross-origin-resource-policy"] == "same-origin"
