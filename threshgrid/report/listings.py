"""The page's tables, which the reader can sort and filter, and what their headings mean.

In a heading, the page's script replaces {measure} by the measure of the rows that it shows.
"""

from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from threshgrid import threshold
from threshgrid.analysis.answer import Answer
from threshgrid.analysis.wording import MEANINGS as MEASURE_MEANINGS
from threshgrid.analysis.wording import TUNING_ROWS, measure_title
from threshgrid.tasks.planning.lineup import OVER_ALL
from threshgrid.tasks.store.records import AREAS, COUNTS, LOSSES
from threshgrid.tasks.study.model import UNSAMPLED
from threshgrid.tasks.tables.results import ARM, KEYS, MEASURES, QUESTION, rows_where, with_interval
from threshgrid.tasks.tables.statistics import verdicts_in_words
from threshgrid.tasks.tables.yardstick import Yardstick

TITLES = {
    "tune_on": "tuned on",
    "better": "better if",
    "threshold": "mean threshold",
    "threshold_std": "standard deviation of the threshold",
    "threshold_min": "lowest threshold",
    "threshold_max": "highest threshold",
    "score": "mean {measure}",
    "credit": "mean {measure} within the constraint",
    "difference": "difference in {measure}",
    "p_holm": "adjusted p-value",
    "tune_objective": "mean {measure} on the tuning rows",
    "objective": "mean {measure} on the test rows",
    "gap": "test minus tuning",
    "brier": "Brier loss",
    "folds_met": "folds that met it",
    "tuning_slack": "mean slack on the tuning rows",
    "slack": "mean slack on the test rows",
    "mean_rank": "mean rank",
    "datasets": "data sets",
    "datasets_better": "data sets where better",
    "datasets_worse": "data sets where worse",
    "datasets_tied": "data sets where tied",
    "failed": "failed folds",
    "infeasible": "folds with no threshold",
    "degenerate": "folds that flag all or none",
    "fit_seconds": "seconds to train",
    "seconds": "seconds in all",
    "cpu_seconds": "processor seconds",
    "peak_memory": "peak memory (MB)",
    **{f"{area}_std": f"standard deviation of {measure_title(area)}" for area in AREAS},
}
INTERVAL_SUBJECTS = {"score": "the mean", "difference": "the difference", "slack": "the slack"}
MEANINGS = {
    "threshold": "Each fold has its own threshold, and is measured at that one and not at the mean.",
    "g_mean": "F-measure is high only if recall and precision both are, and G-mean only if recall and "
    "specificity both are.",
    **{name: f"{measure_title(name)} is {MEASURE_MEANINGS[name]}." for name in ("mcc", "auc", "auprc")},
    "auc50": "AUC50 is like AUC, but counts only the 50 highest-scoring negatives.",
    "brier": "Brier loss and log loss are errors of the probabilities, so lower is better.",
    "credit": "The mean within the constraint leaves out what an arm gained by breaking the constraint, and "
    "decides the rank.",
    "mean_rank": "The best arm of a data set has rank 1, so a lower mean rank is better.",
    "p_holm": "An adjusted p-value below 0.05 means that chance is unlikely to explain the difference, even "
    "among this many comparisons (Holm's method). Where only the interval excludes 0, the verdict says "
    '"probably", and the files in tables/ say "inconclusive".',
    "slack": "Slack is the amount by which the constraint holds, so it is negative where it is broken.",
}

MAX_ROWS = 8_000  # of one kind of table, over all data sets
NAMES = ARM[1:]
# Where the reader's choices leave no room for every preset, the earlier ones hold.
FILTERS = (*QUESTION, *NAMES, "measure", "column", "verdict", "outcome")
ROW_NAMES = (*NAMES, *QUESTION, "constraint", "column", "subgroup", "chosen_column")
PLAIN_SAMPLERS = {"undersample", UNSAMPLED}  # the ratio tells these apart
DRAWN_FROM = {"stability": "thresholds", "flaws": "thresholds"}

CellKind = Literal["text", "count", "number", "threshold", "interval"]


def heading(name: str) -> str:
    """The heading of a stored column."""
    return TITLES.get(name) or measure_title(name).replace("_", " ")


def interval_title(name: str, is_by_time: bool) -> str:
    """The heading of a stored column's interval. By time, only a difference's is that of a mean."""
    if is_by_time and name in ("score", "slack"):
        return "95% interval for the next period"
    return f"95% interval of {INTERVAL_SUBJECTS.get(name) or heading(name)}"


@dataclass(frozen=True)
class ListingColumn:
    key: str
    title: str
    meaning: str
    kind: CellKind
    names_row: bool
    is_obvious: bool  # it tells this study's reader nothing, so only a download has it


@dataclass(frozen=True)
class Listing:
    """A table as the page's script takes it. `left_out` counts the rows that it had no room for."""

    columns: list[ListingColumn]
    rows: list[list[Any]]
    filters: dict[str, str]  # for each column that can be filtered, its preset
    left_out: int
    file: str  # in the run folder, which has every row


def listings(lead: Answer) -> dict[str, Listing]:
    """The listings of one data set that have rows, by the names that chapter.html uses."""
    tables = lead.tables

    def own(table: pd.DataFrame) -> pd.DataFrame:
        return rows_where(table, dataset=lead.dataset)

    means = own(tables.thresholds).assign(gap=lambda rows: rows["objective"] - rows["tune_objective"])
    measured = means.dropna(subset="threshold").merge(tables.ranked[[*KEYS, "measure"]], on=KEYS)
    flaws = ["failed", "infeasible", "degenerate"]
    keys, tuning = [*NAMES, *QUESTION], {"tune_on": lead.tune_on}
    question = tuning | {"technique": lead.technique}
    of_winner = {name: lead.coordinates[name] for name in NAMES} if lead.has_winner else {}
    spread = ["threshold", "threshold_std", "threshold_min", "threshold_max"]
    compared = [*with_interval("difference"), "p_holm", "verdict"]
    ranked = ["measure", "folds", *with_interval("score"), "credit"]
    raced = ["measure", "folds", "score", "credit", "auprc"]
    areas = [f"{area}{end}" for area in AREAS for end in ("", "_std")]
    chosen = {
        "thresholds": (
            measured[[*keys, "threshold", *MEASURES, "folds"]],
            of_winner | tuning,
        ),
        "race": (_credited(own(tables.race))[["rank", *NAMES, "outcome", *raced]], {}),
        "blend": (own(tables.blend).drop(columns="dataset"), {}),
        "ranking": (own(tables.ranking).query("folds > 0")[[*NAMES, *areas, *LOSSES, "folds"]], {}),
        "standings": (_credited(own(tables.standings))[["rank", *keys, *ranked, *compared]], question),
        "constraints": (own(tables.constraints).drop(columns="dataset"), of_winner | tuning),
        "stability": (measured[[*keys, *spread, "measure", "tune_objective", "objective", "gap"]], question),
        "differences": (own(tables.differences)[[*keys, "measure", "folds", *compared]], question),
        "tuning": (own(tables.tuning)[[*keys, "measure", "folds", *compared]], question),
        "subgroups": (
            own(tables.subgroups_with_totals).drop(columns=["dataset", "fn", "tn"]),
            of_winner | question,
        ),
        "flaws": (means.loc[means[flaws].any(axis=1), [*keys, "folds", *flaws]], {}),
        "chosen_columns": (own(tables.chosen_columns).drop(columns="dataset"), {}),
        "times": (_times(own(tables.times)), {}),
    }
    room = MAX_ROWS // len(tables.manifest.data)
    return {
        name: _listing(lead, name, table, first, room)
        for name, (table, first) in chosen.items()
        if len(table)
    }


def across_datasets(lead: Answer) -> dict[str, Listing]:
    """The listings over all data sets that have rows, by the names that overview.html uses."""
    tables, first = lead.tables, {"tune_on": lead.tune_on, "technique": lead.technique}
    chosen = {"ranks": tables.ranks}
    for name, table in (("tuning", tables.tuning), ("differences", tables.differences)):
        chosen[name] = rows_where(table, dataset=OVER_ALL).drop(columns=["dataset", "folds", "p_value"])
    return {
        name: _listing(lead, name, table, first, MAX_ROWS) for name, table in chosen.items() if len(table)
    }


def _credited(ranked: pd.DataFrame) -> pd.DataFrame:
    """The ranking with a credit only under a constraint. Elsewhere the credit is the mean itself."""
    constrained = [
        name for name in ranked["technique"].dropna().unique() if threshold.parse(name).constraints
    ]
    return ranked.assign(credit=ranked["credit"].where(ranked["technique"].isin(constrained)))


def _times(times: pd.DataFrame) -> pd.DataFrame:
    return times.assign(peak_memory=(times["peak_memory"] / 1e6).round().astype("Int64")).drop(
        columns="dataset"
    )


def _listing(lead: Answer, name: str, table: pd.DataFrame, first: dict[str, str], room: int) -> Listing:
    left_out = max(len(table) - room, 0)
    if left_out:  # the rows that the reader sees first are kept first
        misses = table[list(first)].astype(str).ne(pd.Series(first)).sum(axis=1).reset_index(drop=True)
        table = table.iloc[misses.nsmallest(room).index.sort_values()]
    table = _in_words(lead, table.dropna(axis="columns", how="all"))
    first = {key: TUNING_ROWS[value] if key == "tune_on" else value for key, value in first.items()}
    obvious = _obvious(lead, table)
    filters = {
        key: first.get(key, "")
        for key in FILTERS
        if key in table and key not in obvious and table[key].nunique() > 1
    }
    columns, cells = [], []
    for key in table.columns:
        if key.endswith("_low"):
            of = key.removesuffix("_low")
            columns.append(
                ListingColumn(key, interval_title(of, lead.is_by_time), "", "interval", False, False)
            )
            ends = zip(_cells(table[key]), _cells(table[f"{of}_high"]), strict=True)
            cells.append([None if pd.isna(low) else [low, high] for low, high in ends])
        elif not key.endswith("_high"):
            about = heading(key), MEANINGS.get(key, ""), _kind(table[key])
            columns.append(ListingColumn(key, *about, key in ROW_NAMES, key in obvious))
            cells.append(_cells(table[key]))
    rows = [list(row) for row in zip(*cells, strict=True)]
    return Listing(columns, rows, filters, left_out, f"tables/{DRAWN_FROM.get(name, name)}.csv")


def _in_words(lead: Answer, table: pd.DataFrame) -> pd.DataFrame:
    """The table with words for stored names, and beside each measure the direction in which it is better."""
    table = table.copy()
    if "tune_on" in table:
        table["tune_on"] = table["tune_on"].map(TUNING_ROWS)
    if "measure" in table:
        study = lead.manifest.study
        sticks = [Yardstick.of(study, technique) for technique in study.techniques]
        better = dict.fromkeys(AREAS, "higher") | {
            one.measure: "lower" if one.minimizes else "higher" for one in sticks
        }
        table.insert(list(table).index("measure") + 1, "better", table["measure"].map(better))
        if {"verdict", "difference_low"} <= set(table):
            table = verdicts_in_words(table, table["better"].map({"higher": 1, "lower": -1}).astype(float))
        table["measure"] = table["measure"].map(measure_title, na_action="ignore")
    return table


def _obvious(lead: Answer, table: pd.DataFrame) -> list[str]:
    """The table's columns that tell the reader of this study nothing."""
    means = lead.tables.thresholds
    by_name = {"tune_on": means["tune_on"].nunique() == 1, "sampler": set(means["sampler"]) <= PLAIN_SAMPLERS}
    by_name["technique"] = means["technique"].nunique() == 1 and "" not in set(table.get("technique", []))
    return [name for name, obvious in by_name.items() if obvious]


def _cells(column: pd.Series) -> list[Any]:
    if _kind(column) == "number":
        return [float(f"{value:.7g}") for value in column.tolist()]
    return [None if pd.isna(value) else value for value in column.tolist()]


def _kind(column: pd.Series) -> CellKind:
    if str(column.name) in ("threshold", "threshold_min", "threshold_max"):
        return "threshold"
    if column.name in COUNTS or column.dtype.kind == "i":
        return "count"
    return "number" if column.dtype.kind == "f" else "text"
