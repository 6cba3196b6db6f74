import pandas as pd
import pytest

from threshgrid.tasks.store.manifest import Unit

expect = pytest.importorskip("playwright.sync_api").expect
COUNTS = ["tp", "fp", "fn", "tn"]


@pytest.fixture
def page(open_page, finished):
    page = open_page(finished.report_path)
    page.get_by_label("Data set").select_option("shuffled")
    return page


def column(listing, title):
    place = listing.locator("th").all_text_contents().index(title)
    return listing.locator(f"td:nth-child({place + 1})").all_text_contents()


def counts(explorer):
    return [float(explorer.locator(f"[data-count={name}]").inner_text().replace(",", "")) for name in COUNTS]


def test_a_table_is_filtered_and_sorted(page, finished):
    listing = page.locator("article:visible [data-listing=thresholds]")
    for name, value in {"classifier": "", "ratio": "", "tune_on": "fitted", "technique": "f_measure"}.items():
        listing.locator(f"[name={name}]").select_option(value)
    listing.get_by_role("button", name="MCC").click()
    stored = pd.read_csv(finished.tables_path / "thresholds.csv")
    stored = stored.query("dataset == 'shuffled' and tune_on == 'fitted' and technique == 'f_measure'")
    assert column(listing, "MCC") == [f"{value:.4f}" for value in sorted(stored["mcc"], reverse=True)]
    listing.get_by_role("searchbox").fill("BEST 1:1")
    assert column(listing, "classifier") == ["best_column"]


@pytest.mark.parametrize("dataset", ["shuffled", "timed"])
def test_the_explorer_shows_the_stored_counts(page, finished, dataset):
    page.get_by_label("Data set").select_option(dataset)
    explorer = page.locator("article:visible [data-explorer]")
    for name, value in {"model": "best_column 1:1", "fold": "2", "tune_on": "fitted"}.items():
        explorer.locator(f"[name={name}]").select_option(value)
    stored = pd.read_parquet(finished.results_path).query(
        "dataset == @dataset and classifier == 'best_column' and ratio == '1:1' and fold == 2"
    )
    answers = stored[stored["tune_on"] == "fitted"]
    assert len(answers) == 3
    for answer in answers.itertuples():
        explorer.get_by_role("button", name=answer.technique, exact=True).click()
        assert counts(explorer) == [round(getattr(answer, name), 1) for name in COUNTS]
        assert f"MCC\n{answer.mcc:.4f}" in explorer.locator(".measures").inner_text()


def test_the_slider_recounts_the_stored_scores(page, finished):
    explorer = page.locator("article:visible [data-explorer]")
    explorer.locator("[name=model]").select_option("best_column original")
    arm = next(arm for arm in finished.read_manifest().arms if arm.title == "best_column original")
    unit = Unit(arm.recipe.key, 0, 0)
    scores = finished.read_scores(unit, "test", finished.read_ledger()[unit].kept)
    seen = set()
    for key in ("Home", "PageUp", "PageUp", "ArrowRight", "End"):
        explorer.get_by_role("slider").press(key)
        flagged = scores.values >= float(explorer.locator("output").get_attribute("title"))
        cells = [
            (said & true).sum() for said in (flagged, ~flagged) for true in (scores.labels, ~scores.labels)
        ]
        assert counts(explorer) == cells
        seen.add(tuple(cells))
    assert len(seen) == 5


def test_on_a_phone_every_figure_is_drawn_and_names_stay_text(page, odd_name):
    page.set_viewport_size({"width": 375, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    figures = page.locator("article:visible figure")
    assert figures.count() >= 9
    expect(figures.filter(has=page.locator(".panels svg path"))).to_have_count(figures.count())
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert odd_name in page.locator("h1:visible").inner_text()
    assert f"Mind {odd_name}." in page.locator(".about:visible").first.inner_text()
    assert odd_name in column(page.locator("[data-listing=subgroups]"), "subgroup")
    assert page.locator("main b").count() == 0


def test_the_page_opens_on_the_answer_across_data_sets(page, finished, odd_name):
    page.get_by_label("Data set").select_option(index=0)
    assert page.locator("h1:visible").inner_text().startswith("Across 2 data sets, by F-measure")
    methods = pd.read_csv(finished.tables_path / "methods.csv").query("comparison == 'classifier'")
    diagram = page.locator("[data-figure=critical-difference-classifier] svg")
    for method, rank in zip(methods["method"].str.lstrip("'"), methods["mean_rank"], strict=True):
        expect(diagram).to_contain_text(f"{method} ({rank:.2f})")
    assert odd_name in column(page.locator("[data-listing=ranks]"), "classifier")
