"""Results that must not pass for a recommendation, or for more evidence than they are."""

import numpy as np
import pytest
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
