"""Several data sets and arms, from Python."""

import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score
from studies import rare_events, run_here, small_study

import threshgrid

ARM = ["dataset", "classifier", "sampler", "ratio"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    for seed in range(6):
        rare_events(150, 25, seed).assign(ratio=range(150)).to_csv(folder / f"d{seed}.csv", index=False)
    run_here(small_study(data={"path": folder / "*.csv", "label": "y", "ids": "ratio"}), folder / "run")
    return threshgrid.open_run(folder / "run")


@pytest.mark.parametrize("technique", [None, "default"])
def test_scores_holds_every_arm_under_its_names(run, technique):
    rows = run.scores(technique=technique)
    assert list(rows.columns[:5]) == [*ARM, "ratio (id)"]
    assert len(rows) == 6 * 2 * 150
    found = {key: f1_score(fold.label, fold.decision) for key, fold in rows.groupby([*ARM, "fold"])}
    results = run.results[run.results["technique"] == (technique or "f_measure")]
    assert found == pytest.approx(results.set_index([*ARM, "fold"])["f_measure"].to_dict())


def test_naming_an_arm_gives_that_one_alone(run):
    every = run.scores(dataset="d1").query("ratio == '1:1'").reset_index(drop=True)
    pd.testing.assert_series_equal(run.scores(dataset="d1", ratio="1:1")["score"], every["score"])


def test_the_verdict_leads_with_the_comparison(run):
    comparison = run.compare()
    assert run.verdict.headline == comparison.headline
    assert str(comparison) in str(run.verdict.details)
    assert comparison.headline in run.verdict._repr_html_()


def test_a_chosen_comparison(run):
    comparison = run.compare("ratio", measure="auprc")
    means = run.tables["ranking"].pivot_table("auprc", "dataset", "ratio", observed=True)
    assert comparison.scores.to_numpy() == pytest.approx(means.to_numpy())
    assert comparison.pairs["p_value"][0] == pytest.approx(stats.wilcoxon(*means.T.to_numpy()).pvalue)


@pytest.mark.parametrize("race", [False, True])
def test_one_data_set_gets_the_answer_on_tuning(tmp_path, race):
    study = small_study(
        ratios=["1:1", "1:3", "original"], tune_on="out_of_fold", race=race, finalists=1, iterations=2
    )
    run_here(study, tmp_path, rare_events())
    run = threshgrid.open_run(tmp_path)
    resampled = run.tables["tuning"].query("sampler == 'undersample'")
    assert len(resampled) == 2
    assert f"F-measure differs by {-resampled['difference'].max():+.3f}" in " ".join(
        str(run.verdict.details).split()
    )
    assert run.results.query("iteration == 1")["ratio"].nunique() == (1 if race else 3)
