"""A run's verdict, as values, as text and as HTML."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from threshgrid.analysis.answer import Answer
from threshgrid.analysis.overview import Overview
from threshgrid.analysis.progress import run_notice
from threshgrid.analysis.verdict import Conclusion, conclusions
from threshgrid.analysis.wording import arm_phrase, interval, number
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.rival import Rival
from threshgrid.tasks.words import printable
from threshgrid.terminal.streams import Line
from threshgrid.terminal.terms import in_callers_terms
from threshgrid.terminal.verdict import MAX_WIDTH, verdict_lines
from threshgrid.threshold.objectives import Money

HEADINGS = (
    *("Technique", "Best model", "Threshold", "Expected on new rows", "95% interval"),
    *("Caught, in 10,000 rows", "False alarms, in 10,000 rows"),
)


@dataclass(frozen=True)
class Recommendation:
    """The best arm for one data set and technique, and what it promises."""

    dataset: str
    technique: str
    classifier: str
    sampler: str
    ratio: str
    threshold: float  # the one that `Run.fit` saves or, where only that can find it, the mean over folds
    expected: dict[str, Expectation]  # by measure: its `value`, and the `low` and `high` of its 95% interval
    beats_chance: bool
    money: Money | None  # for a cost technique
    baseline: Rival | None  # the comparison with today's rule, if the study names one


class Verdict:
    """Which arm to use and how sure that is. Print it, or show it in a notebook."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._overview, count = Overview(tables), len(tables.manifest.study.techniques)
        self._conclusions = {name: found[:count] for name, found in conclusions(tables).items()}

    @property
    def headline(self) -> str:
        """The first sentence: the answer across the data sets, or the verdict on the only one."""
        if self._overview.leads:
            return self._overview.headline
        return Answer(next(iter(self._conclusions.values()))[0]).headline

    @property
    def best(self) -> Recommendation | None:
        """The recommendation for the first data set and technique, or None if no arm has a threshold."""
        lead = next(iter(self._conclusions.values()))[0]
        return _recommendation(lead) if lead.has_winner else None

    @property
    def recommendations(self) -> list[Recommendation]:
        """A recommendation for each data set and technique that has a threshold."""
        return [
            _recommendation(one) for found in self._conclusions.values() for one in found if one.has_winner
        ]

    def lines(self, width: int = MAX_WIDTH) -> Iterator[Line]:
        """The text that a run ends with, wrapped to that width."""
        return verdict_lines(self._tables, width)

    def __repr__(self) -> str:
        return printable("\n".join(line.text for line in self.lines())).strip()

    def _repr_html_(self) -> str:
        return "\n".join(["<div>", *self._html_parts(), "</div>"])

    def _html_parts(self) -> Iterator[str]:
        if notice := run_notice(self._tables):
            yield f"<p>{_element('mark', notice)}</p>"
        yield from (f"<p>{_element('mark', caution)}</p>" for caution in self._overview.cautions)
        for summary in self._overview.summaries * self._overview.leads:
            yield _element("h3", summary.headline)
            yield f"<ul>{''.join(_element('li', sentence) for sentence in summary.details)}</ul>"
            if summary.has_results:
                yield from _table(summary.tests.headings, summary.tests.rows)
                yield _element("p", summary.tests.caption)
        for name, found in () if self._overview.stands_alone else self._conclusions.items():
            answer = Answer(found[0])
            yield from [f"<p>{_element('mark', in_callers_terms(answer.preface))}</p>"] * bool(answer.preface)
            yield _element("h3", f"{name}: " * (len(self._conclusions) > 1) + answer.headline)
            yield from (f"<p>{_element('mark', in_callers_terms(one))}</p>" for one in answer.cautions)
            yield from (_element("p", in_callers_terms(paragraph)) for paragraph in answer.paragraphs)
            if rows := [_cells(conclusion) for conclusion in found if conclusion.has_winner]:
                yield from _table(HEADINGS, rows)


def _recommendation(conclusion: Conclusion) -> Recommendation:
    arm, promise = conclusion.arm, conclusion.promise
    return Recommendation(
        dataset=conclusion.dataset,
        technique=conclusion.technique,
        classifier=arm.classifier,
        sampler=arm.sampler,
        ratio=arm.ratio,
        threshold=conclusion.nearest_threshold,
        expected=promise.measures,
        beats_chance=promise.beats_chance,
        money=conclusion.money,
        baseline=conclusion.rival,
    )


def _cells(conclusion: Conclusion) -> tuple[str, ...]:
    return (
        conclusion.technique,
        arm_phrase(conclusion.arm),
        conclusion.stated_threshold,
        f"{conclusion.measure} {number(conclusion.expected.value)}",
        interval(conclusion.expected),
        *conclusion.catch.cells,
    )


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    yield f"<table><tr>{''.join(_element('th', heading) for heading in headings)}</tr>"
    yield from (f"<tr>{''.join(_element('td', cell) for cell in row)}</tr>" for row in rows)
    yield "</table>"


def _element(tag: str, text: str) -> str:
    # A notebook would typeset what stands between two dollar signs, unless they are in elements of their own.
    return f"<{tag}>{escape(printable(text)).replace('$', '<span>$</span>')}</{tag}>"
