import re

import pytest
from made_up import made_up_tables, noisy

from threshgrid.analysis.claims import UndersamplingGrid, claims
from threshgrid.tasks.fitting.splits import ClassSizes

PRIORS = {"1:1": 0.5, "1:9": 0.1, "original": 0.01}


def world(direction, **settings):
    """With `direction` 1 every claim is true by construction, and with -1 every claim is false."""
    folds = []
    for shift, classifier in enumerate("ab"):
        for place, (ratio, prior) in enumerate(PRIORS.items()):
            step = direction * (place - 1)
            arm = {"classifier": classifier, "ratio": ratio, "prior": prior, "fp": noisy(20, 1, place)}
            arm |= dict.fromkeys(["auc", "auprc"], 0.7 + 0.1 * step + noisy(5, 2, place) / 1000)
            tuned = noisy(30 + 6 * step + shift, 1, place + 10)
            folds += [
                arm | {"technique": "f_measure", "tp": tuned, "threshold": 0.5 - 0.2 * step},
                arm | {"technique": "default", "tp": noisy(30 - 8 * step, 1, place + 20)},
            ]
    return made_up_tables(folds, **settings)


def verdicts(tables):
    return [claim.verdict for claim in claims(UndersamplingGrid(tables, "data"))[:5]]


def test_claims_that_are_true_hold():
    assert verdicts(world(1)) == ["holds"] * 5


def test_claims_that_are_false_fail():
    tables = world(-1)
    assert verdicts(tables)[1:] == ["fails"] * 4
    tables = world(-1)
    tables.results["auprc"] = 1 - tables.results["auprc"]
    assert verdicts(tables)[0] == "fails"


def test_measures_that_disagree_are_told_apart():
    tables = world(1)
    tables.results["auc"] = 1 - tables.results["auc"]
    claim = claims(UndersamplingGrid(tables, "data"))[2]
    assert claim.verdict == "depends on the measure"
    assert [check[:2] for check in claim.checks] == [
        ("AUC", "fails"),
        ("AUPRC", "holds"),
        ("F-measure", "holds"),
    ]


def test_periods_are_compared_as_in_the_tables_however_often_they_were_tested():
    tables = world(1, kind="time")
    row = tables.differences.query("measure == 'auc' and classifier == 'a' and ratio == '1:9'").iloc[0]
    check = claims(UndersamplingGrid(tables, "data"))[2].checks[0]
    assert f"(95% interval {row['difference_low']:+.3f} to {row['difference_high']:+.3f})" in check.evidence
    assert check.outcome == "holds"


def test_one_arm_tests_nothing():
    assert verdicts(made_up_tables([{"tp": noisy(30, 1, 0), "fp": noisy(9, 1, 1)}])) == ["not tested"] * 5


@pytest.mark.parametrize(("recovered", "verdict", "share"), [(35, "holds", "25%"), (40, "fails", "0%")])
def test_the_loss_that_remains(recovered, verdict, share):
    # As many false alarms as misses, so F-measure is tp / 50.
    caught = {("1:1", "fitted"): 20, ("1:1", "out_of_fold"): recovered}
    folds = [
        {"ratio": ratio, "tune_on": tune_on, "tp": tp, "fp": 50 - tp}
        for ratio in ("1:1", "original")
        for tune_on in ("fitted", "out_of_fold")
        for tp in [caught.get((ratio, tune_on), 40) + noisy(2, 1, 0)]
    ]
    claim = claims(UndersamplingGrid(made_up_tables(folds), "data"))[5]
    assert claim.verdict == verdict
    assert f"tuned on the sample it is -0.400, so {share} of that loss remains." in claim.checks[0].evidence


@pytest.mark.parametrize(("positives", "verdict"), [(20, "unclear"), (250, "fails"), (500_000, "fails")])
def test_folds_that_agree_give_an_interval_as_wide_as_their_positives_demand(positives, verdict):
    tables = made_up_tables(
        [{"technique": name, "tp": noisy(30, 1, 0), "fp": 9} for name in ("f_measure", "default")]
    )
    design = tables.manifest.designs["data"]
    tables.manifest.designs["data"] = design.model_copy(update={"tested": ClassSizes(positives, 10**7)})
    (check,) = claims(UndersamplingGrid(tables, "data"))[4].checks
    low, high = map(float, re.search(r"interval (\S+) to (\S+)\)", check.evidence).groups())
    assert check.outcome == verdict
    assert (low, high) == pytest.approx((-3 / positives, 3 / positives), rel=0.1)


def test_two_points_make_no_trend():
    folds = [
        {"ratio": ratio, "prior": prior, "threshold": prior, "tp": noisy(30, 1, 0), "fp": noisy(9, 1, 1)}
        for ratio, prior in (("1:1", 0.5), ("original", 0.01))
    ]
    assert verdicts(made_up_tables(folds))[1] == "not tested"


@pytest.mark.parametrize("seed", range(6))
def test_each_check_quotes_what_decided_it(seed):
    folds = [
        {"ratio": ratio, "technique": technique, "prior": prior, "fp": 20}
        | {"tp": noisy(30 + place * seed / 3, 2, [seed, place, len(technique)], folds=10)}
        for place, (ratio, prior) in enumerate(PRIORS.items())
        for technique in ("f_measure", "default")
    ]
    grid = UndersamplingGrid(made_up_tables(folds), "data")
    for check in (check for claim in claims(grid)[2:] for check in claim.checks):
        low, high = map(float, re.search(r"interval (\S+) to (\S+)\)", check.evidence).groups())
        if "at most the margin" in check.evidence:
            assert check.outcome == "fails" and low >= -0.02
        else:
            p = float(re.search(r"p [=<] (\d\.\d+)", check.evidence)[1])
            assert (p < 0.05) == (check.outcome != "unclear"), check
            assert p >= 0.05 or low * high > 0


def test_classifiers_that_share_no_ratio_compare_none():
    folds = [
        {"classifier": name, "ratio": ratio, "tp": noisy(30, 1, 0), "fp": noisy(9, 1, 1)}
        for name, ratio in (("a", "1:1"), ("b", "original"))
    ]
    tables = made_up_tables(folds)
    assert verdicts(tables) == ["not tested"] * 5
    assert claims(UndersamplingGrid(tables, "data"))[5].verdict == "not tested"
