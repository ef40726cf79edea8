import json
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect
from sklearn.datasets import load_breast_cancer

from tests.browser.steps import classify, fits_the_screen, open_model, press
from tests.support.data import LEAVES, blobs

MARKUP = ["<img src=x onerror=alert(1)>", "$x^2$ it's", "楓 клён"]


def table_file():
    rows, labels = blobs(n_features=3)
    lines = [f"{a},{b},{c},note,{MARKUP[k]}" for (a, b, c), k in zip(rows, labels, strict=True)]
    text = "\n".join(["<b>a</b>,幅,spare,remark,kind", *lines, f",1,1,note,{MARKUP[0]}"])
    return {"name": "my table.csv", "mimeType": "text/csv", "buffer": text.encode()}


def test_one_click_fits_the_leaves_behind_a_prefix(page, server, prefixed):
    page.goto(f"{prefixed}/")
    page.get_by_role("button", name="Try the leaves example").click()
    expect(page.get_by_role("img", name="hyperbola. 7 rows")).to_be_visible()
    classify(page, width=12, height=16)
    expect(page.get_by_role("status")).to_have_text("oak 91.0%")
    expect(page.get_by_role("heading", name="Why oak and not maple")).to_be_visible()
    expect(page.get_by_text("of new rows of class oak")).to_be_visible()
    expect(page.get_by_role("group", name="Covariance")).to_contain_text("18.75")

    page.get_by_role("link", name="Models").click()
    page.get_by_role("button", name="Try the leaves example").click()
    expect(page.get_by_role("heading", name="leaves version 1")).to_be_visible()
    assert server.versions("leaves") == [1]


def test_a_file_is_compared_fitted_and_classified_on_a_phone(page, server):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{server.url}/#/fit")
    page.get_by_label("Drop a file").set_input_files(table_file())
    expect(page.get_by_role("row", name="kind label")).to_be_visible()
    expect(page.get_by_role("checkbox", name="remark")).to_be_checked()
    page.get_by_role("checkbox", name="spare").uncheck()
    page.get_by_role("button", name="Compare the variants").click()
    expect(page.get_by_role("radio")).to_have_count(8)
    page.get_by_role("radio", name=re.compile("^gnb")).check()
    assert fits_the_screen(page)
    page.get_by_role("button", name="Fit the model").click()

    expect(page.get_by_role("img", name="<b>a</b> and 幅")).to_be_visible()
    summary = server.get("/models/my-table")
    assert (summary["variant"], summary["features"]) == ("gnb", ["<b>a</b>", "幅", "remark"])
    assert summary["columns"][2]["levels"] == ["note"] and summary["columns"][0]["gaps"] == 1
    expect(page.get_by_role("list", name="Notes")).to_contain_text(summary["notes"][0]["message"])
    classify(page, **{"<b>a</b>": 1, "幅": -1})
    reply = server.post("posterior", [1, -1, "note"], "my-table")
    answer = f"{reply['labels'][0]} {max(reply['probabilities'][0]):.1%}"
    expect(page.get_by_role("status")).to_have_text(answer)
    for label in MARKUP:
        expect(page.get_by_role("list", name="Posterior")).to_contain_text(label)
    expect(page.locator("main b, img[src=x]")).to_have_count(0)
    assert fits_the_screen(page)


def test_a_refusal_is_shown_in_the_services_words(page, server, refusals):
    refusals.add(404)
    page.goto(f"{server.url}/#/models/absent")
    detail = server.refused(404, "GET", "/models/absent")["detail"]
    expect(page.get_by_role("alert")).to_have_text(detail)


def test_a_click_on_the_plot_chooses_the_row_under_it(page, server):
    open_model(page, server.url)
    drawn, plot = server.get("/models/m/plot", format="json"), page.get_by_role("application")
    box = plot.bounding_box()
    x, y = (
        (value - centre) / axis["step"][j]
        for j, (value, centre, axis) in enumerate(
            zip([12, 10], drawn["centre"], drawn["axes"], strict=True)
        )
    )
    plot.click(position={"x": (0.5 + x) * box["width"], "y": (0.5 - y) * box["height"]})
    expect(page.get_by_role("status")).to_contain_text("maple")
    row = [
        float(field.input_value())
        for field in page.get_by_role("form", name="Row").get_by_role("textbox").all()
    ]
    assert row == pytest.approx([12, 10], abs=0.15)

    page.get_by_label("Across").select_option("width")
    expect(page.get_by_role("img", name="changes at 9.628")).to_be_visible()
    classify(page, width=10, height="")
    expect(page.get_by_role("status")).to_have_text("maple 59.2%")


@pytest.mark.skipif(not shutil.which("curl"), reason="no curl on PATH")
def test_the_copied_command_makes_the_same_call(page, server):
    server.fit(**LEAVES | {"features": ["it's $HOME", "height"]}, name="quoted")
    open_model(page, server.url, "quoted")
    classify(page, HOME=12, height=16)
    expect(page.get_by_role("status")).to_have_text("oak 91.0%")
    page.get_by_role("button", name="Copy as curl").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    command = page.evaluate("navigator.clipboard.readText()") + " --noproxy 127.0.0.1"
    reply = json.loads(subprocess.run(["sh", "-c", command], capture_output=True).stdout)
    assert reply["probabilities"][0][0] == pytest.approx(0.90963232)


def test_the_keyboard_reaches_a_model_and_moves_the_row(page, server):
    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(30):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                break
        expect(target).to_be_focused()

    page.goto(server.url)
    tab_to(page.get_by_role("link", name="m", exact=True))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="m version 1")).to_be_focused()
    expect(page.get_by_role("status")).to_contain_text("oak")
    tab_to(page.get_by_role("application"))
    for _ in range(8):
        page.keyboard.press("ArrowRight")
    expect(page.get_by_role("status")).to_contain_text("maple")


def test_an_earlier_version_can_be_opened(page, server):
    for variant in ("isotropic", "diagonal_lda"):
        server.fit(**LEAVES, name="twice", variant=variant)
    open_model(page, server.url, "twice")
    expect(page.get_by_role("group", name="Covariance")).to_contain_text("12.52")
    page.get_by_role("link", name="Version 1").click()
    expect(page.get_by_role("img", name="circle")).to_be_visible()
    expect(page.get_by_role("group", name="Covariance")).to_contain_text("11.22")


def test_the_page_asks_for_a_key_until_it_has_one_that_will_do(page, locked, refusals):
    def enter(key, when):
        expect(page.get_by_role("dialog")).to_contain_text(when)
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")

    refusals.update((401, 403))
    page.goto(locked.url)
    enter("wrong", when="started with")
    enter("read-key", when="not accepted")
    page.get_by_role("button", name="Try the leaves example").click()
    enter("write-key", when="can only read")
    expect(page.locator("pre")).to_contain_text("Bearer $GDA_API_KEY")
    assert "write-key" not in page.content()


def test_a_typo_or_cancel_keeps_the_key_that_works_and_it_can_be_forgotten(page, locked, refusals):
    refusals.update((401, 403))
    page.goto(f"{locked.url}/#/models/m")
    page.get_by_label("API key").fill("read-key")
    press(page, "Continue")
    press(page, "Point it at version 1")
    page.get_by_label("API key").fill("wirte-key")
    press(page, "Continue")
    expect(page.get_by_role("dialog")).to_contain_text("not accepted")
    press(page, "Cancel")
    expect(page.get_by_role("alert")).to_contain_text("needs a key")
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("oak")
    press(page, "Forget key")
    expect(page.get_by_role("dialog")).to_contain_text("started with")


def test_a_link_with_no_name_shows_the_models(page, server):
    page.goto(f"{server.url}/#/models/")
    expect(page.get_by_role("link", name="m", exact=True)).to_be_visible()


def test_a_decimal_comma_is_read_as_one_and_other_text_is_refused(page, server):
    open_model(page, server.url)
    classify(page, height=16, width="")
    page.get_by_label("width", exact=True).press_sequentially("12,5")
    answer = f"oak {server.posterior([12.5, 16])[0, 0]:.1%}"
    expect(page.get_by_role("status")).to_have_text(answer)
    for text, remedy in (("1,250", "write 1250 or 1.250"), ("12 cm", "write a number")):
        classify(page, width=text)
        expect(page.get_by_role("alert")).to_contain_text(f"For width, {remedy}")
        expect(page.locator(".verdict")).to_be_empty()


def test_long_names_are_never_cut(page, server):
    names = [f"mean fractal dimension of the worst nucleus in the {side} half" for side in "AB"]
    server.fit(**LEAVES | {"features": names}, name="long")
    page.set_viewport_size({"width": 360, "height": 740})
    open_model(page, server.url, "long")
    expect(page.get_by_role("list", name="Importance")).to_be_visible()
    cut = (
        "names => names.filter(n => n.parentElement.scrollWidth > n.parentElement.clientWidth + 1)"
    )
    assert page.locator("bdi").count() > 8 and page.locator("bdi").evaluate_all(cut) == []
    assert fits_the_screen(page)


def test_a_click_deep_in_a_region_gives_its_class(page, server):
    cancer = load_breast_cancer()
    server.fit(cancer.data, cancer.target_names[cancer.target], "cancer", variant="qda")
    open_model(page, server.url, "cancer")
    plot = page.get_by_role("application")
    for share, label in (
        (0.9, "malignant"),
        (0.25, "benign"),
        (0.75, "malignant"),
        (0.15, "benign"),
    ):
        plot.click(position={"x": share * plot.bounding_box()["width"], "y": 50})
        expect(page.get_by_role("status")).to_contain_text(label)
