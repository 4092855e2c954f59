import numpy as np
import pytest
from gymnasium import spaces

from tests.server.rest.calls import pages, path, read, refusal


def test_a_run_has_its_settings_and_counts(http, corner):
    run = read(http, path(corner))
    assert (run["id"], run["gamma"], run["nodes"]) == (corner.id, 0.5, "exact")
    assert run["observation_space"] == "MultiDiscrete([3 4])"
    counts = {"transitions": 5, "episodes": 1, "goals": 1, "nodes": 6, "table_version": 1}
    assert counts.items() <= run["status"].items()


def test_a_run_has_its_group_and_config(http, client, name):
    labels = {"group": "shaped", "config": {"lr": 3e-4, "net": {"widths": [64, 64]}}}
    run = client.create_run(name, spaces.Discrete(2), spaces.Discrete(2), **labels)
    assert labels.items() <= read(http, path(run)).items()


def test_the_diagnosis_follows_the_run(http, client, name):
    run = client.create_run(name, spaces.Discrete(2000), spaces.Discrete(1))

    def codes():
        return [finding["code"] for finding in read(http, path(run))["status"]["findings"]]

    assert codes() == ["no_transitions"]
    with run.writer() as writer:
        writer.add_episode([0, 1], [0], [0])
        writer.flush()
        run.diffuse()
        assert codes() == ["no_reward", "flat_potential"]
        writer.add_episode([0, 2, 3], [0, 0], [0, 1])
        writer.flush()
        assert codes() == ["no_route", "flat_potential", "stale_table"]
        run.diffuse()
        assert codes() == []
        writer.add_episode(range(10, 1511), [0] * 1500, [0] * 1500)
    assert codes() == ["states_never_repeat", "stale_table"]


def test_a_stale_table_is_a_fault_only_while_a_writer_is_in_mid_episode(http, make_corner, name):
    run = make_corner(name)

    def ordinary():
        return {f["code"]: f["ordinary"] for f in read(http, path(run))["status"]["findings"]}

    with run.writer() as writer:
        writer.reset((0, 0))
        for cell in [(1, 0), (1, 1), (1, 2)]:
            writer.step(0, 0, cell, False, False)
        writer.flush()
        assert ordinary() == {"stale_table": False}
    assert ordinary() == {"stale_table": True}


def test_runs_come_in_pages(http, client, name):
    names = [f"{name}-{index}" for index in range(5)]
    for each in names:
        client.create_run(each, spaces.Discrete(2), spaces.Discrete(2))
    found = pages(http, "/v1/runs", page_size=2)
    assert max(len(page["runs"]) for page in found) == 2
    listed = [run["name"] for page in found for run in page["runs"]]
    assert [each for each in listed if each.startswith(name)] == names


def test_episodes_come_in_pages_or_thinned(http, client, name):
    run = client.create_run(name, spaces.Discrete(2), spaces.Discrete(2))
    with run.writer() as writer:
        for number in range(1, 251):
            writer.add_episode([0, 1], [0], [number])
    found = pages(http, path(run, "/episodes"))
    assert [len(page["episodes"]) for page in found] == [100, 100, 50]
    assert [e["total_reward"] for page in found for e in page["episodes"]] == list(range(1, 251))
    thinned = read(http, path(run, "/episodes"), thin=True, page_size=20)["episodes"]
    assert 10 <= len(thinned) <= 20
    assert thinned[0]["number"] < 25
    assert thinned[-1]["number"] > 225
    curve = read(http, path(run, "/curve"), stretches=20)
    assert curve["most_reward"] == curve["transitions"]
    assert np.dot(curve["episodes"], curve["mean_reward"]) == pytest.approx(sum(range(251)))


def test_diffusions_have_their_options_duration_and_loss(http, make_corner, name):
    run = make_corner(name)
    run.diffuse(method="gcn", epochs=7)
    [trained], [solved] = (
        p["diffusions"] for p in pages(http, path(run, "/diffusions"), page_size=1)
    )
    assert trained["options"] == {"method": "gcn", "epochs": 7}
    assert trained["losses"] == list(run.diffusions()[0].losses)
    assert len(trained["losses"]) == 7
    assert trained["duration"] > 0
    assert (solved["state"], solved["table"]["method"], solved["losses"]) == ("done", "bellman", [])


def test_any_name_reaches_its_run(http, awkward):
    assert read(http, path(awkward))["name"] == awkward.name
    assert read(http, path(awkward, "/values"))["table"]["run"] == awkward.name


@pytest.mark.parametrize(
    ("url", "status", "code", "words"),
    [
        ("/v1/runs/nobody", 404, "NOT_FOUND", "nobody"),
        ("/v1/runs/nobody/events", 404, "NOT_FOUND", "nobody"),
        ("/v1/runs/a%2Fb", 404, "NOT_FOUND", "/docs"),
        ("/static/%2E%2E/app.py", 404, "NOT_FOUND", "/docs"),
        ("/static/%00", 404, "NOT_FOUND", "/docs"),
        ("/v1/runs/" + "x" * 129, 400, "INVALID_ARGUMENT", "128"),
        ("/v1/runs?page_size=0", 400, "INVALID_ARGUMENT", "page_size: input should be greater"),
        ("/v1/runs?limit=5", 400, "INVALID_ARGUMENT", "no parameter 'limit'"),
        ("RUN/episodes?page_token=x", 400, "INVALID_ARGUMENT", "'x'"),
        ("RUN/values?format=xls", 400, "INVALID_ARGUMENT", "'npz'; got 'xls'"),
        ("RUN/values?version=9", 404, "NOT_FOUND", "9"),
        ("RUN/values?series=other", 404, "NOT_FOUND", "table"),
        ("RUN/values.png?x=2", 400, "INVALID_ARGUMENT", "from 0 to 1; got 2"),
        ("RUN/heatmap?x=1&y=1", 400, "INVALID_ARGUMENT", "different"),
        ("RUN/heatmap?columns=2", 400, "INVALID_ARGUMENT", "one dimension"),
    ],
)
def test_errors_have_one_shape(http, corner, url, status, code, words):
    *found, message = refusal(http.get(url.replace("RUN", path(corner))))
    assert found == [status, code]
    assert words in message


def test_nothing_can_be_changed(http, corner):
    assert refusal(http.delete(path(corner)))[0] == 405
    assert corner.status().transitions == 5
