import csv
import io
import json
import re
from urllib.parse import unquote

import numpy as np
from gymnasium import spaces
from PIL import Image

from tests.server.rest.calls import pages, path, read, refusal

WORTH = {(0, 0): 1 / 16, (0, 1): 1 / 8, (0, 2): 1 / 4, (0, 3): 1 / 2, (1, 3): 1, (2, 3): 0}


def test_json_csv_and_npz_hold_the_same_values(http, corner):
    body = read(http, path(corner, "/values"))
    nodes = list(map(tuple, body["nodes"]))
    assert dict(zip(nodes, body["values"], strict=True)) == WORTH
    assert np.max(body["action_values"], axis=1).tolist() == body["values"]
    assert (nodes[body["sources"].index(True)], nodes[body["sinks"].index(True)]) == (
        (0, 0),
        (1, 3),
    )

    rows = csv.DictReader(io.StringIO(http.get(path(corner, "/values?format=csv")).text))
    assert {(int(r["obs_0"]), int(r["obs_1"])): float(r["value"]) for r in rows} == WORTH

    arrays = np.load(io.BytesIO(http.get(path(corner, "/values?format=npz")).content))
    assert dict(zip(map(tuple, arrays["observations"]), arrays["values"], strict=True)) == WORTH


def test_later_pages_stay_with_the_first_page_s_table(http, make_corner, name):
    run = make_corner(name)
    first = read(http, path(run, "/values"), page_size=4)
    newer = run.diffuse(signal="novelty")
    second = read(http, path(run, "/values"), page_size=4, page_token=first["next_page_token"])
    assert sorted(first["values"] + second["values"]) == sorted(WORTH.values())
    assert second["next_page_token"] == ""
    assert [p["table"]["version"] for p in pages(http, path(run, "/values"))] == [newer.version]
    for choice in ({"version": 1}, {"series": first["table"]["series"]}):
        assert read(http, path(run, "/values"), **choice)["table"] == first["table"]


def test_a_recreated_run_does_not_get_the_old_one_s_table(http, client, make_corner, name):
    old = make_corner(name)
    read(http, path(old, "/values"))
    old.delete()
    new = client.create_run(name, spaces.Discrete(2), spaces.Discrete(1))
    assert refusal(http.get(path(new, "/values")))[:2] == (404, "NOT_FOUND")
    with new.writer() as writer:
        writer.add_episode([0, 1], [0], [3])
    new.diffuse()
    assert read(http, path(new, "/values"))["values"] == [3, 0]


def test_large_integers_survive_a_reader_that_has_only_doubles(http, client, name):
    space = spaces.Box(-(2**63), 2**63 - 1, (2,), np.int64)
    states = [[-(2**63), 7], [2**53 + 1, 2**53 - 1], [2**63 - 1, 7]]
    run = client.create_run(name, space, spaces.Discrete(1))
    with run.writer() as writer:
        writer.add_episode(np.array(states), [0, 0], [0, 1])
    run.diffuse()
    body = json.loads(http.get(path(run, "/values")).text, parse_int=float)
    assert [[int(number) for number in row] for row in body["nodes"]] == states
    assert body["nodes"][0] == ["-9223372036854775808", 7]
    assert str(2**53 + 1) in http.get(path(run, "/values?format=csv")).text


def test_the_picture_shows_values_and_unvisited_cells_in_their_shares(http, corner):
    response = http.get(path(corner, "/values.png"))
    assert response.headers["content-type"] == "image/png"
    pixels = np.asarray(Image.open(io.BytesIO(response.content)).convert("RGB"))
    best, unvisited = (
        np.argwhere((pixels == colour).all(axis=2)) for colour in ((253, 231, 36), (213, 217, 224))
    )
    assert 2.75 < len(unvisited) / len(best) < 3.25  # Six cells, to the goal and its neighbour.
    assert np.median(best[:, 1]) > np.median(unvisited[:, 1])


def test_any_name_stays_text_in_a_file_name_and_a_title(http, awkward):
    header = http.get(path(awkward, "/values?format=csv")).headers["content-disposition"]
    names = re.fullmatch(r"""attachment; filename="([\w%.-]+)"; filename\*=UTF-8''\1""", header)
    assert unquote(names[1]) == f"{awkward.name}-1.csv"
    assert http.get(path(awkward, "/values.png")).status_code == 200
