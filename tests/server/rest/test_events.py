import json

from gymnasium import spaces

from tests.server.rest.calls import path


def events(response):
    event = {}
    for line in response.iter_lines():
        if line:
            field, _, value = line.partition(": ")
            event[field] = value
        elif "event" in event:
            yield event["event"], json.loads(event["data"]), event.get("id")
            event = {}


def test_a_listener_hears_of_each_change_until_the_run_is_deleted(http, make_corner, name):
    run = make_corner(name)
    with http.stream("GET", path(run, "/events")) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        heard = events(response)
        kind, status, _ = next(heard)
        assert (kind, status["transitions"]) == ("status", 5)

        with run.writer() as writer:
            writer.add_episode([(0, 0), (1, 0)], [1], [-2.5])
        (_, status, _), (kind, episode, number) = next(heard), next(heard)
        assert status["transitions"] == 6
        assert (kind, episode["total_reward"], number) == ("episode", -2.5, "2")

        run.diffuse()
        assert any(status["table_version"] == 2 for _, status, _ in heard)
        run.delete()
        *_, (kind, failure, _) = heard
        assert (kind, failure["error"]["code"]) == ("error", "NOT_FOUND")


def test_a_listener_that_resumes_misses_no_episode(http, client, name):
    run = client.create_run(name, spaces.Discrete(2), spaces.Discrete(1))
    with run.writer() as writer:
        for _ in range(1200):
            writer.add_episode([0, 1], [0], [1])
    response = http.get(path(run, "/events?limit=1101"), headers={"Last-Event-ID": "100"})
    numbers = [data["number"] for kind, data, _ in events(response) if kind == "episode"]
    assert numbers == list(range(101, 1201))
