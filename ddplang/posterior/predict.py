"""Draws of responses: at new rows, where they are missing, and from the prior."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ddplang.design.bind import covariates, read_columns
from ddplang.design.columns import Columns
from ddplang.design.design import Design
from ddplang.diagnostics import UsageError
from ddplang.families.base import Distribution
from ddplang.families.multivariate import MvNormal
from ddplang.ir.likelihood import marginal, presence
from ddplang.ir.model import Kernel, Program
from ddplang.posterior.compiled.reading import predict_draws
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import kernel_of, response_names
from ddplang.posterior.points import axis_of, new_design, pinned_units
from ddplang.posterior.reader import Reader, routine_of
from ddplang.posterior.results import Axis, Draws, beside
from ddplang.sampler.limits import require_memory
from ddplang.symbolic.expr import KEY, Expr, fold


def response_draws(program: Program, given_recorded: bool = False) -> list[Expr]:
    """One draw of each response. With `given_recorded`, a vector's missing part is drawn given the rest."""
    values: list[Expr] = []
    for position, kernel in enumerate(program.kernels):
        law, key = kernel.law.finite, fold(fold(KEY, position), Expr("row"))
        if isinstance(law, Distribution):
            values.append(law.draw(key))
        elif isinstance(law, MvNormal) and given_recorded:
            values += law.draw_given(key, tuple(column.leaf for column in kernel.columns), presence(kernel))
        else:
            values += law.draw(key)
    return values


def _component_mean(kernel: Kernel, name: str) -> Expr:
    if (law := marginal(kernel, name)) is None:
        raise UsageError(f"the mean of `{name}` is not available; predict it with noise")
    return law.finite.mean()


def in_components(
    fitted: Fitted,
    design: Design,
    rows: np.ndarray,
    pinned: Sequence[np.ndarray],
    values: Sequence[Expr],
    salt: int = 0,
) -> np.ndarray:
    """The values in one component picked for each unit, with shape (draw, row, value)."""
    draws, width = len(fitted.samples), len(rows) * len(values)
    require_memory(draws * width, f"{draws:,} draws of {len(rows):,} rows", "predict fewer rows at a time")
    results = np.empty((draws, width))
    if width:
        reader = Reader(
            fitted, design, routine_of(fitted, *values), rows, pinned, {"channels": len(values), "salt": salt}
        )
        reader.run(predict_draws, width, results.__setitem__)
    return results.reshape(draws, len(rows), len(values))


def require_defined(found: np.ndarray, names: Sequence[str]) -> None:
    """Of responses with shape (draw, row, response). The families keep their own arithmetic from giving NaN."""
    for name, share in zip(names, np.isnan(found).mean(axis=(0, 1)) if found.size else (), strict=False):
        if share:
            raise UsageError(
                f"`{name}` has no value in {share:.2%} of these draws: there its kernel has no mean, or an argument "
                "is undefined, as `exp(a) - exp(b)` is when both overflow. Draw it with noise, or give vague priors "
                "the scale of the data."
            )


def predict(fitted: Fitted, data: object, noise: bool, response: str | None, seed: int) -> Draws:
    program, names = fitted.program, response_names(fitted.program)
    needed = covariates(program)
    if data is None:
        design = fitted.design
    elif isinstance(data, int) and not needed and data > 0:
        design = fitted.design.at(Columns(data, {}, {}, str))
    else:
        units = [mixture.per for mixture in program.mixtures if mixture.per]
        columns = read_columns(program, data, needed, units, fitted.headers, fitted=fitted.design.columns)
        design = new_design(fitted, columns, needed)
    means = (_component_mean(kernel, name) for kernel in program.kernels for name in kernel.names)
    values = response_draws(program) if noise else list(means)
    found = in_components(fitted, design, np.arange(design.size), pinned_units(fitted, design), values, seed)
    require_defined(found, names)
    shown = {name: labels for name, labels in axis_of(design.columns).items() if name not in names}
    numbers = {"row": design.columns.row_numbers.tolist()}
    axis = numbers | beside(shown, numbers)
    if response is None and len(names) > 1:
        return Draws.of(fitted.by_chain(found), [axis, {"response": names}], True)
    return Draws.of(fitted.by_chain(found[:, :, names.index(kernel_of(program, response)[1])]), [axis], True)


def imputed(fitted: Fitted, response: str | None) -> Draws:
    program, design, names = fitted.program, fitted.design, response_names(fitted.program)
    present = [each for kernel in program.kernels for each in presence(kernel)]
    if not design.has(*present):
        raise UsageError("this fit has no responses, so none is missing; use `predict`")
    missing = np.array([design.by_row(each) == 0 for each in present]).T
    if response is not None:
        missing &= np.array(names) == kernel_of(program, response)[1]
    rows, tracked = (
        np.flatnonzero(missing.any(axis=1)),
        [each.tracked_of_rows(design.size) for each in fitted.problem.units],
    )
    pinned = [np.maximum(*pair) for pair in zip(pinned_units(fitted, design), tracked, strict=True)]
    found = in_components(fitted, design, rows, pinned, response_draws(program, given_recorded=True))
    require_defined(found, names)
    row, which = np.nonzero(missing)
    axis: Axis = {"row": design.columns.row_numbers[row], "response": [names[k] for k in which]}
    return Draws.of(fitted.by_chain(found[:, missing[rows]]), [axis])
