"""A fitted model in words."""

from collections.abc import Iterator

from threshgrid.analysis.wording import number, percent
from threshgrid.deploy.card import Card
from threshgrid.tasks.words import amount
from threshgrid.terminal.streams import Line
from threshgrid.terminal.terms import in_callers_terms


def model_lines(card: Card) -> Iterator[Line]:
    """Lines on the model's threshold, what to expect of it, and anything that is wrong with it."""
    expected, means = card.expected, card.expected.means
    folds = amount(expected.folds - expected.folds_without_threshold, "test fold")
    likely = f" ({' to '.join(map(percent, expected.recall_interval))})" if expected.recall_interval else ""
    yield Line(f"Threshold: {card.threshold:.6g}. {card.about_scores}")
    yield Line(
        f"Going by {folds}, of 100 positives it catches {percent(means['tpr'])}{likely}, "
        f"at {number(expected.false_alarms_in_10000_rows, 2)} false alarms in 10,000 rows."
    )
    if expected.constraints_met_in_folds is not None:
        yield Line(f"The constraint held on {expected.constraints_met_in_folds} of those folds.")
    if card.split:
        yield Line(in_callers_terms(card.split))
    if card.tuned_threshold is not None:
        yield Line(
            f"The threshold moved from {card.tuned_threshold:.6g}, as the refit scores on another scale."
        )
    if card.flags not in (None, "some rows"):
        yield Line(f"This model flags {card.flags}.", "yellow")
    if expected.beats_chance is False:
        yield Line("It does not beat chance.", "yellow")
    if card.runs_code_on_loading:
        warning = "This estimator is saved as a pickle, which can run code on loading: that needs --trust."
        yield Line(in_callers_terms(warning))
