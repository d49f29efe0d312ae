"""Maps of which cluster holds where."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ddplang.diagnostics import UsageError
from ddplang.plots.cases import case_title
from ddplang.plots.distributions import typical_row
from ddplang.plots.maps import grid_over, single_values, sites_of
from ddplang.plots.marks import PROBABILITY, Chart, Dots, Field, Line, Panel
from ddplang.plots.subject import Subject
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.partitions import Partition
from ddplang.posterior.places import chances_at, deciding_columns, places_at, with_allocations

_POINTS_A_SIDE, _POINTS_ON_A_LINE, _DRAWS = 30, 120, 300
_MOST_SHOWN, _LEAST_SHARE = 6, 0.02


def allocations_chart(
    fitted: Fitted, *, at: Mapping[str, Any] | None = None, mixture: str | None = None, draws: int = _DRAWS
) -> Chart:
    """Over the first two coordinates that `at` leaves free."""
    chosen, allocations = with_allocations(fitted.program, mixture)
    subject, points = Subject.of(fitted, None, draws), allocations.points
    given, deciding = single_values(subject, at), deciding_columns(fitted, chosen)
    every = dict.fromkeys(column for each in points.inputs for column in each.sources("column"))
    if not (columns := [column for column in every if column.name not in given][:2]):
        raise UsageError("`at` fixes every coordinate, so there is nothing to plot along; use `fit.allocations`")
    on_globe = points.correlation.spherical and tuple(column.leaf for column in columns) == points.inputs[:2]
    sites = sites_of(subject, columns, on_globe)
    axes = grid_over(sites, columns, on_globe, _POINTS_A_SIDE if columns[1:] else _POINTS_ON_A_LINE)
    typical = {column.name: float(np.median(subject.values(column))) for column in every} | typical_row(subject)
    others = {column.name for column in deciding - {*columns, chosen.per}}
    held = {name: value for name, value in typical.items() if name in others} | given
    grid = {column.name: each.ravel() for column, each in zip(columns, np.meshgrid(*axes), strict=True)}

    partition = Partition.of(fitted, chosen.name, "vi")
    chances = chances_at(partition, places_at(fitted, chosen, held | grid), draws)
    shown = range(int(np.clip((partition.sizes >= _LEAST_SHARE * partition.sizes.sum()).sum(), 1, _MOST_SHOWN)))
    labels = [subject.label(column.name) for column in columns]
    if columns[1:]:
        (x, y), distinct, panels = axes, np.unique(sites, axis=1), list[Panel]()
        for k in shown:
            field = Field(x, y, chances[:, k].reshape(len(y), len(x)), "probability", (0, 1), pale=True)
            dots = Dots(distinct[0], distinct[1], colour=None)
            panels.append(Panel(labels[0], labels[1], [field, dots], f"cluster {k + 1}", to_scale=True))
    else:
        panels = [Panel(labels[0], "probability", y_limits=PROBABILITY)]
        panels[0].marks = [Line(axes[0], chances[:, k], f"cluster {k + 1}", k) for k in shown]
    assert chosen.per
    new = [f"a new {subject.label(chosen.per.name)}"] * (chosen.per.name not in given)
    where = ", ".join(filter(None, [case_title(subject, held), *new]))
    caption = "Posterior probability of each of the larger clusters." + " Dots mark the fitted sites." * bool(
        columns[1:]
    )
    return Chart(f"Clusters of {chosen.name} for {where}", caption, panels, columns=min(len(panels), 3))
