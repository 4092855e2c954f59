import pytest

from davf.v1 import run_pb2, table_pb2
from davf_server.diagnosis import QUIET_SECONDS, diagnose

NOW = 1_000_000.0
STATUS = {
    "transitions": 5000,
    "goals": 3,
    "rewarded_transitions": 3,
    "nodes": 100,
    "edges": 400,
    "written_at": NOW - 1,
    "mid_episode": True,
}
TABLE = {"version": 7, "transitions": 5000, "edges": 400, "routed": True, "potential_range": 1.0}


def findings(status, table, exact=True):
    """Diagnose a healthy run after these changes to its status and its table."""
    status = run_pb2.RunStatus(**STATUS | status)
    table = None if table is None else table_pb2.TableInfo(**TABLE | table)
    found = diagnose(status, table, exact=exact, epoch_transitions=status.transitions, now=NOW)
    return {finding.code: finding for finding in found}


@pytest.mark.parametrize(
    ("status", "table", "code", "words"),
    [
        (dict.fromkeys(STATUS, 0), None, "no_transitions", "No transition"),
        ({"goals": 0, "rewarded_transitions": 0}, None, "no_reward", "5,000 transitions"),
        ({"goals": 0}, {"routed": False}, "no_goal", "5,000 transitions"),
        ({"goals": 0, "profile": {"density": 1}}, {"potential_range": 0}, "dense_rewards", "dense"),
        ({}, None, "no_table", "run.diffuse()"),
        ({}, {"routed": False}, "no_route", "goal. Check"),
        ({"transitions": 5001}, {"routed": False}, "no_route", "Diffuse again"),
        ({"nodes": 4900}, {}, "states_never_repeat", "4,900 nodes"),
        ({}, {"potential_range": 0}, "flat_potential", "table 7"),
        ({"transitions": 5300, "edges": 600}, {}, "stale_table", "300 more"),
        ({"transitions": 10_000, "edges": 420}, {}, "stale_table", "5,000 more"),
        ({"written_at": NOW - QUIET_SECONDS}, {}, "writer_quiet", "2 minutes"),
        ({"written_at": NOW - 4000}, {}, "writer_quiet", "1 hour."),
        ({"written_at": NOW - 300_000}, {}, "writer_quiet", "3 days"),
    ],
)
def test_each_fault_gives_its_finding_alone(status, table, code, words):
    found = findings(status, table)
    assert list(found) == [code]
    assert words in found[code].message


@pytest.mark.parametrize(
    ("status", "table"),
    [
        pytest.param({}, {}, id="healthy"),
        pytest.param({"transitions": 50, "nodes": 51}, {"transitions": 50}, id="a young run"),
        pytest.param({"transitions": 10**6, "edges": 401}, {}, id="hardly a new edge"),
        pytest.param({"written_at": NOW - 4000, "mid_episode": False}, {}, id="finished"),
        pytest.param({"active_diffusions": 1}, None, id="the first table is coming"),
        pytest.param(
            {"transitions": 10**6, "edges": 900, "active_diffusions": 1}, {}, id="refreshing"
        ),
    ],
)
def test_no_false_alarm(status, table):
    assert findings(status, table) == {}


def test_a_stale_table_is_a_fault_only_while_an_agent_is_playing():
    grown = {"transitions": 5300, "edges": 600}
    assert not findings(grown, {})["stale_table"].ordinary
    assert findings(grown | {"mid_episode": False}, {})["stale_table"].ordinary


def test_other_nodes_are_judged_by_transitions_alone():
    assert findings({"nodes": 5000}, {}, exact=False) == {}
    assert list(findings({"transitions": 10_000}, {}, exact=False)) == ["stale_table"]
