"""A model's view: its quality, its use on files, and its versions."""

import io

import pandas as pd
from numpy.testing import assert_allclose
from playwright.sync_api import expect

from tests.browser.steps import (
    ROWS_ZONE,
    choose_file,
    downloaded,
    drop_file,
    finish_loading,
    fits_the_screen,
    open_model,
    press,
)
from tests.support.business import customers, records
from tests.support.data import LEAVES


def clients(n_rows, seed):
    frame = customers(n_rows, seed)
    return frame.assign(
        y=frame.y.map({"a": "left", "b": "stayed", "c": "stayed"}), id=range(n_rows)
    )


def open_clients(page, server, name, **options):
    summary = server.fit(records(clients(300, 0)), name=name, target="y", **options)
    open_model(page, server.url, name)
    return summary


def test_it_says_how_good_it_is_and_what_it_rests_on(page, server):
    summary = open_clients(page, server, "judged", missing="drop", shrinkage=0.2)
    found, main = summary["validation"], page.get_by_role("main")
    expect(main).to_contain_text(
        f"Accuracy {found['accuracy']:.1%} baseline {found['baseline_accuracy']:.1%}"
    )
    expect(main).to_contain_text("shrinkage 0.2")
    left_out = page.get_by_role("list", name="Left out")
    expect(left_out).to_contain_text("id: row numbers")
    expect(left_out).to_contain_text(f"{summary['dropped_rows']} rows with gaps")
    expect(
        page.get_by_role("list", name="Importance").get_by_role("listitem").first
    ).to_contain_text("age")


def test_dropped_rows_are_classified_and_downloaded(page, server, tmp_path):
    open_clients(page, server, "scorer", novelty=0.01)
    rows = clients(120, 1).drop(columns="y")
    rows.to_csv(tmp_path / "new.csv", index=False)
    drop_file(page, ROWS_ZONE, tmp_path / "new.csv")
    press(page, "Classify")
    expected = server.post("posterior", records(rows), "scorer")
    first = page.get_by_role("group", name="Predictions").get_by_role("row").nth(1)
    expect(first).to_contain_text(f"{expected['labels'][0]}{expected['probabilities'][0][0]:.1%}")
    table = pd.read_csv(io.BytesIO(downloaded(page, "Download as CSV")))
    assert list(table) == ["id", "label", "p_left", "p_stayed", "novel", "n_missing"]
    assert_allclose(table[["p_left", "p_stayed"]], expected["probabilities"])
    press(page, "Evaluate")
    expect(page.get_by_role("alert")).to_contain_text("true class")


def test_labelled_rows_are_evaluated_and_a_threshold_is_stored(page, server):
    page.set_viewport_size({"width": 390, "height": 720})
    open_clients(page, server, "tuned")
    rows = clients(150, 1)
    choose_file(page, ROWS_ZONE, rows.to_csv(index=False))
    press(page, "Evaluate")
    counts = server.post("evaluate", records(rows), "tuned", target="y")["confusion"][0]
    cells = page.get_by_role("group", name="Confusion matrix").locator(".tally")
    expect(cells).to_contain_text(list(map(str, counts)))
    for title in ("ROC curve", "Reliability"):
        expect(page.get_by_role("img", name=title)).to_be_visible()
    page.get_by_role("slider", name="Predict left").fill("60")
    shown = page.locator(".charts .figures").text_content()
    assert fits_the_screen(page)
    press(page, "Store this threshold")
    expect(page.get_by_role("heading", name="tuned version 2")).to_be_visible()
    left = server.post("evaluate", records(rows), "tuned", target="y")["per_class"][0]
    assert f"Recall {left['recall']:.1%}Precision {left['precision']:.1%}" in shown
    expect(page.get_by_text("left if at least")).to_be_visible()


def test_a_file_is_checked_for_drift_and_then_learned(page, server):
    open_clients(page, server, "learner")
    choose_file(page, ROWS_ZONE, clients(200, 1).eval("spend = spend + 1").to_csv(index=False))
    press(page, "Check for drift")
    expect(page.get_by_role("heading", name="have drifted")).to_be_visible()
    expect(page.get_by_role("row", name="drifted")).to_contain_text("spend")
    press(page, "Add to the model")
    press(page, "Add them")
    expect(page.get_by_role("heading", name="learner version 2")).to_be_visible()
    assert sum(server.get("/models/learner")["counts"]) == 500


def test_a_model_is_exported_and_imported(page, server):
    open_model(page, server.url)
    file = downloaded(page, "Export")
    page.get_by_role("link", name="Models").click()
    page.get_by_text("Import a model").click()
    choose_file(page, "Drop an exported model", file, "m-1.gda")
    expect(page.get_by_text("m exists")).to_be_visible()
    page.get_by_label("Name", exact=True).fill("moved")
    press(page, "Import")
    expect(page.get_by_role("heading", name="moved version 1")).to_be_visible()
    assert server.send("GET", "/models/moved/export").content == file


def test_an_alias_is_pointed_and_deleting_needs_confirming(page, server):
    for _ in range(3):
        server.fit(**LEAVES, name="aged")
    open_model(page, server.url, "aged@2")
    press(page, "Point it at version 2")
    expect(page.get_by_role("row", name="Version 2 production")).to_be_visible()
    assert server.get("/models/aged@production")["version"] == 2
    press(page, "Delete version 2")
    expect(page.get_by_role("dialog")).to_contain_text("production goes too")
    press(page, "Cancel")
    press(page, "Remove the alias production")
    press(page, "Remove")
    expect(page.get_by_role("row", name="production")).to_have_count(0)
    assert server.versions("aged") == [1, 2, 3]
    finish_loading(page)
    press(page, "Delete version 2")
    press(page, "Delete")
    expect(page.get_by_role("heading", name="aged version 3")).to_be_visible()
    assert server.versions("aged") == [1, 3]
    finish_loading(page)
    press(page, "Delete the model")
    press(page, "Delete")
    expect(page.get_by_role("heading", name="A bell curve")).to_be_visible()
    server.refused(404, "GET", "/models/aged")


def test_an_unrelated_column_is_not_taken_for_the_label(page, server):
    open_clients(page, server, "careful")
    rows = clients(1200, 1).drop(columns=["y", "id"]).assign(site=["north", "south"] * 600)
    choose_file(
        page, ROWS_ZONE, rows.assign(who=[f"C{i}" for i in range(1200)]).to_csv(index=False)
    )
    label = page.get_by_role("combobox", name="Label")
    expect(label).to_have_value("")
    press(page, "Classify")
    assert downloaded(page, "Download as CSV").startswith(b"who,label")
    label.select_option("site")
    expect(page.get_by_role("heading", name="Predictions")).to_have_count(0)
    press(page, "Add to the model")
    expect(page.get_by_role("dialog")).to_contain_text("new classes, such as north, south")
    press(page, "Cancel")
    assert server.versions("careful") == [1]


def test_unlabelled_rows_are_skipped_and_old_figures_and_versions_are_called_so(page, server):
    open_clients(page, server, "grown", costs={"left": {"stayed": 3}})
    rows = clients(100, 1)
    choose_file(page, ROWS_ZONE, rows.assign(y=rows.y.where(rows.id > 1)).to_csv(index=False))
    press(page, "Add to the model")
    press(page, "Add them")
    expect(page.get_by_text("an earlier version's figures")).to_be_visible()
    assert sum(server.get("/models/grown")["counts"]) == 398
    page.get_by_role("link", name="Version 1").click()
    expect(page.get_by_role("heading", name="grown version 1")).to_be_visible()
    choose_file(page, ROWS_ZONE, rows.assign(y=rows.y.where(rows.id > 1)).to_csv(index=False))
    press(page, "Evaluate")
    for text in ("On 98 rows", "Version 1 is not the newest", "replaces this model's costs"):
        expect(page.get_by_role("main")).to_contain_text(text)
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_role("row", name="grown")).to_contain_text("was ")
