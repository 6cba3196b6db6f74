"""A figure, described once. The page draws it as SVG, and matplotlib draws it for a manuscript."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

# Okabe and Ito's colours, which colour-blind readers can tell apart. Each series has a shape as well.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333")
SHAPES = ("circle", "square", "triangle", "diamond", "wedge")

Mark = Literal["dots", "joined", "line", "guide"]


@dataclass(frozen=True)
class Axis:
    label: str = ""
    log: bool = False
    names: list[str] | None = None  # for categories, which sit at 0, 1, 2, ...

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


@dataclass(frozen=True)
class Panel:
    title: str
    x: Axis
    y: Axis
    series: list[Series]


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


def guide(x: Iterable[float], y: Iterable[float]) -> Series:
    """A dashed line to read the other series against."""
    return Series("", list(x), list(y), "guide")
