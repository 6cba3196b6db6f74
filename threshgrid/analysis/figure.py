"""A figure, described once. The page draws it as SVG, and matplotlib draws it for a manuscript."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd

from threshgrid.threshold.measures import SIGNED_MEASURES

# Okabe and Ito's colours, which colour-blind readers can tell apart. Each series has a shape as well.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333")
SHAPES = ("circle", "square", "triangle", "diamond", "wedge")

MAX_ROWS = 30
MARGIN = 0.06  # of an axis, on either side of its values
VERDICT_KEY = (
    "The marker gives the verdict, which allows for the number of comparisons. A bar is the 95% interval of "
    'one comparison alone, so where only the bar is clear of 0, the verdict says "probably".'
)

Mark = Literal["dots", "joined", "line", "guide"]
Side = Literal["x", "y"]


@dataclass(frozen=True)
class Axis:
    label: str = ""
    log: bool = False
    names: list[str] | None = None  # for categories, which sit at 0, 1, 2, ...
    scale: str = ""  # within a figure, the axes on one side that have the same scale share their span
    span: tuple[float, float] | None = None  # the figure fills it in

    @classmethod
    def fitting(cls, label: str, values: Iterable[float]) -> "Axis":
        """An axis for the values: logarithmic if they are positive and span orders of magnitude."""
        known = [value for value in values if np.isfinite(value)]
        return cls(label, log=bool(known and min(known) > 0 and max(known) > 30 * min(known)))


@dataclass(frozen=True)
class Series:
    name: str  # an unnamed series stays out of the legend
    x: list[float]
    y: list[float]
    mark: Mark = "joined"
    low: list[float] | None = None  # an interval along y, or along x if y holds categories
    high: list[float] | None = None
    labels: list[str] | None = None  # for the pointer
    size: float = 1  # of its markers


@dataclass(frozen=True)
class Panel:
    title: str
    x: Axis
    y: Axis
    series: list[Series]

    def along(self, side: Side) -> list[float]:
        """The values that one axis must hold, with the ends of any intervals along it."""
        has_intervals = (side == "x") == bool(self.y.names)
        keys = (side, "low", "high") if has_intervals else (side,)
        return [value for series in self.series for key in keys for value in getattr(series, key) or ()]


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    caption: str
    panels: list[Panel]
    legend: list[str] = field(init=False)

    def __post_init__(self) -> None:
        names = (series.name for panel in self.panels for series in panel.series if series.name)
        object.__setattr__(self, "legend", list(dict.fromkeys(names)))
        panels = [replace(one, x=self._shared(one.x, "x"), y=self._shared(one.y, "y")) for one in self.panels]
        object.__setattr__(self, "panels", panels)

    def _shared(self, axis: Axis, side: Side) -> Axis:
        peers = [panel for panel in self.panels if getattr(panel, side).scale == axis.scale]
        values = np.array([value for panel in peers for value in panel.along(side)], dtype=np.float64)
        values = values[np.isfinite(values)]
        if axis.names or not len(values):
            return axis
        log = any(getattr(panel, side).log for panel in peers) and bool(values.min() > 0)
        return replace(axis, log=log, span=_span(float(values.min()), float(values.max()), log))


@dataclass(frozen=True)
class RankDiagram:
    """A critical-difference diagram: methods along an axis of mean ranks, best first."""

    name: str
    title: str
    caption: str
    methods: list[str]
    ranks: list[float]
    worst: int  # the rank that the axis ends at
    cliques: list[tuple[int, int]]  # the first and last of the methods that each bar joins


def scale_of(measure: str) -> str:
    """The scale that a measure is drawn on. Those of another range or size than most have their own."""
    return measure if measure in (*SIGNED_MEASURES, "auc", "cost", "fpr", "flagged") else ""


def series_by(rows: pd.DataFrame, name: str, x: str, y: str, mark: Mark = "joined") -> list[Series]:
    """A series for each value of the column `name`, or one unnamed series if `name` is empty.

    The rows may have a `label`, and an interval along one axis, in columns that end in `_low` and `_high`.
    """
    bounded = x if f"{x}_low" in rows else y

    def series(title: object, part: pd.DataFrame) -> Series:
        extras = (
            list(part[key]) if key in part else None for key in (f"{bounded}_low", f"{bounded}_high", "label")
        )
        low, high, labels = extras
        return Series(str(title), list(part[x]), list(part[y]), mark, low, high, labels)

    return [series(*group) for group in (rows.groupby(name, observed=True) if name else [("", rows)])]


def guide(x: Iterable[float], y: Iterable[float]) -> Series:
    """A dashed line to read the other series against."""
    return Series("", list(x), list(y), "guide")


def upright(value: float, names: list[str]) -> Series:
    """A dashed line at the value, across all the categories of a vertical axis."""
    return guide([value, value], [-0.5, len(names) - 0.5])


def _span(low: float, high: float, log: bool) -> tuple[float, float]:
    """The range with a margin. That stops at -1, 0 and 1, where the ranges of measures end."""
    if log:
        factor = (high / low) ** MARGIN
        start, end = low / factor, high * factor
    else:
        room = MARGIN * (high - low if high - low > 1e-9 else abs(high) or 1)
        start, end = low - room, high + room
    start = max([start, *(limit for limit in (-1, 0) if limit <= low)])
    return start, min(end, 1) if high <= 1 else end
