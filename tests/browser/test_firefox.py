"""The main path in Firefox. Playwright drives only its own build, so this uses Marionette."""

import subprocess

import pytest
from marionette_driver.marionette import Marionette

from tests.browser.steps import program
from tests.support.business import customers
from tests.support.processes import eventually, free_port, is_listening


@pytest.fixture
def firefox(tmp_path):
    (profile := tmp_path / "profile").mkdir()
    port = free_port()
    (profile / "user.js").write_text(f'user_pref("marionette.port", {port});')
    command = [
        program("firefox-esr", "firefox"),
        "--headless",
        "--marionette",
        "--profile",
        profile,
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: is_listening(port))
            driver = Marionette(port=port)
            driver.start_session({"timeouts": {"implicit": 30_000}})
            yield driver
            driver.delete_session()
        finally:
            process.kill()


def test_a_file_is_fitted_scored_evaluated_and_deleted(firefox, serve, tmp_path):
    def find(path):
        return firefox.find_element("xpath", f"//{path}")

    def press(name):
        find(f"button[.='{name}']").click()

    server = serve(database="memory")
    customers(gaps=0.05).to_csv(file := tmp_path / "clients.csv", index=False)
    firefox.navigate(f"{server.url}/#/fit")
    find("input[@type='file']").send_keys(str(file))
    press("Fit the model")
    find("img[contains(@alt, '300 rows')]")
    find("*[@role='status'][contains(., '%')]")
    (spend := find("label[.='spend']/input")).clear()
    spend.send_keys("9,5")
    find("pre[contains(., '\"spend\":9.5')]")
    find("input[@type='file']").send_keys(str(file))
    press("Classify")
    find("p[starts-with(., 'The first 100 of 300 rows')]")
    press("Evaluate")
    press("Store this threshold")
    find("h1[.='clients version 2']")
    assert server.get("/models/clients")["options"]["threshold"]
    press("Delete the model")
    find("dialog//button[.='Delete']").click()
    find("h1[starts-with(., 'A bell curve')]")
    server.refused(404, "GET", "/models/clients")
