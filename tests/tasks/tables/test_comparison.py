"""Comparisons on eight made-up data sets, against the same sums done by hand from the results."""

import numpy as np
import pandas as pd
import pytest
from made_up import made_up_tables, noisy
from scipy import stats

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.study.model import CompareSettings

DATASETS = [f"d{index}" for index in range(8)]
HITS = {
    ("original", "f_measure"): 36,
    ("1:9", "default"): 35.8,
    ("1:1", "default"): 25,
    ("original", "default"): 15,
}
TUNED = "no sampling, tuned"


def eight(without=lambda arm: False, **settings):
    arms = [
        {"dataset": dataset, "classifier": classifier, "ratio": ratio, "technique": technique}
        for dataset in DATASETS
        for classifier in ("forest", "linear", "best_column")
        for ratio in ("1:1", "1:9", "original")
        for technique in ("f_measure", "default")
    ]
    folds = [
        arm
        | {
            "tp": noisy(
                HITS.get((arm["ratio"], arm["technique"]), 33) - 4 * (arm["classifier"] != "forest"),
                3,
                seed,
                10,
            )
        }
        | {"fp": noisy(20, 3, seed + 1000, 10)}
        for seed, arm in enumerate(arms)
        if not without(arm)
    ]
    return made_up_tables(folds, **settings)


def by_hand(tables, query, columns, measure="f_measure"):
    rows = tables.results.query(query).astype(
        dict.fromkeys(["dataset", "classifier", "ratio", "technique"], str)
    )
    return rows.pivot_table(measure, "dataset", columns)


def holm_by_hand(p_values):
    rising = sorted(p_values)
    return [
        min(max(p * (len(rising) - place) for place, p in enumerate(rising) if p <= own), 1)
        for own in p_values
    ]


@pytest.fixture(scope="module")
def tables():
    return eight()


def test_ranks_are_within_each_question(tables):
    assert len(tables.ranks) == 18
    for technique, rows in tables.ranks.groupby("technique"):
        means = by_hand(tables, f"technique == {technique!r}", ["classifier", "ratio"])
        expected = dict(zip(means.columns, stats.rankdata(-means, axis=1).mean(axis=0), strict=True))
        assert rows.set_index(["classifier", "ratio"])["mean_rank"].to_dict() == pytest.approx(expected)


def test_by_default_tuning_is_set_against_resampling(tables):
    tuning, *others = tables.comparisons
    assert [one.lineup.name for one in others] == ["sampling", "classifier"]
    means = by_hand(tables, "classifier != 'best_column'", ["ratio", "technique"])
    names = [TUNED, "undersample 1:9, at 0.5", "undersample 1:1, at 0.5", "no sampling, at 0.5"]
    means = means[list(HITS)].set_axis(names, axis="columns")
    assert tuning.scores[names].to_numpy() == pytest.approx(means.to_numpy())
    assert tuning.friedman.chi2 == pytest.approx(stats.friedmanchisquare(*means.T.to_numpy()).statistic)

    planned = tuning.across.query("other == @TUNED").set_index("method").loc[names[1:]]
    gaps = means[names[1:]].sub(means[TUNED], axis="index")
    assert list(planned["difference"]) == pytest.approx(list(gaps.mean()))
    assert list(planned["losses"]) == list((gaps < 0).sum())
    assert list(planned["p_holm"]) == pytest.approx(
        holm_by_hand([stats.wilcoxon(gaps[name]).pvalue for name in gaps])
    )
    assert list(planned["verdict"]) == ["inconclusive", "worse", "worse"]
    assert tuning.cliques() == [(0, 1)]


def test_tuning_is_answered_for_each_classifier_within_and_across_data_sets(tables):
    *each, over_all = tables.tuning.query("classifier == 'linear' and ratio == '1:1'").itertuples()
    means = by_hand(tables, "classifier == 'linear'", ["ratio", "technique"])
    gaps = means["1:1", "default"] - means["original", "f_measure"]
    assert [row.difference for row in each] == pytest.approx(list(gaps))
    assert (over_all.datasets_worse, over_all.p_value) == (8, pytest.approx(stats.wilcoxon(gaps).pvalue))

    (chosen, *_) = tables.compare(CompareSettings(classifier="linear"))
    within = chosen.within.query("method == 'undersample 1:1, at 0.5'")
    assert list(within["difference_low"]) == pytest.approx([row.difference_low for row in each])


@pytest.mark.parametrize(
    ("settings", "query", "columns", "measure"),
    [
        ({"by": "classifier", "measure": "fpr"}, "technique == 'f_measure'", "classifier", "fpr"),
        (
            {"by": "technique", "ratio": "1:1", "measure": "mcc"},
            "ratio == '1:1' and classifier != 'best_column'",
            "technique",
            "mcc",
        ),
        (
            {"by": "sampler", "ratio": "1:9", "classifier": "forest"},
            "technique == 'f_measure' and ratio != '1:1' and classifier == 'forest'",
            "ratio",
            "f_measure",
        ),
        (
            {"by": ["classifier", "ratio", "technique"]},
            "tp >= 0",
            ["classifier", "ratio", "technique"],
            "f_measure",
        ),
    ],
)
def test_the_user_chooses_the_factors_and_the_measure(tables, settings, query, columns, measure):
    (comparison,) = tables.compare(CompareSettings(**settings))
    means = by_hand(tables, query, columns, measure)
    ranks = stats.rankdata(means if measure == "fpr" else -means, axis=1).mean(axis=0)
    assert sorted(comparison.methods["score"]) == pytest.approx(sorted(means.mean()))
    assert list(comparison.methods["mean_rank"]) == pytest.approx(sorted(ranks))


def test_without_a_control_holm_covers_all_pairs(tables):
    (free,) = tables.compare(CompareSettings(by="classifier"))
    assert list(free.across["p_holm"]) == pytest.approx(holm_by_hand(list(free.across["p_value"])))
    (against,) = tables.compare(CompareSettings(by="classifier", against="linear"))
    assert list(against.across["other"][:2]) == ["linear"] * 2
    assert list(against.across["p_holm"][:2]) == pytest.approx(
        holm_by_hand(list(against.across["p_value"][:2]))
    )


def test_an_arm_that_a_data_set_lacks_costs_only_what_needs_it():
    tables = eight(without=lambda arm: (arm["dataset"], arm["ratio"]) == ("d3", "1:9"))
    tuning, _, classifiers = tables.comparisons
    assert set(tables.ranks["datasets"]) == {7}
    assert "d3" not in tuning.ranks.index
    assert sorted(tuning.across.query("other == @TUNED")["datasets"]) == [7, 8, 8]
    means = by_hand(tables, "technique == 'f_measure'", "classifier")  # all lack that ratio alike
    pd.testing.assert_frame_equal(classifiers.scores[means.columns], means, check_names=False)


def test_a_mean_over_fewer_folds_or_classifiers_is_never_compared():
    tables = eight()
    tables.results = tables.results.drop(index=0)  # one fold of forest at 1:1 on d0
    sampling = tables.comparisons[1]
    assert list(np.isnan(sampling.scores.loc["d0"])) == [True, False, False]


@pytest.mark.parametrize("by", ["sampler", "ratio"])
def test_a_classifier_that_cannot_sample_never_counts_for_no_sampling_alone(by):
    def cannot_sample(arm):
        return (arm["dataset"], arm["classifier"]) == ("d3", "linear") and arm["ratio"] != "original"

    (comparison,) = eight(without=cannot_sample).compare(CompareSettings(by=by))
    assert comparison.scores.loc["d3"].count() == 1
    assert set(comparison.across["datasets"]) == {7}


def test_costs_at_different_prices_are_not_compared():
    cheap, dear, same = "cost(fp=1, fn=5)", "cost(fp=1, fn=50)", "cost(fp=1, fn=5) if recall >= 0.5"
    tables = made_up_tables([{"technique": name, "tp": [30] * 5, "fp": 9} for name in (cheap, dear, same)])
    assert tables.compare(CompareSettings(by="technique", measure="cost", technique=[cheap, same]))
    with pytest.raises(InputError, match="different prices"):
        tables.compare(CompareSettings(by="technique", measure="cost"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"by": "ratio", "classifier": "forrest"}, "Did you mean 'forest'"),
        ({"by": "classifier", "classifier": "forest"}, "fewer than two methods"),
        ({"by": "technique", "measure": "auc"}, "auc does not depend on the threshold"),
        ({"by": "ratio", "measure": "cost"}, "Only a cost technique"),
        ({"against": "no sampling, tune"}, "Did you mean 'no sampling, tuned'"),
    ],
)
def test_a_comparison_that_cannot_be_made_is_refused(tables, settings, message):
    with pytest.raises(InputError, match=message):
        tables.compare(CompareSettings(**settings))
