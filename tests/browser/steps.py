"""What a user does on the page."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

FIT_ZONE, ROWS_ZONE = "Drop a file here", "Drop a file of rows"


def program(*names):
    """A browser's path. Without one a test is skipped, except in CI."""
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"no {names[0]} on PATH")
    return path


def open_model(page, url, name="m"):
    page.goto(f"{url}/#/models/{name}")
    expect(page.get_by_role("status")).not_to_be_empty()


def finish_loading(page):
    """A model's view asks about its version for a while, and gets 404 if that is deleted."""
    expect(page.get_by_role("status")).not_to_be_empty()
    expect(page.locator("[aria-busy]")).to_have_count(0)


def classify(page, **row):
    for name, value in row.items():
        page.get_by_role("form", name="Row").get_by_label(name).fill(str(value))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose_file(page, zone, text, name="table.csv"):
    content = text if isinstance(text, bytes) else text.encode()
    page.get_by_label(zone).set_input_files(
        {"name": name, "mimeType": "text/csv", "buffer": content}
    )


def start_fit(page, url, text, name="table.csv"):
    page.goto(f"{url}/#/fit")
    choose_file(page, FIT_ZONE, text, name)


def drop_file(page, zone, path):
    """As from the desktop: the browser itself makes the events, and opens the file."""
    target = page.get_by_label(zone)
    target.scroll_into_view_if_needed()
    box, session = target.bounding_box(), page.context.new_cdp_session(page)
    where = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "data": data} | where)


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return Path(download.value.path()).read_bytes()


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
