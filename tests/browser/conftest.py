"""Headless Chromium and real servers. Any console error or outside request fails a test."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.proxy import behind_a_prefix
from tests.browser.steps import program
from tests.support.data import LEAVES
from tests.support.processes import Server

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
expect.set_options(timeout=30_000)


# Not for the session: while Playwright runs, no other event loop can start in this thread.
@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def browser(playwright):
    path = program("chromium", "chromium-browser")
    with closing(playwright.chromium.launch(executable_path=path, args=QUIET)) as browser:
        yield browser


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    """Its model `m` is `qda` on the leaves."""
    with closing(Server(tmp_path_factory.mktemp("open"), "memory")) as server:
        server.fit(**LEAVES)
        yield server


@pytest.fixture(scope="module")
def locked(browser, tmp_path_factory):
    """The same, with the keys `write-key` and `read-key`."""
    keys = {"GDA_API_KEY": "write-key", "GDA_READ_API_KEY": "read-key"}
    with closing(Server(tmp_path_factory.mktemp("locked"), "memory", **keys)) as server:
        server.ok("PUT", "/models/m", LEAVES, headers={"Authorization": "Bearer write-key"})
        yield server


@pytest.fixture
def prefixed(server):
    with behind_a_prefix(server) as url:
        yield url


@pytest.fixture
def refusals():
    """The statuses and network errors that a test provokes, which Chromium logs."""
    return set()


@pytest.fixture
def page(browser, refusals):
    faults = []

    def on_console(message):
        expected = any(re.search(f"(status of |net::){each}", message.text) for each in refusals)
        if message.type == "error" and not expected:
            faults.append(message.text)

    def on_request(request):
        origin = "/".join(page.url.split("/")[:3])
        is_ours = request.url.removeprefix("blob:").startswith((f"{origin}/", "data:"))
        if not is_ours and not request.is_navigation_request():
            faults.append(request.url)

    with closing(browser.new_context(permissions=["clipboard-read", "clipboard-write"])) as context:
        page = context.new_page()
        page.on("console", on_console)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", on_request)
        yield page
    assert faults == []
