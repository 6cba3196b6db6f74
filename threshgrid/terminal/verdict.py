"""The verdict in the terminal: the first technique in words, and every technique in a table."""

from collections import defaultdict
from collections.abc import Iterator
from math import isnan
from textwrap import wrap

from rich.cells import cell_len

from threshgrid.analysis.verdict import Conclusion, conclusions, progress_notice
from threshgrid.analysis.wording import number, threshold_text
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.terminal.streams import Line, print_lines, stdout
from threshgrid.terminal.terms import in_callers_terms

MIN_WIDTH = 20
MAX_WIDTH = 100
NAMES = "best arm, technique"
HEADINGS = ("threshold", "expected", "caught", "alarms", "beats", "ties")


def verdict_lines(tables: Tables, width: int) -> Iterator[Line]:
    """The verdict, wrapped to at most that many columns."""
    by_dataset, width = conclusions(tables), max(min(width, MAX_WIDTH), MIN_WIDTH)
    yield from _paragraph(progress_notice(tables), width, "yellow")
    for dataset, found in by_dataset.items():
        lead, each_technique = found[0], found[: len(tables.manifest.study.techniques)]
        yield Line()
        yield from _paragraph(f"{dataset}: " * (len(by_dataset) > 1) + lead.headline, width, "bold")
        for caution in lead.cautions:
            yield from _paragraph(in_callers_terms(caution), width, "yellow", indent="  ")
        for sentence in lead.details:
            yield from _paragraph(sentence, width, indent="  ")
        if len(by_dataset) == 1 < len(each_technique) and any(one.has_winner for one in each_technique):
            yield from _table(each_technique, width)
    yield Line()


def show_verdict(tables: Tables) -> None:
    print_lines(verdict_lines(tables, stdout.width))


def _table(found: list[Conclusion], width: int) -> Iterator[Line]:
    """A line for each technique, under its best arm."""
    by_winner: dict[str, list[Conclusion]] = defaultdict(list)
    for conclusion in found:
        by_winner[conclusion.arm.title if conclusion.has_winner else "no arm has a threshold"].append(
            conclusion
        )
    cells = {one.technique: _cells(one) for one in found if one.has_winner}
    widths = [max(map(len, column)) for column in zip(HEADINGS, *cells.values(), strict=True)]
    room = width - sum(widths) - 2 * len(widths) + 1
    first = max(length for one in found for length in (cell_len(_name(one)), 0) if length <= max(room, 0))
    first = max(first, len(NAMES))

    def lines(name: str, values: tuple[str, ...]) -> Iterator[str]:
        if cell_len(name) > first:  # it gets a line of its own
            yield name
            name = ""
        padded = map(str.rjust, values, widths)
        yield (name + " " * (first - cell_len(name) + 1) + "  ".join(padded)).rstrip()

    yield Line()
    yield from (Line(text, "dim") for text in lines(NAMES, HEADINGS))
    for winner, won in by_winner.items():
        yield Line(winner, "bold")
        for conclusion in won:
            yield from map(Line, lines(_name(conclusion), cells.get(conclusion.technique, ())))
    yield Line()
    key = (
        f"Expected is the objective (else {found[0].tables.manifest.study.rank_by}) ± its 95% interval. "
        "Caught is per 100 positives, and alarms are false alarms per 10,000 rows. "
        "Beats and ties count the other arms; about the rest, the data cannot tell."
    )
    if any(one.has_winner and one.best.short for one in found):
        key += " A * means that every arm falls short of the constraint."
    yield from _paragraph(key, width, "dim")


def _name(conclusion: Conclusion) -> str:
    return f"  {conclusion.technique}{'*' if conclusion.has_winner and conclusion.best.short else ''}"


def _cells(conclusion: Conclusion) -> tuple[str, ...]:
    expected, tally = conclusion.expected, conclusion.tally
    behind = tally["worse"] + tally["short"] + tally["too coarse"]
    reach = max(expected.high - expected.value, expected.value - expected.low)
    decimals = len(number(expected.value).partition(".")[2])
    return (
        threshold_text(conclusion.best.threshold),
        number(expected.value) + ("" if isnan(reach) else f"±{reach:,.{decimals}f}"),
        conclusion.caught,
        conclusion.false_alarms,
        f"{behind} of {tally.total()}",
        str(tally["equivalent"]),
    )


def _paragraph(text: str, width: int, style: str | None = None, indent: str = "") -> Iterator[Line]:
    for line in wrap(text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False):
        yield Line(line, style)
