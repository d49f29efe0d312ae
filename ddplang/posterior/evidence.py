"""The joint density of some values at a point, with the latent draws and the other responses integrated out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ddplang.diagnostics import UsageError
from ddplang.families.base import Distribution
from ddplang.ir.dependence import parents
from ddplang.ir.model import Unobserved
from ddplang.posterior.conditional import Conditional, given_in
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.points import Points
from ddplang.posterior.quadrature import LINE, node_column
from ddplang.posterior.reader import log_evidence
from ddplang.posterior.targets import target_named
from ddplang.symbolic.expr import Expr

_ROWS_A_CALL = 1 << 18


def log_density_of(fitted: Fitted, points: Points, values: Mapping[str, np.ndarray]) -> np.ndarray:
    """Of the named values, given the responses that the points hold; with shape (draw, point, value)."""
    design, group, count = points.design, len(points.weights), len(next(iter(values.values())))
    asked = dict(_standing_for(fitted, name) for name in values)
    held = given_in(design, fitted.problem.plan.completed, values)

    def evidence(rows: Points, given: Mapping[Expr, Expr]) -> np.ndarray:
        conditional = Conditional(rows.design, given, (), of_new_unit=any(read.op != "column" for read in asked))
        return log_evidence(fitted, replace(rows, integral=conditional.integral(relative=False)))

    # What is held is divided out of each row before the rows of a point are averaged.
    weights, parts = np.ones(1) if held else points.weights, []
    totals = (
        evidence(Points(design, design.size, weights, None), held) - np.log(np.tile(points.weights, points.count))
        if held
        else 0
    )
    for chosen in np.array_split(
        np.arange(count), min(count, 1 + count * design.size * (group if held else 1) // _ROWS_A_CALL)
    ):
        columns = design.columns.take(np.tile(np.arange(design.size), len(chosen)))
        for (column,), each in zip((value.sources("column") for value in asked.values()), values.values(), strict=True):
            columns.values[column.name] = np.repeat(each[chosen], design.size)
            labels = {column.name: design.levels_of(column)} if column.type == "group" else {}
            columns = replace(columns, labels=columns.labels | labels)
        logs = evidence(Points(design.at(columns), columns.size // len(weights), weights, None), held | asked)
        logs = logs.reshape(len(logs), len(chosen), -1) - (totals[:, None] if held else 0)  # type: ignore[index]
        parts.append(np.logaddexp.reduce(logs.reshape(len(logs), len(chosen), points.count, -1), axis=-1))
    return np.concatenate(parts, axis=1).transpose(0, 2, 1)


def _standing_for(fitted: Fitted, name: str) -> tuple[Expr, Expr]:
    """What laws read for a named value, and the same as a function of the column that is to hold it."""
    for kernel in (each for each in fitted.program.kernels if name in each.names):
        read = kernel.columns[kernel.names.index(name)].leaf
        return read, node_column(LINE, name).leaf if kernel.how == "between" else read
    target = target_named(fitted.program, name)
    for part in parents(fitted.program, [target.value]) if target and target.value else ():
        assert isinstance(part, Unobserved) and target
        for variable, read, value in zip(part.variables, part.reads, part.values, strict=True):
            if value is target.value and isinstance(variable.law, Distribution):
                return read, variable.to_stored(node_column(LINE, name).leaf)
    raise UsageError(
        f"`{name}` has no density that can be worked out: a location takes one value in each component, and a "
        "definition has a density only where it is a sum of normal draws; use `cdf` or `quantile`"
    )


def density_given(fitted: Fitted, points: Points, name: str, arguments: np.ndarray) -> np.ndarray:
    """By Bayes's rule, of a value that the given responses depend on."""
    if arguments.shape[:2] != (1, 1):
        raise UsageError(f"given a response that depends on it, the density of `{name}` takes numbers, and not draws")
    return np.exp(log_density_of(fitted, points, {name: arguments[0, 0]}))
