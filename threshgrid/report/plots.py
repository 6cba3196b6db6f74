"""A figure's description, drawn by matplotlib as SVG and PDF."""

import warnings
from math import ceil
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from threshgrid.analysis.figure import COLOURS, SHAPES, Figure, Panel, RankDiagram, Series
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.words import printable

WIDTH_INCHES = 6.9  # the text of a two-column page
MAX_LETTERS = 48
LEGEND_LETTERS = 112  # that fit the width
MARKERS = {"circle": "o", "square": "s", "triangle": "^", "diamond": "D", "wedge": "v"}
UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
STYLE = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8ebef",
    "lines.linewidth": 1.1,
    "lines.markersize": 3.8,
    "text.parse_math": False,  # a dollar sign in a user's name stays one
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "threshgrid",
}


def save_figure(figure: Figure | RankDiagram, folder: RunFolder, stem: str, notice: str) -> list[Path]:
    """Writes the figure as SVG and PDF, with any `notice` above it, and returns their paths."""
    paths = {kind: folder.figures_path / f"{stem}.{kind}" for kind in UNDATED}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG keeps such letters as text
        canvas = _draw(figure) if isinstance(figure, Figure) else _draw_diagram(figure)
        if notice:
            canvas.suptitle(printable(notice), fontsize=8)
        for kind, path in paths.items():
            with folder.output(path) as file:
                canvas.savefig(file, format=kind, metadata=UNDATED[kind])
            canvas.set_layout_engine("none")  # laying out takes longer than drawing
    return list(paths.values())


def _draw(figure: Figure) -> Canvas:
    count, names = len(figure.panels), figure.panels[0].y.names
    columns = 3 if count == 3 and names else min(count, 2)
    rows = ceil(count / columns)
    across = min(LEGEND_LETTERS // (max(map(len, map(_label, figure.legend)), default=0) + 8), 5)
    height = rows * (0.7 + 0.2 * len(names) if names else 2.2) + 0.18 * ceil(len(figure.legend) / across)
    canvas = Canvas(figsize=(WIDTH_INCHES, height), layout="constrained")
    for place, panel in enumerate(figure.panels):
        axes = canvas.add_subplot(rows, columns, place + 1)
        _draw_panel(axes, panel, figure.legend)
        axes.tick_params(labelleft=not names or place % columns == 0)
    if figure.legend:
        keys = [Line2D([], [], linestyle="", **_look(index)) for index in range(len(figure.legend))]  # type: ignore[arg-type]
        canvas.legend(
            keys, list(map(_label, figure.legend)), loc="outside lower center", ncols=across, frameon=False
        )
    return canvas


def _draw_diagram(diagram: RankDiagram) -> Canvas:
    """The better half of the methods is named on the left, and the rest on the right."""
    ranks, half, bars = diagram.ranks, ceil(len(diagram.ranks) / 2), 0.45 * len(diagram.cliques)
    labels = [f"{_label(name)} ({rank:.2f})" for name, rank in zip(diagram.methods, ranks, strict=True)]
    width = 2.3 + 0.115 * max(map(len, labels))  # inches for the axis, and for a letter on both sides
    canvas = Canvas(figsize=(width, 0.65 + 0.2 * (half + bars)), layout="constrained")
    axes = canvas.add_subplot(xlim=(1, diagram.worst), ylim=(bars + half + 0.5, 0), yticks=[])
    axes.grid(False)
    axes.spines[:].set_visible(False)
    axes.spines["top"].set_visible(True)
    axes.xaxis.set(ticks_position="top", label_position="top", label_text="mean rank")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for place, (label, rank) in enumerate(zip(labels, ranks, strict=True)):
        is_left = place < half
        end, depth = (1, bars + place + 1) if is_left else (diagram.worst, bars + len(ranks) - place)
        axes.plot([rank, rank, end], [0, depth, depth], color="#3c4654", linewidth=0.8, clip_on=False)
        shift, side = (-4, "right") if is_left else (4, "left")
        axes.annotate(label, (end, depth), (shift, 0), textcoords="offset points", ha=side, va="center")
    for place, (first, last) in enumerate(diagram.cliques, 1):
        pen = {"color": COLOURS[0], "linewidth": 3, "clip_on": False}
        axes.plot([ranks[first], ranks[last]], [0.45 * place] * 2, marker="s", markersize=2, **pen)  # type: ignore[arg-type]
    return canvas


def _label(name: str) -> str:
    """The name, without its middle if it would leave the plot no room."""
    half, text = MAX_LETTERS // 2, printable(name)
    return text if len(text) <= MAX_LETTERS else f"{text[: half - 1]}…{text[-half:]}"


def _draw_panel(axes: Axes, panel: Panel, legend: list[str]) -> None:
    for series in panel.series:
        _draw_series(axes, series, legend.index(series.name) if series.name else 0, bool(panel.y.names))
    axes.set_title(printable(panel.title))
    for axis, given, scale in (
        (axes.xaxis, panel.x, axes.set_xscale),
        (axes.yaxis, panel.y, axes.set_yscale),
    ):
        axis.set_label_text(printable(given.label) + " (log scale)" * given.log)
        if given.names:
            axis.set_ticks(range(len(given.names)), list(map(_label, given.names)))
        elif given.log:
            scale("log")
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_locator(NullLocator())
            if given.span and given.span[1] < 300 * given.span[0]:  # too few powers of ten to read it by
                axis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.set(**{f"{side}lim": axis.span for side, axis in (("x", panel.x), ("y", panel.y)) if axis.span})
    if panel.y.names:
        axes.set_ylim(len(panel.y.names) - 0.5, -0.5)


def _draw_series(axes: Axes, series: Series, index: int, sideways: bool) -> None:
    look = _look(index)
    pens = {
        "guide": {"color": "#8a94a1", "linestyle": "--", "linewidth": 0.8},
        "line": {"color": "#3c4654"},
        "dots": look | {"linestyle": ""},
        "joined": look,
    }
    size = series.size * matplotlib.rcParams["lines.markersize"]
    axes.plot(series.x, series.y, markersize=size, clip_on=False, **pens[series.mark])  # type: ignore[arg-type]
    if series.low and series.high and np.isfinite(series.low).any():
        bars, places = (axes.hlines, series.y) if sideways else (axes.vlines, series.x)
        bars(places, series.low, series.high, color=look["color"])


def _look(index: int) -> dict[str, str]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[SHAPES[index % len(SHAPES)]]}
