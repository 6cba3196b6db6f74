"""The sentences on splits and leaks, which a reader meets before any docs."""

from threshgrid.tasks.screening.findings import Clock, Entity, Leak, SplitChoice, describe_leaks


def test_each_rule_of_a_split_says_what_models_are_tested_on_and_why():
    choice = SplitChoice(
        clock=Clock(column="filed", evidence="stated", undated=1),
        entities=(Entity(columns=("customer",), evidence="stated"),),
    )
    assert choice.describe() == (
        "Rows are split forward in time by 'filed', so each model is tested on later rows than it learned "
        "from. That column was chosen by the setting `time`. Rows are also split by 'customer': rows with "
        "the same value stay together, so each model is tested on values that it never saw. That column was "
        "chosen by the setting `group`. The tests leave out 1 row with no 'filed'."
    )


def test_several_leaks_get_a_sentence_each():
    leaks = [Leak(column="a", evidence="is empty in 9 rows"), Leak(column="b", evidence="is 1 in 8 rows")]
    assert describe_leaks(leaks) == (
        "Likely leaks: 2 columns seem to give the answer away. 'a' is empty in 9 rows. 'b' is 1 in 8 rows."
    )
