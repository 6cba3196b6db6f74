"""The page's words, badges and figures come from the same values."""

import re
import shlex

import pandas as pd
import pytest
from pages import headings, listing_of, settle
from studies import batches_of, command, plan_of, rare_events, run_here, small_study, write_all

import threshgrid
from threshgrid.request import request_run
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.units.work import run_batch

JARGON = r"\b(arms?|technique|tune_on|out.of.fold|TPR|FPR|ratio|undersampl\w+|iteration|inconclusive|\d:\d)\b"


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    """A run with two samplers, in a folder whose name a shell would split."""
    study = small_study(
        samplers=["undersample", "class_weight"],
        ratios=["1:1", "1:3", "original"],
        tune_on=["out_of_fold"],
        folds=5,
    )
    folder = RunFolder(tmp_path_factory.mktemp("run") / "it's 5% & more")
    run_here(study, folder.path, rare_events(1200, 100), write_outputs=True)
    return folder


def words_of(command_shown):
    program, *words = shlex.split(command_shown.inner_text())
    assert program == "threshgrid"
    return words


def test_the_first_screen_answers_a_reader_of_no_docs(open_page, sampled, tmp_path, monkeypatch):
    page = open_page(sampled.report_path)
    first = page.locator("section").first
    assert first.bounding_box()["y"] + first.bounding_box()["height"] <= page.viewport_size["height"]
    text = first.inner_text()
    assert not re.findall(JARGON, text)
    assert text.startswith("data has 1,200 rows. The 100 where y is '1' are the positives")
    assert re.search(
        r"Use logistic regression, trained .+\. Flag a row when its score is at least 0\.\d+", text
    )
    assert "Rows are split at random" in text

    expected = threshgrid.open_run(sampled.path).verdict.best.expected
    assert "In 10,000 new rows, with 833 positives" in text
    for tile, rate, rows in zip(first.locator(".tiles div").all(), ("tpr", "fpr"), (100, 1100), strict=False):
        value, low, high = (f"{share * rows / 1200 * 10_000:,.0f}" for share in expected[rate])
        assert f"{value}\n95% interval: {low} to {high}" in tile.inner_text()

    monkeypatch.chdir(tmp_path)
    printed = " ".join(command(*words_of(first.locator(".command"))).output.split())
    assert f"catches {first.locator('.tiles dd').first.inner_text()} (" in printed
    decided = threshgrid.load_model("model").predict(rare_events(seed=1))
    cut = float(re.search(r"Threshold: (\S+)\. ", printed)[1])
    assert cut == threshgrid.load_model("model").card.threshold
    assert ((decided["score"] >= cut) == (decided["decision"] == 1)).all()


def test_one_quantity_has_one_name(open_page, sampled):
    page = open_page(sampled.report_path)
    page.evaluate("document.querySelectorAll('main article details').forEach((each) => (each.open = true))")
    for text in (page.locator("article").inner_text(), str(threshgrid.open_run(sampled.path).verdict)):
        assert not re.findall(r"\b(?:TPR|FPR|FNR|TNR|TP|FP|tpr|fpr|of 100)\b", text)


def test_the_command_to_repeat_it_finds_the_data(open_page, sampled, tmp_path, monkeypatch):
    verb, folder, _, out = words_of(open_page(sampled.report_path).locator("[data-side=repeat] .command"))
    assert str(sampled.path.parent) not in sampled.report_path.read_text()
    monkeypatch.chdir(tmp_path)
    plan = request_run(folder, out).plan()  # the data was a DataFrame, so only the folder has it
    plan.save()
    assert (verb, plan.manifest.arms) == ("run", sampled.read_manifest().arms)
    assert len(plan.backlog) == 25
    assert not run_batch(batches_of(plan)[0])[0].error


def test_the_sampling_figure_marks_each_verdict(open_page, sampled):
    page = open_page(sampled.report_path)
    marks = page.locator("[data-figure=remedies] .panels path > title").all_text_contents()
    table = pd.read_csv(sampled.tables_path / "differences.csv").query("technique == 'f_measure'")
    assert len(marks) == len(table) == 4
    for row in table.itertuples():
        assert any(mark.startswith(row.verdict) and f"{row.sampler} {row.ratio}" in mark for mark in marks)


def test_each_classifier_and_sampler_has_a_line_of_thresholds(open_page, sampled):
    figure = open_page(sampled.report_path).locator("[data-figure=prior]")
    keys = figure.locator(".legend span")
    assert keys.all_inner_texts() == [
        f"logistic_regression, {name}" for name in ("undersample", "class_weight")
    ]
    assert len({key.locator("path").get_attribute("d") for key in keys.all()}) == 2
    assert figure.locator("polyline").count() == 2


def test_a_claims_badge_agrees_with_its_text(open_page, sampled):
    page = open_page(sampled.report_path)
    claims = page.locator("[data-title=Claims]")
    assert "on 3 arms: logistic_regression, at the ratios 1:1, 1:3 and original" in claims.inner_text()
    rows = [row.locator("td").all_text_contents() for row in claims.locator(".checks tbody tr").all()]
    tested = [(badge, float(p[1])) for badge, text in rows if (p := re.search(r"p [=<] (\d\.\d+)", text))]
    assert len(tested) >= 5
    assert all((badge == "unclear") == (p >= 0.05) for badge, p in tested)


def test_each_period_is_shown_and_the_counts_are_added_up(open_page, tmp_path):
    frame = rare_events(1200, 120).assign(day=pd.date_range("2020-01-01", periods=1200))
    frame.loc[900:, "a"] += 0.8  # so the last period flags too many
    data = {"label": "y", "time": "day", "features": list("abcd")}
    study = small_study(data=data, ratios=["original"], techniques=["recall if flagged <= 0.1"])
    results = run_here(study, tmp_path, frame, write_outputs=True)
    page = open_page(tmp_path / "report.html")
    *periods, total = (
        row.locator("td").all_inner_texts() for row in page.locator("[data-name=periods] tbody tr").all()
    )
    flagged = (results["tp"] + results["fp"]) / 300
    assert [row[-2:] for row in periods] == [
        [f"{one:.1%}", "kept" if one <= 0.1 else "broken"] for one in flagged
    ]
    tp, fp, fn = results[["tp", "fp", "fn"]].sum()
    assert total[:6] == ["All", "", "900", *map(str, (tp + fn, tp, fp))]
    days = [f"{day.day} {day:%B %Y}" for day in frame["day"]]
    assert [row[:2] for row in periods] == [
        [str(fold), f"{days[300 * fold + 300]} to {days[300 * fold + 599]}"] for fold in results["fold"]
    ]
    assert "95% interval for the next period" in headings(listing_of(page, "standings"))
    assert request_run(tmp_path).plan().manifest.designs == RunFolder(tmp_path).read_manifest().designs
    assert page.locator(".tiles dd").first.inner_text() == f"{tp / 900 * 10_000:,.0f}"
    assert (
        f"{100 * flagged.iloc[-1]:.3g}% in the period from {days[900]}"
        in page.locator("[data-side=doubts]").inner_text()
    )
    assert "met" not in listing_of(page, "constraints").locator("td").all_text_contents()


def test_of_many_data_sets_each_winner_is_listed_and_only_the_shown_one_prints(open_page, tmp_path):
    datasets = {f"d{place}": {} for place in range(5)} | {"noise": {"features": ["d"]}}
    run_here(small_study(datasets=datasets), tmp_path, rare_events(300, 45), write_outputs=True)
    page, run = open_page(tmp_path / "report.html", address="#dataset=noise"), threshgrid.open_run(tmp_path)
    assert page.locator("h1:visible").inner_text().startswith("No model beats chance")
    assert page.locator("nav a").all_inner_texts() == ["Answer", "Run"]
    assert "Flag a row" not in page.locator("article:visible").text_content()

    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(".printed-title:visible").all_inner_texts() == ["All data sets", "noise"]
    rows = [row.locator("td").all_inner_texts() for row in page.locator("[data-name=answers] tbody tr").all()]
    best = {one.dataset: one for one in run.verdict.recommendations if one.technique == "f_measure"}
    assert {row[0]: row[3] for row in rows} == {
        name: f"{one.expected['f_measure'].value:.3f}" * one.beats_chance for name, one in best.items()
    }


def test_an_interrupted_run_is_provisional_and_says_what_is_missing(open_page, tmp_path):
    study = small_study(folds=5, ratios=["1:1", "1:3", "original"])
    plan = plan_of(study, tmp_path, rare_events())
    plan.save()
    wanted = {"1:1": 5, "1:3": 0, "original": 4}
    for batch in batches_of(plan):
        if batch.requests[0].unit.fold < wanted[plan.manifest.arms[batch.arm_index].ratio]:
            run_batch(batch)
    plan.folder.pack()
    tables = write_all(plan.folder)
    page = open_page(plan.folder.report_path)
    settle(page)

    assert page.locator("h1").inner_text().startswith("Best so far")
    assert all(title.endswith("provisional") for title in page.locator("h2").all_inner_texts()[:-1])
    assert all(
        text.endswith("so far") for text in page.locator(":is(.league, .claim) .badge").all_text_contents()
    )
    missing = page.locator("[data-side=doubts]").inner_text()
    assert "There are no results for 1 model: logistic_regression undersampled to 1:3." in missing
    assert "Some tests are missing for 1 model: logistic_regression with no sampling." in missing
    assert "was tested" not in page.locator("[data-side=testing]").inner_text()
    assert words_of(page.locator("[data-side=next] .command")) == ["run", str(tmp_path)]
    assert "Thresholds rise" not in " ".join(page.locator(".claim summary").all_inner_texts())

    shared = tables.results.query("technique == 'f_measure' and fold < 4").groupby("ratio", observed=True)
    rows = page.locator("[data-title=Rivals] .league tbody tr").all()
    means = shared["f_measure"].mean().sort_values(ascending=False)
    assert [row.locator("td:not(:has(.badge))").all_inner_texts()[:3] for row in rows] == [
        [f"logistic_regression {ratio}", f"{mean:.3f}", "4"] for ratio, mean in means.items()
    ]


def test_a_table_that_leaves_rivals_out_says_so(open_page, tmp_path):
    study = small_study(ratios=[f"1:{negatives}" for negatives in range(1, 10)], folds=2)
    run_here(study, tmp_path, rare_events(1200, 50), write_outputs=True)
    rivals = open_page(RunFolder(tmp_path).report_path).locator("[data-title=Rivals]")
    assert f"the first {rivals.locator('.league tbody tr').count()} of 9 arms" in rivals.inner_text()
