import json

import numpy as np
import pandas as pd
import pytest
from studies import command, rare_events, run_here, small_study

from threshgrid.deploy.cutoff import matching_threshold
from threshgrid.tasks.errors import InputError

SCORES = np.linspace(0, 1, 1001)
LABELS = (SCORES > 0.8) & (np.arange(1001) % 2 == 0)


def test_a_threshold_that_means_about_the_same_stays():
    assert matching_threshold(0.9, SCORES, SCORES + 0.03, LABELS) == 0.9


def test_a_model_that_is_a_little_less_sure_of_its_own_rows_keeps_a_budgets_threshold():
    assert matching_threshold(0.7, SCORES, SCORES - 0.1, SCORES > 0.6, is_capped=True) == 0.7


@pytest.mark.parametrize("tuned", [0.5, 0.9, 0.99])
def test_a_model_that_has_learned_its_rows_by_heart_keeps_its_threshold(tuned):
    assert matching_threshold(tuned, SCORES, LABELS * 1.0, LABELS) == tuned


@pytest.mark.parametrize("scale", [0.5, 20])
def test_one_that_does_not_moves_to_flag_as_many(scale):
    moved = matching_threshold(0.9, SCORES, scale * SCORES, LABELS)
    assert (scale * SCORES >= moved).sum() == (SCORES >= 0.9).sum()


def test_scores_with_two_values_cannot_always_be_matched():
    two_values = np.where(SCORES > 0.33, 0.8, 0.1)
    with pytest.raises(InputError, match="too few values"):
        matching_threshold(0.97, SCORES, two_values, LABELS)
    assert matching_threshold(0.75, two_values - 0.1, two_values, LABELS) > 0.8
    assert matching_threshold(0.81, two_values + 0.01, two_values, LABELS) == 0.8


def fitted(tmp_path, frame, *options, **changes):
    run_here(small_study(tune_on=["out_of_fold"], **changes), tmp_path / "run", frame)
    command("fit", tmp_path / "run", "--out", tmp_path / "model", *options)
    frame.to_csv(tmp_path / "new.csv")
    command("predict", tmp_path / "model", tmp_path / "new.csv", "--out", tmp_path / "out.csv", "--trust")
    return json.loads((tmp_path / "model/card.json").read_text()), pd.read_csv(tmp_path / "out.csv").decision


def test_a_model_whose_scale_follows_its_rows_still_keeps_the_budget(tmp_path):
    study = {
        "classifiers": ["estimators.Shrinking"],
        "ratios": "original",
        "techniques": "recall if flagged <= 0.1",
    }
    card, decisions = fitted(tmp_path, rare_events(), **study)
    assert card["threshold"] < card["tuned_threshold"]
    assert decisions.mean() == pytest.approx(0.1, abs=0.02)


def coarse_and_fine():
    frame = rare_events(3000, 200)
    fault = (frame.y == 1) | (frame.index % 3 == 0)
    return frame[["c", "d", "y"]].assign(fault=fault.astype(int))


def test_a_two_valued_score_does_not_win_a_budget(tmp_path):
    study = {"classifiers": ["best_column", "logistic_regression"], "techniques": "recall if flagged <= 0.03"}
    card, decisions = fitted(tmp_path, coarse_and_fine(), **study)
    assert (card["classifier"], card["flags"]) == ("logistic_regression", "some rows")
    assert 0.02 < decisions.mean() < 0.04


@pytest.mark.parametrize(
    ("technique", "flags", "recall"),
    [("recall if flagged <= 0.03", "no row", 0), ("fixed(0)", "every row", 1)],
)
def test_a_model_that_flags_nothing_or_everything_says_so(tmp_path, technique, flags, recall):
    card, decisions = fitted(tmp_path, coarse_and_fine(), classifiers=["best_column"], techniques=technique)
    assert (card["flags"], card["expected"]["means"]["tpr"], decisions.mean()) == (flags, recall, recall)
    assert card["rule"].endswith(flags)
