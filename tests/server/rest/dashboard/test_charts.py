import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode

import pytest
from gymnasium import spaces
from playwright.sync_api import expect

from tests.server.rest.dashboard.looking import (
    BLUE,
    COLOURS,
    ORANGE,
    go_back,
    is_whole,
    panel,
    pixels,
    press,
)
from tests.support import eventually

# The heights, as shares of the canvas's, at which it has pixels of about one colour.
HEIGHTS = """(canvas, [r, g, b]) => {
    const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const rows = new Set();
    for (let i = 0; i < data.length; i += 4) {
        const gap = Math.abs(data[i] - r) + Math.abs(data[i + 1] - g) + Math.abs(data[i + 2] - b);
        if (gap < 24 && data[i + 3] > 20) rows.add(Math.floor(i / 4 / canvas.width));
    }
    return rows.size / canvas.height;
}"""


def height(chart, colour=BLUE):
    return chart.locator("canvas").evaluate(HEIGHTS, list(bytes.fromhex(colour[1:])))


def add(run, returns, steps=1):
    with run.writer() as writer:
        for reward in returns:
            writer.add_episode([0] * (steps + 1), [0] * steps, [0] * (steps - 1) + [reward])
    return run


@pytest.fixture
def record(client):
    def make(name, returns, steps=1, **labels):
        run = client.create_run(name, spaces.Discrete(1), spaces.Discrete(1), **labels)
        return add(run, returns, steps)

    return make


def point(chart, share):
    area = chart.locator(".u-over")
    area.hover(position={"x": share * area.bounding_box()["width"], "y": 80})


def zoom(chart, low, high):
    point(chart, low)
    chart.page.mouse.down()
    point(chart, (low + high) / 2)
    point(chart, high)
    chart.page.mouse.up()


def compare(sidecar, names):
    return f"{sidecar.url}/#/?{urlencode([('compare', name) for name in names])}"


def test_two_agents_are_compared_and_one_is_looked_into(page, sidecar, server, client, name):
    page.goto(f"{sidecar.url}/#/?compare={name}-algorithm1&compare={name}-plain")
    train = [Path(sys.executable).with_name("davf-agent"), "train", f"--address={server.address}"]
    train += ["--env=davf/FourRooms13-v0", "--episodes=20", "--seed=0"]
    for agent in ("algorithm1", "plain"):
        subprocess.run([*train, f"--agent={agent}", f"--run={name}-{agent}"], check=True)
    run = client.get_run(f"{name}-algorithm1")

    page.get_by_label("Filter").fill(name)
    row = page.get_by_role("row").filter(has_text=run.name)
    expect(
        row.get_by_role("cell").filter(has_text=f"{run.last_status.transitions:,}")
    ).to_be_visible()
    # Neither a baseline nor a run that has finished has anything wrong with it.
    expect(page.locator(".runs .tag")).to_have_text(["Healthy", "Healthy"])
    curves = panel(page, "Learning curves")
    expect(curves.locator(".legend > span")).to_have_text([run.name, f"{name}-plain"])
    # Every episode returns 1, so the chart turns to their lengths.
    expect(curves.get_by_role("button", name="Length")).to_have_attribute("aria-pressed", "true")
    eventually(lambda: all(pixels(curves.locator("canvas"), c) for c in (BLUE, ORANGE)))
    curves.get_by_role("button", name="Return").click()
    curves.locator(".u-over").hover()
    expect(curves.locator(".tip b")).to_have_text(["1", "1"])
    page.get_by_label(f"Compare {name}-plain").uncheck()
    page.reload()
    expect(curves.locator(".legend > span")).to_have_text([run.name])

    page.get_by_label("Filter").fill(name)
    page.get_by_role("link", name=run.name).click()
    expect(panel(page, "Values")).to_contain_text(f"Table {run.last_status.table_version}gcn")
    eventually(lambda: pixels(panel(page, "GCN loss").locator("canvas"), ORANGE))
    eventually(lambda: pixels(panel(page, "Graph growth").locator("canvas"), "#17b08a"))
    expect(panel(page, "Recent diffusions").get_by_role("row")).to_have_count(
        len(run.diffusions()) + 1
    )


def test_an_address_shows_the_same_chart_later_and_elsewhere(new_page, sidecar, record, name):
    for index in range(6):
        record(f"{name}-{index}", range(index, 30), steps=index + 1)
    page, elsewhere = new_page(), new_page()
    page.goto(sidecar.url)
    curves = panel(page, "Learning curves")
    expect(curves.locator(".legend > span")).to_have_text([f"{name}-{i}" for i in range(6)])
    press(curves, "Length", "Log x", "Log y")
    page.get_by_label("Smooth").fill("0.9")
    record(f"{name}-newer", [1, 2])
    page.get_by_label("Filter").fill(name)
    page.get_by_label(f"Compare {name}-0").uncheck()
    page.get_by_label(f"Compare {name}-2").uncheck()
    page.get_by_label(f"Compare {name}-2").check()  # It takes the first one's colour.
    zoom(curves, 0.2, 0.8)
    expect(page.get_by_label(f"Compare {name}-newer")).not_to_be_checked()

    def look(page):
        curves = panel(page, "Learning curves")
        expect(curves.get_by_role("button", name="Reset zoom")).to_be_visible()
        expect(page.get_by_label("Smooth")).to_have_value("0.9")
        expect(page.get_by_label("Filter")).to_have_value(name)
        expect(curves.locator("[aria-pressed=true]")).to_have_text(["Log x", "Log y", "Length"])
        picture = curves.locator("canvas").evaluate(COLOURS)
        return curves.locator(".legend").inner_html(), picture

    seen = look(page)
    elsewhere.goto(page.url)
    eventually(lambda: look(elsewhere) == seen)
    page.get_by_role("link", name=f"{name}-1").click()
    expect(page.get_by_role("heading", name=f"{name}-1")).to_be_visible()
    go_back(page)
    eventually(lambda: look(page) == seen)


def test_a_group_is_its_median_and_its_range_in_one_colour(page, sidecar, record, name):
    for seed, (reward, episodes) in enumerate([(1, 40), (2, 20), (9, 10)]):
        config = {"seed": seed, "net": {"width": 64}}
        record(f"{name}-{seed}", [reward] * episodes, group=f"{name} shaped", config=config)
    record(f"{name}-plain", [0] * 40, config={"net": {"width": 64}})
    page.goto(compare(sidecar, [f"{name}-plain"]))
    page.get_by_label("Filter").fill(name)
    expect(page.locator(".runs .config")).to_have_text(["seed=0", "seed=1", "seed=2", ""])
    page.get_by_role("button", name=f"{name} shaped").first.click()
    curves = panel(page, "Learning curves")
    expect(curves.locator(".legend > span")).to_have_text(
        [f"{name}-plain", f"{name} shaped median and range of 3"]
    )
    for share, told in ((0.125, "2at 5, 1 to 9 in 3 runs"), (0.99, "1.5at 20, 1 to 2 in 2 runs")):
        point(curves, share)
        expect(curves.locator(".tip")).to_contain_text(f"shaped{told}")
    assert height(curves, ORANGE) > 0.5  # The band.
    press(curves, "Each run")
    expect(curves.locator(".legend .swatch[style*='240, 130, 30']")).to_have_count(3)
    assert height(curves, ORANGE) < 0.1

    page.get_by_label("Filter").fill("seed=2")
    page.get_by_role("link", name=f"{name}-2").click()
    expect(page.get_by_label("Config", exact=True)).to_have_text("seed 2net.width 64")
    page.get_by_role("link", name=f"{name} shaped").click()
    expect(page.locator("td.name a")).to_have_text([f"{name}-{seed}" for seed in range(3)])


def test_a_zoomed_chart_says_so_and_stays_live(page, sidecar, record, name):
    run = record(name, [7] * 10, steps=10)
    page.goto(f"{sidecar.url}/#/?run={name}")
    curve = panel(page, "Learning curve")
    zoom(curve, 0.5, 0.99)
    point(curve, 0.01)
    expect(curve.locator(".tip")).to_have_text(f"{name}10at 50")
    press(curve, "Return")
    point(curve, 0.01)
    expect(curve.locator(".tip")).to_have_text(f"{name}7at 50")
    add(run, [3] * 10, steps=10)
    expect(page.locator(".counts")).to_contain_text("200")
    expect(curve.locator(".tip")).to_have_text(f"{name}7at 50")
    press(curve, "Reset zoom")
    point(curve, 0.99)
    expect(curve.locator(".tip")).to_have_text(f"{name}3at 200")
    expect(curve.get_by_role("button", name="Reset zoom")).to_be_hidden()


def test_three_rewards_in_5000_episodes_show(page, sidecar, record, name):
    record(name, [number in (702, 2499, 4100) for number in range(1, 5001)])
    page.goto(f"{sidecar.url}/#/?run={name}")
    curve = panel(page, "Learning curve")
    eventually(lambda: height(curve) > 0.6)
    page.goto(f"{page.url}&zoom=2490&zoom=2520")
    expect(curve.get_by_role("button", name="Reset zoom")).to_be_visible()
    point(curve, 0.6)
    expect(curve.locator(".tip")).to_contain_text("0 to 1 in")


@pytest.mark.parametrize(
    "returns",
    [[-200, -150, -110, -90], [-1000, -1, 0, 1, 50], [0, 0, 1, 1], [-1e100, 1e100, -0.1]],
    ids=str,
)
def test_a_logarithmic_axis_has_room_for_any_return(page, sidecar, record, name, returns):
    record(name, returns)
    page.goto(f"{sidecar.url}/#/?run={name}&smooth=0&logx=true&logy=true")
    curve = panel(page, "Learning curve")
    eventually(lambda: height(curve) > 0.5)
    point(curve, 0.99)
    expect(curve.locator(".tip b")).to_have_text(str(returns[-1]))


def test_a_compared_run_that_is_not_there_is_named(page, sidecar, record, name):
    run = record(name, [1, 2])
    page.goto(compare(sidecar, [name, "mispelt"]))
    expect(page.locator(".finding")).to_contain_text(["“mispelt” is deleted, misspelt"])
    press(page, "Remove")
    expect(page.locator(".finding")).to_have_count(0)
    assert "mispelt" not in page.url
    run.delete()
    expect(page.locator(".finding")).to_contain_text([f"“{name}” is deleted"])


def test_a_chart_is_read_by_keyboard(page, sidecar, record, name):
    record(name, range(1, 49))
    page.goto(f"{sidecar.url}/#/?run={name}")
    curve = panel(page, "Learning curve")
    eventually(lambda: height(curve))
    for key, told in (("ArrowLeft", 48), ("ArrowLeft", 47), ("Shift+ArrowLeft", 39)):
        curve.get_by_role("application").press(key)
        expect(curve.locator(".tip b")).to_have_text(str(told))
    page.keyboard.press("Escape")
    expect(curve.locator(".tip")).to_be_hidden()


def test_a_chart_on_a_phone_has_whole_names(phone, sidecar, record, name):
    names = [f"{name}_{'long_' * 20}{end}" for end in "ab"]
    for each in names:
        record(each, [1, 2, 3])
    phone.goto(compare(sidecar, names))
    phone.locator(".u-over").tap()
    expect(phone.locator(".tip b")).to_have_count(2)
    for part in (".tip", ".legend"):
        expect(phone.locator(part)).to_contain_text(names[1])
        assert is_whole(phone, phone.locator(part))
