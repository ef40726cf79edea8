import json

from playwright.sync_api import expect

from tests.support.data import LEAVES


def try_out(page, summary):
    return executed(opened(page, summary))


def opened(page, summary):
    block = page.locator(".opblock").filter(has=page.get_by_text(summary, exact=True))
    block.locator(".opblock-summary-control").click()
    block.get_by_role("button", name="Try it out").click()
    return block


def executed(block):
    """What was shown as the reply."""
    block.get_by_role("button", name="Execute").click()
    reply = block.locator(".live-responses-table .response")
    expect(reply.locator(".response-col_status")).to_contain_text("20")
    return reply


def shown_json(reply):
    return json.loads(reply.locator(".highlight-code pre").inner_text())


def test_the_examples_fit_predict_and_draw_behind_a_prefix(page, prefixed):
    page.goto(f"{prefixed}/docs")
    assert shown_json(try_out(page, "Fit a model"))["classes"] == ["oak", "maple"]
    assert shown_json(try_out(page, "Classify"))["labels"] == ["oak"]
    expect(try_out(page, "Draw the model").locator("img")).to_have_js_property("naturalWidth", 1008)


def test_authorize_sends_the_key(page, locked):
    page.goto(f"{locked.url}/docs")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").fill("write-key")
    page.get_by_role("button", name="Apply credentials").click()
    page.locator(".modal-ux .btn-done").click()
    assert shown_json(try_out(page, "Fit a model"))["name"] == "leaves"


def test_a_models_own_docs_ask_for_the_key_and_pass_it_on(page, locked):
    page.goto(f"{locked.url}/models/m/docs")
    page.get_by_label("API key").fill("read-key")
    page.keyboard.press("Enter")
    assert shown_json(try_out(page, "Classify"))["labels"] == ["oak"]


def test_a_models_names_stay_text_in_its_docs(page, server, prefixed):
    features, label = ["![x](static/icon.svg)", "<h6>height</h6>"], "[oak](docs) <h6>橡</h6>"
    server.fit(LEAVES["rows"], [label] * 4 + ["maple"] * 3, name="marked", features=features)
    page.goto(f"{prefixed}/models/marked/docs")
    assert shown_json(try_out(page, "Classify"))["labels"] == [label]
    page.get_by_role("button", name="Schemas").click()
    for name in ("Row", "Label"):
        schema = page.locator(".models article").filter(has=page.get_by_text(name, exact=True))
        schema.get_by_role("button", name="Expand all").first.click()
    for text in (*features, label):
        expect(page.locator(".models")).to_contain_text(text)
    expect(page.locator("h6, img[alt=x], a[href=docs]")).to_have_count(0)


def test_logging_out_forgets_the_key_that_the_page_had(page, locked):
    page.goto(locked.url)
    page.get_by_label("API key").fill("read-key")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Forget key")).to_be_visible()
    page.goto(f"{locked.url}/docs")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.get_by_role("button", name="Remove authorization").click()
    page.goto(locked.url)
    expect(page.get_by_role("dialog")).to_contain_text("needs a key")


def test_a_file_is_fitted_with_its_target_beside_the_picker_and_svg_can_be_chosen(page, server):
    page.goto(f"{server.url}/docs")
    block = opened(page, "Fit a model")
    block.get_by_label("Request content type").select_option("multipart/form-data")
    file = {"name": "a.csv", "mimeType": "text/csv", "buffer": b"x,kind\n1,a\n2,a\n4,b\n6,b\n"}
    block.locator("[type=file]").set_input_files(file)
    target = block.locator(".opblock-section-request-body [type=text]")
    target.fill("kind")
    assert shown_json(executed(block))["classes"] == ["a", "b"]
    target.fill("")
    block.locator("[data-param-name=label] input").fill("ok")
    expect(executed(block)).to_contain_text('"ok"')
    block = opened(page, "Draw the model")
    block.get_by_label("Media Type").first.select_option("image/svg+xml")
    expect(executed(block)).to_contain_text("content-type: image/svg+xml")
