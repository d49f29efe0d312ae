"""Functions of a mixture's components that do not depend on their labels, by which chains can be compared."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ddplang.design.bind import columns_in, covariates
from ddplang.design.design import Design
from ddplang.design.entry import earliest_entry
from ddplang.diagnostics import DataError, UsageError
from ddplang.ir.dependence import level_columns, outer_columns
from ddplang.ir.domains import Points as FieldPoints
from ddplang.ir.likelihood import marginal
from ddplang.ir.model import Column, Kernel
from ddplang.ir.unrolling import some_responses
from ddplang.posterior.compiled.loading import MEAN
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import Response
from ddplang.posterior.levels import LevelScale
from ddplang.posterior.likelihood import allocations, recorded_values
from ddplang.posterior.points import Points
from ddplang.posterior.probability import probability
from ddplang.posterior.reader import over_points
from ddplang.symbolic.expr import ARGUMENT

_DRAWS, _LEAST_DRAWS_A_CHAIN = 4000, 1000
_MOST_ROWS, _MOST_COUNTED = 2000, 256
_EVERY_CELL, _POINTS_ALONG_ONE, _POINTS = 24, 9, 16
_LEAST_NEIGHBOURS = 20
_COLUMNS_OF_A_SET = 8  # they share their clusters, so chains that disagree do so in most
_LEVEL_OF_ONE_NODE = 2  # of an integral; the rule for several has many nodes already
_NEGLIGIBLE = 1e-6  # functionals are no more exact than this

Named = Iterator[tuple[str, np.ndarray]]


def functionals(fitted: Fitted) -> dict[str, np.ndarray]:
    """By chain. A long run is thinned, which can only lower an effective sample size."""
    if not fitted.program.mixtures or not fitted.has_responses:
        return {}
    fitted = fitted.thinned_in_chains(max(_DRAWS // fitted.chains, _LEAST_DRAWS_A_CHAIN))
    found = dict(_occupancies(fitted))
    if any(mixture.tail for mixture in fitted.program.mixtures):  # all of a head's parameters are monitored anyway
        # Fresh draws from the prior would cost the most, and only hide disagreement.
        touched = fitted.without_remainders()
        for kernel, name in some_responses(fitted.program, _COLUMNS_OF_A_SET):
            found.update(_cdfs(touched, kernel, name, ()))
    if levels := level_columns(fitted.program) + outer_columns(fitted.program):
        for kernel, name in some_responses(fitted.program, _COLUMNS_OF_A_SET):
            found.update(_cdfs(fitted.without_remainders(), kernel, name, levels))
    return {name: fitted.by_chain(draws) for name, draws in found.items()}


def _occupancies(fitted: Fitted) -> Named:
    for mixture in fitted.program.mixtures:
        if mixture.head:
            places = allocations(fitted, mixture.index, np.arange(len(fitted.samples)), _MOST_COUNTED)
            for kind, component in enumerate(mixture.head):
                yield f"{component.name} occupancy", (places == kind).mean(axis=1)


def _cdfs(fitted: Fitted, kernel: Kernel, name: str, levels: Sequence[Column]) -> Named:
    """At points that span the covariates and `levels`, and at values that span the responses near each point."""
    design, law = fitted.design, marginal(kernel, name)
    if law is None:
        return
    values = recorded_values(design, kernel, name)
    if not (rows := np.flatnonzero(np.isfinite(values))).size:
        return
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ROWS)).astype(int)]
    needed = covariates(fitted.program, [kernel]) - fitted.program.responses
    columns = [column for column in fitted.program.columns if column in needed or column in levels]
    chosen, neighbours = _spread_rows(design, columns, rows)
    low, high = np.quantile(values[neighbours], [0.05, 0.95], axis=1)
    grid = np.linspace(low, high, 7 if len(chosen) == 1 else 5 if len(chosen) < 5 else 3, axis=1)
    if law.discrete:
        grid = np.floor(grid)
        grid[:, 0] -= low == high  # the one value seen may be the top of the support, where the cdf says nothing
    probes = _design_at(design, columns, chosen)
    try:
        response = Response(fitted, name, law.finite, Points(probes, len(chosen), np.ones(1), None))
        # An integral need not be exact. But its error goes by the components' widths, which mix far more slowly.
        integral = response.points.integral
        integral = integral and replace(integral, level=_LEVEL_OF_ONE_NODE * (len(integral.nodes) == 1))
        points = replace(response.points, integral=integral)
        if (earliest := earliest_entry(design, kernel)) is None:
            found = over_points(fitted, points, probability(response.law.log_cdf(ARGUMENT)), MEAN, grid[None])
        else:  # results are conditioned on passing it
            at, value = np.column_stack([np.full(len(grid), earliest), grid]), response.law.log_survival(ARGUMENT)
            beyond = over_points(fitted, points, probability(value), MEAN, at[None])
            found = 1 - beyond[..., 1:] / np.maximum(beyond[..., :1], 1e-300)
    except (UsageError, DataError):  # the responses that it reads cannot be integrated out
        return
    scale = LevelScale.of(design, name)
    for point, k in zip(*np.nonzero(np.ptp(found, axis=0) > _NEGLIGIBLE), strict=True):
        given = ", ".join(f"{column.name} = {_text(probes, column, point)}" for column in columns)
        given = ", ".join(filter(None, [given, "" if earliest is None else f"{name} > {earliest:.6g}"]))
        value_text = scale.labels[int(grid[point, k])] if scale else f"{grid[point, k]:.6g}"
        yield f"P({name} <= {value_text}{' | ' * bool(given)}{given})", found[:, point, k]


def _spread_rows(design: Design, columns: Sequence[Column], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of which each is the farthest from those before it, by ranks and levels; and the rows nearest to each."""
    ranks = np.zeros((len(rows), len(columns)))
    for rank, column in zip(ranks.T, columns, strict=True):
        distinct, places = np.unique(design.columns.values[column.name][rows], return_inverse=True)
        rank[:] = places if column.type == "group" else places / len(distinct)
    cells = len(np.unique(ranks, axis=0)) if columns else 1
    count = cells if cells <= _EVERY_CELL else _POINTS if len(columns) > 1 else _POINTS_ALONG_ONE
    chosen: list[int] = [int(ranks.sum(axis=1).argmin())]
    gaps = []
    for _ in range(count):
        gaps.append((np.minimum(abs(ranks - ranks[chosen[-1]]), 1) ** 2).sum(axis=1))
        chosen.append(int(np.min(gaps, axis=0).argmax()))
    nearest = np.argsort(gaps, axis=1, kind="stable")[:, : max(_LEAST_NEIGHBOURS, len(rows) // count)]
    return rows[chosen[:count]], rows[nearest]


def _design_at(design: Design, columns: Sequence[Column], rows: np.ndarray) -> Design:
    """For a new unit. After the first two, every other row moves to a new point of any Gaussian process."""
    domains = [process.domain for process in design.program.processes]
    inputs = columns_in(each for domain in domains if isinstance(domain, FieldPoints) for each in domain.inputs)
    by_level = columns_in(
        each for domain in domains if domain and not isinstance(domain, FieldPoints) for each in domain.inputs
    )
    taken = design.columns.take(rows)
    for column in inputs - by_level:
        if column.type in ("real", "positive"):
            seen, moved = np.unique(design.columns.values[column.name]), taken.values[column.name][2::2]
            moved -= 0.4 * (moved - seen[np.maximum(np.searchsorted(seen, moved) - 1, 0)])
    return design.at(replace(taken, values={column.name: taken.values[column.name] for column in columns}))


def _text(design: Design, column: Column, row: int) -> str:
    is_number = column.type in ("real", "positive")
    return f"{design.columns.values[column.name][row]:.6g}" if is_number else design.columns.text(column.name, row)
