"""The winner against today's rule, and the figures of its model."""

import numpy as np
import pytest
from risks import known_risk
from scipy import stats
from sklearn import metrics
from studies import plan_of, run_here, small_study

import threshgrid
from threshgrid.analysis import figures
from threshgrid.analysis.answer import answers
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.tables.reduction import Tables

ROWS, RISK = known_risk(4000, 0)


def run_with(folder, old, **changes):
    study = small_study(ratios=["1:3"], folds=5, data={"label": "y", "baseline": "old"}, **changes)
    run_here(study, folder, ROWS.assign(old=old))
    return threshgrid.open_run(folder)


@pytest.mark.parametrize("words", [("yes", "no"), ("review", "pass"), ("X", None), (True, False)], ids=str)
def test_a_flag_is_no_feature_and_is_compared_fold_by_fold(tmp_path, words):
    flag = ROWS.b < -1.3
    run = run_with(tmp_path, np.where(flag, *words))
    assert "old" not in [column.name for column in run.fit().card.columns.columns]
    folds = run.scores().assign(flag=flag).groupby("fold")
    ours, theirs = np.transpose(
        [[metrics.f1_score(rows.label, rows[name]) for name in ("decision", "flag")] for _, rows in folds]
    )
    reach = stats.t.ppf(0.975, 4) * np.sqrt((1 / 5 + 1 / 4) * np.var(ours - theirs, ddof=1))
    rival, lead = run.verdict.best.baseline, np.mean(ours - theirs)
    assert (rival.value, rival.recall) == pytest.approx((theirs.mean(), flag[ROWS.y == 1].mean()))
    assert rival.lead == pytest.approx((lead, lead - reach, lead + reach))
    assert f"The model beats it by {lead:.3f}" in " ".join(str(run.verdict).split())


@pytest.mark.parametrize(
    ("old", "technique", "verdict"),
    [
        (ROWS.b.mask(ROWS.index % 9 == 0), "default", "The model beats it"),
        (850 - 500 * RISK, "recall if flagged <= 0.05", "which may be chance"),
        (ROWS.noise + 4 * ROWS.y, "expected_cost(fp=20, fn=amount)", "It beats the model"),
        (ROWS.a > 0, "recall if flagged <= 0.05", "breaks the constraint"),
    ],
    ids=["weak, with gaps", "the true risk, reversed", "better", "over budget"],
)
def test_the_verdict_says_who_is_ahead(tmp_path, old, technique, verdict):
    assert verdict in " ".join(str(run_with(tmp_path, old, techniques=[technique]).verdict).split())


@pytest.mark.parametrize(
    ("old", "data", "message"),
    [
        (ROWS.kind, {}, "numbers, or just two values"),
        (1, {}, "same in every row"),
        (RISK, {"features": "old"}, "cannot be a"),
    ],
    ids=range(3),
)
def test_a_baseline_that_is_no_rule_is_refused(tmp_path, old, data, message):
    with pytest.raises(InputError, match=message):
        plan_of(small_study(data={"label": "y", "baseline": "old"} | data), tmp_path, ROWS.assign(old=old))


def lead_of(folder, frame):
    run_here(small_study(ratios=["1:1"], tune_on=["out_of_fold"]), folder, frame)
    return next(iter(answers(Tables.so_far(RunFolder(folder))).values()))[0]


def test_the_figures_show_true_probabilities_and_the_columns_that_drive_the_risk(tmp_path):
    lead = lead_of(tmp_path, ROWS)
    dots = figures.reliability(lead).panels[0].series[-1]
    assert len(dots.x) == 10
    assert np.mean((np.array(dots.low) <= dots.x) & (np.array(dots.x) <= dots.high)) >= 0.9
    (panel,) = figures.columns_relied_on(lead).panels
    assert (panel.y.names[0], set(panel.y.names[1:3])) == ("a", {"b", "kind"})
    assert sum(panel.series[0].x[3:]) < 0.05


def test_a_leak_stands_out(tmp_path):
    (panel,) = figures.columns_relied_on(lead_of(tmp_path, ROWS.assign(noise=ROWS.noise + 5 * ROWS.y))).panels
    assert panel.y.names[0] == "noise"
    assert panel.series[0].x[0] > 0.8
