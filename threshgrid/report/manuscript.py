"""A manuscript's files: tables as CSV, Markdown and LaTeX, figures as SVG and PDF, and the methods."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from threshgrid.analysis.curves import curve_figure
from threshgrid.analysis.cut import cut_notice
from threshgrid.analysis.figure import Figure, RankDiagram
from threshgrid.analysis.overview import Overview
from threshgrid.analysis.progress import progress_notice
from threshgrid.analysis.sheet import Sheet
from threshgrid.analysis.summary import Summary
from threshgrid.analysis.verdict import conclusions
from threshgrid.analysis.wording import arm_name
from threshgrid.report.arm_tables import ranking_tables, threshold_tables, verdict_tables
from threshgrid.report.chapter import Chapter
from threshgrid.report.methods import (
    bibliography,
    methods_paragraph,
    paragraph_as_latex,
    paragraph_as_markdown,
)
from threshgrid.report.plots import save_figure
from threshgrid.report.typeset import as_latex, as_markdown, latex, latex_prose
from threshgrid.tasks.store.files import write_text
from threshgrid.tasks.tables.reduction import Tables, as_csv
from threshgrid.tasks.words import printable, slug

log = logging.getLogger(__name__)

FLOATS_PER_PAGE = 12  # LaTeX stops if too many tables wait for a place
INDEX = ".written"
UNINDEXED = [f"{name}.{end}" for name in ("verdict", "ranking", "thresholds") for end in ("csv", "md", "tex")]


class Manuscript:
    """Writes tables/manuscript and figures in a run folder."""

    def __init__(self, tables: Tables) -> None:
        self._tables, self._folder = tables, tables.folder
        self._place = self._folder.tables_path / "manuscript"
        self._notice = progress_notice(tables)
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
        if every_dataset or not overview.leads:
            body += self._each_dataset()
        self._text(self._place / "main.tex", _document(self._tables.manifest.study.name, self._notice, body))
        self._text(self._folder.figures_path / "captions.txt", printable("\n".join(self._captions)))
        self._remove_stale()

    def _methods(self) -> None:
        manifest = self._tables.manifest
        paragraph = " ".join(filter(None, [methods_paragraph(manifest), cut_notice(manifest), self._notice]))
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

    def _each_dataset(self) -> Iterator[str]:
        """Writes the tables and figures of each data set, and yields their part of main.tex."""
        chapters = [Chapter(name, found) for name, found in conclusions(self._tables).items()]
        yield self._sheets("verdict", *verdict_tables(chapters, self._tables.manifest.study.rank_by))
        yield self._sheets("ranking", *ranking_tables(self._tables))
        yield self._sheets("thresholds", *threshold_tables(self._tables))
        for place, chapter in enumerate(chapters, 1):
            log.info(f"Drawing the figures of {chapter.name} ({place:,} of {len(chapters):,}).")
            prefix = f"{place}-{slug(chapter.name)}-" if len(chapters) > 1 else ""
            curves = (replace(curve, model=arm_name(chapter.lead.arm)) for curve in chapter.curves[:1])
            for figure in (
                *chapter.figures.values(),
                *(curve_figure(one, chapter.lead.tune_on) for one in curves),
            ):
                self._figure(figure, prefix + figure.name)

    def _sheets(self, name: str, sheets: list[Sheet], table: pd.DataFrame | None = None) -> str:
        """Writes the sheets, and their unrounded `table` as CSV. Returns the line that includes them."""
        if table is None:
            table = pd.DataFrame(sheets[0].rows, columns=sheets[0].headings)
        sheets = [sheet._replace(caption=f"{sheet.caption} {self._notice}".strip()) for sheet in sheets]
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
