"""What a chart is made of. A `colour` counts from 0 in the palette, and None is the grey of the data."""

from __future__ import annotations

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


Mark = Series | Field | Network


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


@dataclass
class Chart:
    """`alike` panels have the same axes."""

    title: str
    caption: str
    panels: list[Panel]
    alike: bool = False
    columns: int | None = None
    panel_height: float | None = None


PROBABILITY = (-0.02, 1.02)


def banded(
    x: np.ndarray, draws: np.ndarray, level: float, label: str = "", colour: int = 0, kind: type[Series] = Line
) -> Series:
    """The mean of draws, which lie along the first axis, with their pointwise band."""
    with np.errstate(all="ignore"):
        lower, _, upper = quantiles(draws, band_levels(level))
        return kind(x, draws.mean(axis=0), label, colour, (lower, upper))
