"""The parts that columns play for one response, and what the data recorded of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from ddplang.design.bind import columns_in, covariates
from ddplang.design.design import Design
from ddplang.design.entry import earliest_entry, entries
from ddplang.design.summaries import quantile
from ddplang.diagnostics import UsageError, suggestion
from ddplang.families.base import Distribution
from ddplang.families.discrete import BetaBinomial, Binomial
from ddplang.families.modifiers import family_of
from ddplang.families.transformed import SampleMean, SampleSD
from ddplang.ir.dependence import modelled_covariates
from ddplang.ir.domains import Cells, Levels
from ddplang.ir.likelihood import marginal, presence, record
from ddplang.ir.model import Column, Kernel
from ddplang.plots.marks import Bars, Line
from ddplang.posterior.centres import centre_columns
from ddplang.posterior.checks.placing import Recorded
from ddplang.posterior.conditions import read_by
from ddplang.posterior.doses import header_of, individual_law, is_quantal
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import Response, kernel_of, numbers, response_names
from ddplang.posterior.levels import LevelScale
from ddplang.posterior.points import Points
from ddplang.posterior.predict import predict
from ddplang.posterior.product_limit import aalen_johansen
from ddplang.posterior.turnbull import turnbull_cdf
from ddplang.symbolic.expr import ONE, Expr

_GRID, _COARSE_GRID = 150, 60
# How many terms in a draw make a functional slow, or very slow.
_MANY, _VERY_MANY = 40, 400


def _varies(values: np.ndarray) -> bool:
    return len(np.unique(values[~np.isnan(values)])) > 1


def _whole(name: str, value: object, least: int) -> int:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise UsageError(f"`{name}` must be a whole number from {least}, not {value!r}")
    return int(value)


@dataclass(frozen=True)
class Subject:
    """`fitted` is thinned to one short chain. `rows` is the most rows to average over, if the user has said."""

    fitted: Fitted
    kernel: Kernel
    name: str
    rows: int | None = None

    @staticmethod
    def of(
        fitted: Fitted, response: str | None, draws: int | None, usual_draws: int = 1000, rows: int | None = None
    ) -> Subject:
        """Left to itself, it uses fewer draws of a model that has many components."""
        read = {column.name for column in modelled_covariates(fitted.program)}
        names = sorted(
            response_names(fitted.program), key=lambda name: (not individual_law(fitted.program, name), name in read)
        )
        kernel, name = kernel_of(fitted.program, names[0] if response is None else response)
        if draws is None:
            draws = int(np.clip(usual_draws * _MANY / fitted.samples.terms, 100, usual_draws))
        return Subject(
            fitted.thinned(_whole("draws", draws, 2)), kernel, name, rows if rows is None else _whole("rows", rows, 1)
        )

    @cached_property
    def is_costly(self) -> bool:
        return self.fitted.samples.terms > _VERY_MANY

    def band_words(self, level: float) -> str:
        return f"Posterior mean and pointwise {100 * level:g}% band from {len(self.fitted.samples):,} draws"

    @property
    def design(self) -> Design:
        return self.fitted.design

    @cached_property
    def law(self) -> Distribution:
        if (law := marginal(self.kernel, self.name)) is None:
            raise UsageError(f"the law of `{self.name}` alone has no closed form, so it cannot be plotted")
        return law

    @cached_property
    def scale(self) -> LevelScale | None:
        """Charts are drawn at the codes of its levels."""
        return LevelScale.of(self.design, self.name)

    @property
    def ticks(self) -> Sequence[str] | None:
        return self.scale.labels if self.scale else None

    def column(self, name: object) -> Column:
        known = {each.name: each for each in self.fitted.program.columns if each.name in self.design.columns.values}
        if not isinstance(name, str) or name not in known:
            hint = suggestion(str(name), known) or f"it has {', '.join(known)}"
            raise UsageError(f"the fit has no column `{name}`; {hint}")
        return known[name]

    def label(self, name: str) -> str:
        """The header in the user's own table."""
        return header_of(self.fitted, name)

    def values(self, column: Column) -> np.ndarray:
        return self.design.columns.values[column.name]

    @cached_property
    def covariates(self) -> list[Column]:
        """The ordered ones first, then those of other processes."""
        program, needed = self.fitted.program, covariates(self.fitted.program, [self.kernel])
        processes = sorted(program.processes, key=lambda process: not process.ordered)
        inputs = [columns_in([each]) for process in processes for each in process.inputs]
        ranked = [column for found in (*inputs, needed) for column in program.columns if column in found & needed]
        return [column for column in dict.fromkeys(ranked) if self.design.has(column.leaf)]

    @property
    def is_proportion(self) -> bool:
        return is_quantal(self.individual)

    @property
    def is_summary(self) -> bool:
        """Whether a row is the mean of several individuals."""
        return isinstance(self.law, SampleMean)

    @property
    def individual(self) -> Distribution:
        return self.law.individual() or self.law

    @property
    def size(self) -> Expr:
        """How many individuals a row stands for."""
        family = family_of(self.law)
        return family.n if isinstance(family, Binomial | BetaBinomial | SampleMean | SampleSD) else ONE

    @property
    def trials(self) -> set[Column]:
        """The columns that say that, and nothing else."""
        return columns_in([self.size]) - columns_in(each for each in self.law.arguments if each is not self.size)

    def has_levels(self, column: Column) -> bool:
        domains = [process.domain for process in self.fitted.program.processes]
        by_level = columns_in(
            each for domain in domains if isinstance(domain, Levels | Cells) for each in domain.inputs
        )
        return column.type in ("group", "flag") or column in by_level or column in self.centres

    @cached_property
    def centres(self) -> list[Column]:
        """The columns whose groups have masses of their own for it, from the outermost."""
        program = self.fitted.program
        found = dict.fromkeys(column for each in program.mixtures for column in centre_columns(program, each))
        return [column for column in found if column in read_by(program, [self.name])]

    @property
    def groups(self) -> list[Column]:
        return [column for column in self.covariates if self.has_levels(column) and column not in self.trials]

    @property
    def coordinates(self) -> list[Column]:
        """The two numeric columns of a surface, if there is one."""
        for process in self.fitted.program.processes:
            used = [column for column in self.covariates if column in columns_in(process.inputs)]
            if len(used) == len(process.inputs) == 2 and not any(map(self.has_levels, used)):
                return used
        return []

    @property
    def numeric(self) -> list[Column]:
        taken = {*self.groups, *self.trials, *self.coordinates}
        return [column for column in self.covariates if column not in taken and _varies(self.values(column))]

    @cached_property
    def recorded(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's value, NaN if it has none; and whether that is only a limit. An interval gives its middle."""
        design, kernel = self.design, self.kernel
        if not design.has(*presence(kernel)):
            return np.full(design.size, np.nan), np.zeros(design.size, bool)
        if kernel.how in ("exact", "rounded"):
            return design.columns.values[self.name], np.zeros(design.size, bool)
        seen = record(kernel)
        if kernel.how != "between":
            return design.by_row(seen.value), design.by_row(seen.is_limit) > 0
        limits = design.by_row(seen.exact) == 0
        low, high = (np.nan_to_num(design.by_row(each), posinf=np.nan, neginf=np.nan) for each in (seen.low, seen.high))
        return (np.fmin(low, high) + np.fmax(low, high)) / 2, limits

    def typical(self, column: Column, level: Any) -> Any:
        """Quantiles that are among the column's values."""
        return np.nanquantile(self.values(column), level, weights=self.design.copies, method="inverted_cdf")

    def quantile(self, values: np.ndarray, level: Any) -> Any:
        """Of one value for each fitted row, but for those that are not finite."""
        return quantile(values[np.isfinite(values)], self.design.copies[np.isfinite(values)], level)

    @cached_property
    def extent(self) -> tuple[float, float]:
        """Of the data, or else of predictions; a far outlier must not flatten everything else."""
        if self.scale:
            return 0, len(self.scale.labels) - 1
        levels = [0, 0.05, 0.95, 1]
        if np.isfinite(self.recorded[0]).any():
            first, low, high, last = self.quantile(self.recorded[0], levels)
        else:
            drawn = np.asarray(predict(self.fitted.thinned(50), None, True, self.name, 0))
            first, low, high, last = np.quantile(np.quantile(drawn[np.isfinite(drawn)], [0.02, 0.98]), levels)
        reach = 3 * (high - low) or np.inf
        return max(first, low - reach), min(last, high + reach)

    def _individual_extent(self) -> tuple[float, float]:
        points = Points(self.design.at(self.design.columns), self.design.size, np.ones(1), {"row": ()})
        draws = Response(self.fitted.thinned(50), self.name, self.individual, points).quantile([0.005, 0.995])
        ends = np.median(np.asarray(draws)[0], axis=0)
        return ends.min(), ends.max()

    def grid(self, given: object = None, padding: float = 0.1) -> np.ndarray:
        if self.scale:
            return np.unique(self.scale.codes(self.scale.labels if given is None else given))
        if given is not None:
            return np.unique(numbers(given, "y"))
        low, high = self._individual_extent() if self.is_summary else self.extent
        span = high - low or abs(high) or 1.0
        bottom, top = (
            pick(self.design.by_row(bound)) if bound.known else pick([-np.inf, np.inf])
            for bound, pick in zip(self.law.bounds, (np.min, np.max), strict=True)
        )
        inset = 0 if self.law.discrete else 1e-3 * span  # a density may be infinite at a bound
        grid = np.linspace(
            max(low - padding * span, bottom + inset),
            min(high + padding * span, top - inset),
            _COARSE_GRID if self.is_costly else _GRID,
        )
        return np.unique(np.round(grid)) if self.law.discrete else grid

    def shown_after(self, after: Any = None) -> Any:
        """What a chart or a printed result is conditioned on passing: by default the earliest entry, if any."""
        if after is None:
            return earliest_entry(self.design, self.kernel)
        if np.ndim(after):
            raise UsageError(f"`after` is one value of `{self.name}`")
        return after if self.scale else numbers(after, "after").item()

    def grid_after(self, after: float | None, count: int) -> np.ndarray:
        """Of so many even steps at most, from that value or from the least in the data."""
        grid = self.grid(padding=0)
        if after is not None and not after < grid[-1]:
            raise UsageError(f"the data end at {grid[-1]:g}, so give the values of `y` that follow {after:g}")
        even = np.linspace(grid[0] if after is None else after, grid[-1], count + 1)
        return np.unique(np.round(even)) if self.law.discrete else even

    def landmarks(self) -> Any:
        """A few values to report at: its levels, or the quartiles of the data to three digits."""
        if self.scale:
            return list(self.scale.labels[: -1 if self.scale.ranked else None])
        values, limits = self.recorded
        if not np.isfinite(values).any():
            raise UsageError("give `y`: the fit has no responses to take its values from")
        quartiles = self.quantile(values if limits.all() else np.where(limits, np.nan, values), [0.25, 0.5, 0.75])
        return np.unique([float(f"{each:.3g}") for each in quartiles])

    def _seen(self, rows: Sequence[int] | np.ndarray) -> list[np.ndarray]:
        """The values that these rows recorded, whether each is a limit, and its copies."""
        seen = ~np.isnan(self.recorded[0][rows])
        return [each[rows][seen] for each in (*self.recorded, self.design.copies)]

    def histogram(self, rows: np.ndarray, grid: np.ndarray, colour: int | None) -> list[Bars]:
        """None where values are censored or entered late, as they then do not follow the density."""
        values, limits, copies = self._seen(rows)
        if not values.size or limits.any() or self.kernel.entry is not None or len(grid) < 2:
            return []
        count = int(np.clip(3 * copies.sum() ** (1 / 3) + 6, 8, 60))
        edges = np.linspace(grid[0], grid[-1], count + 1)
        # Bins that hold unequal numbers of possible values would show a false comb.
        distinct = np.unique(values)
        unit = 1.0 if self.law.discrete else np.diff(distinct).min(initial=np.inf)
        if edges[1] - edges[0] < 8 * unit < np.inf and (self.law.discrete or len(distinct) < copies.sum() / 2):
            width = unit * max(1, round((edges[1] - edges[0]) / unit))
            edges = np.arange(max(distinct[0], np.floor(grid[0])) - unit / 2, grid[-1] + width, width)
        heights = np.histogram(values, edges, weights=copies)[0] / copies.sum() / np.diff(edges)
        return [Bars(edges, heights, "data" if colour is None else "", colour, faint=True)]

    def empirical(
        self, rows: np.ndarray, colour: int | None, survival: bool = False, after: float | None = None
    ) -> list[Line]:
        """The empirical cdf, by Kaplan and Meier's method under censoring on one side, and Turnbull's on both.

        Under delayed entry, or `after` a value, there is one only where any censoring is on the right.
        """
        entered = np.maximum(entries(self.design, self.kernel), -np.inf if after is None else after)
        rows = rows[self.recorded[0][rows] > entered[rows]]
        values, limits, copies = self._seen(rows)
        is_late, sign = np.isfinite(entered[rows]).any(), -1 if self.kernel.how == "left" else 1
        if not values.size or (is_late and self.kernel.how in ("left", "between")):
            return []
        (x, below), method = step_cdf(values, copies), "data"
        if limits.any() and self.kernel.how == "between":
            bounds = Recorded(self.design, self.kernel, self.name, self.law).bounds(rows)
            (x, below), method = turnbull_cdf(*bounds, self.design.copies[rows]), "Turnbull"
        elif limits.any() or is_late:
            times, [reached] = aalen_johansen(sign * values, ~limits[None], copies, entered[rows])
            x, reached = (sign * times)[::sign], np.append(0, reached)[::sign]
            start = np.nan_to_num(entered[rows].min(), neginf=x[0])
            x, below = np.append(start, x), reached if sign > 0 else 1 - reached
            method = "Kaplan-Meier"
        label, steps = method if colour is None else "", method != "Turnbull"
        return [Line(x, 1 - below if survival else below, label, colour, faint=colour is not None, steps=steps)]


def step_cdf(values: np.ndarray, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of an empirical cdf, at most a thousand or so."""
    order = np.argsort(values)
    below = np.cumsum(copies[order])
    corners = np.unique(np.searchsorted(below, np.linspace(1, below[-1], 1000).round()))
    x = values[order[corners]]
    return np.append(x[0], x), np.append(0, below[corners] / below[-1])
