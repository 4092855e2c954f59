import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode

from gymnasium import spaces
from playwright.sync_api import expect

import davf
from tests.server.rest.dashboard.looking import go_back, panel, press


def test_names_stay_text(page, sidecar, client, make_corner):
    names = ["<img src=x onerror=alert(1)>", "<script>", "=1+1", "é%#?&run=+", "__proto__"]
    runs = [make_corner(name) for name in names]
    first = runs[0].observation_space, runs[0].action_space
    labels = {"group": names[0], "config": dict.fromkeys(names, names[0])}
    client.create_run(names[0], *first, gamma=0.5, exist_ok=True, **labels)
    page.goto(f"{sidecar.url}/#/?{urlencode([('compare', name) for name in names])}")
    page.locator(".u-over").hover()
    expect(page.locator(".legend > span")).to_have_text(names)
    expect(page.locator(".tip")).to_contain_text(names[0])
    expect(page.locator("main img, main script")).to_have_count(0)
    for run in runs:
        page.get_by_label("Filter").fill(run.name)
        page.locator("td.name").get_by_role("link", name=run.name, exact=True).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(run.name)
        expect(page).to_have_title(f"{run.name} · davf")
        expect(page.locator("main img, main script")).to_have_count(0)
        go_back(page)
        run.delete()


def test_locked_then_empty_then_cut_off_then_back(page, new_page, start_server):
    server = start_server("--token=open-sesame")
    sidecar = start_server("--only=rest", f"--address={server.address}", "--token=open-sesame")
    page.goto(sidecar.url)
    for token, outcome in (("wrong", "That token was refused"), ("open-sesame", "No runs yet")):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(outcome)).to_be_visible()
    assert "sesame" not in page.url

    expect(page.get_by_text("first set DAVF_TOKEN")).to_be_visible()
    program, *arguments = shlex.split(page.locator("pre").first.inner_text())
    command = [Path(sys.executable).with_name(program), *arguments, "--steps=50", "--run=pasted"]
    subprocess.run(command, env=os.environ | {"DAVF_TOKEN": "open-sesame"}, check=True)
    expect(page.get_by_role("link", name="pasted")).to_be_visible()

    with davf.connect(server.address, token="open-sesame") as client:
        client.get_run("pasted").diffuse()
        client.create_run("fresh", spaces.Discrete(2), spaces.Discrete(2))
    page.get_by_role("link", name="fresh").click()
    for words in ("No transition has arrived", "No table yet", "No episode has ended"):
        expect(page.get_by_text(words)).to_be_visible()

    go_back(page)
    page.get_by_role("link", name="pasted").click()
    values = panel(page, "Values")
    expect(values).to_contain_text("Table")
    try:
        for each in (server, sidecar):
            each.process.send_signal(signal.SIGSTOP)
        expect(page.locator("#connection")).to_have_text("Offline")  # Requests wait for longer.
    finally:
        for each in (server, sidecar):
            each.process.send_signal(signal.SIGCONT)
    expect(page.locator("#connection")).to_have_text("Live")

    server.kill()
    press(values, "CSV")
    expect(values.get_by_role("alert")).to_be_visible()
    expect(page.locator("#trouble")).to_contain_text("The gRPC server is not answering")
    expect(page.get_by_role("heading", name="pasted")).to_be_visible()
    later = new_page()
    later.goto(page.url)
    later.get_by_label("Token").fill("open-sesame")
    later.keyboard.press("Enter")
    expect(later.get_by_role("heading")).to_have_text("The gRPC server is not answering")
    server.start()
    expect(later.get_by_role("heading", name="pasted")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    sidecar.stop()
    expect(page.locator("#trouble")).to_contain_text("The sidecar is not answering")


def test_the_api_page_works_offline(page, sidecar):
    page.goto(f"{sidecar.url}/docs")
    page.get_by_text("Check Health").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"status": "ok"')
