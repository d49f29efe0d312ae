"""The coefficients of each `Linear`, for one unit of each regressor.

One in locations has a value in every component. Its results are their mean and sd, and the share of components that
use each, all weighted by mass. Masses that depend on columns are averaged over the fitted rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ddplang.design.bind import columns_in
from ddplang.diagnostics import UsageError, suggestion
from ddplang.ir.dependence import level_columns, mixtures_of, with_outer
from ddplang.ir.model import MAX_COMPONENTS, Program, Variable
from ddplang.ir.regressors import Coefficients, coefficients_of
from ddplang.plan.routines import Add, Routine
from ddplang.posterior.compiled.loading import MEAN
from ddplang.posterior.compiled.mass_weighted import sum_by_mass
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.points import points_at
from ddplang.posterior.reader import Reader, over_points, results_for
from ddplang.posterior.results import Draws, Table
from ddplang.posterior.spanning import spanning_rows
from ddplang.symbolic.expr import ARGUMENT, ONE, ZERO, Expr, equal, where
from ddplang.symbolic.loops import at_index

_MOST_ROWS = 1000


def _home_of(variable: Variable) -> int | None:
    return variable.combination.home if variable.combination else variable.mixture


def reported_linears(program: Program) -> dict[str, Coefficients]:
    """By name. The coefficients of a stick say nothing on their own, as components can change places."""

    def name_of(each: Coefficients) -> str:
        name, owner = each.variable.name, _home_of(each.variable)
        return name if owner is None or name in program.readable else f"{program.mixtures[owner].name}.{name}"

    return {name_of(each): each for each in coefficients_of(program) if not each.variable.in_masses}


def _nested_sums(fitted: Fitted, linear: Coefficients, values: list[Expr]) -> np.ndarray:
    """What `_sums` gives, where the masses or the coefficients depend on other mixtures too."""
    program, axis, home = fitted.program, linear.regressors, _home_of(linear.variable)
    in_tail = ONE if home is None else equal(program.mixtures[home].kind, len(program.mixtures[home].head))
    sticks = (each for k in with_outer(program, mixtures_of(linear.variable)) for each in program.mixtures[k].sticks)
    points, places = (
        points_at(fitted, None, columns_in(sticks), True, _MOST_ROWS),
        np.arange(fitted.design.size_of(axis)),
    )
    entries = (where(in_tail, at_index(value, axis.index, ARGUMENT), 0) for value in values)
    sums = np.stack([over_points(fitted, points, each, MEAN, 1.0 * places[None, None])[:, 0] for each in entries], -1)
    return np.hstack([over_points(fitted, points, in_tail, MEAN)[:, 0], sums.reshape(len(sums), -1)])


def _sums(fitted: Fitted, linear: Coefficients, values: list[Expr]) -> np.ndarray:
    """By draw: the mass of the tail, and then for each coefficient each value, summed over that mass."""
    design, axis, owner = fitted.design, linear.regressors, linear.variable.mixture
    assert owner is not None
    if fitted.program.nest_of(owner):
        return _nested_sums(fitted, linear, values)
    adds = [Add(1 + len(values) * axis.index + k, value, axis) for k, value in enumerate(values)]
    routine = Routine("coefficients", "Of one component, after a 1.", owner, (Add(ZERO, ONE), *adds))
    columns = fitted.program.plain(columns_in(fitted.program.mixtures[owner].sticks))
    rows, shares = spanning_rows(design, sorted(columns, key=lambda column: column.name), most=_MOST_ROWS)
    size, unpinned = 1 + len(values) * design.size_of(axis), [np.full(design.size, -1)] * len(fitted.program.mixtures)
    fields, sums = {"target": owner, "channels": size, "row_weights": shares}, results_for(fitted, size)
    reader = Reader(
        fitted,
        design,
        routine,
        rows,
        unpinned,
        fields,
        work=size + 2 * MAX_COMPONENTS + design.size,
        unnamed=level_columns(fitted.program),
    )
    reader.run(sum_by_mass, size, sums.__setitem__)
    return sums


def _mass_weighted(fitted: Fitted, name: str, linear: Coefficients) -> dict[str, Draws]:
    design, axis, indicator = fitted.design, linear.regressors, linear.drawn.indicator
    values = [linear.per_unit, linear.per_unit**2, *([indicator.stored] if indicator else [])]
    sums = _sums(fitted, linear, values)
    with np.errstate(all="ignore"):
        mean, square, *used = (sums[:, 1 + k :: len(values)] / sums[:, :1] for k in range(len(values)))
        found = {name: mean, f"{name}.sd": np.sqrt(np.maximum(square - mean**2, 0))}
    found |= {f"{name}.included": np.minimum(share, 1) for share in used}
    return {key: Draws.of(fitted.by_chain(each), [{"term": design.entries(axis)}]) for key, each in found.items()}


def mixed_coefficients(fitted: Fitted) -> dict[str, Draws]:
    """The results of every `Linear` in locations."""
    linears = reported_linears(fitted.program).items()
    parts = (_mass_weighted(fitted, name, each) for name, each in linears if each.variable.mixture is not None)
    return {key: draws for part in parts for key, draws in part.items()}


def _chosen(program: Program, name: str | None) -> tuple[str, Coefficients]:
    if not (linears := reported_linears(program)):
        hint = "one in masses has none to report" if coefficients_of(program) else "this model has none"
        raise UsageError(f"coefficients are those of a shared `Linear`, or of one in locations; {hint}")
    if name is None and len(linears) > 1:
        raise UsageError(f"the model has more than one `Linear`, so give a `name`: {', '.join(linears)}")
    if (name := next(iter(linears)) if name is None else str(name)) not in linears:
        hint = suggestion(name, linears) or f"the model has {', '.join(linears)}"
        raise UsageError(f"`{name}` is not a `Linear` with coefficients to report; {hint}")
    return name, linears[name]


@dataclass(frozen=True)
class Forest:
    """The draws of one `Linear`'s coefficients, for one unit or one sd of each regressor."""

    name: str
    draws: Draws
    spread: Draws | None  # between components
    included: Draws | None
    per: str
    scale: str

    @staticmethod
    def asked(fitted: Fitted, name: str | None, per: str, scale: str) -> Forest:
        name, linear = _chosen(fitted.program, name)
        if per not in ("unit", "sd"):
            raise UsageError(f'`per` is "unit" or "sd", not {per!r}')
        if scale not in ("difference", "ratio"):
            raise UsageError(f'the `scale` of coefficients is "difference" or "ratio", not {scale!r}')
        is_shared = linear.variable.mixture is None
        found: dict[str, Any] = fitted.quantities() if is_shared else _mass_weighted(fitted, name, linear)
        step = fitted.design.evaluate(linear.regressors.sd)[:, 0] if per == "sd" else 1.0
        draws, spread = found[name] * step, None if is_shared else found[f"{name}.sd"] * step
        return Forest(name, draws, spread, found.get(f"{name}.included"), per, scale)

    @property
    def what(self) -> str:
        return f"{'exp(coefficient)' if self.scale == 'ratio' else 'coefficient'} for one {self.per} of the regressor"

    @property
    def title(self) -> str:
        return f"{'Coefficients' if self.spread is None else 'Mass-weighted mean coefficients'} of {self.name}"

    @property
    def notes(self) -> list[str]:
        notes = ["A level is compared with the first of its group."] * any("=" in each for each in self.draws.labels)
        if self.included is not None:
            what = "posterior probability" if self.spread is None else "mean share of the mass"
            notes.append(f"Each figure counts the zeros, and `included` is the {what} of not being left out.")
        return notes

    def table(self, level: float) -> Table:
        with np.errstate(over="ignore"):
            shown = Draws.of(np.exp(self.draws), self.draws.axes) if self.scale == "ratio" else self.draws
        table = shown.summary(level)
        further = {"p_positive": self.draws > 0, "included": self.included, "component_sd": self.spread}
        for column, draws in further.items():
            for row, mean in zip(table, () if draws is None else np.asarray(draws).mean(axis=(0, 1)), strict=False):
                row[column] = float(mean)
        return table
