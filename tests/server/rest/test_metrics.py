import shutil
import subprocess

from gymnasium import spaces
from prometheus_client.parser import text_string_to_metric_families

from tests.server.rest.calls import path
from tests.support import need


def samples(http, **labels):
    families = text_string_to_metric_families(http.get("/metrics").text)
    found = (sample for family in families for sample in family.samples)
    return {s.name: s.value for s in found if labels.items() <= s.labels.items()}


def test_a_run_s_series_last_as_long_as_it_does(http, make_corner, name):
    run = make_corner(name)
    expected = {"davf_run_transitions_total": 5, "davf_run_goals_total": 1, "davf_run_nodes": 6}
    assert expected.items() <= samples(http, run=name).items()
    run.delete()
    assert samples(http, run=name) == {}


def test_findings_can_be_alerted_on(http, client, name):
    client.create_run(name, spaces.Discrete(2), spaces.Discrete(2))
    assert samples(http, run=name, code="no_transitions") == {"davf_run_finding": 1}


def test_requests_are_counted_by_route_and_not_by_path(http, corner):
    def count():
        found = samples(http, route="/v1/runs/{name}/episodes", status="200")
        return found.get("davf_http_request_duration_seconds_count", 0)

    before = count()
    http.get(path(corner, "/episodes"))
    assert count() == before + 1
    http.get("/no-such-page")
    assert "no-such-page" not in http.get("/metrics").text


def test_promtool_accepts_them_whatever_a_run_is_called(http, awkward):
    need(shutil.which("promtool"), "promtool is not installed")
    assert samples(http, run=awkward.name)["davf_run_edges"] == 5
    text = http.get("/metrics").content
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
