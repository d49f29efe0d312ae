"""Where each recorded response lies in the distribution that a draw gives it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ddplang.design.design import Design
from ddplang.design.entry import entries
from ddplang.families.base import Distribution
from ddplang.families.multivariate import Elliptical
from ddplang.ir.dependence import Giver, ancestors, modelled_covariates
from ddplang.ir.likelihood import entry_given, marginal, presence, record
from ddplang.ir.model import Column, Kernel, Mixture, Program
from ddplang.ir.unobserved import filled_values, with_values
from ddplang.posterior.checks.tilts import Placed
from ddplang.posterior.compiled.loading import MEAN
from ddplang.posterior.compiled.reading import evaluate_draws
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.given_rows import allocated
from ddplang.posterior.levels import LevelScale
from ddplang.posterior.likelihood import row_likelihood
from ddplang.posterior.probability import probability
from ddplang.posterior.reader import Reader, routine_of
from ddplang.sampler.units import Units
from ddplang.symbolic.expr import ARGUMENT, Expr, equal, total, walk, where

_MOST_DRAWS, _LEAST_DRAWS, _ROW_DRAWS, _TERMS = 24, 2, 40_000, 4e7


def _is_target(name: str) -> Expr:
    return Expr("argument", data=f"target {name}")


def _is_given(name: str) -> Expr:
    return Expr("argument", data=f"given {name}")


@dataclass(frozen=True)
class Recorded:
    """One scalar response."""

    design: Design
    kernel: Kernel
    name: str
    law: Distribution
    stands_for: float = 1  # how many columns of a wide set it was chosen from

    @staticmethod
    def all_of(design: Design) -> list[Recorded]:
        """Those with the fewest blanks first, as they may be why the others are blank; but each after what it reads."""
        laws = [(kernel, name, marginal(kernel, name)) for kernel in design.program.kernels for name in kernel.names]
        found = [Recorded(design, kernel, name, law) for kernel, name, law in laws if law]
        found.sort(key=lambda each: (len(each.behind), -design.copies[each.present].sum()))
        return [each for each in found if each.present.any()]

    @cached_property
    def behind(self) -> list[Giver]:
        """The kernels and latent draws that it reads."""
        return ancestors(self.design.program, self.law.arguments)

    @property
    def can_be_checked(self) -> bool:
        """Not a covariate with blanks or limits: the responses that depend on it may be why they are there."""
        is_read = not modelled_covariates(self.design.program).isdisjoint(self.kernel.columns)
        return not is_read or (self.present[self.design.sampled_rows].all() and not self.is_censored)

    @cached_property
    def present(self) -> np.ndarray:
        return self.design.by_row(presence(self.kernel)[self.kernel.names.index(self.name)]) > 0

    @cached_property
    def scale(self) -> LevelScale | None:
        return LevelScale.of(self.design, self.name)

    def text(self, value: float) -> str:
        return f"`{self.scale.labels[int(value)]}`" if self.scale else f"{value:g}"

    @property
    def is_censored(self) -> bool:
        return self.kernel.how not in ("exact", "rounded")

    @property
    def has_atoms(self) -> bool:
        return self.law.has_atoms

    @property
    def is_exact(self) -> bool:
        """Whether each value fixes its own probability."""
        return self.kernel.how == "exact" and not self.has_atoms

    def bounds(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The response is above the first and at most the second. They are equal where that has no probability."""
        design, kernel = self.design, self.kernel
        if isinstance(kernel.law, Distribution):
            seen = record(kernel)
            exact, value, *ends = (design.by_row(each)[rows] for each in (seen.exact, seen.value, seen.low, seen.high))
            low, high = (np.where(exact > 0, value, end) for end in ends)
        else:
            low = high = design.columns.values[self.name][rows]
        low, high = np.where(self.present[rows], low, -np.inf), np.where(self.present[rows], high, np.inf)
        if self.has_atoms:
            is_strict = kernel.how == "right" and not self.law.discrete and design.by_row(seen.is_limit)[rows] > 0
            low = np.where(is_strict, low, self.just_below(low))
        return low, high

    def just_below(self, values: np.ndarray) -> np.ndarray:
        return np.ceil(values) - 1 if self.law.discrete else np.nextafter(values - 1e-300, -np.inf)


def _given_other_entries(kernel: Kernel, law: Elliptical) -> Distribution:
    """The target entry's law, given those that are flagged."""
    position = total(place * _is_target(name) for place, name in enumerate(kernel.names))
    return law.entry_given(position, kernel.leaves, tuple(map(_is_given, kernel.names)))


def _is_wide(kernel: Kernel) -> bool:
    return bool(kernel.written or (isinstance(kernel.law, Elliptical) and kernel.law.is_looped))


def _law_in_wide(response: Recorded, given: Collection[Recorded]) -> Distribution:
    kernel = response.kernel
    if not (given and isinstance(kernel.law, Elliptical)):
        return response.law
    places, present = [kernel.names.index(each.name) for each in given], presence(kernel)
    known = {place: kernel.columns[place].leaf for place in places}
    return entry_given(kernel.law, kernel.names.index(response.name), known, tuple(present[k] for k in places))


def _cdf(program: Program, response: Recorded, given: Collection[Recorded]) -> Expr:
    """One routine serves a set or a long vector, and one all the rest. For a lone response it is `fit.cdf`'s too."""
    if _is_wide(response.kernel):
        return probability(_law_in_wide(response, given).log_cdf(ARGUMENT))
    options: list[tuple[Expr, Distribution]] = []
    for kernel in (each for each in program.kernels if not _is_wide(each)):
        if given and isinstance(kernel.law, Elliptical):
            options.append((total(map(_is_target, kernel.names)), _given_other_entries(kernel, kernel.law)))
        else:
            options += [(_is_target(name), law) for name in kernel.names if (law := marginal(kernel, name))]
    cdfs = [(target, probability(law.log_cdf(ARGUMENT))) for target, law in options]
    return cdfs[0][1] if len(cdfs) == 1 else total(where(target, cdf, 0) for target, cdf in cdfs)


@dataclass(frozen=True)
class View:
    """A few draws, and what is known of a row when its response is placed.

    Given a draw with its row effects and each unit's component, the rows are independent.
    """

    fitted: Fitted
    pinned: Sequence[np.ndarray]
    given: Collection[Recorded] | None = None  # the entries of a vector that the response is conditioned on
    borrowed: Collection[Expr] = ()  # what is read from another row, its lender
    lenders: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    unnamed: Collection[Column] = ()  # levels whose groups get the masses one level up

    @staticmethod
    def of(fitted: Fitted, rows: int) -> View:
        """With as many draws as that many rows can afford."""
        affordable = min(_ROW_DRAWS, _TERMS / fitted.samples.terms / len(fitted.program.written.kernels)) / rows
        count, size = int(np.clip(affordable, _LEAST_DRAWS, _MOST_DRAWS)), fitted.design.size
        few = fitted.select(((np.arange(count) + 0.5) / count * len(fitted.samples)).astype(int))
        pairs = zip(fitted.problem.plan.mixtures, fitted.problem.units, strict=True)
        return View(few, [units.tracked_of_rows(size) if m.mixture.per else np.full(size, -1) for m, units in pairs])

    def of_new_units(self, mixture: Mixture) -> View:
        pinned = [np.full_like(each, -1) if k == mixture.index else each for k, each in enumerate(self.pinned)]
        return replace(self, pinned=pinned)

    def borrowing(self, roots: Sequence[Expr], columns: Collection[Column]) -> View:
        """Whatever these expressions make of those columns alone is taken from the lenders too."""
        parts = {node for node in walk(*roots) if node.known and node.sources("column")}
        return replace(
            self, borrowed={*self.borrowed, *(each for each in parts if each.sources("column") <= {*columns})}
        )

    def allocated(self, rows: np.ndarray) -> View:
        """With a drawn component for each of these rows, which makes its kernels independent of each other."""
        view, program = self, self.fitted.program
        for mixture in (each for k in program.outermost_first if not (each := program.mixtures[k]).per):
            units, routine = Units(rows, np.arange(len(rows) + 1), rows[:0]), row_likelihood(view.fitted)
            fitted, pinned = allocated(view.fitted, view.fitted.design, routine, mixture.index, units, view.pinned)
            view = replace(view, fitted=fitted, pinned=pinned)
        return view

    def cdf(self, response: Recorded, rows: np.ndarray, at: np.ndarray) -> np.ndarray:
        """With shape (draw, row). Under delayed entry it is given that the row's entry is passed."""
        if response.kernel.entry:
            return 1 - self._survival_after_entry(response, rows, at)
        found = np.tile(1.0 * (at > 0), (len(self.fitted.samples), 1))
        if (finite := np.isfinite(at)).any():
            value = _cdf(self.fitted.program, response, self.given or ())
            value = with_values(value, filled_values(self.fitted.problem.plan.completed))
            found[:, finite] = self._read(value, response, rows, at, finite)
            if np.isnan(found).any():  # an empty component has overflowed
                found[:, finite] = self._read(where(equal(value, value), value, 0.5), response, rows, at, finite)
        return np.clip(found, 0, 1)

    def _survival_after_entry(self, response: Recorded, rows: np.ndarray, at: np.ndarray) -> np.ndarray:
        found = np.tile(1.0 * (at < np.inf), (len(self.fitted.samples), 1))
        entered = entries(response.design, response.kernel)[rows]
        if (later := (at > entered) & (at < np.inf)).any():
            value = probability(response.law.log_survival(ARGUMENT))
            value = where(equal(value, value), value, 0.5)  # an empty component may have overflowed
            beyond, reached = (self._read(value, response, rows, each, later) for each in (at, entered))
            found[:, later] = beyond / np.maximum(reached, 1e-300)
        return np.clip(found, 0, 1)

    def _read(self, value: Expr, response: Recorded, rows: np.ndarray, at: np.ndarray, kept: np.ndarray) -> np.ndarray:
        fitted, design, rows = self.fitted, self.fitted.design, rows[kept]
        names = [name for kernel in fitted.program.kernels for name in kernel.names]
        flags = {flag(name): np.zeros(1) for name in names for flag in (_is_target, _is_given)}
        flags |= {_is_target(response.name): np.ones(1)}
        flags |= {_is_given(each.name): each.present[rows] for each in self.given or ()}
        fields = {"mode": MEAN, "group": 1, "arguments": np.array(at[kept], float)}
        reader = Reader(
            fitted, design, routine_of(fitted, value), rows, self.pinned, fields, flags, unnamed=self.unnamed
        )
        for place, node in enumerate(reader.nodes):
            if node in self.borrowed:
                reader.table[place] = design.by_row(node)[self.lenders[kept]]
        found = np.empty((len(fitted.samples), len(rows)))
        reader.run(evaluate_draws, len(rows), found.__setitem__)
        return found

    def chances(self, response: Recorded, rows: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The cdf at both ends, with shape (end, draw, row)."""
        above = self.cdf(response, rows, high)
        under = np.where(low == high, above, self.cdf(response, rows, np.where(low == high, np.inf, low)))
        return np.array([np.minimum(under, above), above])

    def place(self, response: Recorded, rows: np.ndarray) -> Placed:
        return Placed.between(*self.chances(response, rows, *response.bounds(rows)))
