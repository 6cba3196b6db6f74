"""A run's verdict, as values, as text and as HTML."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from threshgrid.analysis.answer import Answer, OutcomeKind
from threshgrid.analysis.overview import Overview
from threshgrid.analysis.screen import Block, Role, screen
from threshgrid.analysis.verdict import Conclusion, conclusions
from threshgrid.analysis.wording import Sheet
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.rival import Rival
from threshgrid.tasks.words import printable
from threshgrid.terminal.streams import Line, in_callers_terms
from threshgrid.terminal.verdict import MAX_WIDTH, verdict_lines
from threshgrid.threshold.objectives import Money

TAGS: dict[Role, str] = {"headline": "h3", "warning": "mark", "command": "pre"}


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
    outcome: OutcomeKind  # "use", or what stands in the way


class Verdict:
    """Which arm to use and how sure that is. Print it, or show it in a notebook."""

    def __init__(self, tables: Tables, *, in_full: bool = False) -> None:
        self._tables, self._overview, self._in_full = tables, Overview(tables), in_full

    @property
    def details(self) -> "Verdict":
        """The same verdict, which also prints its reasons, the rivals and every technique."""
        return Verdict(self._tables, in_full=True)

    @property
    def headline(self) -> str:
        """The first sentence: the answer across the data sets, or the verdict on the only one."""
        overview = self._overview
        return overview.headline if overview.leads else overview.answers[0].outcome.headline

    @property
    def best(self) -> Recommendation | None:
        """The recommendation for the first data set and technique, or None if no arm has a threshold."""
        lead = self._overview.leading[0]
        return _recommendation(lead) if lead.has_winner else None

    @property
    def recommendations(self) -> list[Recommendation]:
        """A recommendation for each data set and technique that has a threshold."""
        count, every = len(self._tables.manifest.study.techniques), conclusions(self._tables).values()
        return [_recommendation(one) for found in every for one in found[:count] if one.has_winner]

    def lines(self, width: int = MAX_WIDTH) -> Iterator[Line]:
        """The text that a run ends with, wrapped to that width."""
        return verdict_lines(self._tables, width, in_full=self._in_full)

    def __repr__(self) -> str:
        return printable("\n".join(line.text for line in self.lines())).strip()

    def _repr_html_(self) -> str:
        return "\n".join(["<div>", *map(_html, screen(self._overview, in_full=self._in_full)), "</div>"])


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
        outcome=Answer(conclusion).outcome.kind,
    )


def _html(block: Block) -> str:
    if isinstance(sheet := block.content, Sheet):
        rows = [("th", sheet.headings), *(("td", row) for row in sheet.rows)]
        lines = (f"<tr>{''.join(_element(tag, cell) for cell in cells)}</tr>" for tag, cells in rows)
        return f"<table>{''.join(lines)}</table>"
    text = sheet if block.role == "command" else in_callers_terms(sheet)
    return f"<div>{_element(TAGS.get(block.role, 'p'), text)}</div>"


def _element(tag: str, text: str) -> str:
    # A notebook would typeset what stands between two dollar signs, unless they are in elements of their own.
    return f"<{tag}>{escape(printable(text)).replace('$', '<span>$</span>')}</{tag}>"
