import re

from playwright.sync_api import expect

from tests.browser.steps import fits_the_screen, press


def test_it_names_the_boundary_as_it_changes(page, server):
    before = server.get("/models")
    page.goto(f"{server.url}/#/playground")
    shape = page.get_by_role("status")
    for name in ("Line", "Circle", "Ellipse", "Hyperbola", "Parabola"):
        press(page, name)
        expect(shape).to_have_text(f"Boundary: {name.lower()}")
    page.get_by_role("slider", name="Spread x").first.press("ArrowLeft")
    expect(shape).to_have_text("Boundary: ellipse")
    expect(page.get_by_label("Variant").get_by_role("option")).to_have_count(6)
    page.get_by_label("Variant").select_option("lda")
    expect(shape).to_have_text("Boundary: line")
    page.get_by_label("Dimensions").select_option("One")
    expect(page.locator(".equation")).to_have_text("x = 0")
    page.locator(".handle").first.drag_to(page.locator(".sketch"))
    expect(page.locator(".equation")).to_have_text("x = 0.75")
    page.get_by_role("slider", name="Mean x").first.fill("1.4")
    page.get_by_role("slider", name="Prior").fill("0.98")
    expect(shape).to_have_text("Boundary: point, outside the picture")
    assert server.get("/models") == before


def test_the_rounded_equation_is_of_the_curve_that_is_named(page, server):
    page.goto(f"{server.url}/#/playground")
    press(page, "Ellipse")
    expect(page.get_by_role("status")).to_have_text("Boundary: ellipse")
    equation = page.locator(".equation")
    before = equation.inner_text()
    page.get_by_role("slider", name="Correlation").first.fill("0.95")
    expect(equation).not_to_have_text(before)
    text = equation.inner_text().replace("\N{MINUS SIGN}", "-").replace(" ", "")
    a, b, c = (float(re.search(rf"(-?[\d.]+){power}", text)[1]) for power in ("x²", "xy", "y²"))
    assert (
        page.get_by_role("status").inner_text() == "Boundary: ellipse" and b * b < 4 * a * c - 1e-6
    )


def test_on_a_phone_the_picture_hides_nothing_and_lets_the_page_scroll(page, server):
    page.set_viewport_size({"width": 390, "height": 720})
    page.goto(f"{server.url}/#/playground")
    is_on_top = """element => {
        const { x, y, width, height } = element.getBoundingClientRect();
        return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }"""
    page.get_by_role("slider", name="Prior").focus()
    for _ in range(12):
        page.keyboard.press("Shift+Tab")
        assert page.locator(":focus").evaluate(is_on_top)
        assert page.get_by_role("status").evaluate(is_on_top)
    assert fits_the_screen(page)
    assert (
        page.locator(".sketch").evaluate("element => getComputedStyle(element).touchAction")
        == "auto"
    )
