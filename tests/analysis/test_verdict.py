import io
import re

import numpy as np
import pytest
from made_up import made_up_tables, noisy
from studies import rare_events, run_here, small_study

from threshgrid.analysis.answer import answers
from threshgrid.analysis.wording import number, percent
from threshgrid.api.results import Verdict
from threshgrid.tasks.screening.findings import Findings, Leak, SplitChoice
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.load import load_study
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.terminal import verdict as terminal

TP, FP = noisy(40, 3, 0), noisy(10, 3, 1)


def lead(folds, **settings):
    return answers(made_up_tables(folds, **settings))["data"][0]


def test_the_lead_is_the_first_technique_on_the_most_trustworthy_rows():
    folds = [
        {"tune_on": tune_on, "technique": technique, "tp": np.full(5, 40), "fp": np.full(5, 101)}
        for tune_on in ("fitted", "out_of_fold")
        for technique in ("mcc", "f_measure")
    ]
    found = lead(folds)
    assert (found.technique, found.tune_on) == ("mcc", "out_of_fold")
    assert found.outcome.headline.startswith("Use model, trained on all rows. Flag a row when its score")
    # Each fold has 5,050 rows, with 40 of 50 positives caught and 101 false alarms.
    assert re.match(
        r"In 10,000 new rows, with 99.0 positives, the model catches 79.2 \(\S+ to \S+\) of them, "
        r"and raises 200 \(\d+ to \d+\) false alarms.",
        found.catch.describe(),
    )


def test_without_scores_no_mean_is_passed_off_as_the_threshold():
    headline = lead([{"tp": TP, "fp": FP, "threshold": np.resize([0.2, 0.4], 50)}]).outcome.headline
    assert headline.endswith("the threshold that `fit` finds. In the tests, that was about 0.3.")


def test_a_constraint_is_put_in_words_whichever_side_its_number_is_on():
    found = lead([{"technique": "precision if 0.8 < recall", "tp": TP, "fp": FP}])
    assert "recall (the share of positives that are caught) above 80%." in found.terms


def test_periods_are_added_up_and_each_broken_limit_is_named():
    folds = {"technique": "recall if flagged <= 0.02", "tp": [5, 10, 10, 5, 45], "fp": [5, 5, 5, 146, 5]}
    tables = made_up_tables([folds], kind="time")
    tables.results["fn"] = [5, 0, 0, 5, 5]  # so the mean recall is 0.78, and 75 of 90 are caught
    found = answers(tables)["data"][0]
    assert found.expected.value == pytest.approx(75 / 90)
    positives, caught, false_alarms, *_ = found.catch
    assert (positives, caught.value, false_alarms.value) == pytest.approx(np.array([90, 75, 166]) / 2.509)
    assert (
        found.doubts[0]
        == "The constraint (share flagged at most 2%) was broken in 1 of 5 periods: 3.01% in fold 3."
    )
    assert tables.constraints["verdict"].tolist() == ["unclear"]


def test_a_cheaper_arm_is_named_only_if_it_is_equivalent():
    swing = 6 * (-1) ** np.arange(50)
    counts = {"slow": (TP, FP), "unsure": (TP - 1 + swing, FP), "twin": (TP, FP + (swing > 0))}
    folds = [{"classifier": name, "tp": tp, "fp": fp} for name, (tp, fp) in counts.items()]
    seconds = {"slow": 9.0, "unsure": 0.1, "twin": 2.0}
    assert (
        "One model is as good and quicker to train: twin with no sampling takes 2.0 s for each test, "
        "against 9.0 s." in lead(folds, seconds=seconds).remarks
    )
    assert "quicker" not in str(lead(folds[:2], seconds=seconds).remarks)


def test_it_says_when_every_arm_falls_short():
    folds = [
        {"classifier": name, "technique": "precision if recall >= 0.95", "tp": TP, "fp": FP} for name in "ab"
    ]
    assert lead(folds).outcome.headline.startswith("No model keeps recall at least 95% on new rows.")


def test_a_doubt_says_when_the_data_cannot_tell_arms_apart():
    folds = [{"classifier": f"m{seed}", "tp": noisy(40, 3, seed), "fp": FP} for seed in range(5)]
    found = lead([*folds, {"classifier": "poor", "tp": TP - 20, "fp": FP}])
    assert found.outcome.headline.startswith("Use m")
    assert re.search(r"from 4 of the 5 other models, which use m., m., m. and m.\.$", found.doubts[0])


@pytest.mark.parametrize("kind", ["no better than chance", "saves nothing", "likely leak"])
def test_where_the_ranking_is_void_no_view_names_a_model_or_a_threshold(kind):
    tp, fp = (noisy(5, 2, 0), noisy(500, 20, 1)) if kind == "no better than chance" else (TP, FP + 600)
    technique = "cost(fp=1, fn=10)" if kind == "saves nothing" else "f_measure"
    arm = {"technique": technique, "tp": tp, "fp": fp, "threshold": 0.777}
    tables = made_up_tables([arm | {"classifier": name} for name in ("forest", "woods")])
    tables.results[["cost_of_nothing", "cost_of_everything"]] = 500 / 5050, 5000 / 5050
    if kind == "likely leak":
        findings = Findings(leaks=(Leak(column="refund", evidence="is odd"),))
        tables.manifest.data["data"] = tables.manifest.data["data"].model_copy(update={"findings": findings})
    verdict = Verdict(tables)
    assert verdict.best.outcome == kind
    for text in (str(verdict), str(verdict.details), verdict.details._repr_html_()):
        assert not re.search("0.777|forest|woods|threshgrid fit", text)


def test_a_saving_has_the_interval_of_its_cost():
    tables = made_up_tables([{"technique": "cost(fp=1, fn=10)", "tp": TP, "fp": FP}])
    tables.results[["cost_of_nothing", "cost_of_everything"]] = 500 / 5050, 5000 / 5050
    found = answers(tables)["data"][0]
    saved, cost = found.results[-1].estimate, found.expected
    assert saved.value == pytest.approx(np.mean(10 * TP - FP) / 5050 * 10_000)
    assert saved[1:] == pytest.approx(10_000 * (500 / 5050 - np.array([cost.high, cost.low])))
    assert f"saves {saved.value:.0f} (95% interval {saved.low:.0f} to {saved.high:.0f})" in found.costs


def test_an_interval_that_excludes_0_is_never_shown_as_inconclusive():
    rivals = [{"classifier": f"m{seed}", "tp": noisy(36, 3, seed), "fp": FP} for seed in range(1, 30)]
    found = lead([{"tp": TP, "fp": FP}, *rivals])
    unsure = [row for row in found.ranked if row.verdict == "inconclusive"]
    assert {(row.difference_high < 0, row.standing) for row in unsure} == {
        (True, "probably worse"),
        (False, "inconclusive"),
    }


def test_the_false_alarms_of_the_promise_are_those_that_are_printed():
    tables = made_up_tables([{"tp": TP, "fp": np.resize([10, 90], 50)}])
    tables.results["tn"] = np.resize([990, 8910], 50) + np.resize([0, 9000], 50)  # folds of unequal size
    found = answers(tables)["data"][0]
    assert 10_000 * found.promise.false_alarms == pytest.approx(found.catch.false_alarms.value)


def test_the_answer_fits_15_lines_and_keeps_its_warnings():
    swings = np.resize([0, 40], 50)
    arm = {"technique": "recall if flagged <= 0.015", "tune_on": "fitted", "fp": FP + swings}
    arms = [arm | {"classifier": f"classifier_{seed}", "tp": noisy(40, 3, seed)} for seed in range(9)]
    tables = made_up_tables(arms)
    findings = Findings(unused_labels="Earlier labels would help. " * 5, advice=("There are few. " * 9,))
    tables.manifest.data["data"] = tables.manifest.data["data"].model_copy(update={"findings": findings})
    lines = [line.text for line in Verdict(tables).lines(80)]
    assert len(lines) < 15 and max(map(len, lines)) <= 80  # the command adds the report's path
    text, doubts = " ".join(lines), answers(tables)["data"][0].doubts
    assert findings.unused_labels.strip() in text and "threshgrid fit" in text
    missing = sum(doubt.strip() not in text for doubt in doubts)
    assert 0 < missing < len(doubts) and f"The report has {missing} more doubt" in text


@pytest.mark.parametrize(("leaks", "datasets"), [(0, 1), (12, 1), (1, 5)])
def test_with_any_number_of_warnings_the_answer_fits_and_keeps_the_gravest(leaks, datasets):
    arm = {"classifier": "a_classifier_with_a_very_long_name", "tp": TP[:5], "fp": FP[:5]}
    tables = made_up_tables([arm | {"dataset": f"d{place}"} for place in range(datasets)])
    tables.results = tables.results[1:]
    findings = Findings(
        leaks=tuple(Leak(column=f"c{place}", evidence="is odd, " * 9) for place in range(leaks)),
        newer_split=SplitChoice(),
        unused_labels="Earlier labels would help. " * 9,
    )
    tables.manifest.data["d0"] = tables.manifest.data["d0"].model_copy(update={"findings": findings})
    lines = [line.text for line in Verdict(tables).lines(80)]
    assert len(lines) < 15 and max(map(len, lines)) <= 80
    text = " ".join(lines).strip()
    assert text.startswith("Unfinished run") and "threshgrid run" in text
    if datasets == 1:
        assert "Likely leak" in text if leaks else "Best so far" in text and "False alarms" in text
        assert re.search(r"The report has .*\d more doubts", lines[-1])


def test_the_baseline_and_its_column_are_named(tmp_path):
    frame = rare_events(1500, 150).rename(columns={"a": "age"})
    run_here(small_study(classifiers=["logistic_regression", "best_column"]), tmp_path, frame)
    remarks = answers(Tables.so_far(RunFolder(tmp_path)))["data"][0].remarks
    assert any(
        remark.startswith("A rule on one column alone (age) has a mean F-measure of 0.") for remark in remarks
    )


def test_the_papers_details_fit_the_width_of_a_small_terminal(monkeypatch):
    study = load_study("paper")
    folds = [
        {"classifier": name, "tune_on": tune_on, "technique": technique, "threshold": 0.000523}
        | {"tp": TP - place, "fp": FP + 900}
        for place, name in enumerate(["[red]forest[/]\x1b[2J", "logistic_regression"])
        for tune_on in study.tune_on
        for technique in study.techniques
    ]
    screen = io.StringIO()
    monkeypatch.setattr(terminal.stdout, "_file", screen)
    monkeypatch.setattr(terminal.stdout, "_width", 80)
    terminal.show_verdict(made_up_tables(folds))
    lines = screen.getvalue().splitlines()
    assert max(map(len, lines)) <= 80
    assert sum("0.000523" in line and " to " in line for line in lines) == len(study.techniques)
    assert "[red]forest[/]" in screen.getvalue()
    assert "\x1b" not in screen.getvalue()
    assert "optimistic" not in " ".join(lines)


@pytest.mark.parametrize(
    ("write", "value", "text"),
    [
        (number, 0.09996, "0.100"),
        (number, 0.99987, "0.99987"),
        (number, 1234.5, "1,234"),
        (percent, 0.998, "99.8"),
        (percent, 1.0, "100"),
    ],
)
def test_numbers(write, value, text):
    assert write(value) == text


def test_with_no_threshold_the_next_step_asks_for_less():
    unmet = {"technique": "recall if precision >= 0.99", "tp": np.full(50, np.nan), "fp": np.nan}
    found = lead([unmet])
    assert found.outcome.headline.startswith("No model has a threshold that gives precision at least 99%.")
    assert found.outcome.step[1:] == ("run", ("--technique", "f_measure"))
    assert not lead([unmet, {"tp": TP, "fp": FP}]).outcome.step.verb, "the same command is not given twice"


def test_a_fixed_threshold_is_given_in_full_even_without_scores():
    folds = [{"technique": "fixed(0.28571)", "tp": TP, "fp": FP, "threshold": 0.28571}]
    assert lead(folds).outcome.headline.endswith("at least 0.28571.")


def test_a_model_that_seldom_has_a_threshold_is_not_recommended():
    found = lead([{"technique": "precision if recall >= 0.7", "tp": [40, 41, *[np.nan] * 3], "fp": 9}])
    assert found.outcome.headline.startswith("The best model cannot be relied on for recall at least 70%.")
    assert found.outcome.step.verb != "fit"
