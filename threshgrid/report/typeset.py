"""Tables and prose as Markdown and as LaTeX, in which a user's names stay text.

A LaTeX table needs only booktabs, and always fits: long names wrap, and a table that is too wide or too long
goes on in another.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import product

from threshgrid.analysis.wording import Sheet
from threshgrid.tasks.words import printable

LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
)
BEYOND_PDFLATEX = re.compile("[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿČčŁłŠšŽž]+")

# Widths are in ems of \footnotesize Computer Modern, which is wider than Times.
PAGE, COLUMN = 38.5, 23.0  # the text of a plain `article`, and one of its two columns, at 10 to 12 points
GAP = 0.7
WRAPPED = 9  # the width of a long heading or name, unless another keeps its table whole
LONG_WORD = 14  # in prose, a wider word may break
HEADING_BREAKS = (" ", " |(?<=_)")  # where a heading may wrap, the better first
BOLD = 1.15
NAME_WIDTHS = (16, 13, 12, 11, 10, 9, 8, 7, 6)  # to which names may be wrapped, the widest first
LETTERS = {  # any other is as wide as a capital
    **dict.fromkeys("ijlf.,:;'|![]", 0.31),
    **dict.fromkeys(" -_rst()", 0.39),
    **dict.fromkeys("0123456789/acegoz", 0.5),
    **dict.fromkeys("bdhknpquvxy", 0.56),
    **dict.fromkeys("mMW%", 1.03),
}
MAX_LINES = 40


def as_markdown(sheet: Sheet) -> str:
    rule = ["---" if place < sheet.text_columns else "--:" for place in range(len(sheet.headings))]
    head, *body = ([markdown(cell) for cell in row] for row in (sheet.headings, *sheet.rows))
    for row, column in sheet.bold:
        body[row][column] = f"**{body[row][column]}**"
    lines = [f"| {' | '.join(row)} |" for row in (head, rule, *body)]
    return "\n".join([f"**{markdown(sheet.caption)}**", "", *lines, ""])


def as_latex(sheet: Sheet) -> list[str]:
    """The sheet as one table, or as several if it fits no page."""
    widths, column_groups = _layout(sheet)
    head, *body = ([*map(_wrapped, row, widths)] for row in (sheet.headings, *sheet.rows))
    row_groups = _packed([max(map(len, row)) for row in body], MAX_LINES - max(map(len, head)))

    def line(cells: list[list[str]], columns: list[int], row: int = -1) -> str:
        texts = (
            _cell(cells[at], at >= sheet.text_columns, (row, at) in sheet.bold, row < 0) for at in columns
        )
        return " & ".join(texts) + r" \\"

    tables = []
    for part, (columns, rows) in enumerate(product(column_groups, row_groups), 1):
        kind = "table" if sum(widths[at] + GAP for at in columns) <= COLUMN else "table*"
        caption = latex_prose(sheet.caption) if part == 1 else rf"Table~\ref{{tab:{sheet.label}}}, continued."
        alignment = ("l" * sheet.text_columns).ljust(len(columns), "r")
        lines = [
            rf"\begin{{{kind}}}[{'h' * (kind == 'table')}tbp]",
            rf"\caption{{{caption}}}\label{{tab:{sheet.label}{f'-part-{part}' * (part > 1)}}}",
            rf"\medskip\centering\footnotesize\setlength{{\tabcolsep}}{{{GAP / 2}em}}",
            rf"\begin{{tabular}}{{@{{}}{alignment}@{{}}}}",
            *(r"\toprule", line(head, columns), r"\midrule"),
            *(
                r"\midrule " * (row == len(body) - sheet.totals) + line(body[row], columns, row)
                for row in rows
            ),
            *(r"\bottomrule", r"\end{tabular}", rf"\end{{{kind}}}", ""),
        ]
        tables.append("\n".join(lines))
    return tables


def markdown(text: str) -> str:
    """The text, escaped for Markdown. An underscore within a word means nothing there, and stays."""
    return re.sub(r"[\\`*\[\]<|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))


def latex(text: str) -> str:
    """The text, escaped for LaTeX. What pdfLaTeX cannot set becomes a question mark there alone."""
    escaped = _one_line(text).translate(LATEX)
    escaped = escaped.replace(r"\textgreater{}=", r"$\geq$").replace(r"\textless{}=", r"$\leq$")
    return BEYOND_PDFLATEX.sub(r"\\ifdefined\\Umathcode{}\g<0>\\else?\\fi{}", escaped)


def latex_prose(text: str) -> str:
    """The same, with places to break a name that is longer than a line."""
    words = (_wrapped(word, LONG_WORD) for word in text.split())
    return " ".join(r"\allowbreak{}".join(map(latex, pieces)) for pieces in words)


def _layout(sheet: Sheet) -> tuple[list[float], list[list[int]]]:
    """Each column's width, and the columns of each table. Every table repeats the text columns."""
    count = sheet.text_columns
    names = [max(map(_width, column)) for column in zip(sheet.headings, *sheet.rows, strict=True)][:count]
    layouts = []
    for breaks, limit in product(HEADING_BREAKS, NAME_WIDTHS):
        numbers = [_number_width(sheet, column, breaks) for column in range(count, len(sheet.headings))]
        widths = [min(width, limit) for width in names]
        groups = _packed([width + GAP for width in numbers], PAGE + GAP - sum(widths) - GAP * count)
        layouts.append((widths + numbers, [[*range(count), *(count + at for at in one)] for one in groups]))
    return next((layout for layout in layouts if len(layout[1]) == 1), layouts[NAME_WIDTHS.index(WRAPPED)])


def _number_width(sheet: Sheet, column: int, breaks: str) -> float:
    """The width of a column's numbers, or of the longest word in its heading."""
    words = [min(_width(word), WRAPPED) for word in re.split(breaks, sheet.headings[column])]
    cells = [  # a minus is as wide as a plus
        _width(row[column].replace("-", "+")) * (BOLD if (place, column) in sheet.bold else 1)
        for place, row in enumerate(sheet.rows)
    ]
    return max(words + cells, default=0)


def _packed(sizes: Sequence[float], room: float) -> list[list[int]]:
    """The places of the sizes, in order, in groups that fit the room."""
    groups: list[list[int]] = [[]]
    for place, size in enumerate(sizes):
        if groups[-1] and sum(sizes[at] for at in groups[-1]) + size > room + 1e-9:
            groups.append([])
        groups[-1].append(place)
    return groups


def _wrapped(text: str, room: float) -> list[str]:
    """The text's lines. They break at a space, else after a mark within a name, else anywhere."""

    def pieces(whole: str, breaks: Sequence[str]) -> Iterator[str]:
        if _width(whole.rstrip()) <= room or not breaks:
            yield whole
        else:
            yield from (piece for part in re.split(breaks[0], whole) for piece in pieces(part, breaks[1:]))

    lines = [""]
    for piece in pieces(_one_line(text), ["(?<= )", "(?<=[_./(-])", ""]):
        if lines[-1] and _width((lines[-1] + piece).rstrip()) > room:
            lines.append("")
        lines[-1] += piece
    return lines


def _width(text: str) -> float:
    return sum(LETTERS.get(letter, 0.79) for letter in re.sub("[<>]=", "=", text))


def _cell(lines: list[str], is_number: bool, is_bold: bool, is_heading: bool) -> str:
    text = r"\\".join(map(latex, lines))
    if is_number and not is_heading:
        text = text.replace("-", "$-$")
    if len(lines) > 1:
        shape = f"[{'b' if is_heading else 't'}]{{@{{}}{'r' if is_number else 'l'}@{{}}}}"
        text = rf"\begin{{tabular}}{shape}{text}\end{{tabular}}"
    return rf"\textbf{{{text}}}" if is_bold else text


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
