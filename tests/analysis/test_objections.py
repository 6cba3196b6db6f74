"""Results that must not pass for a recommendation, or for more evidence than they are."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm
from studies import plan_of, rare_events, run_here, small_study

import threshgrid


def finished(out, frame, **changes):
    run_here(small_study(ratios=["original"], **changes), out, frame, write_outputs=True)
    return threshgrid.open_run(out)


def test_a_budget_does_not_excuse_losing_money(tmp_path, caplog):
    run = finished(tmp_path, rare_events(), techniques=["cost(fp=1000, fn=1) if flagged <= 0.1"])
    assert run.verdict.best.outcome == "saves nothing"
    run.fit()
    assert run.verdict.headline in caplog.text


@pytest.mark.parametrize(("noise", "outcome"), [(0.2, "behind today's rule"), (5, "use")])
def test_a_model_is_not_recommended_over_a_better_rule(tmp_path, noise, outcome):
    frame = rare_events(1_500, 150)
    frame["today"] = frame["y"] + np.random.default_rng(1).normal(0, noise, len(frame))
    assert finished(tmp_path, frame, data={"label": "y", "baseline": "today"}).verdict.best.outcome == outcome


@pytest.mark.parametrize(("limit", "against"), [("", "everything"), (" and flagged <= 0.9", None)])
def test_a_saving_is_against_what_the_constraints_allow(tmp_path, limit, against):
    run = finished(tmp_path, rare_events(), techniques=[f"cost(fp=100, fn=1) if recall >= 0.5{limit}"])
    answer = run.choose()
    assert answer.results[-1].title == (f"Saves, against flagging {against}" if against else "Cost per row")
    assert answer.results[-1].estimate.value > 0
    assert "may save nothing" not in str(run.verdict.details)


def test_a_known_leak_hides_no_other_objection(tmp_path, caplog):
    frame = rare_events(1_500, 150).assign(today=lambda rows: rows["y"])
    frame["refund"] = frame["y"] * (np.arange(len(frame)) % 2)
    run = finished(tmp_path, frame, data={"label": "y", "baseline": "today"})
    assert run.verdict.best.outcome == "likely leak"
    run.fit(known="refund")
    assert "Keep today's rule" in caplog.text


@pytest.mark.parametrize("technique", ["f_measure", "cost(fp=1, fn=20)"])
@pytest.mark.parametrize(("fading", "outcome"), [(1.6, "no better than chance"), (0, "use")])
def test_a_signal_that_has_faded_is_not_recommended(tmp_path, fading, outcome, technique):
    random, days = np.random.default_rng(0), np.arange(3_000)
    strength, values = 3 * np.clip(1 - fading * days / len(days), 0, 1), random.normal(size=len(days))
    labels = random.random(len(days)) < expit(strength * (values - 0.6) - 3)
    frame = pd.DataFrame({"day": days, "a": values, "y": labels.astype(int)})
    run = finished(tmp_path, frame, data={"label": "y", "time": "day"}, folds=5, techniques=[technique])
    assert run.verdict.best.outcome == outcome
    if fading:
        with pytest.raises(threshgrid.InputError, match="fell from period to period"):
            run.fit()


def test_an_event_that_grows_rarer_leaves_a_good_model_good(tmp_path):
    random, days = np.random.default_rng(0), np.arange(30_000)
    labels = random.random(len(days)) < 0.3 * np.exp(-days / 6_000)
    frame = pd.DataFrame({"day": days, "a": random.normal(1.2 * labels), "y": labels.astype(int)})
    data = {"label": "y", "time": "day", "label_delay": 0}
    answer = finished(
        tmp_path, frame, data=data, folds=5, techniques=["precision if flagged >= 0.1"]
    ).choose()
    assert answer.promise.declines and answer.outcome.has_model
    assert answer.promise.measures["tpr"].value == pytest.approx(norm.sf(norm.isf(0.1) - 1.2), abs=0.2)


def test_a_threshold_that_moves_with_the_batch_is_not_stated_as_fixed(tmp_path):
    run = finished(tmp_path, rare_events(), techniques=["zou"])
    assert all("range of scores" in text for text in (run.verdict.headline, run.fit().card.rule))


def test_testing_the_same_periods_again_adds_no_observation(tmp_path):
    study = {
        "data": {"label": "y", "time": "day"},
        "classifiers": ["logistic_regression", "sklearn.naive_bayes.GaussianNB"],
    }
    frame = rare_events().assign(day=np.arange(600))
    once, twice = (finished(tmp_path / str(n), frame, iterations=n, **study).tables["anova"] for n in (1, 2))
    assert len(once) and twice["df"].tolist() == once["df"].tolist()
    np.testing.assert_allclose(twice["p_value"], once["p_value"])


def test_a_leak_is_named_in_the_manuscript_and_voids_a_comparison(tmp_path):
    frame = rare_events().assign(closed=lambda rows: rows["y"] + rows["d"] / 100)
    study = {"classifiers": ["logistic_regression", "linear"], "compare": [{"by": ["classifier"]}]}
    run = finished(tmp_path, frame, **study)
    assert "first" not in str(run.verdict.details)
    assert "may give the label away" in (run.write_manuscript() / "verdict.md").read_text()
    with pytest.warns(UserWarning, match="may give the label away"):
        assert str(run.compare("classifier")).startswith("A column may give the label away")


def test_a_comparison_of_an_unfinished_run_is_provisional(tmp_path):
    run_here(small_study(ratios=["original"]), tmp_path, rare_events())
    plan_of(small_study(ratios=["original"], iterations=2), tmp_path, rare_events()).save()
    with pytest.warns(UserWarning, match="provisional"):
        assert "provisional" in str(threshgrid.open_run(tmp_path).compare("technique"))
