"""The analysis of variance and Tukey's groups, as tables for a reader."""

from math import isnan
from typing import NamedTuple

import pandas as pd

from threshgrid.analysis.wording import Sheet, capitalized, cell, measure_title, p_cell
from threshgrid.tasks.tables.anova import MAX_GROUPED
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.results import rows_where
from threshgrid.tasks.tables.statistics import ALPHA
from threshgrid.tasks.words import slug

FACTOR_TITLES = {"tune_on": "tuning rows", "dataset": "data set"}


class AnovaSheets(NamedTuple):
    """One measure's tables."""

    measure: str
    anova: Sheet
    tukey: Sheet


def anova_sheets(tables: Tables) -> list[AnovaSheets]:
    """The tables of each measure that has any."""
    return [
        AnovaSheets(
            measure_title(measure),
            _anova_sheet(measure, rows_where(tables.anova, measure=measure)),
            _tukey_sheet(measure, rows_where(tables.tukey, measure=measure)),
        )
        for measure in tables.anova["measure"].unique()
    ]


def _anova_sheet(measure: str, terms: pd.DataFrame) -> Sheet:
    rows = [
        [_title(factor), f"{df:,}", cell(squares, ".4f"), cell(mean_square, ".4f")]
        + (["", ""] if isnan(f) else [f"{f:,.2f}", p_cell(p)])
        for _, factor, df, squares, mean_square, f, p in terms.itertuples(index=False)
    ]
    caption = f"ANOVA of {measure_title(measure)}: main effects, each after all the others (type II)."
    if {"sampler", "ratio"} <= {*terms["factor"]}:
        caption += " The difference that no sampling makes counts for both the sampler and the ratio."
    if (terms["df"] == 0).any():
        caption += " A factor with no degrees of freedom cannot be told from the others in this grid."
    headings = ["Factor", "Df", "Sum Sq", "Mean Sq", "F", "p"]
    return Sheet(caption, headings, rows, 1, slug("anova", measure), totals=1)


def _tukey_sheet(measure: str, levels: pd.DataFrame) -> Sheet:
    grouped = levels[levels["group"] != ""]
    rows = [
        [_title(factor), level, group, *(cell(value, ".4f") for value in (adjusted, mean, std)), f"{n:,}"]
        for _, factor, level, n, mean, std, adjusted, group in grouped.itertuples(index=False)
    ]
    caption = (
        f"Tukey's HSD groups for {measure_title(measure)}, best first. Levels of a factor that share a "
        f"letter do not differ at the {ALPHA:.0%} level. The test compares adjusted means, which allow for "
        "the other factors where the grid is unbalanced."
    )
    if len(grouped) < len(levels):
        caption += f" Only a factor's best {MAX_GROUPED} levels are shown."
    headings = ["Factor", "Level", "Group", "Adjusted mean", "Mean", "SD", "N"]
    return Sheet(caption, headings, rows, 3, slug("tukey", measure))


def _title(factor: str) -> str:
    return capitalized(FACTOR_TITLES.get(factor, factor))
