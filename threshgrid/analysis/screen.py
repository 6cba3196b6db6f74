"""A run's answer as a list of blocks, which the terminal and a notebook each set in their own way."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from threshgrid.analysis.answer import PROVISO, Answer, offers_choice
from threshgrid.analysis.catch import counts_key
from threshgrid.analysis.overview import Overview
from threshgrid.analysis.progress import run_notice
from threshgrid.analysis.summary import Summary
from threshgrid.analysis.verdict import conclusions
from threshgrid.analysis.wording import Sheet, arm_phrase, interval, measure_title, number

MAX_METHODS = 12

Role = Literal["headline", "warning", "text", "doubt", "note", "command"]


class Block(NamedTuple):
    """A paragraph or a table."""

    content: str | Sheet
    role: Role = "text"
    is_needed: bool = True  # if not, it gives way where the screen is full
    opens: bool = False  # a new part, with a gap before it


def screen(overview: Overview, *, in_full: bool = False) -> list[Block]:
    """What to use, what to expect and what to do next or, `in_full`, also the reasons and the rivals."""
    manifest, step = overview.tables.manifest, overview.next_step
    warnings = run_notice(overview.tables), *overview.cautions, *manifest.cap_notices[:1]
    blocks = [Block(warning, "warning") for warning in warnings]
    if in_full:
        blocks += _in_full(overview)
    elif overview.leads:
        blocks += _across(overview)
    else:
        blocks += _answer(overview.answers[0])
    blocks.append(Block(f"Next: {step.purpose}", opens=True))
    blocks += [Block(step.command(overview.tables.folder.path), "command")] * bool(step.verb)
    return [block for block in blocks if block.content]


def comparison(summary: Summary) -> Iterator[Block]:
    """One comparison in words, and its leading methods in a table."""
    yield Block(summary.headline, "headline", opens=True)
    yield from map(Block, summary.details)
    if summary.has_results:
        sheet = summary.tests
        yield Block(sheet._replace(rows=sheet.rows[:MAX_METHODS]), opens=True)
        more = f" The report has all {len(sheet.rows):,} methods." * (len(sheet.rows) > MAX_METHODS)
        yield Block(sheet.caption + more, "note")


def _answer(answer: Answer, prefix: str = "") -> Iterator[Block]:
    yield Block(prefix + answer.outcome.headline, "headline", opens=True)
    yield from (Block(caution, "warning") for caution in answer.cautions)
    if results := answer.results:
        lead = answer.conclusion
        rows = [[title, write(one.value), interval(one, write)] for title, one, write, _ in results]
        yield Block(Sheet("", [lead.catch.scope, "expect", lead.interval_title], rows, 1), opens=True)
    yield from map(Block, answer.evidence)
    yield from (Block(doubt, "doubt", is_needed=False) for doubt in answer.doubts)
    yield Block(answer.reliance, is_needed=False)


def _across(overview: Overview) -> Iterator[Block]:
    if not overview.stands_alone:
        yield Block(overview.answer_sheet, opens=True)
        yield Block(counts_key([overview.leading[0].technique]), "note", is_needed=False)
    yield Block(overview.headline, "headline", is_needed=overview.stands_alone, opens=True)
    if overview.stands_alone:
        for summary in overview.summaries[1:]:
            yield Block(summary.headline * summary.has_results, is_needed=False, opens=True)
        yield Block("The report has the tests, and each data set's best model.", "note")


def _in_full(overview: Overview) -> Iterator[Block]:
    if overview.leads:
        yield from _comparisons(overview)
    if overview.stands_alone:
        yield Block(overview.answer_sheet, opens=True)
        yield Block(overview.answer_sheet.caption, "note")
        return
    for answer in overview.answers:
        yield from _answer(answer, f"{answer.conclusion.dataset}: " * overview.leads)
        promise = f"{answer.money} {PROVISO}" if answer.outcome.has_model else ""
        for paragraph in (
            f"{answer.data} {answer.terms} {promise}",
            answer.testing,
            " ".join(answer.remarks),
        ):
            yield Block(" ".join(paragraph.split()), opens=True)
    if not overview.leads:
        yield from _techniques(overview)
        if not overview.answers[0].outcome.voids_ranking:
            yield from _comparisons(overview)


def _comparisons(overview: Overview) -> Iterator[Block]:
    """The first comparison and those that the study asks for in full, and the others by their headline."""
    if overview.leads and not overview.summaries:
        yield Block(overview.headline, "headline")
    for place, summary in enumerate(overview.summaries):
        if place == 0 or summary.comparison.lineup.settings.by:
            yield from comparison(summary)
            yield Block(summary.terms * (place == 0), "note")
        elif summary.has_results:
            yield Block(f"{summary.title}. {summary.headline}", opens=True)


def _techniques(overview: Overview) -> Iterator[Block]:
    """A row for each technique of the only data set, under its best model."""
    (found,), study = conclusions(overview.tables).values(), overview.tables.manifest.study
    answers = list(map(Answer, found[: len(study.techniques)]))
    if len(answers) == 1 or not offers_choice(answers):
        return
    groups: dict[str, list[list[str]]] = {}
    for answer in answers:
        one, outcome = answer.conclusion, answer.outcome
        row = [f"  {one.technique}{'*' * (outcome.kind == 'misses constraint')}", *[""] * 5]
        if outcome.has_model:
            expected = number(one.expected.value), interval(one.expected)
            row[1:] = one.stated_threshold, *expected, *one.catch.cells
        groups.setdefault(arm_phrase(one.arm) if outcome.has_model else outcome.kind, []).append(row)
    rows = [row for name, own in groups.items() for row in ([name, *[""] * 5], *own)]
    headings = ["technique", "threshold", "expected", "95% interval", "caught", "false alarms"]
    yield Block(Sheet("", headings, rows, 1), opens=True)
    key = (
        "A technique is a way to choose the threshold, listed under its best model. Expected is what the "
        f"technique aims at, or else {measure_title(study.rank_by)}. {counts_key(study.techniques)}"
    )
    is_starred = any(answer.outcome.kind == "misses constraint" for answer in answers)
    yield Block(key + " A * means that no model keeps the constraint." * is_starred, "note")
    for answer in answers[1:]:
        if answer.outcome.has_model and answer.money:
            yield Block(f"{answer.conclusion.technique}: {answer.money}")
