import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.browser.pages import planted_report

BROWSERS = [os.environ.get("TOPICSCAN_BROWSER", "chromium"), "chromium-browser", "google-chrome"]
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def browser():
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    assert program, "There is no Chromium on the PATH. Run `make test-browser`."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def show(browser):
    """Open a report. It must raise no error, open no dialog and ask for no other file.

    A test's pages are as tabs of one browser, and share its storage.
    """
    context, faults = browser.new_context(offline=True), []
    context.set_default_timeout(15_000)

    def open_report(file, width=1400, address=""):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("pageerror", faults.append)
        page.on("console", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        page.on("request", lambda asked: asked.url == file.as_uri() or faults.append(asked))
        page.goto(file.as_uri() + address)
        page.wait_for_selector("main .card")
        if page.locator("#map").count():
            page.wait_for_selector(".tile")
        return page

    open_report.faults, open_report.context = faults, context
    yield open_report
    context.close()
    assert not faults


@pytest.fixture(scope="session")
def six(tmp_path_factory):
    return planted_report(tmp_path_factory.mktemp("six"), 6)


@pytest.fixture(scope="session")
def forty(tmp_path_factory):
    """Enough topics to have groups."""
    return planted_report(tmp_path_factory.mktemp("forty"), 40)


@pytest.fixture(scope="session")
def thousand(tmp_path_factory):
    return planted_report(tmp_path_factory.mktemp("thousand"), 1000)
