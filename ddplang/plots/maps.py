"""The mean and sd of a response over two numeric columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ddplang.diagnostics import UsageError
from ddplang.families.covariances import MOST_DEGREES
from ddplang.ir.domains import Points
from ddplang.ir.model import Column
from ddplang.plots.cases import case_title
from ddplang.plots.distributions import typical_row
from ddplang.plots.marks import Chart, Dots, Field, Panel
from ddplang.plots.subject import Subject
from ddplang.posterior.conditions import require_effect_on
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.predict import predict

_POINTS = (20, 40, 60)
_MOST_DOTS = (200, 1000)  # on the mean and on the sd; more would hide them
_STRAY = 0.05  # of the surface's height


def map_chart(
    fitted: Fitted, *, at: Mapping[str, Any] | None = None, response: str | None = None, draws: int | None = None
) -> Chart:
    subject = Subject.of(fitted, response, draws)
    if not subject.coordinates:
        raise UsageError(f"a map needs `{subject.name}` to depend on a process of two numeric columns")
    given = single_values(subject, at)
    columns = (on_globe := _on_globe(subject)) or subject.coordinates
    names, sites = [column.name for column in columns], sites_of(subject, columns, bool(on_globe))
    require_effect_on(fitted, at, [subject.name], names)
    held = {name: value for name, value in (typical_row(subject) | given).items() if name not in names}
    for count in _POINTS:
        x, y = grid_over(sites, columns, bool(on_globe), count)
        table = {name: [value] * (len(x) * len(y)) for name, value in held.items()}
        table |= {name: each.ravel() for name, each in zip(names, np.meshgrid(x, y), strict=True)}
        by_name = replace(subject.fitted, headers={name: name for name in table})
        surfaces = np.asarray(predict(by_name, table, False, subject.name, 0)).reshape(-1, len(y), len(x))
        if _is_resolved(surfaces):
            break
    distinct = np.unique(np.column_stack(sites), axis=0)
    dots = Dots(distinct[:, 0], distinct[:, 1], colour=None)
    label, (x_label, y_label) = subject.label(subject.name), map(subject.label, names)
    sd = surfaces.std(axis=0, ddof=len(surfaces) > 1)
    # A scale from 0 keeps Monte Carlo error in a nearly even sd from looking like structure.
    layers = Field(x, y, surfaces.mean(axis=0), f"mean of {label}"), Field(x, y, sd, f"sd of {label}", (0, sd.max()))
    marked = [len(distinct) <= most for most in _MOST_DOTS]
    panels = [
        Panel(x_label, y_label, [field, dots] if is_marked else [field], to_scale=True)
        for field, is_marked in zip(layers, marked, strict=True)
    ]
    new = [subject.label(each.per.name) for each in fitted.program.mixtures if each.per and each.per.name not in given]
    where = ", ".join(filter(None, [case_title(subject, held), *(f"a new {name}" for name in new)]))
    caption = "Posterior mean and sd of the surface, without the kernel's noise."
    caption += " Dots mark the fitted sites." * any(marked)
    return Chart(f"Map of {label}" + f" for {where}" * bool(where), caption, panels, panel_height=4.2)


def single_values(subject: Subject, at: Mapping[str, Any] | None) -> dict[str, Any]:
    if at is not None and (not isinstance(at, Mapping) or any(np.ndim(each) for each in at.values())):
        raise UsageError("here `at` gives one value for each column")
    return {subject.column(name).name: value for name, value in (at or {}).items()}


def sites_of(subject: Subject, columns: list[Column], on_globe: bool) -> list[np.ndarray]:
    first, *others = map(subject.values, columns)
    return [_unbroken(first) if on_globe else first, *others]


def grid_over(sites: list[np.ndarray], columns: list[Column], on_globe: bool, count: int) -> list[np.ndarray]:
    axes = [_padded(values, column, count) for values, column in zip(sites, columns, strict=True)]
    if on_globe:
        return [np.unique(each.clip(-most, most)) for each, most in zip(axes, MOST_DEGREES, strict=True)]
    return axes


def _on_globe(subject: Subject) -> list[Column]:
    """The longitude and the latitude, if those are what the map spans."""
    for domain in (process.domain for process in subject.fitted.program.processes):
        is_spherical = isinstance(domain, Points) and domain.correlation.spherical
        angles = domain.inputs[:2] if domain and is_spherical else ()
        if {*angles} == {column.leaf for column in subject.coordinates}:
            return [each.data for each in angles]
    return []


def _unbroken(longitudes: np.ndarray) -> np.ndarray:
    """The globe is cut at the widest gap between sites, so a survey across the date line stays in one piece."""
    around = np.unique(longitudes % 360)
    gaps = np.diff(around, prepend=around[-1] - 360)
    if gaps.max() < 360 - np.ptp(longitudes) + 1:
        return longitudes
    west = around[gaps.argmax()]
    unbroken = west + (longitudes % 360 - west) % 360
    return unbroken - 360 * (unbroken.max() > 360)


def _is_resolved(surfaces: np.ndarray) -> bool:
    """Whether straight lines between points follow the mean surface, apart from its Monte Carlo error."""
    allowed = _STRAY * np.ptp(surfaces.mean(axis=0))
    for axis in (1, 2):
        strays = np.diff(surfaces, 2, axis=axis) / 8
        if (abs(strays.mean(axis=0)) - 4 * strays.std(axis=0) / len(surfaces) ** 0.5 > allowed).any():
            return False
    return True


def _padded(values: np.ndarray, column: Column, count: int) -> np.ndarray:
    margin = 0.06 * (np.ptp(values) or 1) * (column.type == "real")
    grid = np.linspace(values.min() - margin, values.max() + margin, count)
    return np.unique(grid.round()) if column.type == "count" else grid
