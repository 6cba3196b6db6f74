"""A comparison's words and tables say what was measured, also where results are few, small or uneven."""

from made_up import made_up_tables, noisy

from threshgrid.analysis.answer import answers
from threshgrid.analysis.summary import Summary
from threshgrid.tasks.study.model import CompareSettings


def summary(ran, *, hits=lambda name, place: 30, alarms=lambda name: 20, **settings):
    """`ran` has the places of the data sets that each classifier ran on."""
    folds = [
        {"dataset": f"d{place}", "classifier": name, "tp": [hits(name, place)] * 5, "fp": alarms(name)}
        for name, places in ran.items()
        for place in places
    ]
    (comparison,) = made_up_tables(folds).compare(CompareSettings(by="classifier", **settings))
    return Summary(comparison)


def test_methods_are_left_unranked_until_the_rest_share_half_of_the_data_sets():
    ran = {"a": range(7), "b": range(6, 12), "c": range(12)}
    found = summary(ran, hits=lambda name, place: {"a": 20, "b": 10, "c": 40}[name])
    assert found.comparison.ranks.mean().to_dict() == {"a": 2, "c": 1}
    assert found.headline == (
        "Across 12 data sets, by F-measure, c ranks first on the 7 that are ranked. It beats a and b."
    )


def test_a_method_without_a_ranked_rival_is_not_called_first():
    assert "too few data sets" in summary({"a": range(12), "b": range(3)}).headline
    assert "nothing to compare" in summary({"a": range(4), "b": range(4, 8), "c": range(8, 12)}).headline


def test_a_control_that_cannot_be_tested_gives_way_to_the_best():
    ran = {"a": range(2), "b": range(8), "c": range(8)}
    found = summary(ran, hits=lambda name, place: 40 if name == "c" else 20, against="a")
    assert found.headline == "Across 8 data sets, by F-measure, c ranks first. It beats b."


def test_friedmans_test_overrules_no_pair_on_data_sets_that_it_did_not_see():
    def hits(name, place):
        return 30 + (place + "abc".index(name)) % 3 if place < 12 else 20 + 20 * (name == "a")

    found = summary({"a": range(24), "b": range(24), "c": range(12)}, hits=hits, against="a")
    assert found.comparison.friedman.p_value > 0.99
    assert "a beats b" in found.headline


def test_no_test_is_named_where_none_was_made():
    found = summary({"a": range(2), "b": range(2)})
    assert "Wilcoxon" not in " ".join([found.tests.caption, found.diagram.caption, *found.details])


def test_small_scores_keep_their_digits_and_one_best():
    found = summary({"a": range(6), "b": range(6)}, alarms={"a": 2, "b": 1}.get, measure="fpr")
    assert found.scores.rows[0] == ["d0", "0.000400", "0.000200"]
    assert {column for _, column in found.scores.bold} == {2}
    assert found.tests.rows[1][:5] == ["a", "0.000400", "2.00", "0/0/6", "+0.000200"]


def test_a_mean_over_fewer_samplings_than_planned_says_so():
    folds = [
        {"dataset": dataset, "classifier": name, "ratio": ratio, "tp": noisy(30, 2, 0, 5), "fp": 9}
        for dataset, ratio in [("d0", "1:9"), ("d0", "original"), ("d1", "original")]
        for name in "ab"
    ]
    tables = made_up_tables(folds)
    (uneven,) = tables.compare(CompareSettings(by="classifier"))
    (even,) = tables.compare(CompareSettings(by="classifier", ratio="original"))
    assert "up to 2 samplings" in Summary(uneven).basis[0]
    assert "up to" not in Summary(even).basis[0]


def test_an_interval_that_excludes_0_is_never_shown_beside_no_difference():
    hits = {("original", "f_measure"): [34, 32, 36, 33, 37]}
    folds = [
        {"ratio": ratio, "technique": technique, "tp": hits.get((ratio, technique), [30] * 5), "fp": 9}
        for ratio in ("1:1", "1:9", "original")
        for technique in ("f_measure", "default")
    ]
    tables = made_up_tables(folds)
    assert "no sampling probably beats the best" in answers(tables)["data"][0].remarks[-1]
    found = Summary(tables.compare(CompareSettings())[0])
    assert set(found.comparison.pairs["verdict"]) == {"inconclusive"}
    assert "probably beats" in found.headline and "told apart" not in found.headline
    assert found.differences.legend == ["mean, probably worse"]


def test_too_few_data_sets_for_a_test_get_no_interval():
    found = summary(
        {"a": range(3), "b": range(3)}, hits=lambda name, place: 20 + place % 2 * 2 * (name == "a")
    )
    assert "95% interval" not in found.tests.headings


def test_a_clear_rank_test_beside_an_interval_that_holds_0_says_why():
    def hits(name, place):
        return 5 + (name == "a") * (1 if place else 44)

    found = summary({"a": range(8), "b": range(8)}, hits=hits)
    assert "It beats b" in found.headline and "goes by ranks" in found.tests.caption
