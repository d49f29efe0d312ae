"""Charts of a table of tests: the order's graph, and local tests along a covariate."""

from __future__ import annotations

from itertools import groupby
from typing import Any

import numpy as np

from ddplang.diagnostics import UsageError
from ddplang.ir.domains import Cells, Knots
from ddplang.ir.graph import sorted_upwards
from ddplang.plots.grids import log_scale_for
from ddplang.plots.marks import PROBABILITY, Bars, Chart, Dots, Edge, Line, Network, Panel
from ddplang.plots.subject import Subject
from ddplang.posterior.distances import Compared
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.hypotheses import CONFLICT, GLOBAL, is_lopsided
from ddplang.posterior.results import Table

Rows = list[dict[str, Any]]


def by_test(tests: Table) -> list[Rows]:
    return [list(rows) for _, rows in groupby(tests, key=lambda row: (row["process"], row["by"], row["within"]))]


def without_global(rows: Rows) -> Rows:
    return [row for row in rows if (row["a"], row["b"]) != (GLOBAL, GLOBAL)]


def _share_differing(row: dict[str, Any]) -> float:
    """Where every draw fell on one side, the table has a bound in place of the share."""
    if row["conflict"]:
        return np.nan
    return {"<": 1.0, ">": 0.0}.get(row["p_bound"], 1 - row["p_null"])


def _rounded(chance: float, bound: str) -> str:
    return ">0.99" if chance > 0.99 else "<0.01" if chance < 0.01 else f"{bound}{chance:.2f}"


def edges_of(rows: Rows) -> list[Edge]:
    def text(row: dict[str, Any]) -> str:
        chance, bound = 1 - row["p_null"], {"<": ">", ">": "<"}.get(row["p_bound"], "")
        prior = f" (prior {_rounded(1 - row['prior_null'], '')})" if is_lopsided(row) else ""
        return CONFLICT if row["conflict"] else _rounded(chance, bound) + prior

    return [Edge(row["a"], row["b"], np.nan_to_num(_share_differing(row)), text(row)) for row in without_global(rows)]


def is_along(fitted: Fitted, rows: Rows) -> bool:
    return isinstance(Compared.named(fitted.program, rows[0]["process"]).process.domain, Knots)


def _hypothesis_words(rows: Rows) -> str:
    return f"the distance by {rows[0]['by']} exceeds {rows[0]['within']:g}"


def _conflict_words(rows: Rows) -> str:
    words = " A conflict is where the data cross or run against the order, so no probability is shown."
    return words * any(row["conflict"] for row in rows)


def _layers(names: list[str], edges: list[tuple[int, int]]) -> list[tuple[float, float]]:
    """Larger cells lie further right, each near the cells below it."""
    depths = [0] * len(names)
    places: dict[int, tuple[float, float]] = {}
    for cell in sorted_upwards(len(names), edges):
        depths[cell] = max((depths[low] + 1 for low, high in edges if high == cell), default=0)
    for depth in range(max(depths) + 1):
        cells = [cell for cell in range(len(names)) if depths[cell] == depth]
        cells.sort(key=lambda cell: -np.mean([places[low][1] for low, high in edges if high == cell] or [0]))
        places |= {cell: (float(depth), (len(cells) - 1) / 2 - k) for k, cell in enumerate(cells)}
    return [places[cell] for cell in range(len(names))]


def network(fitted: Fitted, rows: Rows) -> Network:
    edges = edges_of(rows)
    names = list(dict.fromkeys(name for edge in edges for name in edge[:2]))
    domain = Compared.named(fitted.program, rows[0]["process"]).process.domain
    if isinstance(domain, Cells) and len(domain.inputs) == 2:
        cells = {f"({a}, {b})": (a, b) for a, b in fitted.design.cells(domain)}
        across, down = (list(dict.fromkeys(levels)) for levels in zip(*cells.values(), strict=True))
        grid = {name: (float(across.index(a)), -float(down.index(b))) for name, (a, b) in cells.items()}
        # On a grid an edge that skips a cell would run through it.
        if set(names) <= set(grid) and all(abs(np.subtract(grid[a], grid[b])).max() == 1 for a, b, *_ in edges):
            return Network(grid, edges)
    places = _layers(names, [(names.index(a), names.index(b)) for a, b, *_ in edges])
    return Network(dict(zip(names, places, strict=True)), edges)


def _graph_chart(fitted: Fitted, rows: Rows) -> Chart:
    graph, subject = network(fitted, rows), Subject.of(fitted, None, 2)
    columns = ", ".join(subject.label(each.name) for each in Compared.named(fitted.program, rows[0]["process"]).columns)
    caption = (
        "Each arrow points to the stochastically larger cell, and shows the posterior probability that "
        f"{_hypothesis_words(rows)}. It is dashed where that is under one half.{_conflict_words(rows)}"
    )
    height = 1.0 + 1.2 * np.ptp([y for _, y in graph.places.values()])
    return Chart(f"Which cells of {columns} differ", caption, [Panel("", "", [graph])], panel_height=height)


def _local_chart(fitted: Fitted, rows: Rows) -> Chart:
    [column] = Compared.named(fitted.program, rows[0]["process"]).columns
    label, rows = Subject.of(fitted, None, 2).label(column.name), without_global(rows)
    steps = sorted(rows[: (len(rows) + 1) // 2], key=lambda row: min(float(row["a"]), float(row["b"])))
    ranges = [row for row in rows if row["a"] == rows[0]["a"]]
    edges = np.unique([float(row[end]) for row in steps for end in "ab"])
    ends = np.array([float(row["b"]) for row in ranges])

    def differ(chosen: Rows, key: str) -> np.ndarray:
        return np.array([_share_differing(row) if key == "p_null" else 1 - row[key] for row in chosen])

    prior = differ(steps, "prior_null")
    local = Panel(label, "probability of a change", title="Within each interval", y_limits=PROBABILITY)
    local.marks = [
        Bars(edges, np.nan_to_num(differ(steps, "p_null")), "posterior"),
        Line(edges, np.append(prior, prior[-1]), "prior", None, steps=True),
    ]
    total = Panel(label, local.y_label, title=f"Since {label} = {rows[0]['a']}", y_limits=PROBABILITY)
    total.marks = [
        Line(ends, differ(ranges, "p_null"), "posterior"),
        Dots(ends, differ(ranges, "p_null")),
        Line(ends, differ(ranges, "prior_null"), "prior", None),
    ]
    for panel, chosen, at in ((local, steps, (edges[1:] + edges[:-1]) / 2), (total, ranges, ends)):
        if (marked := np.array([row["conflict"] for row in chosen])).any():
            panel.marks.append(Dots(at[marked], np.zeros(marked.sum()), CONFLICT, 1))
    local.x_log = total.x_log = log_scale_for(edges)
    caption = f"The probability that {_hypothesis_words(rows)}, between neighbouring knots and from the first knot."
    caption += _conflict_words(rows)
    return Chart(f"Where the response changes along {label}", caption, [local, total], alike=True)


def tests_chart(fitted: Fitted, tests: Table) -> Chart:
    """Of the first test in the table, whose pairs must be the default ones."""
    if not tests:
        raise UsageError("the model has no `test` statement; give the `name` of an ordered process, and `within`")
    rows = by_test(tests)[0]
    return _local_chart(fitted, rows) if is_along(fitted, rows) else _graph_chart(fitted, rows)
