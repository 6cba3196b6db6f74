"""The page's tables: their headings, filters and downloads."""

import pytest
from pages import column, downloaded, headings, listing_of, redrawn, select, stored

from threshgrid.report import listings

SHUFFLED = "dataset == 'shuffled'"


def test_a_table_is_filtered_and_sorted(page, finished):
    listing = listing_of(page, "thresholds")
    select(
        listing,
        classifier="",
        ratio="",
        tune_on="the rows that the model learned from",
        technique="f_measure",
    )
    listing.get_by_role("button", name="MCC").click()
    means = stored(finished, "thresholds", f"{SHUFFLED} and tune_on == 'fitted' and technique == 'f_measure'")
    assert column(listing, "MCC") == [f"{value:.4f}" for value in sorted(means["mcc"], reverse=True)]
    listing.get_by_role("searchbox").fill("BEST 1:1")
    assert column(listing, "classifier") == ["best_column"]


def test_a_preset_gives_way_to_what_the_reader_chose(page, odd_name):
    measures = listing_of(page, "thresholds")
    assert measures.locator("[name=classifier]").input_value() == odd_name
    measures.get_by_role("searchbox").fill("best_column")
    assert column(measures, "classifier") == ["best_column"] * 3
    assert measures.locator("[name=classifier]").input_value() == ""
    select(measures, classifier=odd_name)  # now it is the reader's own choice
    assert measures.locator(".count").inner_text() == "0 of 24 rows."
    measures.get_by_role("button", name="Show all").click()
    assert measures.locator("tbody tr").count() == 24

    page.locator("article:visible details:has([data-listing=differences]) > summary").click()
    differences = listing_of(page, "differences")
    select(differences, measure="AUPRC")  # whose rows have no technique
    assert column(differences, "classifier") == [odd_name, "best_column"]
    assert differences.locator("[name=technique]").input_value() == ""


def test_standings_name_the_measure_its_direction_and_the_folds(page, finished, open_page, costly):
    standings = listing_of(page, "standings")
    ranked = stored(
        finished, "standings", f"{SHUFFLED} and tune_on == 'training_fold' and technique == 'f_measure'"
    )
    assert (
        standings.locator(".measured-by").inner_text()
        == "The measure is F-measure, and a higher F-measure is better."
    )
    assert column(standings, "mean F-measure") == [f"{value:.4f}" for value in ranked["score"]]
    assert column(standings, "folds") == ["3"] * 4
    select(standings, technique="")
    assert set(column(standings, "measure")) == {"F-measure", "precision"}
    assert set(column(standings, "better if")) == {"higher"}

    by_cost = listing_of(open_page(costly.report_path), "standings")
    assert (
        by_cost.locator(".measured-by").inner_text()
        == "The measure is cost per row, and a lower cost per row is better."
    )
    assert "mean cost per row" in headings(by_cost)


def test_no_heading_is_a_stored_name_or_a_bare_word(page):
    assert "mean threshold" in headings(listing_of(page, "thresholds"))
    page.get_by_label("Data set").select_option(index=0)
    titles = set(page.locator("[data-listing] thead th:not(.names)").all_text_contents())
    assert len(titles) > 40
    assert titles.isdisjoint(
        {"score", "credit", "low", "high", "SD", "TPR", "FPR", "TP", "FP", "threshold", "gap"}
    )
    assert [title for title in titles if set(title) & set("_{")] == []


def test_a_download_has_the_filtered_rows_and_what_names_them(page, finished, odd_name):
    standings = listing_of(page, "standings")
    select(standings, ratio="1:1")
    name, table = downloaded(page, standings.get_by_role("button", name="Download CSV"))
    asked = "tune_on == 'training_fold' and technique == 'f_measure' and ratio == '1:1'"
    ranked = stored(finished, "standings", f"{SHUFFLED} and {asked}")
    assert name == "shuffled-standings.csv"
    assert sorted(table["classifier"]) == [f"'{odd_name}", "best_column"]  # as text, and not as a formula
    named = table[["data set", "sampler", "ratio", "tuned on", "technique", "measure"]].drop_duplicates()
    assert named.to_numpy().tolist() == [
        ["shuffled", "undersample", "'1:1", "all the training rows", "f_measure", "F-measure"]
    ]
    for title, key in {"mean F-measure": "score", "95% interval of the mean, low end": "score_low"}.items():
        assert table[title].tolist() == pytest.approx(ranked[key].tolist(), rel=1e-6)
    assert table["difference in F-measure"].min() < 0


def test_a_download_has_the_rows_beyond_those_shown(open_page, costly):
    page = open_page(costly.report_path)
    subgroups = listing_of(page, "subgroups")
    subgroups.get_by_role("button", name="Show all").click()
    _, table = downloaded(page, subgroups.get_by_role("button", name="Download CSV"))
    table, every = table.query("column == 'shop'"), stored(costly, "subgroups", "column == 'shop'")
    assert subgroups.locator("tbody tr").count() == 300 < len(every)
    assert table["subgroup"].tolist() == ("'" + every["subgroup"]).tolist()  # 3-1 is no date
    assert table["caught"].tolist() == pytest.approx(every["tp"].tolist())


def test_a_download_says_so_if_the_page_lacks_rows(open_page, costly, tmp_path, monkeypatch):
    monkeypatch.setattr(listings, "MAX_ROWS", 10)
    page = open_page(redrawn(costly, tmp_path / "report.html"))
    standings = listing_of(page, "standings")
    assert "no room for 2 more rows" in standings.inner_text()
    assert "tables/standings.csv" in standings.inner_text()
    name, _ = downloaded(page, standings.get_by_role("button", name="Download CSV"))
    assert name.endswith("-standings-partial.csv")


def test_every_table_can_be_downloaded(page, finished):
    for place in (1, 0):
        page.get_by_label("Data set").select_option(index=place)
        article = page.locator("article:visible")
        assert article.locator(".download").count() == article.locator("table, .techniques").count() > 5
    _, table = downloaded(page, page.locator("section[data-title='Data sets'] .download"))
    assert table.iloc[:, :2].to_numpy().tolist() == [["shuffled", 600], ["timed", 600]]

    page.get_by_label("Data set").select_option("shuffled")
    name, table = downloaded(page, page.locator("article:visible .techniques + * .download").first)
    assert name == "shuffled-techniques.csv"
    assert table["Technique"].tolist() == ["f_measure", "precision if recall >= 0.8", "default"]
    assert set(table["tuned on"]) == {"all the training rows"}
    name, table = downloaded(page, page.locator("article:visible [data-technique] + * .download").first)
    assert list(table)[:4] == ["data set", "tuned on", "technique", "Arm"]
    assert len(table) == 4 and table.iloc[1:].notna().all(axis=None)


def test_the_page_opens_on_the_answer_across_data_sets(open_page, finished, odd_name):
    page = open_page(finished.report_path)
    assert page.locator("h1:visible").inner_text() == "What to use on each of the 2 data sets"
    assert page.locator("h2:visible").first.inner_text().startswith("Across 2 data sets, by F-measure")
    methods = stored(finished, "methods", "comparison == 'classifier'")
    diagram = page.locator("[data-figure=critical-difference-classifier] svg")
    for method, rank in zip(methods["method"].str.lstrip("'"), methods["mean_rank"], strict=True):
        assert f"{method} ({rank:.2f})" in diagram.text_content()
    assert odd_name in column(listing_of(page, "ranks"), "classifier")
