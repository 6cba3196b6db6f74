"""What the page shows is what its controls say, however the reader got there."""

import shutil
from urllib.parse import parse_qsl, urlencode

import pytest
from pages import column, counts, explorer_of, listing_of, select, settle, stored

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
# Every control's value, and all that the page says.
SHOWN = """[
  [...document.querySelectorAll("#dataset, article:not([hidden]) :is(select, input)")].map((n) => n.value),
  document.querySelector("main").innerText,
  Math.round(scrollY),
]"""


def address(page):
    return dict(parse_qsl(page.evaluate("location.hash.slice(1)"), keep_blank_values=True))


def top_of(page, title):
    """How far below the header the section starts."""
    header = page.locator("header").bounding_box()
    return page.locator(f"article:visible section[data-title={title}]").bounding_box()["y"] - header["height"]


def recalls(folder, dataset):
    asked = "classifier == 'best_column' and ratio == '1:1' and tune_on == 'training_fold'"
    return [
        f"{value:.4f}" for value in stored(folder, "thresholds", f"dataset == '{dataset}' and {asked}")["tpr"]
    ]


def test_back_reload_and_a_link_show_what_was_selected(open_page, finished):
    page = open_page(finished.report_path)
    page.get_by_label("Data set").select_option("timed")
    select(explorer_of(page), model="best_column 1:1", fold="1")
    explorer_of(page).get_by_role("textbox").fill("0.41")
    measures = listing_of(page, "thresholds")
    select(measures, classifier="best_column", ratio="1:1")
    listing_of(page, "standings").get_by_role("searchbox").press_sequentially("best_column")
    listing_of(page, "standings").get_by_role("button", name="rank").click()
    page.locator("article:visible details > summary:visible").first.click()
    page.get_by_role("link", name="Tables", exact=True).click()
    settle(page)
    shown, link = page.evaluate(SHOWN), page.evaluate("location.hash")
    assert column(measures, "recall") == recalls(finished, "timed") != recalls(finished, "shuffled")
    assert abs(top_of(page, "Tables")) < 1
    assert open_page(finished.report_path, address=link).evaluate(SHOWN) == shown

    page.evaluate("scrollBy(0, 333)")
    settle(page)
    shown[-1] += 333
    page.goto("about:blank")
    page.go_back()
    assert page.evaluate(SHOWN) == shown
    page.reload()
    assert page.evaluate(SHOWN) == shown


def test_back_and_forward_undo_and_redo_each_choice(page):
    picker, measures = page.get_by_label("Data set"), listing_of(page, "thresholds")
    steps = (
        lambda: select(measures, classifier="best_column"),
        lambda: measures.get_by_role("searchbox").press_sequentially("default"),
        lambda: page.get_by_role("link", name="Explorer").click(),
        lambda: explorer_of(page).get_by_role("textbox").fill("0.3"),
        lambda: picker.select_option("timed"),
    )
    seen = [page.evaluate(SHOWN)[:2]]
    for step in steps:
        step()
        settle(page)
        seen.append(page.evaluate(SHOWN)[:2])
    assert abs(top_of(page, "Explorer")) < 1
    for shown in seen[-2::-1]:
        page.go_back()
        assert page.evaluate(SHOWN)[:2] == shown
    for shown in seen[1:]:
        page.go_forward()
        assert page.evaluate(SHOWN)[:2] == shown


def test_a_long_drag_is_one_step_and_its_end_reaches_the_address(page):
    before = page.evaluate("history.length")
    explorer_of(page).get_by_role("slider").evaluate("""(slider) => {
      for (let move = 0; move < 220; move++) {
        slider.value = move % 20;
        slider.dispatchEvent(new Event("input"));
      }
    }""")
    printed = explorer_of(page).locator("[data-shown=threshold]").inner_text()
    page.wait_for_url(f"**/*explorer.threshold={printed}")
    assert page.evaluate("history.length") == before + 1


def test_a_stale_or_garbled_address_falls_back_and_stays_text(page, open_page, finished):
    plain, opening = page.evaluate(SHOWN), counts(explorer_of(page))
    keys = ["section", "toggled", "thresholds.ratio", "thresholds.sort", "explorer.model", "explorer.fold"]
    page.goto(f"{page.url}&{urlencode(dict.fromkeys(keys, '<b>constructor'))}&%E0%A4%A&=&__proto__=1")
    assert page.evaluate(SHOWN) == plain

    page.goto(f"{page.url}&{urlencode({'explorer.threshold': '<b>x</b>', 'standings.search': '<b>x</b>'})}")
    assert "Type a number" in explorer_of(page).inner_text()
    assert counts(explorer_of(page)) == opening
    assert listing_of(page, "standings").get_by_role("searchbox").input_value() == "<b>x</b>"
    assert page.locator("main b").count() == 0

    stale = open_page(finished.report_path, address="#dataset=gone&section=Arms&ranks.search=best")
    assert stale.evaluate(SHOWN) == open_page(finished.report_path).evaluate(SHOWN)
    assert address(stale) == {}


@pytest.mark.parametrize("width", [1280, 390])
def test_the_header_does_not_make_the_page_jump(open_page, finished, width):
    page = open_page(finished.report_path, width, "#dataset=shuffled&section=Tables")
    place, picker = page.evaluate("scrollY"), page.get_by_label("Data set").bounding_box()
    assert place > 1000
    page.mouse.click(picker["x"] + 10, picker["y"] + 10)
    for key in ("Escape", "Tab", "Tab", "Tab", "Shift+Tab"):
        page.keyboard.press(key)
    settle(page)
    assert page.locator("nav a:focus").count() == 1
    assert page.evaluate("scrollY") == place


@pytest.fixture
def firefox(tmp_path):
    marionette = pytest.importorskip("marionette_driver.marionette")
    if not FIREFOX:
        pytest.skip("needs Firefox on the PATH")
    # Marionette's own preferences switch off updates, telemetry and the other background requests.
    browser = marionette.Marionette(
        port=0,
        app="fxdesktop",
        bin=FIREFOX,
        headless=True,
        workspace=str(tmp_path),
        gecko_log=str(tmp_path / "gecko.log"),
        prefs={"network.dns.disabled": True, "gfx.webrender.software": True},
    )
    try:
        browser.start_session()
        yield browser
    finally:
        browser.cleanup()


@pytest.mark.slow
def test_back_and_reload_in_firefox(firefox, finished):
    def find(selector):
        return firefox.find_element("css selector", selector)

    def shown():
        wait = "const done = arguments[0]; requestAnimationFrame(() => requestAnimationFrame(() => done(%s)))"
        return firefox.execute_async_script(wait % SHOWN)

    firefox.navigate(finished.report_path.as_uri())
    find("#dataset option:last-child").click()
    measures = "article:not([hidden]) [data-listing=thresholds]"
    find(f"{measures} [name=ratio] [value='1:1']").click()
    before = shown()
    find(f"{measures} [name=classifier] [value=best_column]").click()
    chosen = shown()
    assert chosen[0][0] == "timed" and chosen[-1] > 1000
    assert all(recall in find(measures).text for recall in recalls(finished, "timed"))

    firefox.navigate("about:blank")
    firefox.go_back()
    assert shown() == chosen
    firefox.refresh()
    assert shown() == chosen
    firefox.go_back()
    assert shown()[:2] == before[:2] != chosen[:2]
