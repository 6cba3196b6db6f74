"""Tables of text as Markdown and as LaTeX, in which a user's names stay text."""

import re
from typing import NamedTuple

from threshgrid.tasks.words import printable

LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
)


class Sheet(NamedTuple):
    """A table whose cells are already text."""

    caption: str
    headings: list[str]
    rows: list[list[str]]
    text_columns: int  # they come first, and the rest hold numbers


def as_markdown(sheet: Sheet) -> str:
    rule = ["---" if place < sheet.text_columns else "--:" for place in range(len(sheet.headings))]
    head, *body = ([_markdown(cell) for cell in row] for row in (sheet.headings, *sheet.rows))
    lines = [f"| {' | '.join(row)} |" for row in (head, rule, *body)]
    return "\n".join([f"**{_markdown(sheet.caption)}**", "", *lines, ""])


def as_latex(sheet: Sheet) -> str:
    alignment = ("l" * sheet.text_columns).ljust(len(sheet.headings), "r")
    head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in (sheet.headings, *sheet.rows))
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{_latex(sheet.caption)}}}",
            rf"\begin{{tabular}}{{{alignment}}}",
            *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    )


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _markdown(text: str) -> str:
    """The text, escaped for Markdown. An underscore within a word means nothing there, and stays."""
    return re.sub(r"[\\`*\[\]<|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))


def _latex(text: str) -> str:
    escaped = _one_line(text).translate(LATEX)
    return escaped.replace(r"\textgreater{}=", r"$\geq$").replace(r"\textless{}=", r"$\leq$")
