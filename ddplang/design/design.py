"""The value, in each row of a table, of every expression that is known before sampling."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ddplang.analysis.evaluate import NeedsData
from ddplang.data.cells import POINT_NUMBER, level_label
from ddplang.design import ordered, regressors
from ddplang.design.axes import ALONG_AXES, Axes
from ddplang.design.categories import LEVEL_ARRAYS, level_array, with_fitted_levels
from ddplang.design.columns import Columns
from ddplang.design.fields import Basis, choose_basis
from ddplang.design.groups import equal_groups
from ddplang.design.lookups import cells_by_level, drawn_input, positions_by_level
from ddplang.design.matrices import block_labels, covariances, least_eigenvalue
from ddplang.design.sets import listed_members
from ddplang.design.splines import basis_rows, observed_knots, place_knots
from ddplang.design.summaries import SUMMARIES, ranks, runs_of
from ddplang.diagnostics import DataError
from ddplang.families.multivariate import ArrayLaw, MvNormal
from ddplang.ir import graph
from ddplang.ir.domains import (
    Axis,
    Blocks,
    Cell,
    Cells,
    Domain,
    Indexed,
    Knots,
    Levels,
    Points,
    Positions,
    Starts,
    Steps,
)
from ddplang.ir.expressions import SPREADS, is_group
from ddplang.ir.joint import OrderedNormal
from ddplang.ir.likelihood import responses_present
from ddplang.ir.model import Column, Program, Quantity, shape_of
from ddplang.ir.orders import MAX_CELLS, cell_name
from ddplang.ir.regressors import Regressors
from ddplang.ir.units import ROW
from ddplang.ir.unrolling import unrolled
from ddplang.symbolic.expr import ONE, Expr, call, total
from ddplang.symbolic.loops import Along, indices_in


@dataclass(frozen=True)
class Distinct:
    """The distinct values of some inputs, each row's position among them, and a row that has each."""

    cells: list[Cell]
    positions: np.ndarray
    examples: np.ndarray


class Design(Axes):
    """A design for prediction takes its summaries, knots and order cells from the `fitted` one.

    Its `program` is unrolled, so that it has a column and a kernel for each column of a set.
    """

    fitted: Design

    def __init__(
        self, program: Program, columns: Columns, constants: Mapping[str, float], fitted: Design | None = None
    ) -> None:
        if not fitted and not program.unrolled_from:
            columns = replace(columns, members=listed_members(program) | columns.members)
            listed = {each.name: each.levels for each in program.columns if not each.patterns}
            known = listed | columns.labels | columns.members
            program = unrolled(program, {each: known.get(each.name, ()) for each in program.columns}, columns.labels)
        super().__init__(columns, constants, fitted)
        self.program = program
        self.is_unseen = False
        self._distinct: dict[tuple[Expr, ...], Distinct] = {}
        # A stored fit fills these in, as the release that made it may have chosen otherwise.
        self.bases: dict[Points, Basis] = {}
        self.stored_knots: dict[Knots, np.ndarray] = {}
        self._normalisers: dict[OrderedNormal, float] = {}
        self._climbs: dict[Domain, graph.Climb] = {}

    def at(self, columns: Columns) -> Design:
        columns = with_fitted_levels(self.program, columns, self.fitted.columns)
        return Design(self.program, columns, self.constants, self.fitted)

    def numbered(self) -> Columns:
        """The columns with their rows' numbers, by which a row keeps its drawn values in another design."""
        return replace(self.columns, values=self.columns.values | {ROW.name: self.by_row(ROW.leaf)})

    def unseen(self) -> Design:
        """The rows that delayed entry has hidden: one like each of these, with nothing recorded."""
        design = copy(self)
        design.is_unseen, design._values, design.fitted = True, {}, design
        return design

    def refitted(self, columns: Columns) -> Design:
        """For a fit to the same observations in other rows, which keeps this one's knots."""
        design = Design(self.program, columns, self.constants)
        design.bases, design.stored_knots = self.bases, self.stored_knots
        return design

    @cached_property
    def copies(self) -> np.ndarray:
        """How many equal rows each row stands for: its `frequency`, or else 1."""
        column = self.program.frequency
        return self.by_row(column.leaf) if column and self.has(column.leaf) else np.ones(self.size)

    @property
    def has_copies(self) -> bool:
        return bool(self.program.frequency and (self.copies > 1).any())

    @cached_property
    def sampled_rows(self) -> np.ndarray:
        """The rows that have a response or a label; all of them where the responses were not read."""
        if not self.has_responses:
            return np.arange(self.size)
        seen = [responses_present(kernel) for kernel in self.program.written.kernels]
        seen += [1 - call("missing", each.labels.leaf) for each in self.program.mixtures if each.labels]
        return np.flatnonzero(self.by_row(total(each for each in seen if self.has(each))))

    @property
    def has_responses(self) -> bool:
        return self.has(*map(responses_present, self.program.written.kernels))

    def labels_of(self, axis: Axis) -> list[str]:
        return regressors.labels_of(axis, self) if isinstance(axis, Regressors) else super().labels_of(axis)

    def from_data(self, node: Expr) -> Any:
        if node.op == "regressor":
            return regressors.evaluate(node, self)
        if node.op == "chosen":
            return self._chosen(*node.args)
        if node.op in ALONG_AXES or indices_in(node):
            return self.along_axis(node)
        match node.op:
            case "column" if node.data is ROW and self.fitted is self:
                return np.arange(1.0, self.size + 1)
            case "unit_is_sampled" if self.has(node):
                old, new = self.fitted.distinct(node.args), self.distinct(node.args)
                sampled = {old.cells[position] for position in np.unique(old.positions[self.fitted.sampled_rows])}
                return np.array([cell in sampled for cell in new.cells], float)[new.positions]
            case "column" if self.has(node):
                values = self.columns.values.get(self.name_of(node))
                return np.full(self.size, np.nan) if values is None else values
            case "summary":
                return self._summary(node) if self.fitted is self else self.fitted.evaluate(node)
            case "is_level":
                codes, labels = self.evaluate(node.args[0]), self.columns.labels.get(self.name_of(node.args[0]))
                if labels is None:
                    return 1.0 * (codes == (float(node.data) if POINT_NUMBER.fullmatch(node.data) else np.nan))
                return 1.0 * (codes == (labels.index(node.data) if node.data in labels else -1))
            case "position":
                return self._positions(node.data).astype(float)
            case "basis":
                return self._basis(node.data[0])[1][:, node.data[1]]
            case "knot":
                return self.knots(node.data[0])[self._basis(node.data[0])[0] + node.data[1]]
            case "item":
                return self.evaluate(node.args[0])[int(self.evaluate(node.args[1]))]
            case "listed":
                parts = [
                    self.by_row(arg) if node.sources("column") else np.ravel(self.evaluate(arg)) for arg in node.args
                ]
                return np.array(parts) if node.sources("column") else np.concatenate(parts)
            case "least_eigenvalue":
                return least_eigenvalue(self.evaluate(node.args[0]))
            case "rank":
                return ranks(self.by_row(node.args[0]), self.fitted.by_row(node.args[0]))
            case "level_key" if self.has(node):
                distinct = self.distinct(node.args)
                return np.array([hashed(cell) for cell in distinct.cells], float)[distinct.positions]
            case "unseen_row":
                return np.full(self.size, float(self.is_unseen))
            case "first_in_unit":
                rows = self.sampled_rows
                firsts = np.unique(self.distinct(node.args).positions[rows], return_index=True)[1]
                return 1.0 * np.isin(np.arange(self.size), rows[firsts])
            case "array":
                return self._array(*node.data)
        raise NeedsData

    def _chosen(self, position: Expr, *entries: Expr) -> np.ndarray:
        if position.op != "index":
            return self.evaluate(entries[int(self.evaluate(position))])
        return np.array(np.broadcast_arrays(*(np.atleast_1d(self.evaluate(entry)) for entry in entries)), float)

    def _summary(self, node: Expr) -> Any:
        name, (operand, wanted, *extra) = node.data, node.args
        what = f"`{name}(...)` of {', '.join(f'`{each}`' for each in self.names_in(*node.args))}"
        if not self.has(*node.args):
            raise DataError(f"{what} needs recorded values", "give `reference`, a table that has them")
        if name == "cov":
            return self._covariances(operand.args[0], wanted, extra, what)
        used = self.recorded(*node.args) & (self.by_row(wanted) > 0)
        values, copies = self.by_row(operand), self.copies[used]
        if (wrong := used & ~np.isfinite(values)).any():
            raise DataError(f"{what} is undefined on {self.columns.describe_rows(wrong)}", "correct those rows")
        if copies.sum() <= (name in ("sd", "var", "knee")):
            among = " that meet its `where`" * (wanted is not ONE)
            raise DataError(
                f"{what} needs more recorded values{among} than {used.sum()}", "write a number in its place"
            )
        if name == "resolution" and not values[used].any():
            raise DataError(f"{what} is 0 in every row, so it shows no step", "write a number in its place")
        if name not in SPREADS or not extra:
            return np.float64(SUMMARIES[name](values[used], copies, *map(self.evaluate, extra)))
        groups = runs_of(self.by_row(extra[0])[used], copies, is_group(extra[0]))
        if np.bincount(groups, copies).max() < 2:
            raise DataError(f"{what} needs a group of two or more rows", "write a number in its place")
        return np.float64(SUMMARIES[name](values[used], copies, groups))

    def _covariances(self, column: Expr, wanted: Expr, within: list[Expr], what: str) -> np.ndarray:
        used = self.recorded(wanted, *within) & (self.by_row(wanted) > 0)
        values, copies = self.by_row(column)[:, used], self.copies[used]
        groups = (
            runs_of(self.by_row(within[0])[used], copies, is_group(within[0])) if within else 0 * copies.astype(int)
        )
        found = covariances(values, copies, groups) if used.any() else np.array(np.nan)
        if not np.isfinite(found).all() or np.isinf(values).any():
            raise DataError(f"{what} needs two finite values in each column", "write `diag(...)` in its place")
        return found

    def distinct(self, inputs: tuple[Expr, ...]) -> Distinct:
        if inputs not in self._distinct:
            if not self.has(*inputs):
                return Distinct([], np.zeros(self.size, int), np.zeros(0, int))
            values = [self.by_row(each) for each in inputs]
            positions = equal_groups(values, self.size)
            examples = np.unique(positions, return_index=True)[1]
            texts = [self._texts(each, column[examples]) for each, column in zip(inputs, values, strict=True)]
            self._distinct[inputs] = Distinct(list(zip(*texts, strict=True)), positions, examples)
        return self._distinct[inputs]

    def _recorded_cells(self, inputs: tuple[Expr, ...]) -> Distinct:
        """The blank of a response makes no cell of its own. Its row's position is then never read."""
        seen, columns = self.distinct(inputs), {column for each in inputs for column in each.sources("column")}
        if not seen.cells or ROW in columns or self.program.responses.isdisjoint(columns):
            return seen
        kept = np.flatnonzero(self.recorded(*inputs)[seen.examples])
        positions = np.minimum(np.searchsorted(kept, seen.positions), max(len(kept) - 1, 0))
        return Distinct([seen.cells[k] for k in kept], positions, seen.examples[kept])

    def levels_of(self, column: Column) -> list[str]:
        """Of a group or a flag, in the order of their codes."""
        return self.fitted.columns.labels.get(column.name) or list(column.levels) or ["0", "1"]

    def _rest(self, domain: Indexed, column: Column) -> list[Cell]:
        rest = tuple(each for each in domain.inputs if each is not column.leaf)
        return self.distinct(rest).cells if rest else [()]

    def elements(self, domain: Indexed) -> Distinct:
        """A listed level has an element even without rows, unless a prior needs a row of it to read."""
        seen, (column, *others) = self._recorded_cells(domain.inputs), domain.inputs
        if drawn := drawn_input(self.program, domain):
            rest = self._rest(domain, drawn)
            cells = list(dict.fromkeys([*seen.cells, *cells_by_level(domain, drawn, self.levels_of(drawn), rest)]))
            return Distinct(cells, seen.positions, np.pad(seen.examples, (0, len(cells) - len(seen.cells))))
        if others or self.fitted is not self or not (is_group(column) and column.data.levels and self.has(column)):
            return seen
        laws = [variable.law for variable in self.program.variables if domain in (variable.domain, variable.levels)]
        if any(column.data in each.sources("column") for law in laws for each in law.arguments):
            return seen
        codes, examples = self.by_row(column).astype(int), np.zeros(len(column.data.levels), int)
        examples[codes[seen.examples]] = seen.examples
        return Distinct([(level,) for level in column.data.levels], codes, examples)

    def _texts(self, node: Expr, values: np.ndarray) -> list[str]:
        labels = self.columns.labels.get(self.name_of(node)) if node.op == "column" else None
        return ["" if np.isnan(x) else level_label(x) if labels is None else labels[int(x)] for x in values]

    def cells(self, domain: Indexed | Axis | Blocks) -> list[Cell]:
        """The labels of a domain's elements."""
        if isinstance(domain, Blocks):
            labels = self.block_labels(domain.law)
            return [
                (*cell, label) for cell in (self.cells(domain.levels) if domain.levels else [()]) for label in labels
            ]
        if isinstance(domain, Axis):
            return [(label,) for label in self.entries(domain)]
        if isinstance(domain, Knots):
            return [(str(i + 1),) for i in range(self.size_of(domain))]
        if isinstance(domain, Points):
            cells = self.fitted.distinct(domain.inputs).cells
            return [cells[knot] for knot in self.fitted.basis(domain).knots]
        if not isinstance(domain, Cells):
            return self.elements(domain).cells
        if domain.order.cells:
            return list(domain.order.cells)
        cells, order = self.fitted._recorded_cells(domain.inputs).cells, domain.order
        if len(cells) > MAX_CELLS:
            raise DataError(
                f"`{order.names[0]}` has {len(cells)} levels, and an order takes {MAX_CELLS}", "use `Monotone`"
            )
        return cells

    def block_labels(self, law: ArrayLaw) -> list[str]:
        return block_labels(
            law, self.entries(law.form.axis if isinstance(law.form, Along) else Positions(len(law.form)))
        )

    def shape_of(self, quantity: Quantity) -> tuple[int, ...]:
        parts = [*filter(None, [quantity.domain]), *shape_of(quantity.value)]
        return tuple(part if isinstance(part, int) else self.size_of(part) for part in parts)

    def edges(self, domain: Cells | Knots) -> tuple[graph.Edge, ...]:
        trend = domain.direction if isinstance(domain, Knots) else domain.order.trend
        return (
            domain.order.edges if isinstance(domain, Cells) and not trend else graph.chain(self.size_of(domain), trend)
        )

    def climb(self, domain: Cells | Knots) -> graph.Climb:
        if domain not in self.fitted._climbs:
            self.fitted._climbs[domain] = graph.climb(self.size_of(domain), self.edges(domain))
        return self.fitted._climbs[domain]

    def knots(self, domain: Knots) -> np.ndarray:
        if domain in self.fitted.stored_knots:
            return self.fitted.stored_knots[domain]
        if domain.knots is None:
            return observed_knots(self.fitted.by_row(domain.inputs[0])[self.fitted.sampled_rows], domain.names[0])
        if isinstance(domain.knots, int):
            return place_knots(self.fitted.by_row(domain.inputs[0]), self.fitted.copies, domain.knots, domain.names[0])
        return np.array([self.evaluate(knot) for knot in domain.knots], float)

    def size_of(self, domain: Domain) -> int:
        if isinstance(domain, Axis):
            return self.length(domain)
        if isinstance(domain, Blocks):
            return int(self.evaluate(domain.law.length)) * (self.size_of(domain.levels) if domain.levels else 1)
        if isinstance(domain, Starts):
            return len(self.climb(domain.of).first_cells)
        if isinstance(domain, Steps):
            return self.climb(domain.of).step_count
        if isinstance(domain, Knots):
            return len(self.knots(domain)) + domain.degree - 1
        return len(self.field_points(domain) if isinstance(domain, Points) else self.cells(domain))

    def coordinates(self, domain: Points) -> np.ndarray:
        """Of the distinct points."""
        examples = self.distinct(domain.inputs).examples
        return np.column_stack([self.by_row(each)[examples] for each in domain.inputs])

    def basis(self, domain: Points) -> Basis:
        if domain not in self.bases:
            self.bases[domain] = choose_basis(domain, self.coordinates(domain), self)
        return self.bases[domain]

    def field_points(self, domain: Points) -> np.ndarray:
        """Where the process has a value: at the knots, and in a design for prediction then at its other points."""
        if not self.has(*domain.inputs):
            return np.zeros((0, len(domain.inputs)))
        knots = self.fitted.coordinates(domain)[self.fitted.basis(domain).knots]
        if self.fitted is self:
            return knots
        return np.concatenate([knots, self.coordinates(domain)[self._among_knots(domain) >= len(knots)]])

    def _among_knots(self, domain: Points) -> np.ndarray:
        index = {cell: i for i, cell in enumerate(self.cells(domain))}
        return np.array([index.setdefault(cell, len(index)) for cell in self.distinct(domain.inputs).cells])

    def _basis(self, domain: Knots) -> tuple[np.ndarray, np.ndarray]:
        return basis_rows(self.by_row(domain.inputs[0]), self.knots(domain), domain.degree)

    def _positions(self, domain: Indexed) -> np.ndarray:
        if not self.has(*domain.inputs):
            raise NeedsData
        if isinstance(domain, Knots):
            return self._basis(domain)[0]
        distinct = self._recorded_cells(domain.inputs)
        if isinstance(domain, Points) and self.fitted is not self:
            return self._among_knots(domain)[distinct.positions]
        if not isinstance(domain, Cells):
            return self.elements(domain).positions
        index = {cell: i for i, cell in enumerate(self.cells(domain))}
        for position, cell in enumerate(distinct.cells):
            if cell not in index:
                rows = self.columns.describe_rows(distinct.positions == position)
                raise DataError(
                    f"{cell_name(domain.names)} is `{cell_name(cell)}` on {rows}, but the order `{domain.order.name}` "
                    f"has no such cell; it has {', '.join(map(cell_name, list(index)[:30]))}",
                    "check the spelling, or add the cell to the order",
                )
        return np.array([index[cell] for cell in distinct.cells] or [0], int)[distinct.positions]

    def _array(self, kind: str, subject: Any) -> np.ndarray:
        """The arrays that `ddplang.native.processes` reads; it describes their layouts."""
        if kind == "entries":
            [index] = indices_in(subject)
            return np.broadcast_to(self.evaluate(subject), (self.size_of(index.data[0]), 1)).astype(float).ravel()
        if kind == "sites":  # each chain has its own
            return np.zeros(1)
        if kind == "keys":
            return np.array([hashed(cell) for cell in self.cells(subject)], float)
        if kind == "code":
            levels, label = self.levels_of(subject[0]), subject[1]
            return np.array([levels.index(label) if label in levels else -1], float)
        if kind == "positions":
            domain, column = subject
            rest = self._rest(domain, column)
            return positions_by_level(domain, column, self.levels_of(column), rest, self.cells(domain))
        if kind in LEVEL_ARRAYS:
            return level_array(kind, subject, self.fitted.columns)
        if kind == "links":
            links = self.climb(subject).links
            return np.array([self.size_of(subject), len(links), *np.ravel(links)], float)
        if kind == "knots":
            knots = np.pad(self.knots(subject), subject.degree, mode="edge")
            return np.array([subject.degree, len(knots), *knots], float)
        size, edges, (mean, cov) = self.size_of(subject.cells), self.edges(subject.cells), self._moments(subject)
        head = [size, len(edges), *np.ravel(edges), *graph.sorted_upwards(size, edges)]
        return np.concatenate([head, mean, ordered.precision_and_root(cov)])

    def log_normaliser(self, law: OrderedNormal) -> float:
        if law not in self._normalisers:
            self._normalisers[law] = ordered.log_normaliser(*self._moments(law), self.edges(law.cells))
        return self._normalisers[law]

    def _moments(self, law: OrderedNormal) -> tuple[np.ndarray, np.ndarray]:
        size, base = self.size_of(law.cells), law.base
        if isinstance(base, MvNormal):
            mean = np.array([self.evaluate(entry) for entry in base.mean], float)
            cov = np.array([[self.evaluate(entry) for entry in row] for row in base.cov], float)
        else:
            mean, cov = np.full(size, self.evaluate(base.mean_)), np.eye(size) * self.evaluate(base.sd) ** 2
        return mean, cov

    def element_rows(self, domain: Domain) -> np.ndarray | None:
        """For each element, a row whose columns its prior may read."""
        return self.elements(domain).examples if isinstance(domain, Levels) else None


def hashed(cell: tuple[object, ...]) -> int:
    return int.from_bytes(hashlib.blake2b(repr(cell).encode(), digest_size=6).digest())
