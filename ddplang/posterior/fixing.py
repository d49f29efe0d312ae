"""Turns the values that a simulation's `fix` gives to shared parameters into those that a sampler keeps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ddplang.analysis.matrices import is_covariance
from ddplang.analysis.ranges import Ranges, variable_read
from ddplang.design.design import Design
from ddplang.diagnostics import UsageError, suggestion
from ddplang.families.base import Distribution
from ddplang.families.matrices import LKJ, Covariance
from ddplang.families.multivariate import ArrayLaw
from ddplang.ir.categories import Cuts, Runs, is_share
from ddplang.ir.model import Quantity, Variable, flattened
from ddplang.ir.regressors import Regressors
from ddplang.plan.planner import Plan
from ddplang.posterior.coefficients import reported_linears
from ddplang.posterior.functionals import numbers
from ddplang.posterior.results import as_cell, cell_labels
from ddplang.sampler.engine import places_for
from ddplang.symbolic.expr import number


def fixed_shared(plan: Plan, design: Design, fix: Mapping[str, Any]) -> np.ndarray:
    places, program = places_for(plan, design), plan.program
    shared = np.full(places.width[None], np.nan)
    quantities = {quantity.name: quantity for quantity in program.quantities if quantity.declared}
    for name, given in fix.items():
        if name not in quantities:
            hint = suggestion(str(name), quantities) or f"the model has {', '.join(quantities) or 'none'}"
            raise UsageError(f"`fix` names `{name}`, which is not a shared parameter; {hint}")
        quantity, values = quantities[name], _fix_values(quantities[name], given, design)
        if isinstance(axis := quantity.domain, Regressors):  # a coefficient is kept for one sd of its regressor
            quantity = replace(quantity, value=reported_linears(program)[name].drawn.value)
            values = values * design.evaluate(axis.sd)[:, 0]
        for variable, stored in _stored_values(quantity, values, design):
            shared[places.of(variable)] = stored
    return shared


def _fix_values(quantity: Quantity, given: Any, design: Design) -> np.ndarray:
    """With a mapping of levels, NaN for those that it leaves to the prior."""
    shape = design.shape_of(quantity)
    if quantity.domain and isinstance(given, Mapping):
        cells = design.cells(quantity.domain)
        values = {as_cell(key) if as_cell(key) in cells else cell_labels(key): value for key, value in given.items()}
        for cell in values.keys() - set(cells):
            raise UsageError(f"`fix` gives `{quantity.name}` at {', '.join(cell)}, which the design lacks")
        blank = np.full(shape[1:], np.nan)
        return np.ravel([_shaped(quantity, values[cell], shape[1:]) if cell in values else blank for cell in cells])
    return np.broadcast_to(_shaped(quantity, given, shape, *[shape[1:]] * bool(quantity.domain)), shape).ravel()


def _shaped(quantity: Quantity, given: Any, *shapes: tuple[int, ...]) -> np.ndarray:
    if (values := numbers(given, quantity.name)).shape not in shapes:
        raise UsageError(f"`fix` must give `{quantity.name}` the shape {shapes[0]}")
    return values


def _packed_matrices(name: str, law: Covariance | LKJ, matrices: np.ndarray) -> np.ndarray:
    given, are_correlations = matrices[~np.isnan(matrices[:, 0, 0])], isinstance(law, LKJ)
    if not is_covariance(given).all() or (are_correlations and not np.allclose(np.einsum("kii->ki", given), 1)):
        ones = " with ones on its diagonal" * are_correlations
        raise UsageError(f"`fix` must give `{name}` a symmetric positive definite matrix{ones}")
    return matrices[:, *np.tril_indices(matrices.shape[1], -are_correlations)].ravel()


def _stored_values(quantity: Quantity, values: np.ndarray, design: Design) -> list[tuple[Variable, np.ndarray]]:
    name, entries, ranges = quantity.name, flattened(quantity.value), Ranges(design)
    variables = [variable for variable in design.program.variables if variable.name == name]
    if not variables and len(entries) > 1:  # shares, kept as the logs of their parts
        if (values <= 0).any() or abs(values.sum() - 1) > 1e-9:
            raise UsageError(f"`fix` must give `{name}` positive values that sum to 1")
        parts = [variable for variable in design.program.variables if variable.name.startswith(f"{name}[")]
        return list(zip(parts, np.log(values)[:, None], strict=True))
    if not variables or not isinstance(variables[0].law, Distribution | ArrayLaw):
        raise UsageError(f"`{name}` is a whole process, which `fix` cannot set; fix its hyperparameters instead")
    [variable] = variables
    if isinstance(variable.law, Covariance | LKJ):
        return [(variable, _packed_matrices(name, variable.law, values.reshape(-1, *design.shape_of(quantity)[-2:])))]
    if not isinstance(variable.law, Distribution):
        return [(variable, values.ravel())]
    if isinstance(variable.domain, Cuts) or is_share(entries[0]):
        _check_runs(variable, values, design)
    found, value, in_slab = [], entries[0], ~np.isnan(values)
    while value.op == "where":
        indicator, at = variable_read(value.args[0]), design.number(value.args[2])
        assert indicator
        found.append((indicator, np.where(in_slab, values != at, np.nan)))
        value, in_slab = value.args[1], in_slab & (values != at)
    support = ranges.support(variable.law)
    if not support.holds(values[in_slab]).all():
        raise UsageError(f"`fix` gives `{name}` a value that its prior rules out; it must be {support}")
    stored = [
        variable.to_stored(number(each)).data if used else np.nan for each, used in zip(values, in_slab, strict=True)
    ]
    return [*found, (variable, np.array(stored))]


def _check_runs(variable: Variable, values: np.ndarray, design: Design) -> None:
    """Sorted cuts and Dirichlet shares are given whole, for each column that they run over."""
    axis = variable.domain
    owners = np.broadcast_to(design.evaluate(axis.owner) if isinstance(axis, Runs) else 0, (len(values), 1)).ravel()
    for run in (values[owners == each] for each in np.unique(owners)):
        if isinstance(axis, Cuts) and (np.isnan(run).any() or (np.diff(run) <= 0).any()):
            raise UsageError(f"`fix` must give all of `{variable.name}`, rising from each cut to the next")
        if not isinstance(axis, Cuts) and not abs(run.sum() - 1) <= 1e-9:
            raise UsageError(f"`fix` must give `{variable.name}` positive values that sum to 1")
