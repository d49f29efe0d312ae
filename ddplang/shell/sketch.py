"""A panel of a chart in a few lines of text."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from rich.console import Console
from rich.text import Text

from ddplang.plots.marks import PALETTE, Bars, Chart, Dots, Field, Guide, Intervals, Line, Panel, Series
from ddplang.shell.display import Display, plain
from ddplang.shell.intervals import sketch_intervals

_HEIGHT, _MOST_WIDTH, _MARGIN = 10, 66, 10
_BRAILLE = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])
_GLYPHS, _SHADES, _GUIDES = "*o+x#@%", " .:-=+*#%@", "-BL"

Limits = tuple[float, float]


def _style(mark: Series) -> str:
    return "" if mark.colour is None else PALETTE[:-1][mark.colour % (len(PALETTE) - 1)]  # black may not show


def _limits(arrays: list[np.ndarray], given: tuple[float | None, float | None] = (None, None)) -> Limits:
    values = np.concatenate([np.ravel(each) for each in arrays]).astype(float)
    values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    low, high = (
        found if fixed is None else round(fixed, 1)
        for found, fixed in zip((values.min(), values.max()), given, strict=True)
    )
    return (low, high) if high > low else (low - 0.5, low + 0.5)


def _ticks(limits: Limits, most: int) -> list[float]:
    rough = (limits[1] - limits[0]) / most
    decade = 10.0 ** math.floor(math.log10(rough))
    step = next(m * decade for m in (1, 2, 5, 10) if m * decade >= rough)
    return [k * step for k in range(math.ceil(limits[0] / step - 1e-9), math.floor(limits[1] / step + 1e-9) + 1)]


class _Canvas:
    """Each character holds two by four points."""

    def __init__(self, width: int, x: Limits, y: Limits) -> None:
        self.width, self.x, self.y = width, x, y
        self.cells = [[(" ", "")] * width for _ in range(_HEIGHT)]
        self.points = np.zeros((_HEIGHT, width), int)
        self.middles = x[0] + (np.arange(width) + 0.5) / width * (x[1] - x[0])

    def across(self, x: np.ndarray | float) -> np.ndarray:
        return np.round((np.asarray(x) - self.x[0]) / (self.x[1] - self.x[0]) * (2 * self.width - 1))

    def down(self, y: np.ndarray | float) -> np.ndarray:
        return np.round((self.y[1] - np.asarray(y)) / (self.y[1] - self.y[0]) * (4 * _HEIGHT - 1))

    def fill(self, low: np.ndarray, high: np.ndarray, glyph: str, style: str) -> None:
        """The cells whose middles lie between two heights in each column."""
        middles = 4 * np.arange(_HEIGHT)[:, None] + 1.5
        for row, column in zip(*np.nonzero((middles >= self.down(high)) & (middles <= self.down(low))), strict=True):
            self.cells[row][column] = glyph, style

    def dot(self, x: np.ndarray, y: np.ndarray, glyph: str | None, style: str) -> None:
        across, down = self.across(x), self.down(y)
        inside = (across >= 0) & (across < 2 * self.width) & (down >= 0) & (down < 4 * _HEIGHT)
        for i, j in set(zip(down[inside].astype(int), across[inside].astype(int), strict=True)):
            self.points[i // 4, j // 2] |= _BRAILLE[i % 4, j % 2]
            self.cells[i // 4][j // 2] = glyph or chr(0x2800 + self.points[i // 4, j // 2]), style

    def line(self, line: Line, glyph: str | None) -> None:
        if not len(line.x):
            return
        x = np.linspace(line.x[0], line.x[-1], self.width * (1 if glyph else 8))
        x = x if glyph and line.steps else np.append(x, line.x)  # a peak can be narrower than a character
        y = line.y[np.searchsorted(line.x, x, "right") - 1] if line.steps else np.interp(x, line.x, line.y)
        self.dot(x, y, glyph, _style(line))

    def bars(self, bars: Bars, glyph: str) -> None:
        index = np.searchsorted(bars.x, self.middles) - 1
        inside, index = (index >= 0) & (index < len(bars.y)), np.clip(index, 0, len(bars.y) - 1)
        bottom = np.broadcast_to(bars.bottom, len(bars.y))[index]
        self.fill(bottom, np.where(inside, bars.y[index], np.nan), glyph, "dim" if bars.faint else _style(bars))

    def field(self, field: Field) -> str:
        """Returns its legend."""
        low, high = field.limits or _limits([field.values])
        rows = abs(field.y - np.linspace(*self.y[::-1], _HEIGHT)[:, None]).argmin(axis=1)
        values = field.values[np.ix_(rows, abs(field.x - self.middles[:, None]).argmin(axis=1))]
        shades = np.clip(np.nan_to_num((values - low) / (high - low)) * len(_SHADES), 0, len(_SHADES) - 1).astype(int)
        self.cells = [[(_SHADES[shade], "") for shade in row] for row in shades]
        return f"{field.label}: {low:.3g} [{_SHADES}] {high:.3g}"


def _shown(panel: Panel) -> list[Series]:
    """With several groups there is no room for the data behind them."""
    series = [mark for mark in panel.marks if isinstance(mark, Series)]
    if any(isinstance(mark, Field) for mark in panel.marks):
        return []
    if any(mark.band for mark in series):
        return [
            mark
            for mark in series
            if mark.band
            or isinstance(mark, Guide)
            or (mark.colour is None and not (mark.faint and isinstance(mark, Dots)))
        ]
    return series


def _paint(canvas: _Canvas, panel: Panel, series: list[Series], console: Console) -> list[tuple[str, str]]:
    """Returns the legend. Where colour cannot tell lines apart, each has its own character."""
    ascii_only, legend = console.options.ascii_only, {}
    lines = {mark.colour for mark in series if isinstance(mark, Line)}
    lettered = ascii_only or (len(lines) > 1 and (console.color_system is None or console.no_color))
    shade, banded = ":" if ascii_only else "░", [mark for mark in series if mark.band and isinstance(mark, Line)]
    if len(banded) == 1 and not any(isinstance(mark, Bars) for mark in series):
        low, high = (np.interp(canvas.middles, banded[0].x, each) for each in banded[0].band or ())
        canvas.fill(low, high, shade, "dim")
        legend["band"] = shade, "dim"
    for mark in sorted(series, key=lambda mark: isinstance(mark, Dots) - isinstance(mark, Guide)):
        glyph = "." if mark.colour is None else _GLYPHS[mark.colour % len(_GLYPHS)]
        if isinstance(mark, Bars):
            glyph = shade if mark.faint else glyph if ascii_only else "█▒▓░"[(mark.colour or 0) % 4]
            canvas.bars(mark, glyph)
        elif isinstance(mark, Guide):
            glyph = _GUIDES[mark.colour or 0]
            x, y = (np.linspace(each[:1], each[1:], 2 * canvas.width).ravel() for each in (mark.x, mark.y))
            canvas.dot(x, y, glyph, _style(mark))
        elif isinstance(mark, Line):
            canvas.line(mark, glyph if lettered else None)
            glyph = glyph if lettered else "━"
        else:
            for place, *ends in zip(mark.x, *mark.band, strict=True) if mark.band else ():
                canvas.dot(np.full(4 * _HEIGHT, place), np.linspace(ends[0], ends[1], 4 * _HEIGHT), "|", _style(mark))
            glyph = "o" if mark.band and mark.colour is None else glyph
            canvas.dot(mark.x, mark.y, glyph, _style(mark))
        if mark.label:
            legend[mark.label] = glyph, "dim" if isinstance(mark, Bars) and mark.faint else _style(mark)
    fields = [(canvas.field(mark), "") for mark in panel.marks if isinstance(mark, Field)]
    return [(f"{glyph} {label}", style) for label, (glyph, style) in legend.items()] + fields


def show_footnotes(chart: Chart, display: Display) -> None:
    if chart.warning:
        display.line(chart.warning, "bold red")
    for note in chart.notes:
        display.line(note, "yellow")


def sketch(panel: Panel, console: Console) -> Text:
    if panel.marks and isinstance(panel.marks[0], Intervals):
        return sketch_intervals(panel.marks[0], panel.x_label, console)
    series, fields = _shown(panel), [mark for mark in panel.marks if isinstance(mark, Field)]
    if scale := panel.x_log:
        series = [replace(mark, x=scale.place(mark.x)) for mark in series]
    heights = [each for mark in series for each in (mark.y, *(mark.band or ()))] + [mark.y for mark in fields]
    heights += [np.zeros(1) for mark in series if isinstance(mark, Bars)]
    x = (
        (-0.5, len(panel.x_ticks) - 0.5)
        if panel.x_ticks
        else _limits([mark.x for mark in series] + [mark.x for mark in fields])
    )
    width = int(np.clip(console.width - _MARGIN - 2, 10, _MOST_WIDTH))
    canvas = _Canvas(width, x, _limits(heights, panel.y_limits))
    with np.errstate(all="ignore"):
        legend = _paint(canvas, panel, series, console)
    side, corner, rule, notch = "|+-+" if console.options.ascii_only else "│└─┬"

    lines = [plain("; ".join(filter(None, [panel.title, panel.y_label])), "italic")]
    labels = {int(canvas.down(tick)) // 4: f"{tick:.6g}" for tick in _ticks(canvas.y, 5)}
    for row, cells in enumerate(canvas.cells):
        lines.append(Text.assemble(f"{labels.get(row, ''):>{_MARGIN - 2}} {side}", *cells))
    ticks = [(tick, f"{tick:.6g}") for tick in _ticks(x, 7) if not (panel.whole_x and tick % 1)]
    if scale:
        ticks = [
            (float(scale.place(tick)), f"{tick:g}") for tick in scale.ticks(*scale.value(np.add(x, [-1e-9, 1e-9])))
        ]
    axis, under = [rule] * width, ""
    for tick, label in enumerate(panel.x_ticks) if panel.x_ticks else ticks:
        column = int(np.clip(canvas.across(tick) // 2, 0, width - 1))
        if (start := _MARGIN + column - len(label) // 2) > len(under):
            axis[column], under = notch, under.ljust(start) + label
    lines += [Text(" " * (_MARGIN - 1) + corner + "".join(axis)), plain(under)]
    lines.append(plain(" " * _MARGIN + panel.x_label.center(width), "italic"))
    if len(legend) > 1 or fields:
        title = [plain(f"{panel.legend_title}:")] if panel.legend_title else []
        lines.append(Text(" " * _MARGIN) + Text("   ").join(title + [plain(*entry) for entry in legend]))
    for line in lines:
        line.rstrip()
    return Text("\n").join(lines)
