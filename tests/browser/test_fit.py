"""The Fit view."""

import os
import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import FIT_ZONE, choose_file, drop_file, press, start_fit
from tests.support.business import customers
from tests.support.data import LEAVES

LEAVES_CSV = "width,height,kind\n" + "".join(
    f"{w},{h},{kind}\n" for (w, h), kind in zip(LEAVES["rows"], LEAVES["labels"], strict=True)
)


def fitted(page, server, name):
    press(page, "Fit the model")
    expect(page.get_by_role("heading", name=f"{name} version")).to_be_visible()
    return server.get(f"/models/{name}")


def test_a_dropped_table_keeps_its_categories_and_gaps_and_flexible_is_compared(
    page, server, tmp_path
):
    frame = customers(90).assign(branch=[1, 2, 3] * 30)[["y", "age", "region", "branch", "spend"]]
    frame.to_csv(tmp_path / "clients.csv", index=False)
    page.goto(f"{server.url}/#/fit")
    drop_file(page, FIT_ZONE, tmp_path / "clients.csv")
    page.get_by_label("Kind of branch").select_option("category")
    expect(page.get_by_text("Rows with gaps are kept")).to_be_visible()
    press(page, "Compare the variants")
    page.get_by_role("radio", name=re.compile("^flexible")).check()
    summary = fitted(page, server, "clients")
    assert (summary["variant"], sum(summary["counts"])) == ("flexible", 90)
    assert [c["kind"] for c in summary["columns"]] == ["number", "category", "category", "number"]


def test_the_label_is_guessed_by_its_number_of_values(page, server):
    rows = "".join(f"{i % 3},{i * 1.5},{i * i / 7}\n" for i in range(30))
    start_fit(page, server.url, f"cultivar,x,y\n{rows}")
    expect(page.get_by_label("Label to predict")).to_have_value("cultivar")
    rows = "".join(f"{i * 37 % 11 + i / 9},{i * i / 7}\n" for i in range(30))
    choose_file(page, FIT_ZONE, f"heat,flow\n{rows}", "pump.csv")
    expect(page.get_by_label("Label to predict")).to_have_value("")
    assert fitted(page, server, "pump")["options"]["novelty"] == 0.01
    expect(page.get_by_role("heading", name="What is unusual")).to_be_visible()


@pytest.mark.parametrize(
    "remedy, features",
    [("Treat that as a gap", ["width", "height"]), ("Leave the column out", ["height"])],
)
def test_a_stray_cell_is_named_with_its_remedies(page, server, remedy, features):
    start_fit(page, server.url, LEAVES_CSV.replace("10,18", "torn,18"), "stray.csv")
    expect(page.get_by_text("holds numbers, but line 4 has “torn”")).to_be_visible()
    expect(page.get_by_role("checkbox", name="width")).to_be_checked()
    press(page, remedy)
    assert fitted(page, server, "stray")["features"] == features


def test_an_option_that_an_error_names_is_unfolded_and_a_new_file_resets_it(page, server, refusals):
    refusals.update((400, 422))
    start_fit(page, server.url, LEAVES_CSV.replace("oak", "chêne").encode("cp1252"), "old.csv")
    encoding = page.get_by_label("Encoding")
    expect(encoding).to_be_visible()
    expect(encoding).to_have_attribute("aria-invalid", "true")
    for label in ("Header row", "Decimal mark", "Delimiter", "Sheet", "Gap markers"):
        expect(page.get_by_label(label)).to_be_visible()
    encoding.fill("cp1252")
    encoding.press("Enter")
    expect(page.get_by_role("row", name="kind label")).to_contain_text("chêne")
    choose_file(page, FIT_ZONE, LEAVES_CSV.replace("oak", "épicéa"), "old.csv")
    expect(page.get_by_role("row", name="kind label")).to_contain_text("épicéa")
    expect(encoding).to_have_value("")


def test_a_taken_name_is_warned_of_and_back_keeps_the_choices(page, server):
    server.fit(**LEAVES, name="taken")
    start_fit(page, server.url, LEAVES_CSV, "taken.csv")
    warning = page.get_by_text("taken exists, at version 1")
    expect(warning).not_to_contain_text("features differ")
    page.get_by_role("checkbox", name="height").uncheck()
    expect(warning).to_contain_text("features differ (height)")
    page.get_by_label("Name", exact=True).fill("free")
    expect(warning).to_have_count(0)
    page.get_by_role("combobox", name="Variant").select_option("gnb")
    fitted(page, server, "free")
    page.go_back()
    expect(page.get_by_text("free exists")).to_be_visible()
    expect(page.get_by_role("checkbox", name="height")).not_to_be_checked()
    expect(page.get_by_role("combobox", name="Variant")).to_have_value("gnb")


def test_a_file_that_was_edited_is_asked_for_again_and_reread(page, server, refusals, tmp_path):
    refusals.add("ERR_UPLOAD_FILE_CHANGED")
    (file := tmp_path / "edited.csv").write_text(LEAVES_CSV)
    page.goto(f"{server.url}/#/fit")
    page.get_by_label(FIT_ZONE).set_input_files(file)
    expect(page.get_by_text("has 7 rows")).to_be_visible()
    file.write_text(f"{LEAVES_CSV}8,8,oak\n")
    os.utime(file, (0, file.stat().st_mtime + 10))
    press(page, "Fit the model")
    expect(page.get_by_role("alert")).to_contain_text("Choose it again")
    page.get_by_label(FIT_ZONE).set_input_files(file)
    expect(page.get_by_text("has 8 rows")).to_be_visible()
    assert sum(fitted(page, server, "edited")["counts"]) == 8


def test_a_retry_after_a_lost_reply_stores_one_version(page, server, refusals):
    def lose_reply(route):
        assert route.fetch().ok
        route.abort()

    refusals.add("ERR_FAILED")
    start_fit(page, server.url, LEAVES_CSV, "retried.csv")
    page.route("**/models/retried?*", lose_reply, times=1)
    press(page, "Fit the model")
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    fitted(page, server, "retried")
    assert server.versions("retried") == [1]


def test_a_fit_that_ends_leaves_the_user_where_they_are(page, server):
    held = []
    start_fit(page, server.url, LEAVES_CSV, "slow.csv")
    page.route("**/models/slow?*", lambda route: held.append(route), times=1)
    press(page, "Fit the model")
    page.get_by_role("link", name="Playground").click()
    expect(page.get_by_role("status")).to_contain_text("Boundary")
    with page.expect_request_finished(lambda request: request.method == "PUT"):
        held[0].continue_()
    press(page, "Line")
    expect(page.get_by_role("status")).to_have_text("Boundary: line")
    page.go_back()
    expect(page.get_by_role("link", name="slow@1")).to_be_visible()


def test_each_stray_word_is_offered_in_turn_but_a_formatted_number_is_no_gap(page, server):
    text = LEAVES_CSV.replace("10,18", "torn,18").replace("13,11", "tbd,11")
    start_fit(page, server.url, text.replace("9,14", "9,14 cm"), "strays.csv")
    for word in ("torn", "tbd"):
        expect(page.get_by_text(f"has “{word}”")).to_be_visible()
        press(page, "Treat that as a gap")
    expect(page.get_by_text("holds numbers")).to_contain_text("“14 cm”. Set the decimal mark")
    expect(page.get_by_role("button", name="Treat that as a gap")).to_have_count(0)


def test_a_named_variant_shows_its_accuracy_and_only_unlabelled_rows_are_lost(page, server):
    rows = customers(200)
    start_fit(
        page,
        server.url,
        rows.assign(y=rows.y.where(rows.index > 0)).to_csv(index=False),
        "named.csv",
    )
    expect(page.get_by_text("1 row with no label")).to_be_visible()
    page.get_by_role("combobox", name="Variant").select_option("lda")
    summary = fitted(page, server, "named")
    assert rows.isna().any(axis=None) and sum(summary["counts"]) == 199
    expect(page.get_by_role("main")).to_contain_text(
        f"Accuracy {summary['validation']['accuracy']:.1%}"
    )
    expect(page.get_by_role("application")).to_be_visible()
