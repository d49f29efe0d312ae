"""How far apart the random distributions of two cells, or two values of a column, are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from ddplang.design.bind import columns_in
from ddplang.design.design import Design
from ddplang.diagnostics import UsageError, suggestion
from ddplang.families.transformed import SampleMean
from ddplang.ir.dependence import mixtures_in, with_outer
from ddplang.ir.domains import Knots
from ddplang.ir.model import Column, Process, Program
from ddplang.posterior.compiled.loading import MEAN, UNMIXED
from ddplang.posterior.conditions import read_by, require_effect
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import Response, kernel_of
from ddplang.posterior.gaps import largest_gaps
from ddplang.posterior.points import points_at
from ddplang.posterior.reader import over_points
from ddplang.posterior.results import as_cell
from ddplang.posterior.spanning import misses_a_level
from ddplang.symbolic.expr import ONE, ZERO, Expr, equal, item, walk, where
from ddplang.threads import one_thread

_EXACT_ROWS, _FIRST_ROWS, _MORE_ROWS = 64, 8, 3
_ABSOLUTE_ERROR, _RELATIVE_ERROR = 5e-4, 5e-3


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
    def mixtures(self) -> set[int]:
        """Those whose components it differs between."""
        return mixtures_in([*(each.value for each in self.options if each), *filter(None, [self.kind])])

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
        rows = list(map(as_cell, cells))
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
    responses = _compared_responses(fitted.program, compared, response)
    return reduce(np.maximum, (_by_cdf(fitted, name, sides) for name in responses))


def _compared_responses(program: Program, compared: Compared, response: str | None) -> list[str]:
    """The one that is named, or those whose kernels read the process; all, if it reaches them only in other ways."""
    if response:
        return [kernel_of(program, response)[1]]
    moved = [k for k in program.kernels if any(p and p.value in walk(*k.law.arguments) for p in compared.options)]
    return [name for kernel in moved or program.kernels for name in kernel.names]


def require_effect_on_distances(
    fitted: Fitted, at: object, asked: Sequence[tuple[Compared, str]], response: str | None = None
) -> None:
    """Each key of `at` must change the distance of some process that is asked for, by mass or by cdf."""
    program, read = fitted.program, set()
    for compared, by in asked if at is not None else ():
        if by == "mass":
            owners = [program.mixtures[index] for index in with_outer(program, compared.mixtures)]
            columns = columns_in(stick for m in owners for stick in m.sticks) | {m.per for m in owners if m.per}
            columns |= {level.column for m in owners for level in m.levels}
        else:
            columns = read_by(program, _compared_responses(program, compared, response))
        read |= columns - set(compared.columns)
    varied = [column.name for compared, _ in asked for column in compared.columns if column not in read]
    require_effect(fitted, at, read, f"a distance by {' or '.join(sorted({by for _, by in asked}))}", varied)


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
    needed = set(compared.columns) | (columns_in(sticks) if compared.mixtures else set())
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
    found = over_points(fitted, points, value, MEAN if compared.mixtures else UNMIXED, given=given)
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


def _by_cdf(fitted: Fitted, response: str, sides: list[dict[str, Any]]) -> np.ndarray:
    """Where the other columns take many values, each draw is averaged over more and more of them until it settles."""

    def cells(most: int, pair: int | None = None) -> list[Response]:
        chosen = sides if pair is None else [_one_pair(side, pair) for side in sides]
        found = [Response.of(fitted, response, side, True, most) for side in chosen]
        # The gap between the laws of two means would grow with the size of the study.
        return [
            replace(each, law=each.law.individual()) if isinstance(each.law, SampleMean) else each for each in found
        ]

    first, second = cells(_EXACT_ROWS + 1)
    if len(first.points.weights) <= _EXACT_ROWS:
        return _gaps_by_row(first, second, np.arange(len(fitted.samples)))[0]
    found = np.full((len(fitted.samples), first.points.count), np.inf)
    for pair, column in enumerate(found.T):
        pending, most = np.arange(len(column)), _FIRST_ROWS
        while pending.size:
            first, second = cells(most, pair)
            if len(first.points.weights) >= most and misses_a_level(first.points.design, first.law.arguments, sides[0]):
                most *= _MORE_ROWS
                continue
            before, (means, spreads) = column[pending], _gaps_by_row(first, second, pending)[..., 0]
            # Averages of a few rows can agree by chance, so they count only if the rows themselves agree.
            errors = np.minimum(spreads, abs(means - before)) if most > _EXACT_ROWS else spreads
            is_exact, column[pending] = len(first.points.weights) < most, means
            pending = pending[(errors > _ABSOLUTE_ERROR + _RELATIVE_ERROR * means) & (not is_exact)]
            most *= _MORE_ROWS
    return found


def _one_pair(side: dict[str, Any], pair: int) -> dict[str, Any]:
    return {name: values[pair] if isinstance(values, list) else values for name, values in side.items()}


@one_thread()
def _gaps_by_row(first: Response, second: Response, draws: np.ndarray) -> np.ndarray:
    """The mean and the range, over the rows of each point, of their largest gaps; with shape (2, draw, point)."""
    weights, size, results = first.points.weights, first.points.design.size, []
    for part in np.array_split(draws, min(len(draws), 1 + len(draws) * size // 20_000)):
        fitted = first.fitted.select(part)
        rows = (
            replace(each, fitted=fitted, points=replace(each.points, count=size, weights=np.ones(1)))
            for each in (first, second)
        )
        gaps = largest_gaps(*rows).reshape(len(part), -1, len(weights))
        results.append([gaps @ weights, np.ptp(gaps, axis=-1)])
    return np.concatenate(results, axis=1)
