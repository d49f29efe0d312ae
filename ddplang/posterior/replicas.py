"""Integrates a unit's likelihood over its latent draws and its blank covariates, with its component summed out.

Each unit's rows are read once for each of some evenly spread points, which stand for the standard numbers of
`ir.transport`. A normal law with normal rows is integrated exactly by any number of them. For any other, their
number is doubled until the results in a few draws agree.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ddplang.design.design import Design
from ddplang.diagnostics import UsageError
from ddplang.ir.likelihood import Piece, pieces, unobserved_piece
from ddplang.ir.model import Program, Unobserved
from ddplang.ir.transport import Site, is_unbounded, site_numbers, transport_of
from ddplang.ir.units import is_by_row
from ddplang.ir.unobserved import mapped
from ddplang.plan.routines import Routine, by_row
from ddplang.posterior.ancestral import in_components
from ddplang.posterior.compiled.loading import LOG_MEAN
from ddplang.posterior.compiled.reading import weigh_units
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.quadrature import evenly_spread
from ddplang.posterior.reader import Reader
from ddplang.sampler.units import Units
from ddplang.symbolic.expr import ZERO, Expr, substitute, where
from ddplang.symbolic.tails import special

_LEAST_POINTS, _MOST_POINTS = 16, 4096
_AIM, _TOLERATED = 0.005, 0.1  # the typical error of a unit's log likelihood
_ROWS_A_CALL, _TRIAL_DRAWS, _SITE_DRAWS = 1 << 16, 4, 16


def _column(*tag: object) -> Expr:
    return Expr("argument", data=tag)


def fitted_sites(fitted: Fitted) -> dict[Unobserved, np.ndarray]:
    """The numbers of each row's site, with shape (row, number), as the fit's own draws give them."""
    program, design, few, found = fitted.problem.plan.completed, fitted.design, fitted.thinned(_SITE_DRAWS), {}
    rows, pinned = design.sampled_rows, [each.tracked_of_rows(design.size) for each in fitted.problem.units]
    for unobserved in filter(is_unbounded, program.unobserved):
        size, positions = len(unobserved.variables), design.by_row(unobserved.domain.position).astype(int)
        numbers = in_components(few, design, rows, pinned, site_numbers(program, unobserved)).mean(axis=0)
        sums = np.zeros((positions.max() + 1, Site.width(size)))
        np.add.at(sums, positions[rows], numbers)
        precisions = np.zeros((len(sums), size, size))
        precisions[:, *np.tril_indices(size)] = np.nan_to_num(sums[:, size:], posinf=0, neginf=0)
        values = np.linalg.eigvalsh(precisions)
        sums[~np.isfinite(sums).all(axis=1) | (values[:, 0] < -1e-9 * values[:, -1])] = 0
        found[unobserved] = sums[positions]
    return found


class Replicas:
    """Of the `units` of a design, under a completed program. `free` marks the rows whose values are integrated out.

    The others keep the fit's own. `values` has what then stands for each stored number.
    """

    def __init__(
        self,
        design: Design,
        program: Program,
        units: Units,
        free: Mapping[Unobserved, np.ndarray],
        sites: Mapping[Unobserved, np.ndarray],
    ) -> None:
        self.design, self.program, self.units = design, program, units
        self.unit_of = np.repeat(np.arange(units.count), np.diff(units.starts))
        self.values: dict[Expr, Expr] = {}
        self.pieces: list[Piece] = []
        self.columns: dict[Expr, np.ndarray] = {}
        self.dimensions = np.zeros(units.count, int)
        # For each number: its column, each row's coordinate of the points, the rows that count it, and its levels.
        self.numbers: list[tuple[Expr, np.ndarray, np.ndarray, int]] = []
        for number, unobserved in enumerate(program.unobserved):
            if unobserved in free and (marks := free[unobserved][units.rows]).any():
                self._free(number, unobserved, marks, sites.get(unobserved))

    def resolved(self, node: Expr) -> Expr:
        return substitute(node, self.values)

    def _free(self, number: int, unobserved: Unobserved, marks: np.ndarray, site: np.ndarray | None) -> None:
        own = replace(unobserved, law=mapped(unobserved.law, self.resolved))
        standard = [_column("standard", number, k) for k in range(len(own.variables))]
        stored, log_jacobian, is_whole = tuple(standard), ZERO, own.variables[0].is_whole
        if not is_whole:
            transport = transport_of(own) if site is None else transport_of(own, partial(_column, "site", number))
            stored, log_jacobian = transport.stored(standard), transport.log_jacobian(standard)
        for k, numbers in enumerate(() if site is None else site[self.units.rows].T):
            self.columns[_column("site", number, k)] = numbers
        if not (marks.all() or own.limits):
            self.columns[is_free := _column("free", number)] = marks
            stored = tuple(where(is_free, new, old) for new, old in zip(stored, own.reads, strict=True))
        self.values |= dict(zip(own.reads, stored, strict=True))
        counts, coordinates = self._coordinates(own, marks)
        self.columns[_column("counts", number)] = counts
        self.pieces.append(
            Piece(self.resolved(unobserved_piece(unobserved).value) + log_jacobian, _column("counts", number))
        )
        levels = self._levels(own) if is_whole else 0
        self.numbers += [(column, coordinates + k, counts, levels) for k, column in enumerate(standard)]

    def _coordinates(self, unobserved: Unobserved, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Marks one row for each value; and gives each row its value's first coordinate among its unit's."""
        position, size = unobserved.domain.position, len(unobserved.variables)
        elements = np.arange(len(marks)) if is_by_row(unobserved.domain) else self.unit_of
        if not is_by_row(unobserved.domain) and self.design.has(position):
            elements = self.design.by_row(position)[self.units.rows].astype(int)
        firsts = np.sort(np.flatnonzero(marks)[np.unique(elements[marks], return_index=True)[1]])
        owners, of_element = self.unit_of[firsts], np.zeros(elements.max() + 1, int)
        ranks = np.arange(len(firsts)) - np.searchsorted(owners, owners)
        of_element[elements[firsts]] = self.dimensions[owners] + size * ranks
        self.dimensions += size * np.bincount(owners, minlength=self.units.count)
        return np.isin(np.arange(len(marks)), firsts), of_element[elements]

    def _levels(self, unobserved: Unobserved) -> int:
        """How many values a whole number can have, or -1 if the points are to decide how many are tried."""
        top = self.design.fitted.number(unobserved.law.bounds[1])  # type: ignore[union-attr]
        return -1 if top is None or top >= _MOST_POINTS else int(top) + 1

    def points(self, count: int) -> tuple[dict[Expr, np.ndarray], np.ndarray]:
        """The columns, with shape (point, row); and the log weights, with shape (point, unit)."""
        shares = evenly_spread(self.dimensions.max(initial=0) + 1, count) if self.numbers else np.zeros((count, 0))
        columns = {node: np.broadcast_to(values, (count, len(values))) for node, values in self.columns.items()}
        weights, reference = np.zeros((2, self.units.count, count))
        for column, coordinates, counts, levels in self.numbers:
            share = shares[:, np.minimum(coordinates, shares.shape[1] - 1)]
            if levels:
                levels = levels if levels > 0 else int(count ** (1 / self.dimensions.max()))
                columns[column] = value = np.floor(share * levels)
                # A level's weight is the inverse of its share of the points.
                log_weight = -np.log(
                    (np.ceil((value + 1) * count / levels - 0.5) - np.ceil(value * count / levels - 0.5)) / count
                )
                log_usual = np.full_like(value, -np.log(levels))
            else:  # normal points, pushed outwards so as to reach a longer tail
                z, push = special("ndtri")(share), 0.25 / np.maximum(self.dimensions[self.unit_of], 1) ** 2
                columns[column] = value = z + push * z**3
                log_weight = np.log1p(3 * push * z**2) + z**2 / 2 + np.log(2 * np.pi) / 2
                log_usual = -(value**2) / 2 - np.log(2 * np.pi) / 2
            np.add.at(weights, self.unit_of[counts], log_weight.T[counts])
            np.add.at(reference, self.unit_of[counts], log_usual.T[counts])
        return columns, (weights - np.logaddexp.reduce(weights + reference, axis=1, keepdims=True)).T

    def routine(self, fitted: Fitted, others: Sequence[Piece] = ()) -> Routine:
        """A row's log likelihood at a point, in one component."""
        kernels = (piece for kernel in self.program.kernels for piece in pieces(kernel))
        terms = [replace(piece, value=self.resolved(piece.value)) for piece in kernels]
        return by_row("likelihood", "A row's.", len(fitted.problem.units) - 1, [*terms, *self.pieces, *others])

    def copies(self, count: int, by_unit: bool) -> Units:
        """The rows, once for each point, as the units of a mixture that is `by_unit` or by row."""
        size = len(self.units.rows)
        starts = self.units.starts[:-1] if by_unit else np.arange(size)
        starts = np.append((starts + size * np.arange(count)[:, None]).ravel(), size * count)
        return Units(np.tile(self.units.rows, count), starts, self.units.tracked[:0])

    def log_weights(
        self, fitted: Fitted, routine: Routine, index: int, pinned: Sequence[np.ndarray], count: int
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """For some draws at a time, each unit's weighted log likelihood at each point, as (draw, point, unit)."""
        (columns, weights), by_unit = self.points(count), bool(fitted.problem.plan.mixtures[index].mixture.per)
        step, size = max(1, _ROWS_A_CALL // len(self.units.rows)), len(fitted.samples)
        draws_a_call = max(1, (1 << 23) // (count * (self.units.count if by_unit else len(self.units.rows))))
        for first in range(0, size, draws_a_call):
            draws, parts = slice(first, min(first + draws_a_call, size)), []
            some = fitted.select(draws)
            for chosen in (slice(start, min(start + step, count)) for start in range(0, count, step)):
                units = self.copies(chosen.stop - chosen.start, by_unit)
                fields = {"mode": LOG_MEAN, "target": index, "units": units.count, "unit_starts": units.starts}
                given = {node: values[chosen].ravel() for node, values in columns.items()}
                found = np.empty((len(some.samples), units.count))
                reader = Reader(some, self.design, routine, units.rows, pinned, fields, given)
                reader.run(weigh_units, units.count, found.__setitem__)
                by_node = found.reshape(len(found), chosen.stop - chosen.start, -1)
                parts.append(by_node if by_unit else np.add.reduceat(by_node, self.units.starts[:-1], axis=-1))
            yield draws, np.concatenate(parts, axis=1) + weights

    def integrated(
        self, fitted: Fitted, routine: Routine, index: int, pinned: Sequence[np.ndarray], count: int
    ) -> np.ndarray:
        """With shape (draw, unit)."""
        parts = self.log_weights(fitted, routine, index, pinned, count)
        return np.concatenate([np.logaddexp.reduce(logs, axis=1) for _, logs in parts])

    def points_needed(self, fitted: Fitted, routine: Routine, index: int, pinned: Sequence[np.ndarray]) -> int:
        if not self.numbers:
            return 1
        trial = partial(self.integrated, fitted.thinned(_TRIAL_DRAWS), routine, index, pinned)
        count = max(_LEAST_POINTS, *(1 << (2 * levels).bit_length() for *_, levels in self.numbers))
        coarse = trial(count)
        while True:
            with np.errstate(invalid="ignore"):
                fine = trial(2 * count)
                change = np.sqrt(np.mean(np.where(fine == coarse, 0, fine - coarse) ** 2))
            if change <= _AIM:
                return count
            coarse, count = fine, 2 * count
            if count >= _MOST_POINTS:
                break
        if not change <= _TOLERATED:
            raise UsageError(
                f"the latent draws and blank covariates of a unit could not be integrated out with {count:,} points, "
                f"as some have {self.dimensions.max()} such values or say very much about them"
            )
        return count
