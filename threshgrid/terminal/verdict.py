"""The verdict in the terminal: the first technique in words, and every technique in a table."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from math import isnan
from textwrap import wrap

from rich.cells import cell_len

from threshgrid.analysis.verdict import Finding, findings, progress_notice
from threshgrid.analysis.wording import TUNING_ROWS, interval, number, threshold_text
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.terminal.streams import print_stderr, stdout

MAX_WIDTH = 100
NAMES = "best arm, technique"
HEADINGS = ("threshold", "score", "caught", "alarms", "rivals")


def show_verdict(folder: RunFolder) -> None:
    """What a run ends with."""
    show_findings(Tables.read(folder))
    print_stderr(f"Report: {folder.report_path}")
    print_stderr(f"Manuscript tables and figures: threshgrid report {shlex.quote(str(folder.path))}")


def show_findings(tables: Tables) -> None:
    by_dataset = findings(tables)
    if notice := progress_notice(tables):
        _paragraph(notice, "yellow")
    for dataset, found in by_dataset.items():
        stdout.print()
        _lead(found[0], f"{dataset}: " if len(by_dataset) > 1 else "")
        each_technique = found[: len(tables.manifest.study.techniques)]
        if len(by_dataset) == 1 < len(each_technique) and any(one.has_winner for one in each_technique):
            _table(each_technique)
    stdout.print()


def _lead(lead: Finding, prefix: str) -> None:
    _paragraph(prefix + lead.headline, "bold")
    for caution in lead.cautions:
        _paragraph(caution, "yellow", indent="  ")
    if not lead.has_winner:
        return
    likely = f" (95% interval {interval(lead.score)})" if interval(lead.score) else ""
    score = f"expect {lead.measure} {number(lead.score.value)}{likely} on new rows"
    tuning = f"With {lead.technique}, tuned on {TUNING_ROWS[lead.tune_on]}: {score}."
    for sentence in (tuning, lead.plain_words, lead.split, lead.weakest_subgroup, *lead.remarks):
        _paragraph(sentence, indent="  ")
    study = lead.tables.manifest.study
    if study.datasets[lead.dataset].report_by and not study.keep_scores:
        _paragraph("Scores were not kept, and subgroups need them: set keep_scores = true.", indent="  ")


def _table(found: list[Finding]) -> None:
    by_winner: dict[str, list[Finding]] = defaultdict(list)
    for finding in found:
        by_winner[finding.arm.title if finding.has_winner else "no arm has a threshold"].append(finding)
    cells = {one.technique: _cells(one) for one in found if one.has_winner}
    widths = [max(map(len, column)) for column in zip(HEADINGS, *cells.values(), strict=True)]
    room = min(stdout.width, MAX_WIDTH) - sum(widths) - 2 * len(widths) + 1
    first = max(length for one in found for length in (cell_len(_name(one)), 0) if length <= max(room, 0))
    first = max(first, len(NAMES))

    def lines(name: str, values: tuple[str, ...]) -> Iterator[str]:
        if cell_len(name) > first:  # it gets a line of its own
            yield name
            name = ""
        padded = (value.rjust(width) for value, width in zip(values, widths, strict=False))
        yield (name + " " * (first - cell_len(name) + 1) + "  ".join(padded)).rstrip()

    stdout.print()
    _line(*lines(NAMES, HEADINGS), style="dim")
    for winner, won in by_winner.items():
        _line(winner, style="bold")
        for finding in won:
            _line(*lines(_name(finding), cells.get(finding.technique, ())))
    stdout.print()
    key = (
        f"score: the objective (else {found[0].tables.manifest.study.rank_by}) ± its 95% interval. "
        "caught: of 100 positives. alarms: false, in 10,000 rows. rivals: worse/equivalent/inconclusive."
    )
    if any(one.has_winner and one.best["short"] for one in found):
        key += " *: every arm falls short of the constraint."
    _paragraph(key, "dim")


def _name(finding: Finding) -> str:
    return f"  {finding.technique}{'*' if finding.has_winner and finding.best['short'] else ''}"


def _cells(finding: Finding) -> tuple[str, ...]:
    score, tally = finding.score, finding.tally
    behind = tally["worse"] + tally["short"] + tally["too coarse"]
    reach = max(score.high - score.value, score.value - score.low)
    decimals = len(number(score.value).partition(".")[2])
    return (
        threshold_text(finding.best["threshold"]),
        number(score.value) + ("" if isnan(reach) else f"±{reach:,.{decimals}f}"),
        finding.caught,
        finding.false_alarms,
        f"{behind}/{tally['equivalent']}/{tally['inconclusive']}",
    )


def _paragraph(text: str, style: str | None = None, indent: str = "") -> None:
    width = max(min(stdout.width, MAX_WIDTH), 20)
    _line(
        *wrap(text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False),
        style=style,
    )


def _line(*lines: str, style: str | None = None) -> None:
    for line in lines:
        stdout.print(line, style=style, soft_wrap=True)
