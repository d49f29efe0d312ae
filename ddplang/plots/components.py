"""Charts of how the rows fall into components."""

from __future__ import annotations

import numpy as np

from ddplang.plots.marks import Bars, Chart, Dots, Field, Panel
from ddplang.plots.subject import Subject
from ddplang.posterior.classes import classes, mixture_named
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import response_names
from ddplang.posterior.partitions import Partition, similarity

_MOST_BARS = 1000


def clusters_chart(fitted: Fitted, *, mixture: str | None = None) -> Chart:
    program, quantities, panels = fitted.program, fitted.quantities(), []
    for each in program.mixtures if mixture is None and program.mixtures else [mixture_named(program, mixture)]:
        counts = np.asarray(quantities[f"{each.name}.clusters"]).ravel()
        shares = np.bincount(counts - counts.min()) / len(counts)
        bars = Bars(counts.min() - 0.5 + np.arange(len(shares) + 1), shares)
        panels.append(Panel(f"occupied components of {each.name}", "probability", [bars], whole_x=True))
    caption = "It depends on the prior and grows with the data, so it does not estimate a number of populations."
    return Chart("Number of clusters", caption, panels, panel_height=3.2)


def similarity_chart(fitted: Fitted, *, mixture: str | None = None) -> Chart:
    together, partition = similarity(fitted, mixture), Partition.of(fitted, mixture, "vi").clusters
    within = (together * (partition[:, None] == partition)).sum(axis=1)
    order = np.lexsort((-within, partition))[:: 1 + len(partition) // _MOST_BARS]
    per, places = mixture_named(fitted.program, mixture).per, np.linspace(1, len(partition), len(order))
    label = f"{per.name if per else 'rows'}, sorted by cluster"
    field = Field(
        places, places, together[np.ix_(order, order)], "probability of one component", (0, 1), pale=True, smooth=False
    )
    caption = "The posterior probability that each pair shares a component."
    return Chart("Similarity", caption, [Panel(label, label, [field], to_scale=True)], panel_height=5)


def classes_chart(fitted: Fitted, *, mixture: str | None = None) -> Chart:
    table = classes(fitted, mixture)
    names, shares = table.columns, np.column_stack([table[name] for name in table.columns])
    likeliest = shares.argmax(axis=1)
    order = np.lexsort((shares @ np.arange(len(names)), likeliest))[:: 1 + len(shares) // _MOST_BARS]
    tops, edges = shares[order].cumsum(axis=1), np.linspace(0, len(shares), len(order) + 1)
    stacked = Panel("rows, sorted by likeliest class", "probability of each class", y_limits=(0, 1))
    stacked.marks = [
        Bars(edges, tops[:, k], name, k, bottom=tops[:, k] - shares[order, k]) for k, name in enumerate(names)
    ]
    first, *others = (Subject.of(fitted, name, 2) for name in response_names(fitted.program)[:2])
    y = others[0].recorded[0] if others else shares.max(axis=1)
    y_label = first.label(others[0].name) if others else "probability of the likeliest class"
    placed = Panel(first.label(first.name), y_label)
    placed.marks = [Dots(first.recorded[0][likeliest == k], y[likeliest == k], name, k) for k, name in enumerate(names)]
    caption = "Each row's posterior probability of each class, and the data marked by their likeliest class."
    return Chart("Class probabilities", caption, [stacked, placed])
