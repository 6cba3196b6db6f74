"""A manuscript's files: tables as CSV, Markdown and LaTeX, figures as SVG and PDF, and the methods."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from threshgrid.analysis.answer import answers
from threshgrid.analysis.curves import curve_figure
from threshgrid.analysis.figure import Figure, RankDiagram
from threshgrid.analysis.overview import Overview, technique_sheet
from threshgrid.analysis.progress import cut_notice
from threshgrid.analysis.summary import Summary, anova_sheets
from threshgrid.analysis.wording import (
    TUNING_ROWS,
    Sheet,
    arm_name,
    arm_phrase,
    capitalized,
    cell,
    measure_title,
    sampling_text,
)
from threshgrid.report.methods import (
    bibliography,
    classifier_table,
    methods_paragraph,
    paragraph_as_latex,
    paragraph_as_markdown,
)
from threshgrid.report.page import Chapter
from threshgrid.report.plots import save_figure
from threshgrid.report.typeset import as_latex, as_markdown, latex, latex_prose
from threshgrid.tasks.store.files import write_text
from threshgrid.tasks.store.records import AREAS
from threshgrid.tasks.tables.reduction import Tables, as_csv
from threshgrid.tasks.tables.results import ARM, MEASURES, QUESTION, with_interval
from threshgrid.tasks.words import amount, printable, slug

log = logging.getLogger(__name__)

ANOVA_CAVEAT = (
    "Each test fold counts as an independent observation, but folds share their rows and are not "
    "independent. So these p-values and groups can mislead, and the corrected tests take precedence."
)
FLOATS_PER_PAGE = 12  # LaTeX stops if too many tables wait for a place
INDEX = ".written"
UNINDEXED = [f"{name}.{end}" for name in ("verdict", "ranking", "thresholds") for end in ("csv", "md", "tex")]
# Nine columns of numbers fit a page only under short headings.
SHORT = {"threshold": "Thr.", "f_measure": "F", "g_mean": "G", "precision": "Prec."}
SHORT |= {name: name.upper() for name in ("tpr", "fpr", "fnr", "tnr")}
SHORT_KEY = (
    "Thr. is the threshold, TPR recall, FPR the false-alarm rate, FNR the miss rate, TNR specificity, "
    "F the F-measure, G the G-mean and Prec. precision."
)


class Manuscript:
    """Writes the tables and text in `place`, and the figures in their run folder's own."""

    def __init__(self, tables: Tables, place: Path) -> None:
        self._tables, self._folder, self._place = tables, tables.folder, place
        self._notice = " ".join(Overview(tables).caveats)
        self._written: list[Path] = []
        self._captions: list[str] = []

    def write(self, asked: Sequence[Summary] = (), *, every_dataset: bool = False) -> None:
        """Writes the study's comparisons and those `asked` for.

        A data set's own tables and figures are written if it is the only one, or with `every_dataset`.
        """
        overview = Overview(self._tables)
        self._methods()
        self._sheets("datasets", [overview.datasets])
        summaries = {one.name: one for one in (*overview.summaries, *asked) if one.has_results}
        body = [line for summary in summaries.values() for line in self._comparison(summary)]
        body += self._anova()
        if every_dataset or not overview.leads:
            body += self._each_dataset()
        self._text(self._place / "main.tex", _document(self._tables.manifest.study.name, self._notice, body))
        self._text(self._folder.figures_path / "captions.txt", printable("\n".join(self._captions)))
        self._remove_stale()

    def _methods(self) -> None:
        manifest = self._tables.manifest
        methods = methods_paragraph(manifest, has_anova=len(self._tables.anova) > 0)
        paragraph = " ".join(filter(None, [methods, cut_notice(manifest), self._notice]))
        self._text(self._place / "classifiers.csv", as_csv(classifier_table(manifest)))
        self._text(self._place / "methods.tex", paragraph_as_latex(paragraph))
        self._text(self._place / "methods.md", paragraph_as_markdown(paragraph))
        self._text(self._place / "references.bib", bibliography(paragraph))

    def _comparison(self, summary: Summary) -> Iterator[str]:
        """Writes its tables and figures, and yields its part of main.tex."""
        comparison, tests = summary.comparison, summary.tests
        caption = " ".join([f"{summary.title}.", *summary.basis, tests.caption])
        tests = tests._replace(caption=f"{caption} Significant ones are in bold." if tests.bold else caption)
        yield rf"\subsection{{{latex(summary.title)}}}"
        yield latex_prose(" ".join([summary.headline, *summary.details]))
        yield self._sheets(tests.label, [tests], comparison.pairs)
        if summary.is_across:
            scores = comparison.scores.rename_axis(index="dataset").reset_index()
            yield self._sheets(summary.scores.label, [summary.scores], scores)
        for figure in summary.figures:
            self._figure(figure, figure.name)
            yield rf"\begin{{figure*}}[tbp]\includegraphics[width=\linewidth]{{../../figures/{figure.name}}}"
            yield rf"\caption{{{latex_prose(f'{figure.title}. {figure.caption}')}}}"
            yield rf"\label{{fig:{figure.name}}}\end{{figure*}}"
        yield r"\clearpage"

    def _anova(self) -> Iterator[str]:
        """Writes the analysis of variance and Tukey's groups, and yields their part of main.tex."""
        if measures := anova_sheets(self._tables):
            yield self._sheets("anova", [one.anova for one in measures], self._tables.anova, ANOVA_CAVEAT)
            if groups := [one.tukey for one in measures if one.tukey.rows]:
                yield self._sheets("tukey", groups, self._tables.tukey, ANOVA_CAVEAT)
            yield r"\clearpage"

    def _each_dataset(self) -> Iterator[str]:
        """Writes the tables and figures of each data set, and yields their part of main.tex."""
        chapters = [Chapter(name, found) for name, found in answers(self._tables).items()]
        yield self._sheets("verdict", *_verdict_sheets(self._tables))
        yield self._sheets("ranking", *_ranking_sheets(self._tables))
        yield self._sheets("thresholds", *_threshold_sheets(self._tables))
        for place, chapter in enumerate(chapters, 1):
            log.info(f"Drawing the figures of {chapter.name} ({place:,} of {len(chapters):,}).")
            prefix = f"{place}-{slug(chapter.name)}-" if len(chapters) > 1 else ""
            curves = (replace(curve, model=arm_name(chapter.lead.arm)) for curve in chapter.curves[:1])
            for figure in (
                *chapter.figures.values(),
                *(curve_figure(one, chapter.lead.tune_on) for one in curves),
            ):
                self._figure(figure, prefix + figure.name)

    def _sheets(
        self, name: str, sheets: list[Sheet], table: pd.DataFrame | None = None, note: str = ""
    ) -> str:
        """Writes the sheets, and their unrounded `table` as CSV. Returns the line that includes them.

        Each caption ends in the `note`.
        """
        if table is None:
            table = pd.DataFrame(sheets[0].rows, columns=sheets[0].headings)
        ending = f"{note} {self._notice}".strip()
        sheets = [sheet._replace(caption=f"{sheet.caption} {ending}".strip()) for sheet in sheets]
        floats = [part for sheet in sheets for part in as_latex(sheet)]
        pages = (
            "\n".join(floats[at : at + FLOATS_PER_PAGE]) for at in range(0, len(floats), FLOATS_PER_PAGE)
        )
        self._text(self._place / f"{name}.csv", as_csv(table))
        self._text(self._place / f"{name}.md", "\n".join(map(as_markdown, sheets)))
        self._text(
            self._place / f"{name}.tex", "% Needs \\usepackage{booktabs}.\n\n" + "\\clearpage\n".join(pages)
        )
        return rf"\input{{{name}}}"

    def _figure(self, figure: Figure | RankDiagram, stem: str) -> None:
        self._written += save_figure(figure, self._folder, stem, self._notice)
        self._captions.append(f"{stem}\n{figure.title}\n{figure.caption}\n")

    def _text(self, path: Path, text: str) -> None:
        self._folder.write_output(path, text)
        self._written.append(path)

    def _remove_stale(self) -> None:
        """Removes the files of earlier results. An index names them, so that a user's own can stay."""
        state = self._folder.state_key()
        for place, known in ((self._place, UNINDEXED), (self._folder.figures_path, [])):
            index = place / INDEX
            earlier = set(index.read_text().split() if index.exists() else known)
            names = {path.name for path in self._written if path.parent == place}
            names |= earlier if state in earlier else {state}
            for path in place.glob("*"):
                if path.name in earlier - names:
                    self._folder.remove_output(path)
            write_text(index, "\n".join(sorted(names)))


def _document(title: str, notice: str, results: list[str]) -> str:
    lines = [
        "% pdflatex main && bibtex main && pdflatex main && pdflatex main",
        r"\documentclass{article}",
        r"\usepackage{booktabs,graphicx}",
        rf"\title{{{latex_prose(title)}}}\author{{}}\date{{{latex_prose(notice)}}}",
        r"\begin{document}\sloppy\maketitle",
        *(r"\section{Methods}", r"\input{methods}", r"\input{datasets}", r"\section{Results}", *results),
        r"\clearpage\bibliographystyle{plain}\bibliography{references}",
        r"\end{document}",
    ]
    return "\n".join(lines) + "\n"


def _threshold_sheets(tables: Tables) -> tuple[list[Sheet], pd.DataFrame]:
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


def _ranking_sheets(tables: Tables) -> tuple[list[Sheet], pd.DataFrame]:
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
        [name + f" ({amount(folds, 'fold')})" * (folds < most), *(cell(value, ".4f") for value in values)]
        for name, *values, folds in rows[[key, *means, "folds"]].itertuples(index=False)
    ]
    headings = [capitalized(key), *(SHORT.get(name) or measure_title(name) for name in means)]
    return Sheet(f"{caption} Means over {amount(most, 'test fold')}.", headings, cells, 1, label)


def _verdict_sheets(tables: Tables) -> tuple[list[Sheet], pd.DataFrame]:
    """One table for each data set and `tune_on`, with each technique's best arm."""
    winners = [one for found in answers(tables).values() for one in found if one.has_winner]
    sheets = []
    for dataset, tune_on in dict.fromkeys((one.dataset, one.tune_on) for one in winners):
        sheet = technique_sheet([one for one in winners if (one.dataset, one.tune_on) == (dataset, tune_on)])
        caption = (
            f"{dataset}: the best arm for each technique, tuned on {TUNING_ROWS[tune_on]}. {sheet.caption}"
        )
        headings, *cells = (row[:-2] for row in (sheet.headings, *sheet.rows))  # no room for the counts
        sheets.append(Sheet(caption, headings, cells, 2, slug("verdict", dataset, tune_on)))
    rows = [
        one.coordinates
        | one.question
        | {"measure": one.yardstick.measure, "threshold": one.nearest_threshold, "short": one.best.short}
        | dict(zip(with_interval("score"), one.expected, strict=True))
        for one in winners
    ]
    columns = [*ARM, *QUESTION, "measure", "threshold", *with_interval("score"), "short"]
    return sheets, pd.DataFrame(rows, columns=columns)
