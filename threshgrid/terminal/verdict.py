"""The verdict in the terminal: the answer across data sets, and each one's techniques."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from math import isnan
from textwrap import wrap

from rich.cells import cell_len

from threshgrid.analysis.money import money_text
from threshgrid.analysis.overview import Overview
from threshgrid.analysis.progress import run_notice
from threshgrid.analysis.summary import Summary
from threshgrid.analysis.verdict import Conclusion, conclusions
from threshgrid.analysis.wording import (
    arm_phrase,
    measure_title,
    number,
)
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.terminal.streams import Line, print_lines, stdout
from threshgrid.terminal.terms import in_callers_terms

MIN_WIDTH = 20
MAX_WIDTH = 100
NAMES = "technique"
HEADINGS = ("threshold", "expected", "caught", "false alarms", "beats", "ties")
MAX_METHODS = 12

Cells = tuple[str, ...]


def verdict_lines(tables: Tables, width: int) -> Iterator[Line]:
    """The verdict, wrapped to at most that many columns."""
    overview, width = Overview(tables), _usable(width)
    yield from _paragraph(run_notice(tables), width, "yellow")
    for caution in overview.cautions:
        yield from _paragraph(caution, width, "yellow")
    if overview.leads:
        yield from _comparisons(overview, width)
    if overview.stands_alone:
        yield Line()
        yield from _paragraph("The report has the answer for each data set.", width, "dim")
    else:
        yield from _datasets(overview, width)
    if not overview.leads:
        yield from _comparisons(overview, width)
    yield Line()
    yield from _paragraph(f"Next: {(step := overview.next_step).purpose}", width)
    if step.verb:
        yield Line(f"  {step.command(tables.folder.path)}", "bold")  # unbroken, so that it can be pasted
    yield Line()


def summary_lines(summary: Summary, width: int) -> Iterator[Line]:
    """One comparison in words, and its leading methods in a table."""
    width = _usable(width)
    yield Line()
    yield from _paragraph(summary.headline, width, "bold")
    for sentence in summary.details:
        yield from _paragraph(sentence, width, indent="  ")
    if summary.has_results:
        sheet = summary.tests
        head, *rows = ((name, tuple(cells)) for name, *cells in (sheet.headings, *sheet.rows[:MAX_METHODS]))
        line = _aligner(*head, rows, width)
        yield Line()
        yield from (Line(text, "dim") for text in line(*head))
        yield from (Line(text) for row in rows for text in line(*row))
        more = f" The report has all {len(sheet.rows):,} methods." * (len(sheet.rows) > MAX_METHODS)
        yield from _paragraph(sheet.caption + more, width, "dim")


def show_verdict(tables: Tables) -> None:
    print_lines(verdict_lines(tables, stdout.width))


def _comparisons(overview: Overview, width: int) -> Iterator[Line]:
    """The first comparison and those that the study asks for in full, and the others by their headline."""
    if overview.leads and not overview.summaries:
        yield from _paragraph(overview.headline, width, "bold")
    for place, summary in enumerate(overview.summaries):
        if place == 0 or summary.comparison.lineup.settings.by:
            yield from summary_lines(summary, width)
            yield from _paragraph(summary.terms * (place == 0), width, "dim")
        elif summary.has_results:
            yield Line()
            yield from _paragraph(f"{summary.title}. {summary.headline}", width)


def _datasets(overview: Overview, width: int) -> Iterator[Line]:
    by_dataset, techniques = conclusions(overview.tables), overview.tables.manifest.study.techniques
    for answer, (dataset, found) in zip(overview.answers, by_dataset.items(), strict=True):
        each_technique = found[: len(techniques)]
        yield Line()
        yield from _paragraph(in_callers_terms(answer.preface), width, "yellow")
        yield from _paragraph(f"{dataset}: " * (len(by_dataset) > 1) + answer.headline, width, "bold")
        for caution in answer.cautions:
            yield from _paragraph(in_callers_terms(caution), width, "yellow", indent="  ")
        for paragraph in answer.paragraphs:
            yield Line()
            yield from _paragraph(in_callers_terms(paragraph), width, indent="  ")
        if len(by_dataset) == 1 < len(each_technique) and any(one.has_winner for one in each_technique):
            yield from _table(each_technique, answer.conclusion, width)


def _table(found: list[Conclusion], lead: Conclusion, width: int) -> Iterator[Line]:
    """A line for each technique, under its best arm."""
    by_winner: dict[str, list[Conclusion]] = defaultdict(list)
    for conclusion in found:
        arm = conclusion.arm if conclusion.has_winner else None
        by_winner[arm_phrase(arm) if arm else "no model has a threshold"].append(conclusion)
    cells = {one.technique: _cells(one) for one in found if one.has_winner}
    lines = _aligner(NAMES, HEADINGS, [(_name(one), cells.get(one.technique, ())) for one in found], width)
    yield Line()
    yield from (Line(text, "dim") for text in lines(NAMES, HEADINGS))
    for winner, won in by_winner.items():
        yield Line(winner, "bold")
        for conclusion in won:
            yield from map(Line, lines(_name(conclusion), cells.get(conclusion.technique, ())))
    yield Line()
    fallback = measure_title(found[0].tables.manifest.study.rank_by)
    key = (
        "A technique is a way to choose the threshold, listed under its best model. "
        f"Expected is what the technique aims at (or else {fallback}), ± its 95% interval. "
        "Caught and false alarms are in 10,000 rows. Beats and ties count the other models that are clearly "
        "worse, or shown to be as good."
    )
    if any(one.has_winner and one.best.short for one in found):
        key += " A * means that no model keeps the constraint."
    yield from _paragraph(key, width, "dim")
    for one in found:
        if one is not lead and one.has_winner and one.money:
            yield from _paragraph(f"{one.technique}: {money_text(one.money)}", width)


def _aligner(
    title: str, headings: Cells, rows: list[tuple[str, Cells]], width: int
) -> Callable[[str, Cells], Iterator[str]]:
    """What sets a name and its cells in the columns that those rows need."""
    widths = [
        max(map(len, column)) for column in zip(headings, *(cells for _, cells in rows if cells), strict=True)
    ]
    room = width - sum(widths) - 2 * len(widths) + 1
    first = max([len(title), *(cell_len(name) for name, _ in rows if cell_len(name) <= room)])

    def lines(name: str, values: Cells) -> Iterator[str]:
        if cell_len(name) > first:  # it gets a line of its own
            yield name
            name = ""
        padded = map(str.rjust, values, widths)
        yield (name + " " * (first - cell_len(name) + 1) + "  ".join(padded)).rstrip()

    return lines


def _usable(width: int) -> int:
    return max(min(width, MAX_WIDTH), MIN_WIDTH)


def _name(conclusion: Conclusion) -> str:
    return f"  {conclusion.technique}{'*' if conclusion.has_winner and conclusion.best.short else ''}"


def _cells(conclusion: Conclusion) -> Cells:
    expected, tally = conclusion.expected, conclusion.tally
    behind = tally["worse"] + tally["short"] + tally["too coarse"]
    reach = max(expected.high - expected.value, expected.value - expected.low)
    decimals = len(number(expected.value).partition(".")[2])
    return (
        conclusion.stated_threshold,
        number(expected.value) + ("" if isnan(reach) else f"±{reach:,.{decimals}f}"),
        *conclusion.catch.cells,
        f"{behind} of {tally.total()}",
        str(tally["equivalent"]),
    )


def _paragraph(text: str, width: int, style: str | None = None, indent: str = "") -> Iterator[Line]:
    for line in wrap(text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False):
        yield Line(line, style)
