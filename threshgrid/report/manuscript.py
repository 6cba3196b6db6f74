"""Tables in the paper's layout as CSV, Markdown and LaTeX, and the figures as SVG and PDF."""

import re
from collections.abc import Iterator, Sequence
from math import isnan
from pathlib import Path

import pandas as pd

from threshgrid.analysis.curves import curve_figure
from threshgrid.analysis.verdict import Conclusion, conclusions, progress_notice
from threshgrid.analysis.wording import TUNING_ROWS, interval, measure_title, sampling_text, threshold_text
from threshgrid.report.chapter import Chapter
from threshgrid.report.plots import save_figure
from threshgrid.report.typeset import Sheet, as_latex, as_markdown
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.records import AREAS
from threshgrid.tasks.tables.columns import ARM, MEASURES, QUESTION, with_interval
from threshgrid.tasks.tables.reduction import Tables, as_csv
from threshgrid.tasks.words import printable

FLOATS_PER_PAGE = 12  # LaTeX stops if too many tables wait for a place


def write_manuscript(tables: Tables) -> None:
    """Writes tables/manuscript and figures in the run folder."""
    chapters = [Chapter(name, found) for name, found in conclusions(tables).items()]
    notice = progress_notice(tables)
    folder = tables.folder
    place = folder.tables_path / "manuscript"
    for name, (table, sheets) in {
        "verdict": _verdicts(chapters),
        "ranking": _rankings(tables),
        "thresholds": _thresholds(tables),
    }.items():
        sheets = [sheet._replace(caption=f"{sheet.caption} {notice}".strip()) for sheet in sheets]
        folder.write_text(place / f"{name}.csv", as_csv(table))
        folder.write_text(place / f"{name}.md", "\n".join(map(as_markdown, sheets)))
        folder.write_text(place / f"{name}.tex", "\n".join(_latex_parts(sheets)))
    _write_figures(folder, chapters, notice)


def _thresholds(tables: Tables) -> tuple[pd.DataFrame, list[Sheet]]:
    """One table for each arm and `tune_on`, with a row for each technique."""
    columns = ["threshold", *MEASURES]
    table = tables.thresholds.query("folds > 0").assign(folds=lambda rows: rows["folds"] - rows["infeasible"])
    table = table[[*ARM, *QUESTION, *columns, "folds"]]
    sheets = []
    for (*coordinates, tune_on), part in table.groupby([*ARM, "tune_on"], observed=True):
        arm, tuning = tables.manifest.arm_at(coordinates), TUNING_ROWS[str(tune_on)]
        caption = (
            f"{arm.dataset}: {arm.classifier} {sampling_text(arm)}, tuned on {tuning}. Means over test folds."
        )
        sheets.append(_sheet_of_means(caption, part, "technique", columns))
    return table, sheets


def _rankings(tables: Tables) -> tuple[pd.DataFrame, list[Sheet]]:
    """One table for each ratio, with a row for each classifier."""
    table = tables.ranking.query("folds > 0")[[*ARM, *AREAS, "folds"]]
    sheets = []
    for _, part in table.groupby(["dataset", "sampler", "ratio"], observed=True):
        arm = tables.manifest.arm_at(part[ARM].iloc[0])
        caption = f"{arm.dataset}: areas under the curves, {sampling_text(arm)}. Means over test folds."
        sheets.append(_sheet_of_means(caption, part, "classifier", AREAS))
    return table, sheets


def _sheet_of_means(caption: str, rows: pd.DataFrame, key: str, means: Sequence[str]) -> Sheet:
    """A sheet whose rows hold their `key`, their `means` and their number of folds."""
    columns = [key, *means, "folds"]
    cells = [
        [name, *map(_cell, values), str(folds)]
        for name, *values, folds in rows[columns].itertuples(index=False)
    ]
    return Sheet(caption, _headings(*columns), cells, 1)


def _verdicts(chapters: list[Chapter]) -> tuple[pd.DataFrame, list[Sheet]]:
    """One table for each data set and `tune_on`, with each technique's best arm."""
    winners = [
        conclusion for chapter in chapters for conclusion in chapter.conclusions if conclusion.has_winner
    ]
    groups: dict[tuple[str, str], list[Conclusion]] = {}
    for conclusion in winners:
        groups.setdefault((conclusion.dataset, conclusion.tune_on), []).append(conclusion)
    headings = _headings("technique", "best arm", "measure", "threshold", "score", "95% interval")
    sheets = [
        Sheet(
            f"{dataset}: the best arm for each technique, tuned on {TUNING_ROWS[tune_on]}. "
            "Scores are corrected for picking the best.",
            headings,
            [_verdict_cells(conclusion) for conclusion in found],
            3,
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
            one.best.threshold,
            *one.expected,
            one.best.short,
        )
        for one in winners
    ]
    return pd.DataFrame(rows, columns=columns), sheets


def _verdict_cells(conclusion: Conclusion) -> list[str]:
    arm = conclusion.arm.title + (" (all short)" if conclusion.best.short else "")
    value, low, high = map(_cell, conclusion.expected)
    numbers = [
        threshold_text(conclusion.best.threshold),
        value,
        interval(conclusion.expected) and f"{low} to {high}",
    ]
    return [conclusion.technique, arm, conclusion.measure, *numbers]


def _headings(*names: str) -> list[str]:
    return [title[0].upper() + title[1:] for title in map(measure_title, names)]


def _cell(value: float) -> str:
    return "n/a" if isnan(value) else f"{value:.4f}"


def _latex_parts(sheets: list[Sheet]) -> Iterator[str]:
    yield "% Needs \\usepackage{booktabs}.\n"
    for count, sheet in enumerate(sheets):
        if count and count % FLOATS_PER_PAGE == 0:
            yield "\\clearpage\n"
        yield as_latex(sheet)


def _write_figures(folder: RunFolder, chapters: list[Chapter], notice: str) -> None:
    """Writes the figures and their captions.

    An index names the files, so that those of an earlier study can go and a user's own can stay.
    """
    written: list[Path] = []
    captions = []
    for place, chapter in enumerate(chapters, 1):
        prefix = f"{place}-{re.sub(r'[^A-Za-z0-9]+', '-', chapter.name)[:40]}-" if len(chapters) > 1 else ""
        curves = [curve_figure(curve, chapter.lead.tune_on) for curve in chapter.curves[:1]]
        for figure in (*chapter.figures.values(), *curves):
            written += save_figure(figure, folder, prefix + figure.name, notice)
            captions.append(f"{prefix}{figure.name}\n{figure.title}\n{figure.caption}\n")
    index = folder.figures_path / ".written"
    earlier = set(index.read_text().split()) if index.exists() else set()
    for path in folder.figures_path.glob("*"):
        if path.name in earlier and path not in written:
            path.unlink()
    folder.write_text(index, "\n".join(path.name for path in written))
    folder.write_text(folder.figures_path / "captions.txt", printable("\n".join(captions)))
