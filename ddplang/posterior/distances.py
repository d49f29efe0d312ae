"""How far apart the random distributions of two cells, or two values of a column, are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ddplang.design.bind import columns_in
from ddplang.design.design import Design
from ddplang.diagnostics import UsageError, suggestion
from ddplang.families.base import Distribution
from ddplang.ir.domains import Knots
from ddplang.ir.model import Column, Process, Program
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import Response
from ddplang.posterior.points import Points, points_at
from ddplang.posterior.reader import over_points
from ddplang.runtime.quantiles import solve_quantiles
from ddplang.runtime.reading import LOG_MEAN, MEAN, UNMIXED
from ddplang.symbolic.expr import ARGUMENT, ONE, ZERO, Expr, equal, item, walk, where

_QUANTILES, _REFINEMENTS, _FINE_POINTS = 31, 2, 9
_ROWS_FOR_CDF = 16


@dataclass(frozen=True)
class Compared:
    """A named process, as it is in each kind of component; None where it is constant."""

    name: str
    options: tuple[Process | None, ...]
    kind: Expr | None

    @staticmethod
    def named(program: Program, name: str) -> Compared:
        def is_comparable(option: object) -> bool:
            return isinstance(option, Process) and bool(option.inputs and option.domain)

        known = [key for key, options in program.readable.items() if any(map(is_comparable, options))]
        if name not in known:
            hint = suggestion(str(name), known) or f"the model has {', '.join(known) or 'none'}"
            raise UsageError(f"`{name}` is not a process of columns; {hint}")
        options = program.readable[name]
        owners = [
            m.kind for m in program.mixtures if program.readable.get(f"{m.name}.{name.rpartition('.')[2]}") == options
        ]
        return Compared(
            name, tuple(each if isinstance(each, Process) else None for each in options), owners[0] if owners else None
        )

    @property
    def process(self) -> Process:
        return next(option for option in reversed(self.options) if option and option.domain)

    @property
    def columns(self) -> list[Column]:
        """In the order in which a cell lists them."""
        domain = self.process.domain
        assert domain
        return list(
            dict.fromkeys(c for each in domain.inputs for c in sorted(each.sources("column"), key=lambda c: c.name))
        )

    def at(self, cells: Sequence[Any], others: object) -> dict[str, Any]:
        names = [column.name for column in self.columns]
        rows = [tuple(cell) if isinstance(cell, tuple | list) else (cell,) for cell in cells]
        if any(len(row) != len(names) for row in rows):
            raise UsageError(f"a cell of `{self.name}` gives one value for each of {', '.join(names)}")
        if others is not None and (not isinstance(others, Mapping) or any(np.ndim(each) for each in others.values())):
            raise UsageError("here `at` gives one value for each of the other columns")
        return dict(others or {}) | {name: [row[j] for row in rows] for j, name in enumerate(names)}


def distances(
    fitted: Fitted,
    compared: Compared,
    pairs: Sequence[tuple[Any, Any]],
    by: str,
    at: object,
    response: str | None = None,
) -> np.ndarray:
    """With shape (draw, pair)."""
    if by not in ("mass", "cdf"):
        raise UsageError(f'`by` must be "mass" or "cdf", not {by!r}')
    sides = [compared.at([pair[side] for pair in pairs], at) for side in (0, 1)]
    if by == "mass":
        return _by_mass(fitted, compared, sides)
    if response is None:
        moved = [
            k for k in fitted.program.kernels if any(p and p.value in walk(*k.law.arguments) for p in compared.options)
        ]
        response = moved[0].names[0] if len(moved) == 1 and len(moved[0].names) == 1 else None
    first, second = (Response.of(fitted, response, side, True, _ROWS_FOR_CDF) for side in sides)
    return _by_cdf(fitted, first.law, first.points, second.points)


def _span(process: Process, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """The first and last element that each row's value is made from."""
    domain = process.domain
    assert domain
    first = design.by_row(domain.position)
    if not isinstance(domain, Knots):
        return first, first
    used = np.array([design.by_row(domain.basis(k)) > 1e-14 for k in range(domain.degree + 1)])
    return first + used.argmax(axis=0), first + domain.degree - used[::-1].argmax(axis=0)


def _by_mass(fitted: Fitted, compared: Compared, sides: list[dict[str, Any]]) -> np.ndarray:
    sticks = [stick for mixture in fitted.program.mixtures for stick in mixture.sticks]
    needed = set(compared.columns) | (columns_in(sticks) if compared.kind else set())
    points, others = (points_at(fitted, side, needed, True) for side in sides)
    step, value = len(points.weights), ZERO
    given: dict[Expr, np.ndarray] = {}
    for kind, process in enumerate(compared.options):
        differs = ZERO
        if process and not process.domain:
            raise UsageError(f'in part of the head `{compared.name}` is a formula, which has no ties; use `by="cdf"`')
        if process:
            low, high, apart = (Expr("argument", data=3 * kind + k) for k in range(3))
            (first_a, last_a), (first_b, last_b) = (_span(process, each.design) for each in (points, others))
            same = np.all(
                [points.design.by_row(each) == others.design.by_row(each) for each in _identity(process)], axis=0
            )
            columns = np.minimum(first_a, first_b), np.maximum(last_a, last_b), 1.0 - same
            given |= {leaf: column[::step, None] for leaf, column in zip((low, high, apart), columns, strict=True)}
            differs = apart * _differ(process, low, high)
        value = where(equal(compared.kind, kind), differs, value) if compared.kind and kind else differs
    found = over_points(fitted, points, value, MEAN if compared.kind else UNMIXED, given=given)
    return np.clip(found[:, :, 0], 0, 1)


def _identity(process: Process) -> list[Expr]:
    """Rows that agree in these have the same value in every draw."""
    domain = process.domain
    assert domain
    if isinstance(domain, Knots):
        return [domain.position, *map(domain.basis, range(domain.degree + 1))]
    return [Expr("level_key", *domain.inputs)]


def _differ(process: Process, low: Expr, high: Expr) -> Expr:
    assert process.at_element
    if process.step:
        values = process.at_element.args[0]
        origins = Expr("ties", *values.args, data=values.data)
        return 1 - equal(item(origins, low), item(origins, high))
    if any(node.op == "where" or (node.op == "variable" and node.data.is_whole) for node in walk(process.at_element)):
        raise UsageError(f'ties in `{process.name}` do not come from steps; use `by="cdf"`')
    return ONE


def _by_cdf(fitted: Fitted, law: Distribution, first: Points, second: Points) -> np.ndarray:
    """Looks at each draw's own quantiles, which bounds the error, then closes in on the largest gap."""
    weights, log_cdf = first.weights, law.log_cdf(ARGUMENT)
    first, second = (replace(each, count=each.design.size, weights=np.ones(1)) for each in (first, second))
    total, count = len(fitted.samples), max(1, 2_000_000 // (first.count * _QUANTILES))
    levels = (np.arange(_QUANTILES) + 0.5).reshape(1, 1, -1) / _QUANTILES
    results = []
    for start in range(0, total, count):
        part = replace(fitted, samples=fitted.samples.select(slice(start, start + count)), chains=1)
        y = over_points(part, first, log_cdf, LOG_MEAN, levels, None, solve_quantiles, law.discrete)
        beyond = y[..., [0, -1]] + (y[..., [0, -1]] - y[..., [3, -4]]) + np.array([-1, 1]) * law.discrete
        y, largest = np.concatenate([beyond[..., :1], y, beyond[..., 1:]], axis=-1), np.zeros(y.shape[:2])
        for _ in range(1 + _REFINEMENTS):
            a, b = (np.exp(over_points(part, each, log_cdf, LOG_MEAN, y)) for each in (first, second))
            gaps = abs(a - b)
            best, largest = gaps.argmax(axis=-1)[..., None], np.maximum(largest, gaps.max(axis=-1))
            low, high = (np.take_along_axis(y, np.clip(best + side, 0, y.shape[-1] - 1), -1) for side in (-1, 1))
            y = low + (high - low) * np.linspace(0, 1, _FINE_POINTS)
        results.append(largest.reshape(len(largest), -1, len(weights)) @ weights)
    return np.concatenate(results)
