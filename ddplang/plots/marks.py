"""What a chart is made of. A `colour` counts from 0 in the palette, and None is the grey of the data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ddplang.posterior.results import band_levels, quantiles

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


@dataclass(frozen=True)
class Series:
    x: np.ndarray
    y: np.ndarray
    label: str = ""
    colour: int | None = 0
    band: tuple[np.ndarray, np.ndarray] | None = None
    faint: bool = False


@dataclass(frozen=True)
class Line(Series):
    steps: bool = False


@dataclass(frozen=True)
class Dots(Series):
    """A band is drawn as a whisker on each dot."""


@dataclass(frozen=True)
class Guide(Series):
    """A straight line that marks a value. With no points, it is only an entry in the legend."""


@dataclass(frozen=True)
class Bars(Series):
    """`x` holds the edges, so it is one longer than `y`, the tops."""

    bottom: np.ndarray | float = 0.0


@dataclass(frozen=True)
class Field:
    """`values` has a row for each `y` and a column for each `x`."""

    x: np.ndarray
    y: np.ndarray
    values: np.ndarray
    label: str
    limits: tuple[float, float] | None = None
    pale: bool = False  # white at the bottom of its scale, so that dots show on it
    smooth: bool = True


class Edge(NamedTuple):
    """From the smaller cell to the larger, with the share of draws in which they differ, and that in words."""

    low: str
    high: str
    chance: float
    text: str


@dataclass(frozen=True)
class Network:
    places: dict[str, tuple[float, float]]
    edges: list[Edge]


@dataclass(frozen=True)
class Intervals:
    """One under another, each between its label and its text. Ratios have a log scale."""

    labels: list[str]
    middle: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    texts: list[str]
    are_ratios: bool


Mark = Series | Field | Network | Intervals


@dataclass(frozen=True)
class LogScale:
    """With `has_zero`, the axis runs evenly from 0 to `least` in as much room as a decade takes."""

    least: float
    has_zero: bool

    @staticmethod
    def reaching(value: float, has_zero: bool) -> LogScale:
        power = math.floor(math.log10(value))
        return LogScale(float(f"{3 if value >= float(f'3e{power}') else 1}e{power}"), bool(has_zero))

    def place(self, x: np.ndarray | float) -> np.ndarray:
        ratio = np.asarray(x) / self.least
        return np.where(ratio < self.has_zero, ratio - 1, np.log10(np.maximum(ratio, 1e-300)))

    def value(self, place: np.ndarray) -> np.ndarray:
        return self.least * np.where((place < 0) & self.has_zero, 1 + place, 10.0**place)

    def ticks(self, low: float, high: float) -> list[float]:
        low = self.least if self.has_zero else low
        first, last = math.floor(math.log10(low)), math.floor(math.log10(high))
        powers = range(first, last + 1, 1 + (last - first) // 8)
        found = [float(f"{m}e{power}") for power in powers for m in ((1, 3) if last - first < 4 else (1,))]
        return [0.0] * self.has_zero + [each for each in found if low <= each <= high]


@dataclass
class Panel:
    x_label: str
    y_label: str
    marks: list[Mark] = field(default_factory=list)
    title: str = ""
    x_ticks: Sequence[str] | None = None  # at 0, 1, 2, ...
    y_limits: tuple[float | None, float | None] = (None, None)
    whole_x: bool = False
    to_scale: bool = False
    legend_title: str = ""
    x_log: LogScale | None = None


@dataclass
class Chart:
    """`alike` panels have the same axes. A `warning` and `notes` are drawn on the figure, so that they stay with it."""

    title: str
    caption: str
    panels: list[Panel]
    alike: bool = False
    columns: int | None = None
    panel_height: float | None = None
    warning: str = ""
    notes: Sequence[str] = ()


PROBABILITY = (-0.02, 1.02)


def banded(
    x: np.ndarray, draws: np.ndarray, level: float, label: str = "", colour: int = 0, kind: type[Series] = Line
) -> Series:
    """The mean of draws, which lie along the first axis, with their pointwise band."""
    with np.errstate(all="ignore"):
        lower, _, upper = quantiles(draws, band_levels(level))
        return kind(x, draws.mean(axis=0), label, colour, (lower, upper))
