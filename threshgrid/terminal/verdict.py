"""A run's answer, a fitted model and a check of it, as lines of a terminal."""

from collections.abc import Iterable, Iterator
from math import nan
from textwrap import wrap

from rich.cells import cell_len

from threshgrid.analysis.catch import Catch, money_text
from threshgrid.analysis.overview import Overview
from threshgrid.analysis.screen import ESSENTIAL, GRAVE, Block, Role, compared, screen
from threshgrid.analysis.summary import Summary
from threshgrid.analysis.wording import Sheet, daily_rule, measure_title, number
from threshgrid.deploy.card import Card, Expected
from threshgrid.deploy.check import Check, Finding
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.words import amount, listed
from threshgrid.terminal.streams import Line, in_callers_terms, print_lines, stdout

MIN_WIDTH = 20
MAX_WIDTH = 100
SCREEN_WIDTH = 80
SCREEN_LINES = 14  # the path of the report makes 15
MIN_ROWS = 3  # of a table that is cut short
STYLES: dict[Role, str] = {"headline": "bold", "command": "bold", "warning": "yellow", "note": "dim"}

MAX_SHIFTS = 10


def verdict_lines(tables: Tables, width: int, *, in_full: bool = False) -> Iterator[Line]:
    """The answer, wrapped to at most that many columns. Unless it is wanted `in_full`, it fits one screen."""
    blocks = screen(Overview(tables), in_full=in_full)
    has_failures = tables.units["error"].notna().any()  # the command then adds a line on those
    return _lines(blocks if in_full else _fitted(blocks, SCREEN_LINES - int(has_failures)), width)


def summary_lines(tables: Tables, summaries: Iterable[Summary], width: int) -> Iterator[Line]:
    """Comparisons in words, each with its leading methods in a table."""
    return _lines(compared(Overview(tables), summaries), width)


def show_verdict(tables: Tables) -> None:
    print_lines(verdict_lines(tables, stdout.width, in_full=True))


def _fitted(blocks: list[Block], lines: int) -> list[Block]:
    """The blocks in that many lines, with a note on what the report has besides, and the gaps that still fit.

    First, blocks give way by their rank, from the last one up. What is essential stays, and so does the first
    grave warning. If those are still too long, the longest is cut short.
    """
    gravest = next((block for block in blocks if block.rank == GRAVE), None)
    spare = [block for block in blocks if block.rank != ESSENTIAL and block is not gravest]
    spare.sort(key=lambda block: block.rank)
    kept, note, doubts = list(blocks), list[Block](), 0
    while (room := lines - sum(map(_height, kept + note))) < 0:
        if spare:
            kept.remove(dropped := spare.pop())
            doubts += dropped.role in ("warning", "doubt")
            more = amount(doubts, "more doubt") if doubts else ""
        else:
            place = kept.index(max(filter(_shortened, kept), key=_height))
            kept[place] = _shortened(kept[place]) or kept[place]
            more = "the rest" + f", and {amount(doubts, 'more doubt')}" * bool(doubts)
        note = [Block(f"The report has {more}.", "note")] * bool(more)
    gaps = [block for block in reversed(kept) if block.opens][:room]
    return [block._replace(opens=block in gaps) for block in kept] + note


def _height(block: Block) -> int:
    return len(list(_lines([block._replace(opens=False)], SCREEN_WIDTH)))


def _shortened(block: Block) -> Block | None:
    """The block less its last row or line, or None if it has none to spare."""
    if isinstance(whole := block.content, Sheet):
        return (
            block._replace(content=whole._replace(rows=whole.rows[:-1]))
            if len(whole.rows) > MIN_ROWS
            else None
        )
    if (height := _height(block)) == 1:
        return None
    lines = _wrapped(whole, SCREEN_WIDTH, height - 1)
    return block._replace(content=" ".join(lines))


def _wrapped(text: str, width: int, most: int | None = None) -> list[str]:
    return wrap(in_callers_terms(text), width, break_on_hyphens=False, max_lines=most, placeholder=" ...")


def _lines(blocks: Iterable[Block], width: int) -> Iterator[Line]:
    width = max(min(width, MAX_WIDTH), MIN_WIDTH)
    for content, role, _, opens in blocks:
        yield from [Line()] * opens
        if isinstance(content, Sheet):
            yield from _table(content, width)
        elif role == "command":
            yield Line(f"  {content}", STYLES[role])  # unbroken, so that it can be pasted
        else:
            yield from (Line(text, STYLES.get(role)) for text in _wrapped(content, width))


def _table(sheet: Sheet, width: int) -> Iterator[Line]:
    """The sheet in columns, of which the text ones are joined. A name that is too long gets its own line."""
    split = sheet.text_columns
    rows = [(": ".join(row[:split]), row[split:]) for row in (sheet.headings, *sheet.rows)]
    widths = [max(map(len, column)) for column in zip(*(cells for _, cells in rows), strict=True)]
    room = width - sum(widths) - 2 * len(widths)
    first = max((cell_len(name) for name, cells in rows if any(cells) and cell_len(name) <= room), default=0)
    for place, (name, cells) in enumerate(rows):
        style, numbers = None if place else "dim", "  ".join(map(str.rjust, cells, widths))
        is_apart = cell_len(name) > first and any(cells)
        yield from [Line(name, style)] * is_apart
        start = " " * first if is_apart else name + " " * (first - cell_len(name))
        yield Line(f"{start}  {numbers}".rstrip(), style)


def model_lines(card: Card) -> Iterator[Line]:
    """Lines on the model's threshold, what to expect of it, and anything that is wrong with it."""
    expected = card.expected
    rates = _estimate(expected, "tpr"), _estimate(expected, "fpr")
    catch = Catch.of(expected.prevalence or card.prevalence, *rates, card.technique)
    # In full: a rounded threshold would flag other rows than the model does.
    yield Line(daily_rule(catch.daily) if catch.daily else f"Threshold: {card.threshold!r}. {card.rule}.")
    yield Line(catch.describe())
    tests = amount(expected.folds - expected.folds_without_threshold, "test")
    basis = f"on resamples of {amount(card.retuned.rows, 'new row')}" if card.retuned else "in the run"
    yield Line(f"Those figures come from {tests} {basis}, each with a threshold chosen in the same way.")
    if expected.money:
        yield Line(money_text(expected.money, _estimate(expected, "cost")))
    if expected.constraints_met_in_folds is not None:
        yield Line(f"The constraint was kept in {expected.constraints_met_in_folds} of those tests.")
    if history := card.columns.history:
        needs = "earlier rows and their labels" if history.uses_labels else "earlier rows"
        reach = history.timeline.length(history.reach)
        yield Line(
            in_callers_terms(f"The model looks back {reach} on {needs}. Give it the log with --history.")
        )
    if card.split:
        yield Line(in_callers_terms(card.split))
    if card.tuned_threshold is not None:
        yield Line(
            f"The threshold moved from {card.tuned_threshold:.3g}, as this model scores on another scale."
        )
    if card.flags not in (None, "some rows"):
        yield Line(f"This model flags {card.flags}.", "yellow")
    if expected.beats_chance is False:
        yield Line("It does not beat chance.", "yellow")
    if card.runs_code_on_loading:
        warning = "This estimator is saved as a pickle, which can run code on loading: that needs --trust."
        yield Line(in_callers_terms(warning))


def check_lines(check: Check) -> Iterator[Line]:
    """The verdict of a check, the promise beside the delivery, the alerts and the shifted columns."""
    titles = {name: measure_title(name) for name in check.measures}
    if check.budget and check.budget.broken:
        yield Line(check.budget.describe_breach(), "bold red")
    if check.alerts_are_broken:
        more = "more" if check.alerts.rate > check.alerts.expected_rate else "fewer"
        yield Line(f"The promise is broken: the model flags far {more} rows than it should.", "bold red")
    if broken := [titles[name] for name, one in check.measures.items() if one.broken]:
        verb = "is" if len(broken) == 1 else "are"
        yield Line(f"The promise is broken: {listed(broken)} {verb} worse than chance explains.", "bold red")
    elif check.status == "kept":
        yield Line("The promise holds, as far as these rows can show.", "bold")
    elif check.status == "unknown":
        why = "these rows have too few positives" if check.is_measured else "no flagged row has a label"
        yield Line(f"The promise cannot be judged, as {why}.", "bold")
    if check.is_measured:
        kind = f"{'labelled' if check.labelled == 'all' else 'reviewed'} {check.counted}"
        yield Line(f"{amount(check.labelled_rows, kind)}, with {amount(check.positives, 'positive')}.")
        if check.counted == "case":
            yield Line("An entity counts as blocked once it is caught, so its later days are left out.")
        if check.labelled == "alerts":
            yield Line("The labels do not cover all rows, so recall is unknown and only precision is judged.")
        rows = [("", "promised (95% interval)", "delivered (95% interval)", "")] + [
            (titles[name], _figure(one.promised), _figure(one.delivered), "broken" * one.broken)
            for name, one in check.measures.items()
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield from (Line("  " + "   ".join(map(str.ljust, row, widths)).rstrip()) for row in rows)
    if check.money:
        yield Line(money_text(check.money))
    if check.counted == "row":
        yield Line(check.alerts.describe(), "yellow" if check.alerts.is_far else None)
    yield Line("These columns have shifted:" if check.shifts else "No column has clearly shifted.")
    yield from (Line(f"  {column} {change}.") for column, change in check.shifts[:MAX_SHIFTS])
    if len(check.shifts) > MAX_SHIFTS:
        yield Line(f"  And {amount(len(check.shifts) - MAX_SHIFTS, 'more column')}.")


def _estimate(expected: Expected, measure: str) -> Expectation:
    """The measure's value and interval, with NaN for what the card does not have."""
    ends = expected.recall_interval if measure == "tpr" else expected.intervals.get(measure)
    return Expectation(expected.means.get(measure, nan), *ends or (nan, nan))


def _figure(figure: Finding | None) -> str:
    return f"{number(figure.value)} ({number(figure.low)} to {number(figure.high)})" if figure else "unknown"
