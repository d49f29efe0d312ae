"""Draws a chart with Matplotlib. It leaves pyplot and its global state alone."""

from __future__ import annotations

import io
import math
import textwrap
import warnings
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Affine2D

from ddplang.diagnostics import UsageError
from ddplang.plots.marks import PALETTE, Bars, Chart, Dots, Field, Guide, Intervals, Line, Network, Panel, Series
from ddplang.writing import FilePath, as_path, write_atomically

FORMATS = ("png", "pdf", "svg", "eps", "jpg", "jpeg", "tif", "tiff")

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # labels are the user's text
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}
_GREY, _RED = "#333333", "#B3261E"
# Series differ in dash and marker as well, for print without colour.
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "os^Dv<>"


class ChartFigure(Figure):
    """Shows in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png", 110)


def rendered(figure: Figure, form: str, dpi: int) -> bytes:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "constrained_layout not applied")
        figure.savefig(buffer := io.BytesIO(), format=form, dpi=dpi)
    return buffer.getvalue()


def image_format(path: FilePath) -> str:
    if (form := as_path(path).suffix.lower().lstrip(".")) not in FORMATS:
        raise UsageError(f"the name of a figure must end in one of .{', .'.join(FORMATS)}")
    return form


def save_figure(figure: Figure, path: FilePath) -> None:
    write_atomically(path, rendered(figure, image_format(path), 200))


def figure_of(chart: Chart) -> Figure:
    count = len(chart.panels)
    columns = chart.columns or (count if count <= 3 else 2 if count == 4 else 3 if count <= 18 else 5)
    rows = math.ceil(count / columns)
    height = rows * (chart.panel_height or (4 if count == 1 else 3.2 if rows == 1 else 2.1)) + 0.4
    width = 7.2 if columns == 1 else 9.5 if columns <= 3 else 13
    for graph in (mark for mark in chart.panels[0].marks if isinstance(mark, Network)):
        across = np.ptp([x for x, _ in graph.places.values()]) + 1
        width = min(max(width, across * (1 + 0.09 * max(map(len, graph.places)))), 60)
    under = [line for each in (chart.warning, *chart.notes) for line in textwrap.wrap(each, int(14 * width))]
    # Otherwise a square panel beside a legend can push its own label off the page.
    layout: Any = "compressed" if count == 1 and chart.panels[0].to_scale else "constrained"
    with matplotlib.rc_context(_STYLE):
        figure = ChartFigure(figsize=(width, height + 0.16 * len(under)), layout=layout)
        grid = figure.subplots(rows, columns, sharex=chart.alike, sharey=chart.alike, squeeze=False).ravel()
        legend: dict[str, Any] = {}
        for position, (axes, panel) in enumerate(zip(grid, chart.panels, strict=False)):
            legend = legend | _draw_panel(axes, panel)
            is_lowest = position + columns >= count
            axes.set_xlabel(panel.x_label if is_lowest or not chart.alike else "")
            axes.set_ylabel(panel.y_label if position % columns == 0 or not chart.alike else "")
            axes.tick_params(labelbottom=is_lowest or not chart.alike)
        for axes, panel in zip(grid, chart.panels, strict=False):
            if panel.y_limits != (None, None):  # only now, as it stops panels that share the axis from widening it
                axes.set_ylim(*panel.y_limits)
        for axes in grid[count:]:
            axes.remove()
        figure.suptitle(textwrap.fill(chart.title, int(10.5 * width)), fontweight="bold", fontsize=11, wrap=False)
        if under:
            figure.supxlabel("\n".join(under), x=0.01, ha="left", fontsize=9, color=_RED if chart.warning else _GREY)
        if len(legend) > 1:
            options: dict[str, Any] = {"title": chart.panels[0].legend_title or None, "alignment": "left"}
            figure.legend(legend.values(), legend.keys(), loc="outside right center", **options)
    return figure


def _draw_panel(axes: Axes, panel: Panel) -> dict[str, Any]:
    """Returns the entries of its legend."""
    legend: dict[str, Any] = {}
    if panel.x_log and panel.x_log.has_zero:
        axes.set_xscale("symlog", linthresh=panel.x_log.least, linscale=0.9)  # it divides that by 1 - 1 / base
    elif panel.x_log:
        axes.set_xscale("log")
    for mark in panel.marks:
        if isinstance(mark, Network):
            _draw_network(axes, mark)
        elif isinstance(mark, Field):
            _draw_field(axes, mark)
        elif isinstance(mark, Intervals):
            _draw_intervals(axes, mark)
        else:
            handle = _draw_series(axes, mark)
            legend |= {mark.label: handle} if mark.label else {}
    axes.set_title(panel.title, loc="left")
    if panel.x_ticks is not None:
        crowded = sum(map(len, panel.x_ticks)) > 50
        slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if crowded else {}
        axes.set_xticks(range(len(panel.x_ticks)), panel.x_ticks, parse_math=False, **slant)
        axes.set_xlim(-0.5, len(panel.x_ticks) - 0.5)
    elif panel.x_log:
        ticks = panel.x_log.ticks(*axes.get_xlim())
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
    elif panel.whole_x:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if panel.to_scale and 0.2 < axes.get_data_ratio() < 5:
        axes.set_aspect("equal")
    return legend


def _draw_series(axes: Axes, mark: Series) -> Any:
    number = mark.colour or 0
    colour = _GREY if mark.colour is None else PALETTE[number % len(PALETTE)]
    if isinstance(mark, Bars):
        bars = axes.stairs(mark.y, mark.x, baseline=mark.bottom, fill=True, color=colour, lw=0)
        bars.set_alpha(0.18 if mark.faint else 0.85)
        if not mark.faint and len(mark.y) < 60:
            axes.vlines(mark.x[1:-1], 0, np.maximum(mark.y[1:], mark.y[:-1]), color="white", lw=1)
        return bars
    if isinstance(mark, Guide):
        return axes.plot(mark.x, mark.y, _DASHES[number - 1], color=colour, lw=1.3)[0]
    if isinstance(mark, Dots):
        if mark.band:
            axes.vlines(mark.x, *mark.band, color=colour, lw=1.5, zorder=3)
        many = len(mark.x) > 200
        size, alpha = (2.5 if many else 4.5), (1 if not mark.faint else 0.25 if many else 0.45)
        edge = {"mec": "white", "mew": 0.4} if mark.colour is None and not mark.faint else {"mew": 0}
        style: dict[str, Any] = {"ms": size + 1.2 * (not mark.faint), "zorder": 1 if mark.faint else 3, **edge}
        return axes.plot(mark.x, mark.y, _MARKERS[number % len(_MARKERS)], color=colour, alpha=alpha, **style)[0]
    assert isinstance(mark, Line)
    if mark.band:
        axes.fill_between(mark.x, *mark.band, color=colour, alpha=0.2, lw=0)
    style = {"lw": 0.8, "alpha": 0.65} if mark.faint else {"lw": 1.2 if mark.steps else 1.8}
    dash = _DASHES[number % len(_DASHES)] if mark.band else "-"
    style["drawstyle"] = "steps-post" if mark.steps else "default"
    return axes.plot(mark.x, mark.y, dash, color=colour, **style)[0]


def _draw_intervals(axes: Axes, mark: Intervals) -> None:
    rows = np.arange(len(mark.labels))
    axes.axvline(float(mark.are_ratios), color=_GREY, lw=0.8)
    axes.hlines(rows, mark.lower, mark.upper, color=PALETTE[0], lw=1.5)
    axes.plot(mark.middle, rows, "s", color=PALETTE[0], ms=4.5)
    if mark.are_ratios:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_locator(NullLocator())
    axes.set_ylim(len(rows) - 0.5, -0.5)
    for side, labels in ((axes, mark.labels), (axes.secondary_yaxis("right"), mark.texts)):
        side.set_yticks(rows, labels, parse_math=False)
        side.tick_params(axis="y", length=0)
        side.spines[["left", "right"]].set_visible(False)


def _draw_field(axes: Axes, field: Field) -> None:
    colours = "Blues" if field.pale else "viridis"
    image: Any
    if not field.smooth or min(field.values.shape) < 2 or not np.ptp(field.values) > 0:
        low, high = field.limits or (None, None)
        image = axes.pcolormesh(field.x, field.y, field.values, cmap=colours, vmin=low, vmax=high, rasterized=True)
    else:
        image = axes.contourf(
            field.x,
            field.y,
            field.values,
            MaxNLocator(12).tick_values(*field.limits) if field.limits else 12,
            cmap=colours,
        )
    axes.figure.colorbar(image, ax=axes, label=field.label, shrink=0.9)


def _draw_network(axes: Axes, graph: Network) -> None:
    box = {"boxstyle": "round,pad=0.4", "facecolor": "#EEF3F8", "edgecolor": _GREY}
    centred: dict[str, Any] = {"ha": "center", "va": "center"}
    nodes = {name: axes.text(*place, name, bbox=box, zorder=3, **centred) for name, place in graph.places.items()}
    for low, high, chance, text in graph.edges:
        start, end = np.array(graph.places[low]), np.array(graph.places[high])
        bend = 0.3 * (abs(end - start).max() > 1)  # around the cells in between
        arrow = {
            "arrowstyle": "-|>",
            "lw": 0.8 + 2 * chance,
            "color": PALETTE[0] if chance >= 0.5 else "#777777",
            "linestyle": "-" if chance >= 0.5 else "--",
            "patchA": nodes[low].get_bbox_patch(),
            "patchB": nodes[high].get_bbox_patch(),
            "connectionstyle": f"arc3,rad={bend}",
        }
        drawn = axes.annotate("", tuple(end), tuple(start), arrowprops=arrow, zorder=4)
        ground = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none"}
        axes.annotate(
            text, (0, 0), xycoords=_middle_of(drawn.arrow_patch), bbox=ground, zorder=5, fontsize=9, **centred
        )
    for artist in axes.texts:
        artist.set_in_layout(False)
    x, y = np.array(list(graph.places.values())).T
    axes.set(xlim=(x.min() - 0.45, x.max() + 0.45), ylim=(y.min() - 0.45, y.max() + 0.45))
    axes.set_axis_off()


def _middle_of(arrow: Any) -> Any:
    """Coordinates whose origin is the middle of an arrow, which is known only once the figure is laid out."""

    def origin(_: object) -> Any:
        first, control, last = arrow.get_transform().transform(arrow.get_path().vertices[:3])
        return Affine2D().translate(*(first + 2 * control + last) / 4)

    return origin
