"""Every threshold that the explorer prints gives the counts that it prints."""

import re

import numpy as np
import pandas as pd
import pytest
from pages import COUNTS, counts, downloaded, explorer_of, redrawn, select, settle, stored
from studies import command, rare_events, run_here, small_study

from threshgrid import open_run
from threshgrid.analysis import curves

# Sets a control to each value. Gives the printed threshold, the counts, and whether it says that it moved.
TRY_EACH = """(control, values) => (values ?? [...Array(+control.max + 1).keys()]).map((value) => {
  control.value = value;
  control.dispatchEvent(new Event("input"));
  const text = (selector) => control.closest("[data-explorer]").querySelector(selector).textContent;
  const counts = ["tp", "fp"].map((name) => Number(text(`[data-count=${name}]`).replaceAll(",", "")));
  return [text("[data-shown=threshold]"), counts, text(".moved").includes("moved")];
})"""


def exported(folder, path, fold, **choices):
    """One test fold's rows, as a user gets them from `threshgrid export`."""
    options = [word for name, value in choices.items() for word in (f"--{name}", value)]
    command("export", folder.path, "--out", path / "rows.csv", "--force", *options)
    rows = pd.read_csv(path / "rows.csv").query("iteration == 0 and fold == @fold")
    if choices.get("dataset") == "timed":  # at its prevalence, there are 99 negatives to each positive
        odds = rows["label"].sum() / (rows["label"] == 0).sum()
        return rows.assign(weight=np.where(rows["label"], 1, 99 * odds))
    return rows.assign(weight=2 + np.sin(rows["row"]) if choices["classifier"] == "huge" else 1)


def recount(rows, threshold):
    flagged = rows[rows["score"] >= float(threshold)]
    return pytest.approx([flagged["weight"][flagged["label"] == label].sum() for label in (1, 0)], abs=0.0501)


def typed_near(scores):
    return [f"{score:.{digits}g}" for score in scores[::25] for digits in (1, 2, 3, 6)] + [
        "0",
        "-1e30",
        "1e30",
    ]


@pytest.mark.parametrize(
    ("run", "dataset", "classifier"),
    [
        ("finished", "shuffled", "best_column"),
        ("finished", "timed", "best_column"),
        ("costly", "data", "huge"),
    ],
)
def test_each_stop_and_typed_threshold_gives_its_printed_counts(
    request, open_page, tmp_path, run, dataset, classifier
):
    folder = request.getfixturevalue(run)
    rows = exported(folder, tmp_path, 1, dataset=dataset, classifier=classifier, ratio="original")
    explorer = explorer_of(open_page(folder.report_path, address=f"#dataset={dataset}"))
    select(explorer, model=f"{classifier} original", fold="1")
    stops = explorer.get_by_role("slider").evaluate(TRY_EACH, None)
    wanted = typed_near(rows["score"].tolist())
    typed = explorer.get_by_role("textbox").evaluate(TRY_EACH, wanted)
    assert len(stops) > 40 and stops[-1][1] == [0, 0]
    assert [float(threshold) for threshold, _, _ in typed] == list(map(float, wanted))
    for threshold, printed, moved in stops + typed:
        assert printed == recount(rows, threshold) and not moved


def test_with_no_room_for_a_threshold_it_says_where_it_moved(open_page, costly, tmp_path, monkeypatch):
    monkeypatch.setattr(curves, "BIN_CHARACTERS", 4000)
    rows = exported(costly, tmp_path, 0, classifier="huge", ratio="1:1")
    explorer = explorer_of(open_page(redrawn(costly, tmp_path / "report.html")))
    select(explorer, model="huge 1:1")
    wanted = typed_near(rows["score"].tolist())
    typed = explorer.get_by_role("textbox").evaluate(TRY_EACH, wanted)
    assert {moved for _, _, moved in typed} == {True, False}
    for text, (threshold, printed, moved) in zip(wanted, typed, strict=True):
        assert printed == recount(rows, threshold)
        assert moved == (float(threshold) != float(text))


def test_a_stop_keeps_clear_of_a_score_that_csv_readers_round_up():
    scores = np.array([0.1, np.nextafter(0.23, 0), 0.2304])
    assert 0.23 < curves._shortened(0.2304, scores) <= 0.2304


@pytest.mark.parametrize("dataset", ["shuffled", "timed"])
def test_a_technique_gives_its_stored_counts(open_page, finished, dataset):
    explorer = explorer_of(open_page(finished.report_path, address=f"#dataset={dataset}"))
    select(explorer, model="best_column 1:1", fold="2", tune_on="fitted")
    answers = pd.read_parquet(finished.results_path).query(
        "dataset == @dataset and classifier == 'best_column' and ratio == '1:1' and fold == 2"
        " and tune_on == 'fitted'"
    )
    assert len(answers) == 3
    for answer in answers.itertuples():
        explorer.get_by_role("button", name=answer.technique, exact=True).click()
        assert counts(explorer) == [round(getattr(answer, name), 1) for name in COUNTS]
        assert f"MCC\n{answer.mcc:.4f}" in explorer.locator(".measures").inner_text()


def test_it_opens_on_the_recommended_threshold_and_keeps_a_typed_one(page, finished, odd_name):
    explorer = explorer_of(page)
    box, printed = explorer.get_by_role("textbox"), explorer.locator("[data-shown=threshold]")
    asked = "dataset == 'shuffled' and tune_on == 'training_fold' and technique == 'f_measure'"
    best = stored(finished, "standings", f"{asked} and rank == 1")[["classifier", "ratio"]]
    recommended = str(open_run(finished.path).fit(dataset="shuffled", tune_on="training_fold").threshold)
    assert explorer.locator("[name=model]").input_value() == f"{odd_name} {best['ratio'].item()}"
    assert box.input_value() == printed.inner_text() == recommended
    assert recommended in page.locator("article:visible section").first.inner_text()
    assert "It is the mean of the thresholds" not in explorer.inner_text()
    assert "tune_on" not in explorer.inner_text()

    box.fill("")
    box.press_sequentially("0.250")
    seen = {tuple(counts(explorer))}
    for change in ({"fold": "1"}, {"model": "best_column 1:1"}):
        select(explorer, **change)
        assert (box.input_value(), printed.inner_text()) == ("0.250", "0.25")
        seen.add(tuple(counts(explorer)))
    assert len(seen) == 3
    explorer.get_by_role("button", name="recommended").click()
    assert box.input_value() == printed.inner_text() == recommended


def test_it_counts_in_ten_thousand_rows_beside_the_folds_own(page):
    explorer = explorer_of(page)
    tp, fp, fn, tn = counts(explorer)
    assert (tp + fn, fp + tn) == (20, 180)
    said = re.search(
        r"in 10,000 rows, (\S+) of 1,000 positives are caught, with (\S+) false alarms", explorer.inner_text()
    )
    assert [float(number.replace(",", "")) for number in said.groups()] == [tp * 50, fp * 50]
    _, table = downloaded(page, explorer.get_by_role("button", name="Download CSV"))
    assert table["in 10,000 rows"].tolist() == [tp * 50, fn * 50, fp * 50, tn * 50]
    assert list(table)[:4] == ["data set", "model", "test fold", "threshold"]


def measure(explorer, name):
    return [
        float(end.replace(",", ""))
        for end in explorer.locator(f"[data-measure='{name}']").inner_text().split(" to ")
    ]


def test_a_wanted_recall_gives_the_highest_threshold_that_reaches_it(page, finished, tmp_path):
    explorer = explorer_of(page)
    select(explorer, model="best_column original")
    for fold, recall in ((0, 0.8), (1, 0.8), (1, 1), (1, 0.33)):
        rows = exported(
            finished, tmp_path, fold, dataset="shuffled", classifier="best_column", ratio="original"
        )
        explorer.locator("[name=recall]").fill(str(recall))
        select(explorer, fold=str(fold))
        caught = rows.query("label == 1")["score"].nlargest(int(np.ceil(20 * recall)))
        assert counts(explorer)[:2] == recount(rows, caught.min())
        assert counts(explorer)[:2] == recount(rows, explorer.get_by_role("textbox").input_value())
        assert measure(explorer, "share flagged") == [(rows["score"] >= caught.min()).mean()]
    explorer.locator("[name=fn]").fill("7")
    _, fp, fn, _ = counts(explorer)
    assert measure(explorer, "cost in 10,000 rows") == [50 * (fp + 7 * fn)]
    explorer.locator("[name=recall]").fill("80")
    assert "between 0 and 1" in explorer.locator(".moved").inner_text()
    explorer.get_by_role("textbox").fill("0.5")
    assert explorer.locator("[name=recall]").input_value() == explorer.locator(".moved").inner_text() == ""


@pytest.mark.parametrize("stops", [curves.POSITIVE_STOPS, 3])
def test_costs_from_a_column_are_exact_or_else_bounded(open_page, costly, tmp_path, monkeypatch, stops):
    monkeypatch.setattr(curves, "POSITIVE_STOPS", stops)
    monkeypatch.setattr(curves, "NEGATIVE_STOPS", stops)
    rows = exported(costly, tmp_path, 0, classifier="huge", ratio="original")
    explorer = explorer_of(open_page(redrawn(costly, tmp_path / "report.html")))
    select(explorer, model="huge original")
    ranges = 0
    for threshold in typed_near(rows["score"].tolist())[1::4]:
        explorer.get_by_role("textbox").fill(threshold)
        is_wrong = (rows["score"] >= float(threshold)) != rows["label"]
        prices = np.where(rows["label"], np.array([50, 120, 500])[rows["row"] % 3], 20)
        cost = 10_000 * np.average(is_wrong * prices, weights=rows["weight"])
        ends = measure(explorer, "cost in 10,000 rows")
        assert ends[0] - 1.5 <= cost <= ends[-1] + 1.5
        ranges += len(ends) > 1
    assert (ranges > 0) == (stops == 3)


@pytest.mark.parametrize("width", [390, 1280])
def test_after_a_race_its_link_leads_to_it_and_sampling_is_judged(open_page, tmp_path, width):
    study = small_study(classifiers=["logistic_regression", "linear"], ratios=["1:1", "1:3", "original"])
    run_here(study | {"race": True, "iterations": 2}, tmp_path, rare_events(), write_outputs=True)
    page = open_page(tmp_path / "report.html", width)
    assert "dropped" in page.locator("[data-title=Race]").inner_text()
    link = page.get_by_role("link", name="Explorer")
    address = link.get_attribute("href")
    link.click()
    for one in (page, open_page(tmp_path / "report.html", width, address)):
        settle(one)
        assert 0 < one.locator("[data-title=Explorer] h2").bounding_box()["y"] < 200
    assert page.locator("[data-figure=prior] svg").count() > 0
    assert "Of 4 sampled arms, sampling clearly helps" in page.locator("[data-title=Sampling]").inner_text()
    assert page.locator("details.claim").count() == 6


def test_a_threshold_on_the_gain_is_not_passed_off_as_one_on_the_score(open_page, costly):
    explorer = explorer_of(open_page(costly.report_path))
    assert explorer.locator(".legend button").all_inner_texts() == ["f_measure", "youden"]
    assert "threshold on each row's expected gain" in explorer.inner_text()
    assert "in this fold, weighted" in explorer.inner_text()
