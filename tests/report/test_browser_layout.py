"""The page on a phone and on paper."""

import json
import re
import shutil
import subprocess

import pytest
from pages import column, explorer_of, listing_of, settle

# The texts of the figures that are cut off at a figure's edge, or that touch another.
UNREADABLE = """[...document.querySelectorAll("article:not([hidden]) svg[role=img]")].flatMap((chart) => {
  const frame = chart.getBoundingClientRect();
  const room = chart.parentNode.getBoundingClientRect();
  const texts = [...chart.querySelectorAll("text")].map((text) => [text, text.getBoundingClientRect()]);
  const isCut = (box) => box.left < frame.left - 1 || box.right > Math.min(frame.right, room.right) + 1
    || box.top < frame.top - 1 || box.bottom > frame.bottom + 1;
  const touch = (a, b) =>
    a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
  const level = texts.filter(([text]) => !text.matches(".tick[transform]"));
  return [
    ...texts.filter(([, box]) => isCut(box)),
    ...level.filter(([text, box]) => level.some(([other, its]) => other !== text && touch(box, its))),
  ].map(([text]) => `${chart.ariaLabel}: ${text.textContent}`);
})"""


def open_everything(page):
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    settle(page)


@pytest.fixture
def phone(open_page, finished):
    return open_page(finished.report_path, 390, "#dataset=shuffled")


def test_on_a_phone_every_figure_can_be_read_and_names_stay_text(phone, odd_name):
    for place, least in ((0, 4), (1, 9)):
        phone.get_by_label("Data set").select_option(index=place)
        open_everything(phone)
        figures = phone.locator("article:visible figure")
        assert figures.filter(has=phone.locator("svg[role=img] path")).count() == figures.count() >= least
        assert phone.evaluate(UNREADABLE) == []
        assert phone.evaluate("document.documentElement.scrollWidth") <= 390
    assert odd_name in phone.locator("article:visible section").first.inner_text()
    assert f"Mind {odd_name}." in phone.locator("article:visible").inner_text()
    assert odd_name in column(listing_of(phone, "subgroups"), "subgroup")
    assert phone.locator("main b").count() == 0


@pytest.mark.parametrize("span", [[0.21, 0.29], [0.03, 0.9], [1e-12, 1]])
def test_a_log_axis_says_so_and_has_ticks(open_page, finished, tmp_path, span):
    series = {"name": "", "x": span, "y": [0, 1], "mark": "joined", "size": 1}
    names = {
        "label": "",
        "names": ["a_very_long_name_of_a_classifier, undersampled to one in ninety-nine", "b"],
    }
    ratios = {"label": "ratio", "names": [f"1:{10**power}" for power in range(8)]}
    panels = [
        {"title": "", "x": {"label": "prior", "log": True, "span": span}, "y": names, "series": [series]},
        {
            "title": "",
            "x": ratios,
            "y": {"label": "prior", "log": True},
            "series": [series | {"x": [0, 7], "y": span}],
        },
    ]
    figure = json.dumps({"panels": panels, "legend": []})
    text = finished.report_path.read_text().replace('"figures":{', f'"figures":{{"made":{figure},', 1)
    (tmp_path / "report.html").write_text(
        text.replace("</article>", '<figure data-figure="made"></figure></article>', 1)
    )
    page = open_page(tmp_path / "report.html", 390)
    first, second = page.locator("[data-figure=made] svg").all()
    assert "prior (log scale)" in first.text_content() and "prior (log scale)" in second.text_content()
    assert names["names"][0] in first.text_content()
    assert first.locator(".tick").count() >= 2
    assert second.locator(".tick").all_text_contents()[::-1] == ratios["names"]
    assert page.evaluate(UNREADABLE) == []


def test_on_a_phone_a_rows_name_stays_in_view_and_the_rest_has_a_cue(phone, odd_name):
    def scrolled(box):
        """The first row's name, and where it is once the box is scrolled to its end."""
        assert "more columns" in box.locator("+ .table-foot").inner_text()
        box.evaluate("(box) => box.scrollTo(box.scrollWidth, 0)")
        settle(phone)
        assert "more columns" not in box.locator("+ .table-foot").inner_text()
        name = box.locator("tbody tr > :first-child").first
        assert 0 <= name.bounding_box()["x"] - box.bounding_box()["x"] <= 1
        assert name.bounding_box()["width"] < 200
        return name.inner_text()

    standings = listing_of(phone, "standings")
    assert re.fullmatch(f"{re.escape(odd_name)}, (1:1|original)", scrolled(standings.locator(".scroll")))
    assert "more rows" not in standings.inner_text()
    standings.get_by_role("button", name="Show all").click()
    assert "more rows" in standings.inner_text()
    phone.get_by_label("Data set").select_option(index=0)
    assert scrolled(phone.locator("article:visible .answers .scroll"))


def test_on_a_phone_the_menu_has_a_cue_and_the_explorer_steps(phone):
    arrows = "(nav) => ['::before', '::after'].map((end) => getComputedStyle(nav, end).visibility)"
    assert phone.locator("nav").evaluate(arrows) == ["hidden", "visible"]
    phone.locator("nav a").last.click()
    settle(phone)
    assert phone.locator("nav").evaluate(arrows) == ["visible", "hidden"]

    explorer, seen = explorer_of(phone), []
    for name in ("Raise", "Raise", "Lower"):
        button = explorer.get_by_role("button", name=f"{name} the threshold")
        button.click()
        seen.append(float(explorer.get_by_role("textbox").input_value()))
    assert seen[0] == seen[2] < seen[1]
    assert button.bounding_box()["width"] >= 40


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs Poppler's pdftotext")
def test_on_a4_every_data_set_appears_and_nothing_is_cut(page, tmp_path):
    listing_of(page, "standings").get_by_role("button", name="Show all").click()  # its widest
    settle(page)
    before = page.evaluate("[location.hash, scrollY, document.body.innerText]")
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    settle(page)
    assert page.evaluate("[location.hash, scrollY, document.body.innerText]") == before

    text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "report.pdf", "-"], text=True)
    assert re.findall(r"\f(shuffled|timed)\n", text) == ["shuffled", "timed"]
    # Six contests in the one data set, and one in the other, each with the verdict in its last column.
    assert len(re.findall(r"^ *1 .* 0\.0000 +best$", text, re.MULTILINE)) == 7
    assert text.count("Precision against recall") == 2
    assert text.count("The tuning rows are those that") == 2  # in a part that is closed on the screen

    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("figure:not(:has(svg))").count() == 0
    assert page.evaluate(UNREADABLE) == []
    # Printers leave out backgrounds, so the league's intervals must be strokes.
    bars = page.locator(".league:visible .reach").evaluate_all(
        "(bars) => bars.map((bar) => getComputedStyle(bar).stroke)"
    )
    assert len(bars) >= 6 and "none" not in bars
    right = "(node) => node.getBoundingClientRect().right"
    edges = page.locator("table:visible, svg:visible").evaluate_all(f"(nodes) => nodes.map({right})")
    assert max(edges) <= page.locator("main").evaluate(right) + 1
    assert page.locator("main").bounding_box()["width"] < 186 * 96 / 25.4
