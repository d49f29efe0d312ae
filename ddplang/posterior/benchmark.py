"""The benchmark dose: where the risk of an adverse response first exceeds its baseline by a stated amount."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ddplang.data.cells import POINT_NUMBER
from ddplang.design.columns import Columns
from ddplang.diagnostics import UsageError, suggestion
from ddplang.families.discrete import Bernoulli, BetaBinomial, Binomial
from ddplang.ir.domains import Cells, Knots, Levels
from ddplang.ir.model import Column
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import Response, numbers
from ddplang.posterior.reader import over_points
from ddplang.posterior.results import Draws, Table, quantiles
from ddplang.runtime.loading import MEAN
from ddplang.symbolic.expr import ONE

_GRID = 101


class BenchmarkDose(Draws):
    """Infinite in draws whose risk never gets there within the fitted doses."""

    def _quantile(self, level: float) -> float:
        return float(quantiles(np.asarray(self).ravel(), [level])[0])

    @property
    def bmd(self) -> float:
        return self._quantile(0.5)

    @property
    def bmdl(self) -> float:
        """The one-sided 95% lower bound."""
        return self._quantile(0.05)

    @property
    def bmdu(self) -> float:
        return self._quantile(0.95)

    @property
    def share_infinite(self) -> float:
        return float(np.isinf(np.asarray(self)).mean())

    def summary(self, level: float = 0.9) -> Table:
        return Table(row | {"share_infinite": self.share_infinite} for row in super().summary(level))

    def __repr__(self) -> str:
        bounds = f"BMDL {self.bmdl:.4g}, BMDU {self.bmdu:.4g}"
        return f"BMD {self.bmd:.4g} ({bounds}); never reached in {self.share_infinite:.1%} of draws"

    __str__ = __repr__


def _doses(fitted: Fitted, column: Column) -> np.ndarray:
    design = fitted.design
    labels = [cell[0] for cell in design.distinct((column.leaf,)).cells]
    if not labels or not all(POINT_NUMBER.fullmatch(label) for label in labels):
        raise UsageError(f"a benchmark dose needs `{column.name}` to be a column of numbers that the model uses")
    seen = np.sort(np.array(labels, float))
    domains = [process.domain for process in fitted.program.processes if column in process.value.sources("column")]
    if column.type not in ("real", "positive") or any(isinstance(domain, Levels | Cells) for domain in domains):
        return seen
    knots = [
        design.knots(domain) for domain in domains if isinstance(domain, Knots) and domain.inputs == (column.leaf,)
    ]
    inner = [knot for each in knots for knot in each if seen[0] < knot < seen[-1]]
    # Doses are often spaced by ratios, so half of the grid follows the data.
    spread = np.quantile(seen, np.linspace(0, 1, _GRID // 2))
    return np.unique(np.concatenate([np.linspace(seen[0], seen[-1], _GRID), spread, inner]))


def benchmark_dose(
    fitted: Fitted,
    name: str,
    bmr: float,
    risk: str,
    cutoff: float | None,
    p0: float | None,
    adverse: str | None,
    at: Mapping[str, Any] | None,
    response: str | None,
) -> BenchmarkDose:
    columns = {column.name: column for column in fitted.program.columns}
    if name not in columns:
        raise UsageError(f"the model has no column `{name}`; {suggestion(str(name), columns)}".strip("; "))
    if risk not in ("extra", "added") or adverse not in (None, "high", "low"):
        raise UsageError('`risk` is "extra" or "added", and `adverse` is "high" or "low"')
    if not all(0 < numbers(value, what) < 1 for what, value in (("bmr", bmr), ("p0", p0)) if value is not None):
        raise UsageError("`bmr` and `p0` must lie strictly between 0 and 1")
    doses, others = _doses(fitted, columns[name]), dict(at or {})
    curve = Response.of(fitted, response, others | {name: doses}, True)
    law, low = curve.law, adverse == "low" if adverse else order_falls(fitted, columns[name], doses)
    if cutoff is None and p0 is None and isinstance(law, Bernoulli | Binomial | BetaBinomial):
        one = law if isinstance(law, Bernoulli) else type(law)(ONE, *law.arguments[1:])
        risks = over_points(fitted, curve.points, 1 - one.mean() if low else one.mean(), MEAN)[:, :, 0]
    elif (cutoff is None) == (p0 is None):
        raise UsageError(
            "say what is adverse with one of `cutoff`, a value of the response, and `p0`, its baseline risk"
        )
    else:
        limit: Any = cutoff
        if p0 is not None:
            limit = Response.of(fitted, response, others | {name: doses[0]}, True).quantile(p0 if low else 1 - p0)
        risks = np.asarray(curve.cdf(limit) if low else curve.survival(limit)).reshape(-1, len(doses))
    with np.errstate(all="ignore"):
        excess = (risks - risks[:, :1]) / (1 - risks[:, :1] if risk == "extra" else 1)
        reached = excess >= bmr
        after, draw = reached.argmax(axis=1), np.arange(len(risks))
        share = (bmr - excess[draw, after - 1]) / (excess[draw, after] - excess[draw, after - 1])
        found = doses[after - 1] + share * (doses[after] - doses[after - 1])
    return BenchmarkDose.of(fitted.by_chain(np.where(reached.any(axis=1), found, np.inf)))


def order_falls(fitted: Fitted, column: Column, doses: np.ndarray) -> bool:
    """Whether the model says that the response falls with the dose, which makes low responses the adverse ones."""
    design = fitted.design.at(Columns(2, {column.name: doses[[0, -1]]}, {}, str))
    for process in fitted.program.processes:
        domain = process.domain
        if process.ordered and column in process.value.sources("column"):
            if isinstance(domain, Knots) and design.has(*domain.inputs):
                return bool(domain.direction * np.diff(design.by_row(domain.inputs[0]))[0] < 0)
            if isinstance(domain, Cells) and column.leaf in domain.inputs:
                levels = [float(cell[domain.inputs.index(column.leaf)]) for cell in fitted.design.cells(domain)]
                return sum(np.sign(levels[high] - levels[low]) for low, high in fitted.design.edges(domain)) < 0
    return False
