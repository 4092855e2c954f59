"""The pages in headless Chromium, against a real server and real agents."""

import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode

import pytest
from gymnasium import spaces
from playwright.sync_api import expect, sync_playwright

import davf
from tests.server.rest.calls import path
from tests.support import eventually, need

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
COLOURS = """canvas => {
    const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const counts = {};
    for (const pixel of new Uint32Array(data.buffer)) counts[pixel] = (counts[pixel] ?? 0) + 1;
    return counts;
}"""

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    need(chromium, "Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def page(browser):
    """A page that fails its test if it throws, opens a dialog or looks beyond this machine."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda m: m.type == "error" and faults.append(m.text))
        page.on("request", lambda r: "://127.0.0.1:" in r.url or faults.append(r.url))
        yield page
    assert [fault for fault in faults if not str(fault).startswith("Failed to load")] == []


def panel(page, title):
    return page.get_by_role("region", name=title, exact=True)


def pixels(canvas, colour):
    """Count a canvas's pixels of one colour, given as in CSS."""
    key = int.from_bytes(bytes.fromhex(colour[1:] + "ff"), "little")
    return canvas.evaluate(COLOURS).get(str(key), 0)


def test_two_agents_are_compared_and_one_is_looked_into(page, sidecar, server, client, name):
    page.goto(f"{sidecar.url}/#/?compare={name}-algorithm1&compare={name}-plain")
    train = [Path(sys.executable).with_name("davf-agent"), "train", f"--address={server.address}"]
    train += ["--env=davf/FourRooms13-v0", "--episodes=20", "--seed=0"]
    for agent in ("algorithm1", "plain"):
        subprocess.run([*train, f"--agent={agent}", f"--run={name}-{agent}"], check=True)
    run = client.get_run(f"{name}-algorithm1")

    page.get_by_label("Filter").fill(name)
    row = page.get_by_role("row").filter(has_text=run.name)
    expect(row.get_by_role("cell").nth(3)).to_have_text(f"{run.last_status.transitions:,}")
    curves = panel(page, "Learning curves")
    expect(curves.locator(".legend > span")).to_have_text([run.name, f"{name}-plain"])
    # Every episode returns 1, so the chart turns to their lengths.
    expect(curves.get_by_role("button", name="Length")).to_have_attribute("aria-pressed", "true")
    eventually(lambda: all(pixels(curves.locator("canvas"), c) for c in ("#4c7dfa", "#f0821e")))
    curves.get_by_role("button", name="Return").click()
    curves.locator(".u-over").hover()
    expect(curves.locator(".tip b")).to_have_text(["1", "1"])
    page.get_by_label(f"Compare {name}-plain").uncheck()
    page.reload()
    expect(curves.locator(".legend > span")).to_have_text([run.name])

    page.get_by_label("Filter").fill(name)
    page.get_by_role("link", name=run.name).click()
    expect(panel(page, "Values")).to_contain_text(f"Table {run.last_status.table_version}gcn")
    eventually(lambda: pixels(panel(page, "GCN loss").locator("canvas"), "#f0821e"))
    eventually(lambda: pixels(panel(page, "Graph growth").locator("canvas"), "#17b08a"))
    expect(panel(page, "Recent diffusions").get_by_role("row")).to_have_count(
        len(run.diffusions()) + 1
    )


def test_the_heat_map_follows_the_run_and_plays_it_back(page, sidecar, http, make_corner, name):
    run = make_corner(name)
    page.goto(f"{sidecar.url}/#/?run={name}")
    values, canvas = panel(page, "Values"), panel(page, "Values").locator("canvas")

    def unvisited_cells(colour="#e3e6ec"):
        return round(pixels(canvas, colour) / pixels(canvas, "#440154"))  # One cell is worth 0.

    expect(values).to_contain_text("Table 1")
    expect(panel(page, "Diagnosis")).to_contain_text("Healthy")
    assert unvisited_cells() == 6
    assert pixels(canvas, "#ffffff")  # The start.
    assert pixels(canvas, "#ff4d6d")  # The goal.
    box = canvas.bounding_box()
    canvas.hover(position={"x": box["width"] - 40, "y": box["height"] / 2})
    expect(values.locator(".tip")).to_have_text("1obs_0 1, obs_1 3, leads to a goal")

    with run.writer() as writer:
        writer.add_episode([(0, 0), (1, 0), (1, 1), (1, 2), (1, 3)], [1, 0, 0, 0], [0] * 4, False)
    expect(panel(page, "Diagnosis")).to_contain_text("Table 1 is stale")
    run.diffuse()
    expect(values).to_contain_text("Table 2")
    assert unvisited_cells() == 3

    page.get_by_label("Table version").fill("0")
    expect(values).to_contain_text("Table 1")
    page.get_by_label("Switch between light and dark").click()
    assert unvisited_cells("#0b0d12") == 6
    with page.expect_download() as saving:
        values.get_by_role("button", name="CSV").click()
    assert (
        saving.value.path().read_text() == http.get(path(run, "/values?format=csv&version=1")).text
    )
    values.get_by_role("button", name="Play").click()
    expect(values).to_contain_text("Table 2")

    run.delete()
    expect(page.get_by_role("heading", name="No such run")).to_be_visible()


def test_odd_curves_can_be_drawn_and_zoomed(page, sidecar, client, name):
    run = client.create_run(name, spaces.Discrete(2), spaces.Discrete(1))
    with run.writer() as writer:
        for reward in [-1e100, 1e100] + [-0.1] * 20:
            writer.add_episode([0, 1], [0], [reward])
        writer.add_episode([0, 1], [0], [7], terminated=False)  # The agent was stopped.
    page.goto(f"{sidecar.url}/#/?run={name}")
    curve = panel(page, "Learning curve")
    area = curve.locator(".u-over")

    def point(share):
        area.hover(position={"x": share * area.bounding_box()["width"], "y": 50})

    point(0.99)
    expect(curve.locator(".tip")).to_have_text(f"{name}-0.1at 22")
    point(0.05)
    page.mouse.down()
    point(0.09)
    point(0.1)
    page.mouse.up()
    point(0.99)
    expect(curve.locator(".tip")).to_have_text(f"{name}1e100at 2")
    for control in ("Log y", "Log x", "Length"):
        curve.get_by_role("button", name=control).click()
    eventually(lambda: pixels(curve.locator("canvas"), "#4c7dfa"))


def test_names_stay_text(page, sidecar, make_corner):
    names = ["<img src=x onerror=alert(1)>", "<script>", "=1+1", "é%#?&run=+", "__proto__"]
    runs = [make_corner(name) for name in names]
    page.goto(f"{sidecar.url}/#/?{urlencode([('compare', name) for name in names])}")
    page.locator(".u-over").hover()
    expect(page.locator(".legend > span")).to_have_text(names)
    expect(page.locator(".tip")).to_contain_text(names[0])
    expect(page.locator("main img, main script")).to_have_count(0)
    for run in runs:
        page.get_by_label("Filter").fill(run.name)
        page.get_by_role("link", name=run.name, exact=True).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(run.name)
        expect(page).to_have_title(f"{run.name} · davf")
        expect(page.locator("main img, main script")).to_have_count(0)
        page.go_back()
        run.delete()


def test_locked_then_empty_then_cut_off_then_back(page, start_server):
    server = start_server("--token=open-sesame")
    sidecar = start_server("--only=rest", f"--address={server.address}", "--token=open-sesame")
    page.goto(sidecar.url)
    for token, outcome in (("wrong", "That token was refused"), ("open-sesame", "No runs yet")):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(outcome)).to_be_visible()
    assert "sesame" not in page.url

    with davf.connect(server.address, token="open-sesame") as client:
        client.create_run("fresh", spaces.Discrete(2), spaces.Discrete(2))
    page.get_by_role("link", name="fresh").click()
    for words in ("No transition has arrived", "No table yet", "No episode has ended"):
        expect(page.get_by_text(words)).to_be_visible()

    server.kill()
    expect(page.get_by_role("alert")).to_contain_text("The gRPC server is not answering")
    expect(page.get_by_role("heading", name="fresh")).to_be_visible()
    page.reload()
    expect(page.get_by_role("heading")).to_have_text("The gRPC server is not answering")
    server.start()
    expect(page.get_by_role("heading", name="fresh")).to_be_visible()
    sidecar.stop()
    expect(page.get_by_role("alert")).to_contain_text("The sidecar is not answering")


def test_the_api_page_works_offline(page, sidecar):
    page.goto(f"{sidecar.url}/docs")
    page.get_by_text("Check Health").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"status": "ok"')
