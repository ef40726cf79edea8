import json

from playwright.sync_api import expect

from tests.support.data import LEAVES


def try_out(page, summary):
    """Execute an operation's example, and return its block and what was shown as the reply."""
    block = page.locator(".opblock").filter(has=page.get_by_text(summary, exact=True))
    block.locator(".opblock-summary-control").click()
    block.get_by_role("button", name="Try it out").click()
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
