import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import need

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="package")
def browser(downloads):
    """Chromium, or the Firefox whose path is in `$FIREFOX`."""
    with sync_playwright() as playwright:
        if firefox := os.environ.get("FIREFOX"):
            yield playwright.firefox.launch(
                channel="moz-firefox", executable_path=firefox, downloads_path=downloads
            )
        else:
            chromium = shutil.which("chromium") or shutil.which("chromium-browser")
            need(chromium, "Chromium is not installed")
            yield playwright.chromium.launch(
                executable_path=chromium, args=OFFLINE, downloads_path=downloads
            )


@pytest.fixture
def new_page(browser):
    """Make pages that fail their test if they throw, open a dialog or look beyond this machine."""
    faults = []

    def make(width=1280, **options):
        context = browser.new_context(viewport={"width": width, "height": 900}, **options)
        contexts.enter_context(context).set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda m: m.type == "error" and faults.append(m.text))
        page.on("request", lambda r: "://127.0.0.1:" in r.url or faults.append(r.url))
        return page

    with ExitStack() as contexts:
        yield make
    assert [fault for fault in faults if not str(fault).startswith("Failed to load")] == []


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def phone(new_page, browser):
    if browser.browser_type.name == "firefox":
        pytest.skip("Playwright sends no touches to Firefox")
    return new_page(360, has_touch=True)
