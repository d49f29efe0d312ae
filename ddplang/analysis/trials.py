"""Works expressions out at random values that the priors allow, to look for one that leaves its domain.

Each trial is one row of the data and one value of each draw that it reads. The values need not follow the priors: a
fault anywhere within their supports has a positive probability.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, reduce

import numpy as np

from ddplang.analysis.evaluate import Evaluator, NeedsData
from ddplang.analysis.matrices import is_covariance
from ddplang.analysis.ranges import variable_read
from ddplang.analysis.rounding import ROUNDING, Rounded, applied
from ddplang.families.base import Distribution
from ddplang.families.matrices import LKJ, Covariance
from ddplang.families.modifiers import family_of
from ddplang.ir.domains import Axis, Cells, Knots
from ddplang.ir.forms import MOST_FOLLOWED
from ddplang.ir.joint import links_of
from ddplang.ir.model import Program, Variable
from ddplang.ir.unrolling import at_position
from ddplang.symbolic.arrays import is_on_diagonal, place_in
from ddplang.symbolic.expr import ELEMENT, NEG_INF, ZERO, Expr, add, item, maximum, number, substitute, walk, where
from ddplang.symbolic.loops import at_index, axis_of, indices_in

# Given an element of a variable for each trial, the stored numbers that are worth trying; NaN where there are none.
Suggestions = Callable[[Variable, np.ndarray], np.ndarray]

_CANDIDATE = Expr("argument", data="candidate")


class Trials:
    def __init__(
        self,
        program: Program,
        evaluator: Evaluator,
        rows: np.ndarray,
        rng: np.random.Generator,
        suggestions: Suggestions = lambda _, elements: elements * np.nan,
    ) -> None:
        self.program, self.evaluator, self.rows, self.rng = program, evaluator, rows, rng
        self.suggestions, self.size = suggestions, len(rows)
        self._found: dict[Expr, Rounded] = {}
        self._positions: dict[Expr, np.ndarray] = {}
        self._matrices: dict[tuple[Variable, Expr], np.ndarray] = {}
        self.draws: dict[Expr, np.ndarray] = {}  # the stored numbers that have been read

    def __call__(self, root: Expr) -> Rounded:
        found = self._found
        if ELEMENT in root.leaves and ELEMENT not in found and (sizes := root.sources("size")):
            # The prior of a step may read the two knots that it lies between.
            found[ELEMENT] = Rounded.exact(np.floor(self.rng.random(self.size) * (self._count(*sizes) - 1)))
        with np.errstate(all="ignore"):
            for node in walk(root, stop=lambda node: node in found or node.known or not node.operator.numpy):
                if node not in found:
                    is_derived = node.operator.numpy and not node.known
                    found[node] = applied(node.op, [found[a] for a in node.args]) if is_derived else self._leaf(node)
        return found[root]

    def _leaf(self, node: Expr) -> Rounded:
        if node.known:
            value = self._known(node)
            if value.ndim == 2:  # a vector, by entry and perhaps by row
                value = value[self._position(*indices_in(node)), self.rows % value.shape[1]]
            elif value.ndim:
                value = value[self.rows]
            is_exact = not node.args or np.isinf(value) | (value % 1 == 0)
            return Rounded(value, np.where(is_exact, Rounded.exact(value).error, ROUNDING * abs(value)))
        if variable := variable_read(node):
            if isinstance(axis := variable.domain, Axis) and node.args and node.args[1].op != "number":
                # A sum reads the same entries, and must find the same values.
                return self._picked([item(variable.leaf, k) for k in self._along(axis)], self(node.args[1]).value)
            self.draws[node] = self._stored(variable, node)
            return Rounded.exact(self.draws[node])
        match node.op:
            case "kind":
                return Rounded.exact(self.rng.choice(self.program.mixtures[node.data].kinds, self.size))
            case "stick_index":
                return Rounded.exact(np.ceil(self._magnitudes()))
            case "interpolate":  # a Gaussian process can be anywhere at any point
                return Rounded.exact(self._stored(node.args[0].data, node))
            case "item" if node.args[0].op == "climb":
                return self._picked(self._cells(node.args[0]), self(node.args[1]).value)
            case "item" if node.args[0].op == "array":
                return self._picked([*map(number, self._known(node.args[0]).ravel())], self(node.args[1]).value)
            case "size":
                return Rounded.exact(self._count(node.data))
            case "spline_at":
                return self._spline_at(node)
            case "sum" | "largest" if entries := self._along(axis_of(node.data[0])):
                (body, start, stop), [index] = node.args, node.data
                combine, nothing = (add, ZERO) if node.op == "sum" else (maximum, NEG_INF)
                terms = (where((start <= k) * (stop > k), at_index(body, index, k), nothing) for k in entries)
                return self(reduce(combine, terms))
        return Rounded.exact(np.nan)

    def _known(self, node: Expr) -> np.ndarray:
        with suppress(NeedsData):
            return np.asarray(self.evaluator.evaluate(node), float)
        return np.array(np.nan)

    def _along(self, axis: Axis) -> range:
        return range(int(np.nan_to_num(self._known(axis.length))))

    def _position(self, index: Expr) -> np.ndarray:
        """Each trial is of one entry of a vector."""
        if index not in self._positions:
            self._positions[index] = self.rng.integers(len(self._along(axis_of(index))), size=self.size)
        return self._positions[index]

    def _count(self, domain: Cells | Knots) -> float:
        return self._known(links_of(domain)).flat[0]

    # Draws

    @cached_property
    def _wildness(self) -> np.ndarray:
        return self.rng.choice([0.3, 0.7, 1.5, 3], self.size)

    @property
    def is_tame(self) -> np.ndarray:
        """The trials that keep well away from the bounds of their draws."""
        return self._wildness < 1

    def _magnitudes(self) -> np.ndarray:
        return 10 ** (self._wildness * self.rng.standard_normal(self.size))

    def _sometimes(self, chance: float) -> np.ndarray:
        return self.rng.random(self.size) < chance

    def _reals(self) -> np.ndarray:
        return np.where(self._sometimes(0.5), -1, 1) * self._magnitudes()

    def _suggested(self, variable: Variable, read: Expr) -> np.ndarray:
        index = np.broadcast_to(np.nan_to_num(self(read.args[-1]).value if read.args else 0), self.size)
        if read.sources("column"):  # new rows number their levels and points in their own way
            index = np.where(self._sometimes(0.5), index, self.rng.integers(2**31, size=self.size))
        return self.suggestions(variable, index.astype(int))

    def _stored(self, variable: Variable, read: Expr) -> np.ndarray:
        law = variable.law
        if isinstance(variable.domain, Axis) and read.args:
            law = at_position(law, variable.domain.index, read.args[1])
        if isinstance(law, Covariance | LKJ):
            return self._entry_of_matrix(variable, law, read)
        suggested = self._suggested(variable, read)
        if not isinstance(law, Distribution):
            return np.where(np.isnan(suggested), self._reals(), suggested)
        low, high = (self(bound) for bound in law.bounds)
        chosen = np.full(self.size, np.nan)
        usual = np.where(self._sometimes(0.5), self._near_the_mean(law), np.nan)
        for values in (value_of(variable, suggested), usual, self._between(low.value, high.value)):
            if law.discrete:
                values, candidate = np.round(values), Expr("argument", data=object())
                self._found[candidate] = Rounded.exact(values)
                allowed = (self(law.log_density(candidate)).value > -np.inf) & np.isfinite(low.error + high.error)
            else:
                above, below = (
                    end.error + ROUNDING * abs(np.nan_to_num(end.value, posinf=0, neginf=0)) for end in (low, high)
                )
                allowed = (low.value + above < values) & (values < high.value - below)
            chosen = np.where(np.isnan(chosen) & allowed, values, chosen)
        return _at(variable.to_stored(_CANDIDATE), chosen)

    def _near_the_mean(self, law: Distribution) -> np.ndarray:
        with suppress(NotImplementedError):
            family = family_of(law)
            spread = np.sqrt(self(family.variance()).value) * (1 + self._wildness)
            return self(family.mean()).value + spread * self.rng.standard_normal(self.size)
        return np.full(self.size, np.nan)

    def _between(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        gap, has_low, has_high = self._magnitudes(), np.isfinite(low), np.isfinite(high)
        one_sided = np.where(has_low, low + gap, np.where(has_high, high - gap, self._reals()))
        return np.where(has_low & has_high, low + (high - low) / (1 + gap), one_sided)

    def _entry_of_matrix(self, variable: Variable, law: Covariance | LKJ, read: Expr) -> np.ndarray:
        """Entries of a large matrix, or at places that are not written, are not tried together."""
        level, place = place_in(read.args[1])
        if place.value is None or not 0 < (law.size.value or 0) <= MOST_FOLLOWED:
            return self._magnitudes() if is_on_diagonal(place) else np.full(self.size, np.nan)
        if (variable, level) not in self._matrices:
            self._matrices[variable, level] = self._blocks(variable, int(law.size.data), isinstance(law, LKJ))
        return self._matrices[variable, level][:, int(place.value)]

    def _blocks(self, variable: Variable, size: int, are_correlations: bool) -> np.ndarray:
        roots = self.rng.standard_normal((self.size, size, size + 1))
        roots *= np.sqrt(np.column_stack([self._magnitudes() for _ in range(size)]))[:, :, None]
        roots /= np.linalg.norm(roots, axis=2, keepdims=True) if are_correlations else 1
        rows, columns = np.tril_indices(size, -are_correlations)
        packed = (roots @ roots.transpose(0, 2, 1))[:, rows, columns]
        suggested = np.column_stack([self.suggestions(variable, np.full(self.size, k)) for k in range(len(rows))])
        matrices = np.ones((self.size, size, size))
        matrices[:, rows, columns] = matrices[:, columns, rows] = suggested
        return np.where(is_covariance(matrices)[:, None], suggested, packed)

    # Ordered processes

    def _cells(self, climb: Expr) -> list[Expr]:
        start, step, links = climb.args
        cells: dict[int, Expr] = {}
        for cell, source, which, sign in self.evaluator.evaluate(links)[2:].reshape(-1, 4).astype(int).tolist():
            value = cells[source] if source >= 0 else substitute(start, {ELEMENT: number(-1 - source)})
            if which >= 0:
                value = value + sign * substitute(step, {ELEMENT: number(which)})
            cells[cell] = maximum(cells.get(cell, value), value)
        return [cells[cell] for cell in sorted(cells)]

    def _picked(self, options: list[Expr], index: np.ndarray) -> Rounded:
        def kept(so_far: Rounded, k: int) -> Rounded:
            return applied("where", [Rounded.exact(index == k), self(options[k]), so_far])

        return reduce(kept, np.intersect1d(index, range(len(options))).astype(int).tolist(), Rounded.exact(np.nan))

    def _spline_at(self, node: Expr) -> Rounded:
        from scipy.interpolate import BSpline  # slow to import, and few models need it

        domain, index = node.data.domain, self(node.args[2])
        knots = np.array([self.evaluator.evaluate(knot) for knot in domain.knots], float)
        if not (np.diff(knots) > 0).all():
            return Rounded.exact(np.nan)
        inside = np.clip(np.broadcast_to(np.nan_to_num(index.value), self.size), knots[0], knots[-1])
        weights = BSpline.design_matrix(inside, np.pad(knots, domain.degree, mode="edge"), domain.degree).toarray()
        cells = np.column_stack([np.broadcast_to(self(each).value, self.size) for each in self._cells(node.args[0])])
        doubt = abs(cells).max(axis=1) * (1e3 * ROUNDING + 2 * domain.degree * index.error / np.diff(knots).min())
        return Rounded((weights * cells).sum(axis=1), doubt, np.ones((), bool))


def with_ancestors(nodes: Sequence[Expr]) -> list[Expr]:
    """And the arguments of the priors of all that they are drawn from."""
    found, seen = list(nodes), set[Variable]()
    for node in found:
        for variable in sorted(node.sources("variable") - seen, key=lambda each: (each.span.start, each.name)):
            seen.add(variable)
            found += variable.law.arguments if isinstance(variable.law, Distribution) else ()
    return found


def value_of(variable: Variable, stored: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return _at(variable.from_stored(_CANDIDATE), stored)


def _at(function: Expr, values: np.ndarray) -> np.ndarray:
    """Of an expression in the candidate alone."""
    if function is _CANDIDATE:
        return values
    numpy = function.operator.numpy
    return numpy(*(_at(a, values) for a in function.args)) if numpy else function.data
