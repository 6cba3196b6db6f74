"""Each data set's own tables, in the paper's layout: as sheets, and unrounded for a CSV file."""

from collections.abc import Sequence

import pandas as pd

from threshgrid.analysis.sheet import Sheet, capitalized, cell
from threshgrid.analysis.verdict import Conclusion
from threshgrid.analysis.wording import (
    TUNING_ROWS,
    arm_name,
    arm_phrase,
    interval,
    measure_title,
    sampling_text,
)
from threshgrid.report.chapter import Chapter
from threshgrid.tasks.store.records import AREAS
from threshgrid.tasks.tables.columns import ARM, MEASURES, QUESTION, with_interval
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.words import amount, slug

# Nine columns of numbers fit a page only under short headings.
SHORT = {"threshold": "Thr.", "f_measure": "F", "g_mean": "G", "precision": "Prec."}
SHORT |= {name: name.upper() for name in ("tpr", "fpr", "fnr", "tnr")}
SHORT_KEY = (
    "Thr. is the threshold, TPR recall, FPR the false-alarm rate, FNR the miss rate, TNR specificity, "
    "F the F-measure, G the G-mean and Prec. precision."
)


def threshold_tables(tables: Tables) -> tuple[list[Sheet], pd.DataFrame]:
    """One table for each arm and `tune_on`, with a row for each technique."""
    columns = ["threshold", *MEASURES]
    table = tables.thresholds.query("folds > 0").assign(folds=lambda rows: rows["folds"] - rows["infeasible"])
    table = table[[*ARM, *QUESTION, *columns, "folds"]]
    sheets = []
    for (*coordinates, tune_on), part in table.groupby([*ARM, "tune_on"], observed=True):
        arm, tuning = tables.manifest.arm_at(coordinates), TUNING_ROWS[str(tune_on)]
        caption = f"{arm.dataset}: {arm_phrase(arm)}, tuned on {tuning}. {SHORT_KEY}"
        sheets.append(
            _sheet_of_means(
                caption, slug("thresholds", *arm.coordinates, str(tune_on)), part, "technique", columns
            )
        )
    return sheets, table


def ranking_tables(tables: Tables) -> tuple[list[Sheet], pd.DataFrame]:
    """One table for each ratio, with a row for each classifier."""
    table = tables.ranking.query("folds > 0")[[*ARM, *AREAS, "folds"]]
    sheets = []
    for _, part in table.groupby(["dataset", "sampler", "ratio"], observed=True):
        arm = tables.manifest.arm_at(part[ARM].iloc[0])
        caption = f"{arm.dataset}: areas under the curves, {sampling_text(arm)}."
        sheets.append(
            _sheet_of_means(
                caption, slug("ranking", arm.dataset, arm.sampler, arm.ratio), part, "classifier", AREAS
            )
        )
    return sheets, table


def _sheet_of_means(caption: str, label: str, rows: pd.DataFrame, key: str, means: Sequence[str]) -> Sheet:
    """A sheet whose rows hold their `key` and their `means`. The caption says over how many folds."""
    most = int(rows["folds"].max())
    cells = [
        [name + f" ({amount(folds, 'fold')})" * (folds < most), *map(_cell, values)]
        for name, *values, folds in rows[[key, *means, "folds"]].itertuples(index=False)
    ]
    headings = _headings(key, *(SHORT.get(name, name) for name in means))
    return Sheet(f"{caption} Means over {amount(most, 'test fold')}.", headings, cells, 1, label)


def verdict_tables(chapters: list[Chapter], rank_by: str) -> tuple[list[Sheet], pd.DataFrame]:
    """One table for each data set and `tune_on`, with each technique's best arm."""
    winners = [
        conclusion for chapter in chapters for conclusion in chapter.conclusions if conclusion.has_winner
    ]
    groups: dict[tuple[str, str], list[Conclusion]] = {}
    for conclusion in winners:
        groups.setdefault((conclusion.dataset, conclusion.tune_on), []).append(conclusion)
    headings = _headings("technique", "best arm", "threshold", "expected", "95% interval")
    sheets = [
        Sheet(
            f"{dataset}: the best arm for each technique, tuned on {TUNING_ROWS[tune_on]}. "
            f"Expected is the technique's objective, or else the {measure_title(rank_by)}, corrected for "
            "picking the best.",
            headings,
            [_verdict_cells(conclusion) for conclusion in found],
            2,
            slug("verdict", dataset, tune_on),
        )
        for (dataset, tune_on), found in groups.items()
    ]
    columns = [*ARM, *QUESTION, "measure", "threshold", *with_interval("score"), "short"]
    rows = [
        (
            *one.arm.coordinates,
            one.tune_on,
            one.technique,
            one.best.measure,
            one.nearest_threshold,
            *one.expected,
            one.best.short,
        )
        for one in winners
    ]
    return sheets, pd.DataFrame(rows, columns=columns)


def _verdict_cells(conclusion: Conclusion) -> list[str]:
    arm = arm_name(conclusion.arm) + (" (all short)" if conclusion.best.short else "")
    value, low, high = map(_cell, conclusion.expected)
    numbers = [
        conclusion.stated_threshold,
        value,
        interval(conclusion.expected) and f"{low} to {high}",
    ]
    return [conclusion.technique, arm, *numbers]


def _headings(*names: str) -> list[str]:
    return [capitalized(measure_title(name)) for name in names]


def _cell(value: float) -> str:
    return cell(value, ".4f")
