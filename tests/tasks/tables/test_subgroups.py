import numpy as np
import pandas as pd
import pytest
from scipy import stats
from studies import rare_events, run_here, small_study

from threshgrid.analysis.answer import answers
from threshgrid.analysis.remarks import doubts
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Unit
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.subgroups import grouping


def patients():
    frame = rare_events(900, 120)
    return frame.assign(age=(55 + 10 * frame["a"]).round(), w=1 + np.arange(900) % 4)


def study(report_by, *, weight=None, **changes):
    data = {"label": "y", "features": list("abcd"), "report_by": report_by, "weight": weight}
    return small_study(ratios=["1:1"], iterations=2, data=data, **changes)


@pytest.mark.parametrize(("weight", "tune_on"), [(None, "training_fold"), ("w", "holdout")])
def test_subgroups_of_a_finished_run_match_a_count_row_by_row(tmp_path, weight, tune_on):
    frame, folder = patients(), RunFolder(tmp_path)
    run_here(study({}, weight=weight, tune_on=[tune_on]), tmp_path, frame)
    attempts = len(folder.read_table("attempts"))
    results = run_here(study({"age": [65]}, weight=weight, tune_on=[tune_on]), tmp_path, frame)
    assert len(folder.read_table("attempts")) == attempts

    tables, ledger = Tables.so_far(folder), folder.read_ledger()
    decisions = []
    for answer in results.query("technique == 'f_measure'").itertuples():
        unit = Unit(tables.manifest.arms[0].recipe.key, answer.iteration, answer.fold)
        scores = folder.read_scores(
            unit, "holdout_test" if tune_on == "holdout" else "test", ledger[unit].kept
        )
        decisions.append(frame.iloc[scores.rows].assign(flagged=scores.values >= answer.threshold))
    young = pd.concat(decisions).query("age < 65")
    weights = young["w"] if weight else 1
    tp, fp = ((weights * (young["flagged"] & (young["y"] == label))).sum() / 2 for label in (1, 0))

    row = tables.subgroups.query("technique == 'f_measure' and subgroup == 'under 65'").iloc[0]
    assert row["positives"] == len(frame.query("age < 65 and y == 1"))
    expected = [tp, fp, tp / ((weights * young["y"]).sum() / 2), tp / (tp + fp)]
    assert list(row[["tp", "fp", "tpr", "precision"]]) == pytest.approx(expected)
    assert row["precision_low"] < row["precision"] < row["precision_high"]
    *parts, whole = tables.subgroups_with_totals.query("technique == 'f_measure'").itertuples()
    assert (whole.subgroup, whole.positives, whole.negatives) == ("(all)", 120, 780)
    assert (whole.tp, whole.fp) == pytest.approx(np.sum([(part.tp, part.fp) for part in parts], axis=0))
    lead = answers(tables)["data"][0]
    assert any(doubt.startswith("Where age is under 65, it catches only") for doubt in doubts(lead))


def test_iterations_do_not_narrow_the_intervals(tmp_path):
    # Every iteration flags the same rows here: all of them.
    run_here(study({"age": [65]}, techniques=["fixed(0)"]), tmp_path, patients())
    row = Tables.so_far(RunFolder(tmp_path)).subgroups.iloc[0]
    positives, rows = row["positives"], row["positives"] + row["negatives"]
    assert row["tpr_low"] == pytest.approx(
        stats.binomtest(positives, positives).proportion_ci(method="wilson").low
    )
    precision = stats.binomtest(positives, rows).proportion_ci(method="wilson")
    assert (row["precision_low"], row["precision_high"]) == pytest.approx(precision)


def test_the_report_says_when_scores_were_not_kept(tmp_path):
    run_here(study({"age": [65]}, keep_scores=False), tmp_path, patients(), write_outputs=True)
    assert "Scores were not kept, and subgroups need them" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("values", "edges", "names"),
    [
        ([39, 40, 65, None], (40, 65), ["under 40", "40 to under 65", "65 and over", "(missing)"]),
        (["b", None, "a"] * 10, (), ["b", "(missing)", "a"] * 10),
        (["b"] * 10 + ["a"] * 9, (), ["b"] * 10 + ["(other)"] * 9),
        ([1.0, 0.0] * 10, (), ["1", "0"] * 10),
        (
            range(100),
            (),
            ["under 25"] * 25 + ["25 to under 50"] * 25 + ["50 to under 75"] * 25 + ["75 and over"] * 25,
        ),
        ([*map(str, range(30))] * 11 + ["rare"] * 10, (), [*map(str, range(30))] * 11 + ["(other)"] * 10),
    ],
)
def test_grouping(values, edges, names):
    found = grouping(pd.Series(values), edges)
    assert [found.names[code] for code in found.codes] == names


def test_the_rows_of_one_group_do_not_narrow_the_intervals(tmp_path):
    once = patients().assign(patient=np.arange(900))
    widths = []
    for name, frame in (("once", once), ("sixfold", pd.concat([once] * 6))):
        grouped = study({"age": [65]})
        grouped["data"]["group"] = "patient"
        run_here(grouped, tmp_path / name, frame)
        row = Tables.so_far(RunFolder(tmp_path / name)).subgroups.iloc[0]
        widths.append([row[f"{rate}_high"] - row[f"{rate}_low"] for rate in ("tpr", "fpr", "precision")])
    assert widths[1] == pytest.approx(widths[0], rel=0.25)
