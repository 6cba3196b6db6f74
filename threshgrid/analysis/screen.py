"""A run's answer as a list of blocks, which the terminal and a notebook each set in their own way."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from threshgrid.analysis.answer import PROVISO, Answer, answers, offers_choice
from threshgrid.analysis.catch import counts_key
from threshgrid.analysis.overview import Overview, technique_sheet
from threshgrid.analysis.progress import run_notice
from threshgrid.analysis.summary import Summary
from threshgrid.analysis.wording import Sheet, interval

MAX_METHODS = 12
# Where the screen is full, the last of these gives way first.
ESSENTIAL, GRAVE, USEFUL, MINOR = range(4)

Role = Literal["headline", "warning", "text", "doubt", "note", "command"]


class Block(NamedTuple):
    """A paragraph or a table."""

    content: str | Sheet
    role: Role = "text"
    rank: int = ESSENTIAL
    opens: bool = False  # a new part, with a gap before it


def screen(overview: Overview, *, in_full: bool = False) -> list[Block]:
    """What to use, what to expect and what to do next or, `in_full`, also the reasons and the rivals."""
    manifest, step = overview.tables.manifest, overview.next_step
    blocks = [
        Block(warning, "warning", GRAVE) for warning in (run_notice(overview.tables), *overview.cautions)
    ]
    blocks += [Block(notice, "warning", USEFUL) for notice in manifest.cap_notices[:1]]
    if in_full:
        blocks += _in_full(overview)
    elif overview.leads:
        blocks += _across(overview)
    else:
        blocks += _answer(overview.leading[0])
    blocks.append(Block(f"Next: {step.purpose}", opens=True))
    blocks += [Block(step.command(overview.tables.folder.path), "command")] * bool(step.verb)
    return [block for block in blocks if block.content]


def compared(overview: Overview, summaries: Iterable[Summary]) -> list[Block]:
    """Comparisons that were asked for by themselves, after all that puts them in doubt."""
    warnings = [Block(caveat, "warning") for caveat in overview.caveats]
    return [*warnings, *(block for summary in summaries for block in _comparison(summary))]


def _comparison(summary: Summary) -> Iterator[Block]:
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
    yield from (Block(caution, "warning", GRAVE) for caution in answer.cautions)
    if results := answer.results:
        rows = [[title, write(one.value), interval(one, write)] for title, one, write, _ in results]
        yield Block(Sheet("", [answer.catch.scope, "expect", answer.interval_title], rows, 1), opens=True)
    yield from (Block(sentences, rank=USEFUL) for sentences in answer.evidence)
    yield from (Block(doubt, "doubt", MINOR) for doubt in answer.doubts)
    yield Block(answer.reliance, rank=MINOR)


def _across(overview: Overview) -> Iterator[Block]:
    if not overview.stands_alone:
        yield Block(overview.answer_sheet, opens=True)
        yield Block(counts_key([overview.leading[0].technique]), "note", MINOR)
    yield Block(overview.headline, "headline", ESSENTIAL if overview.stands_alone else MINOR, opens=True)
    if overview.stands_alone:
        for summary in overview.summaries[1:]:
            yield Block(summary.headline * summary.has_results, rank=MINOR, opens=True)
        yield Block("The report has the tests, and each data set's best model.", "note", MINOR)


def _in_full(overview: Overview) -> Iterator[Block]:
    if overview.leads:
        yield from _comparisons(overview)
    if overview.stands_alone:
        yield Block(overview.answer_sheet, opens=True)
        yield Block(overview.answer_sheet.caption, "note")
        return
    for answer in overview.leading:
        yield from _answer(answer, f"{answer.dataset}: " * overview.leads)
        promise = f"{answer.costs} {PROVISO}" if answer.outcome.has_model else ""
        for paragraph in (
            f"{answer.data} {answer.terms} {promise}",
            answer.testing,
            " ".join(answer.remarks),
        ):
            yield Block(" ".join(paragraph.split()), opens=True)
    if not overview.leads:
        yield from _techniques(overview)
        if not overview.leading[0].outcome.voids_ranking:
            yield from _comparisons(overview)


def _comparisons(overview: Overview) -> Iterator[Block]:
    """The first comparison and those that the study asks for in full, and the others by their headline."""
    if overview.leads and not overview.summaries:
        yield Block(overview.headline, "headline")
    for place, summary in enumerate(overview.summaries):
        if place == 0 or summary.comparison.lineup.settings.by:
            yield from _comparison(summary)
            yield Block(summary.terms * (place == 0), "note")
        elif summary.has_results:
            yield Block(f"{summary.title}. {summary.headline}", opens=True)


def _techniques(overview: Overview) -> Iterator[Block]:
    """A row for each technique of the only data set, under its best model."""
    (found,) = answers(overview.tables).values()
    found = found[: len(overview.tables.manifest.study.techniques)]
    if len(found) == 1 or not offers_choice(found):
        return
    yield Block(sheet := technique_sheet(found), opens=True)
    yield Block(f"{sheet.caption} {counts_key(one.technique for one in found)}", "note")
    yield from (
        Block(f"{one.technique}: {one.costs}") for one in found[1:] if one.outcome.has_model and one.costs
    )
