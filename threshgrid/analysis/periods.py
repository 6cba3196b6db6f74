"""The best arm in each tested period, where rows were split forward in time."""

import numpy as np

from threshgrid import threshold
from threshgrid.analysis.plain import constraint_in_words
from threshgrid.analysis.sheet import Sheet, capitalized
from threshgrid.analysis.verdict import Conclusion
from threshgrid.analysis.wording import tallied
from threshgrid.tasks.store.records import COUNTS
from threshgrid.tasks.tables.gather import counts_of


def period_counts(lead: Conclusion) -> tuple[list[int], threshold.Counts]:
    """The folds that have a threshold, and their counts as means over iterations."""
    folds = lead.selection.folds.dropna(subset="threshold")
    means = folds[list(COUNTS)].astype(np.float64).groupby(folds["fold"]).mean()
    return list(map(int, means.index)), counts_of(means)


def period_name(lead: Conclusion, fold: int) -> str:
    """The period by its first day or, if its times are not known, as the tables number it."""
    spans = lead.tables.manifest.designs[lead.dataset].periods
    return f"the period from {spans[fold][0]}" if spans else f"fold {fold}"


def period_sheet(lead: Conclusion) -> Sheet | None:
    """A row for each period and one for all together, or None if the rows were split in another way."""
    if not lead.has_winner or not lead.is_by_time:
        return None
    periods, each = period_counts(lead)
    counts = threshold.Counts(*(np.append(part, part.sum()) for part in each))
    tp, fp, fn, _ = counts
    amounts = {lead.catch.counted: sum(counts), "Positives": tp + fn, "Caught": tp, "False alarms": fp}
    shares = {"Recall": "tpr", "Precision": "precision", "Share flagged": "flagged"}
    columns = {"Fold": [*map(str, periods), "All"]}
    if spans := lead.tables.manifest.designs[lead.dataset].periods:
        columns["Period"] = [*(" to ".join(dict.fromkeys(spans[fold])) for fold in periods), ""]
    names = len(columns)
    columns |= {title: list(map(tallied, values)) for title, values in amounts.items()}
    columns |= {
        title: [f"{value:.1%}" for value in threshold.MEASURES[name](counts)]
        for title, name in shares.items()
    }
    for rule in threshold.parse(lead.technique).constraints:
        columns[capitalized(constraint_in_words(rule))] = [
            "kept" if held else "broken" for held in rule.holds(counts)
        ]
    caption = (
        "Each tested period is one fold, and fold 0 is the earliest. In each period, the model and its "
        "threshold came from earlier rows alone. The last row adds the counts up."
    )
    if lead.selection.folds["iteration"].nunique() > 1:
        caption += " Each period was tested more than once, so its counts are means."
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    bold = frozenset((y, x) for y, row in enumerate(rows) for x, cell in enumerate(row) if cell == "broken")
    return Sheet(caption, list(columns), rows, names, "periods", bold, totals=1)
