"""A table for a reader, described once. The terminal, the page, Markdown and LaTeX each set it their way."""

from math import isnan
from typing import NamedTuple

from threshgrid.analysis.wording import p_text


class Sheet(NamedTuple):
    """A table whose cells are already text."""

    caption: str
    headings: list[str]
    rows: list[list[str]]
    text_columns: int  # they come first, and the rest hold numbers
    label: str = "table"  # by which a manuscript refers to it
    bold: frozenset[tuple[int, int]] = frozenset()  # cells, by row and column
    totals: int = 0  # the last rows, which sum up the others


def cell(value: float, form: str = ".3f") -> str:
    return "n/a" if isnan(value) else format(value, form)


def p_cell(value: float) -> str:
    """The p-value as a sentence would quote it, without the words."""
    return "" if isnan(value) else p_text(value).removeprefix("p ").removeprefix("= ").replace(" ", "")


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
