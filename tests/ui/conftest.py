import contextlib
import functools
import os

import pytest
from playwright.sync_api import sync_playwright
from ui import chromium, scenes
from ui.served import serving, serving_command

from steplog.ui.report import write_report


@pytest.fixture(scope="session")
def sweep_folder(tmp_path_factory):
    return scenes.sweep(tmp_path_factory.mktemp("sweep"))


@pytest.fixture(scope="session")
def sweep(sweep_folder):
    with serving_command(sweep_folder) as server:
        yield server


# Not for the session: while Playwright is open, no other test in this thread can use asyncio.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        if not chromium.find(playwright):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(chromium.MISSING)
        yield chromium.launch(playwright)


@pytest.fixture
def page(browser):
    """A laptop's window. A script error, a breach of the policy or a request elsewhere fails."""
    faults = []

    def on_console(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def on_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "file:", "data:", "blob:")):
            faults.append(request.url)

    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", on_console)
        page.on("request", on_request)
        yield page
    assert not faults


@pytest.fixture(params=["served", "report"])
def shown(request, page, tmp_path):
    """Opens a folder in each of the two ways, at the view given."""

    @functools.cache
    def address(folder):
        if request.param == "served":
            return stack.enter_context(serving(folder)).url
        write_report(folder, file := tmp_path / f"{folder.name}.html")
        return file.as_uri()

    def show(folder, view=""):
        page.goto("about:blank")
        page.goto(f"{address(folder)}#{view}")

    with contextlib.ExitStack() as stack:
        yield show
