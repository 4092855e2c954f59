import gymnasium as gym
from gymnasium import spaces
from playwright.sync_api import expect

import davf
from tests.server.rest.calls import path
from tests.server.rest.dashboard.looking import is_whole, panel, pixels, press
from tests.support import eventually

UNVISITED, DARKEST, BRIGHTEST, ROUTE = "#e3e6ec", "#440154", "#fde725", "#ff9f43"
# Notes each different picture that a canvas shows from now on.
WATCH = """canvas => {
    window.pictures = new Set();
    const note = () => pictures.add(canvas.toDataURL());
    const caption = document.querySelector(".caption");
    new MutationObserver(note).observe(caption, {childList: true});
}"""


def open_map(page, sidecar, name):
    page.goto(f"{sidecar.url}/#/?run={name}")
    values = panel(page, "Values")
    expect(values.locator(".caption")).to_contain_text("Table")
    eventually(lambda: pixels(values.locator("canvas"), UNVISITED))
    return values


def corner_cell(values, row, column):
    """Return where a cell of the 3 by 4 grid lies, for a hover, a click or a tap."""
    box = values.locator("canvas").bounding_box()
    width, height = box["width"] - 72, box["height"] - 44  # Less the margins for the axes.
    side = min(width / 4, height / 3)
    return {"x": 58 + width / 2 + (column - 1.5) * side, "y": 8 + height / 2 + (row - 1) * side}


def wander(client, name, task, steps):
    env = gym.make(task)
    run = client.create_run(name, env.observation_space, env.action_space)
    with davf.wrappers.RecordTransitions(env, run) as env:
        env.reset(seed=0)
        env.action_space.seed(0)
        for _ in range(steps):
            if any(env.step(env.action_space.sample())[2:4]):
                env.reset()
    return run


def test_the_heat_map_follows_the_run(page, sidecar, http, downloads, make_corner, name):
    run = make_corner(name)
    values = open_map(page, sidecar, name)
    canvas, tip = values.locator("canvas"), values.locator(".tip")

    def cells(colour):
        box = [corner_cell(values, 0, column)["x"] for column in (0, 1)]
        return round(pixels(canvas, colour) / (box[1] - box[0]) ** 2)

    expect(panel(page, "Diagnosis")).to_contain_text("Healthy")
    assert (cells(UNVISITED), cells(DARKEST), cells(BRIGHTEST)) == (6, 1, 2)
    assert pixels(canvas, "#ffffff")  # The start.
    assert pixels(canvas, "#ff4d6d")  # The goal.
    for cell, told in (((1, 3), "1obs_0 1, obs_1 3, leads to a goal"), ((2, 3), "obs_1 3, goal")):
        canvas.hover(position=corner_cell(values, *cell))
        expect(tip).to_contain_text(told)

    canvas.hover(position=corner_cell(values, 1, 1))
    with run.writer() as writer:
        writer.add_episode([(0, 0), (1, 0), (1, 1), (1, 2), (1, 3)], [1, 0, 0, 0], [0] * 4, False)
    expect(panel(page, "Diagnosis")).to_contain_text("Table 1 is stale")
    run.diffuse()
    expect(values).to_contain_text("Table 2")
    assert cells(UNVISITED) == 3

    # The pointer has not moved, and tells of whichever table is on show.
    expect(tip.locator("b")).to_have_text("0.25")
    page.get_by_label("Table version").press("ArrowLeft")
    expect(tip.locator("b")).to_have_text("unvisited")
    page.get_by_label("Switch between light and dark").click()
    assert cells("#0b0d12") == 6
    press(values, "CSV")
    wanted = http.get(path(run, "/values?format=csv&version=1")).content
    whole = ("", ".csv")  # A file with another suffix is about to be renamed.
    eventually(lambda: wanted in [f.read_bytes() for f in downloads.iterdir() if f.suffix in whole])

    run.delete()
    expect(page.get_by_role("heading", name="No such run")).to_be_visible()


def test_play_shows_values_spreading_however_long_ago_they_did(page, sidecar, client, name):
    run = client.create_run(name, spaces.Discrete(9), spaces.Discrete(1))
    with run.writer() as writer:
        for table in range(1, 81):
            start = max(8 - table, 1)
            writer.add_episode(range(start, 9), [0] * (8 - start), [0] * (7 - start) + [1])
            writer.flush()
            run.diffuse()
    values = open_map(page, sidecar, name)
    values.locator("canvas").evaluate(WATCH)
    press(values, "Play")
    expect(values.locator(".caption")).not_to_contain_text("Table 80")
    expect(values.get_by_role("button", name="Play")).to_be_visible()
    expect(values.locator(".caption")).to_contain_text("Table 80")
    assert page.evaluate("pictures.size") == 7


def test_a_cell_is_read_by_keyboard(page, sidecar, corner):
    values = open_map(page, sidecar, corner.name)
    told = {"ArrowUp": "0.0625", "ArrowRight": "0.125", "Shift+ArrowRight": "0.5", "ArrowDown": "1"}
    for key, value in told.items():
        values.get_by_role("application").press(key)
        expect(values.locator(".tip b")).to_have_text(value)


def test_cells_are_read_and_picked_by_touch(phone, sidecar, corner):
    values = open_map(phone, sidecar, corner.name)
    values.locator("canvas").tap(position=corner_cell(values, 1, 3))
    expect(values.locator(".tip")).to_be_visible()
    expect(values.locator(".tip b")).to_have_text("1")
    assert is_whole(phone, values.locator(".tip"))
    values.locator("canvas").tap(position=corner_cell(values, 2, 3))
    expect(values.get_by_role("status")).to_have_text("About 1 step.")


def test_two_cells_draw_the_route_between_them(page, sidecar, corner):
    values = open_map(page, sidecar, corner.name)
    canvas, told = values.locator("canvas"), values.get_by_role("status")
    for cell in ((0, 3), (0, 0)):
        canvas.click(position=corner_cell(values, *cell))
    expect(told).to_contain_text("No route is known")
    rings = pixels(canvas, ROUTE)
    for cell in ((0, 0), (2, 3)):
        canvas.click(position=corner_cell(values, *cell))
    expect(told).to_have_text("About 5 steps.")
    side = corner_cell(values, 0, 1)["x"] - corner_cell(values, 0, 0)["x"]
    assert 1.8 < (pixels(canvas, ROUTE) - rings) / (5 * side) < 3.2  # The line's width.
    press(values, "Clear")
    assert not pixels(canvas, ROUTE)

    values.get_by_role("application").focus()
    for key in ("ArrowUp", "Enter", "ArrowRight", "ArrowRight", "Space"):
        page.keyboard.press(key)
    expect(told).to_have_text("About 2 steps.")
    values.get_by_role("combobox", name="x", exact=True).select_option("obs_0")
    expect(told).to_contain_text("Pick two cells")


def test_acrobot_is_an_arc(page, sidecar, client, name):
    wander(client, name, "Acrobot-v1", 1500).diffuse(signal="novelty")
    canvas = open_map(page, sidecar, name).locator("canvas")
    box = canvas.bounding_box()
    assert 0.9 < pixels(canvas, UNVISITED) / ((box["width"] - 72) * (box["height"] - 44)) < 0.995


def test_a_car_that_never_reaches_the_flag_has_no_goal_yet(page, sidecar, client, name):
    wander(client, name, "MountainCar-v0", 500)
    page.goto(f"{sidecar.url}/#/?run={name}")
    expect(panel(page, "Diagnosis").locator("strong")).to_have_text(["No goal yet"])


def test_a_dict_s_keys_name_the_axes(page, sidecar, client, name):
    parts = {"facing": spaces.Discrete(4), "key": spaces.Discrete(2)}
    space = spaces.Dict(parts | {"position": spaces.MultiDiscrete([5, 5])})
    run = client.create_run(name, space, spaces.Discrete(1))
    with run.writer() as writer:
        states = [{"facing": n, "key": n // 2, "position": [n, n // 2]} for n in range(4)]
        writer.add_episode(states, [0] * 3, [0, 0, 1])
    run.diffuse()
    values = open_map(page, sidecar, name)
    x, y = (values.get_by_role("combobox", name=axis, exact=True) for axis in "xy")
    expect(x.locator("option")).to_have_text(["facing", "key", "position_0", "position_1"])
    assert (x.input_value(), y.input_value()) == ("position_1", "position_0")
    x.select_option("facing")
    values.get_by_role("application").press("ArrowDown")
    expect(values.locator(".tip")).to_contain_text("facing 0, position_0 0, start")
