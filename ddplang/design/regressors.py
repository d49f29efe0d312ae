"""The regressors that the terms of a `Linear` give in a table, with their means and sds over the fitted rows."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from ddplang.analysis.evaluate import NeedsData
from ddplang.design.axes import Axes
from ddplang.diagnostics import DataError, suggestion
from ddplang.ir.regressors import Operand, Part, Regressors
from ddplang.symbolic.expr import ONE, Expr, mul, rebuild
from ddplang.symbolic.loops import at_index

MAX_LEVELS, MAX_REGRESSORS = 500, 10_000
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Variate:
    """One of the numbers that an operand gives in each row."""

    operand: Operand
    label: str
    value: Expr
    column: int = 0  # within a set
    level: int = 0  # of a group


Regressor = tuple[Variate, ...]  # their product


def _columns(operand: Operand, fitted: Axes) -> Iterator[tuple[str, Expr]]:
    """The operand itself, or each column of a set with its header in place of the set's name."""
    if not operand.index:
        yield operand.text, operand.value
        return
    axis = operand.index.data[0]
    pieces = re.split(rf"\b{re.escape(axis.names[0])}\b", operand.text)
    for position, header in enumerate(fitted.entries(axis)):
        label = header.join(pieces) if len(pieces) > 1 else f"{operand.text}[{header}]"
        yield label, at_index(operand.value, operand.index, position)


def _levels(value: Expr, design: Axes) -> list[str] | None:
    """None for a number. A response that is being simulated has only the levels that it lists."""
    if value.op != "column":
        return None
    return design.columns.labels.get(design.name_of(value), list(value.data.levels) or None)


def _variates(operand: Operand, fitted: Axes) -> Iterator[Variate]:
    if not fitted.can_summarise(operand.value):
        message = f"`Linear` standardises `{operand.text}`, so it needs recorded values"
        raise DataError(message, "give `reference`, a table that has them")
    for position, (label, value) in enumerate(_columns(operand, fitted)):
        if (levels := _levels(value, fitted)) is None:
            yield Variate(operand, label, value, position)
            continue
        if len(levels) < 2:
            raise DataError(f"`{label}` has only one level, so it has no effect to estimate", "remove it from `Linear`")
        if len(levels) > MAX_LEVELS:
            message = f"`{label}` has {len(levels):,} levels, and a group in `Linear` may have {MAX_LEVELS}"
            raise DataError(message, f"give each level an effect of its own instead: `u({label}) ~ Normal(0, tau)`")
        for code, level in enumerate(levels[1:], 1):
            yield Variate(operand, f"{label}={level}", Expr("is_level", value, data=level), position, code)


def _regressors(axis: Regressors, fitted: Axes) -> list[Regressor]:
    variates = {operand: list(_variates(operand, fitted)) for operand in axis.operands}
    count = sum(math.prod(len(variates[operand]) for operand in term) for term in axis.terms)
    if count > MAX_REGRESSORS:
        raise DataError(f"this `Linear` has {count:,} regressors, and may have {MAX_REGRESSORS:,}", "use fewer terms")
    return [each for term in axis.terms for each in product(*(variates[operand] for operand in term))]


def _label(regressor: Regressor) -> str:
    return ":".join(variate.label for variate in regressor)


def _value(variates: Regressor) -> Expr:
    return reduce(mul, (variate.value for variate in variates), ONE)


def _summary(name: str, regressor: Regressor, fitted: Axes) -> float:
    return float(fitted.evaluate(Expr("summary", _value(regressor), ONE, data=name)))


def labels_of(axis: Regressors, fitted: Axes) -> list[str]:
    """Refuses a regressor that cannot be standardised, or told from another."""
    regressors = _regressors(axis, fitted)
    for regressor in regressors:
        sd, centre = _summary("sd", regressor, fitted), _summary("mean", regressor, fitted)
        if not math.isfinite(sd):
            raise DataError(f"the regressor `{_label(regressor)}` is too large to have an sd", "change its units")
        if sd <= _ROUNDING * abs(centre):
            raise _constant(regressor, centre)
    labels = list(map(_label, regressors))
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        mend = "a set may hold a column that is also a term of its own; narrow its pattern, or remove that term"
        raise DataError(f"`Linear` has two regressors called `{repeated[0]}`", mend)
    return labels


def _constant(regressor: Regressor, value: float) -> DataError:
    label = _label(regressor)
    if value == 0 and all(variate.level for variate in regressor):
        mend = "remove the term, or merge that level with another" if regressor[1:] else "remove that level"
        return DataError(f"no row has `{label}`, so `Linear` has no effect of it to estimate", mend)
    message = f"the regressor `{label}` is {value:g} in every row, so it has no effect to estimate"
    return DataError(message, "remove it from `Linear`")


def _refuse_new_levels(operand: Operand, design: Axes) -> None:
    """Their indicators would all be 0, as the first level's are."""
    for label, value in _columns(operand, design.fitted):
        fitted, levels = _levels(value, design.fitted), _levels(value, design)
        if fitted is None or levels is None:
            continue
        codes = design.by_row(value)
        for code in np.unique(codes[~np.isnan(codes)]).astype(int):
            if (level := levels[code]) not in fitted:
                problem = f"`{label}` was never `{level}` in the fitted rows, so `Linear` has no coefficient for it"
                raise DataError(problem, suggestion(level, fitted) or f"its levels are {', '.join(fitted[:30])}")


def _whole_part(axis: Regressors, part: Part, operand: Operand | None, design: Axes) -> np.ndarray:
    regressors = _regressors(axis, design.fitted)
    if part == "product":
        for each in axis.operands if design is not design.fitted else ():
            if not each.reads_response:
                _refuse_new_levels(each, design)
        covariates = (tuple(each for each in regressor if not each.operand.reads_response) for regressor in regressors)
        return np.array([design.by_row(_value(each)) for each in covariates])
    if operand is None:
        return np.array([[_summary("mean" if part == "centre" else "sd", each, design)] for each in regressors])
    own = [next((variate for variate in each if variate.operand == operand), None) for each in regressors]
    return np.array([[0 if each is None else 1 if part == "uses" else getattr(each, part)] for each in own], float)


def evaluate(node: Expr, design: Axes) -> Any:
    """A `regressor` node, for all positions or at one."""
    axis, (position, *sources) = node.data[0], node.args
    if not design.has(node):
        raise NeedsData
    if position is axis.index:
        is_own = node.sources("column") or design is design.fitted
        _, part, operand = node.data
        return _whole_part(axis, part, operand, design) if is_own else design.fitted.evaluate(node)
    whole = design.evaluate(rebuild(node, [axis.index, *sources]))
    if position.op == "index":
        return whole
    entry = whole[int(design.evaluate(position))]
    return entry if node.sources("column") else entry[0]
