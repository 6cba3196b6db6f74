"""The page's tables, which the reader can sort and filter."""

from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from threshgrid.analysis.verdict import Conclusion
from threshgrid.analysis.wording import MEASURE_TITLES
from threshgrid.tasks.planning.lineup import OVER_ALL
from threshgrid.tasks.store.records import AREAS, COUNTS, LOSSES
from threshgrid.tasks.study.model import UNSAMPLED
from threshgrid.tasks.tables.columns import ARM, MEASURES, QUESTION, with_interval
from threshgrid.tasks.tables.gather import rows_where

MAX_ROWS = 8_000  # of one kind of table, over all data sets
FILTERS = (
    "classifier",
    "sampler",
    "ratio",
    "tune_on",
    "technique",
    "measure",
    "column",
    "verdict",
    "outcome",
)
NAMES = ARM[1:]
PLAIN_SAMPLERS = {"undersample", UNSAMPLED}  # the ratio tells these apart
TITLES = MEASURE_TITLES | {"p_holm": "p (Holm)", "tune_on": "tune_on", "threshold_std": "threshold SD"}
TITLES |= {f"{area}_std": "SD" for area in AREAS} | {name: name.upper() for name in COUNTS}

CellKind = Literal["text", "count", "number", "threshold"]


@dataclass(frozen=True)
class ListingColumn:
    key: str
    title: str
    kind: CellKind


@dataclass(frozen=True)
class Listing:
    """A table as the page's script takes it. `left_out` counts the rows that it had no room for."""

    columns: list[ListingColumn]
    rows: list[list[Any]]
    filters: dict[str, str]  # for each column that can be filtered, its first setting
    left_out: int


def listings(lead: Conclusion) -> dict[str, Listing]:
    """The listings of one data set that have rows, by the names that chapter.html uses."""
    tables = lead.tables

    def own(table: pd.DataFrame) -> pd.DataFrame:
        return rows_where(table, dataset=lead.dataset)

    means = own(tables.thresholds).assign(gap=lambda rows: rows["objective"] - rows["tune_objective"])
    measured = means[means["folds"] > 0]
    flaws = ["failed", "infeasible", "degenerate"]
    keys, tuning = [*NAMES, *QUESTION], {"tune_on": lead.tune_on}
    question = tuning | {"technique": lead.technique}
    of_winner = {name: lead.coordinates[name] for name in NAMES} if lead.has_winner else {}
    spread = ["threshold", "threshold_std", "threshold_min", "threshold_max"]
    compared = [*with_interval("difference"), "p_holm", "verdict"]
    areas = [f"{area}{end}" for area in AREAS for end in ("", "_std")]
    chosen = {
        "thresholds": (
            measured[[*keys, "threshold", *MEASURES, "folds"]],
            of_winner | tuning,
        ),
        "race": (own(tables.race)[["rank", *NAMES, "outcome", "measure", "credit", "auprc", "folds"]], {}),
        "ranking": (own(tables.ranking).query("folds > 0")[[*NAMES, *areas, *LOSSES, "folds"]], {}),
        "standings": (own(tables.standings)[["rank", *keys, *with_interval("score"), *compared]], question),
        "constraints": (own(tables.constraints).drop(columns="dataset"), of_winner | tuning),
        "stability": (measured[[*keys, *spread, "tune_objective", "objective", "gap"]], question),
        "tune_on": (_side_by_side(own(tables.standings)), {"technique": lead.technique}),
        "differences": (own(tables.differences)[[*keys, "measure", *compared]], question),
        "tuning": (own(tables.tuning)[[*keys, "measure", *compared]], question),
        "subgroups": (own(tables.subgroups).drop(columns=["dataset", "fn", "tn"]), of_winner | question),
        "flaws": (means.loc[means[flaws].any(axis=1), [*keys, "folds", *flaws]], {}),
        "chosen_columns": (own(tables.chosen_columns).drop(columns="dataset"), {}),
        "times": (_times(own(tables.times)), {}),
    }
    room = MAX_ROWS // len(tables.manifest.data)
    return {name: _listing(lead, table, first, room) for name, (table, first) in chosen.items() if len(table)}


def across_datasets(lead: Conclusion) -> dict[str, Listing]:
    """The listings over all data sets that have rows, by the names that overview.html uses."""
    tables, first = lead.tables, {"tune_on": lead.tune_on, "technique": lead.technique}
    chosen = {"ranks": tables.ranks}
    for name, table in (("tuning", tables.tuning), ("differences", tables.differences)):
        chosen[name] = rows_where(table, dataset=OVER_ALL).drop(columns=["dataset", "datasets", "p_value"])
    return {name: _listing(lead, table, first, MAX_ROWS) for name, table in chosen.items() if len(table)}


def _side_by_side(standings: pd.DataFrame) -> pd.DataFrame:
    wide = standings.pivot(index=[*NAMES, "technique", "measure"], columns="tune_on", values="score")
    wide = wide.dropna(axis="columns", how="all")
    return wide.rename(columns=":{}".format).reset_index() if wide.shape[1] > 1 else pd.DataFrame()


def _times(times: pd.DataFrame) -> pd.DataFrame:
    table = times.assign(peak_MB=(times["peak_memory"] / 1e6).round().astype("Int64"))
    return table.drop(columns=["dataset", "peak_memory"])


def _listing(lead: Conclusion, table: pd.DataFrame, first: dict[str, str], room: int) -> Listing:
    left_out = max(len(table) - room, 0)
    if left_out:  # the rows that the reader sees first are kept first
        misses = table[list(first)].astype(str).ne(pd.Series(first)).sum(axis=1).reset_index(drop=True)
        table = table.iloc[misses.nsmallest(room).index.sort_values()]
    table = table.drop(columns=_obvious(lead), errors="ignore").dropna(axis="columns", how="all")
    filters = {name: first.get(name, "") for name in FILTERS if name in table and table[name].nunique() > 1}
    columns = [ListingColumn(name, _title(name), _kind(table[name])) for name in table.columns]
    values = [_cells(table[name]) for name in table.columns]
    return Listing(columns, [list(row) for row in zip(*values, strict=True)], filters, left_out)


def _obvious(lead: Conclusion) -> list[str]:
    """Columns that tell the reader of this study nothing."""
    means = lead.tables.thresholds
    by_name = {"tune_on": means["tune_on"].nunique() == 1, "sampler": set(means["sampler"]) <= PLAIN_SAMPLERS}
    return [name for name, obvious in by_name.items() if obvious]


def _cells(column: pd.Series) -> list[Any]:
    if _kind(column) == "number":
        return [float(f"{value:.7g}") for value in column.tolist()]
    return [None if pd.isna(value) else value for value in column.tolist()]


def _title(name: str) -> str:
    """A column's heading. A leading colon marks a user's own name, which stays as it is."""
    if name.startswith(":"):
        return name[1:]
    if name.endswith(("_low", "_high")):
        return name.rpartition("_")[2]
    return TITLES.get(name, name.replace("_", " "))


def _kind(column: pd.Series) -> CellKind:
    if str(column.name) in ("threshold", "threshold_min", "threshold_max"):
        return "threshold"
    if column.name in COUNTS or column.dtype.kind == "i":
        return "count"
    return "number" if column.dtype.kind == "f" else "text"
