"""Rules for a variable that is a vector or a matrix, or one of those for each level.

The levels must be independent given the rest. Each has its own run of statistics, so the cost is linear in them.
A Student t factor is made normal by a draw of its weight, and a blank is drawn too. Such draws are not kept.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ddplang.analysis.ranges import variable_read
from ddplang.families.matrices import Covariance, InvWishart
from ddplang.families.multivariate import Elliptical, MvNormal
from ddplang.ir.domains import Axis
from ddplang.ir.model import Variable
from ddplang.plan import sites
from ddplang.plan.factors import Factor, Posterior, as_terms
from ddplang.plan.reads import COLUMN_TAG, Member, Part, member_for, quadratic_parts
from ddplang.plan.routines import Add
from ddplang.plan.update import Declined, Update, alone
from ddplang.symbolic import arrays
from ddplang.symbolic.algebra import slopes
from ddplang.symbolic.arrays import entry_of, flattened, place_in, triangle
from ddplang.symbolic.expr import ELEMENT, KEY, ONE, ZERO, Expr, call, equal, fold, scaled, substitute, total, walk
from ddplang.symbolic.loops import Along, axis_of, index_of, indices_in, sum_over

Statements = Iterator[tuple[Factor, Add]]
NORMAL_INVERSE_WISHART = "normal_inverse_wishart"
_MOST_APART = 2  # entries of a mean that is not drawn together with its covariance
_WEIGHT = Expr("argument", data="weight")


def level_read(variable: Variable, *values: Expr) -> Expr | None:
    """The one level at which these read the variable; 0 if it has no levels, and None if they read several."""
    nodes = walk(*values, stop=lambda node: variable not in node.sources("variable"))
    reads = [node for node in nodes if node.op in ("item", "block") and node.args[0] is variable.leaf]
    levels = {place_in(read.args[1])[0] for read in reads}
    return levels.pop() if len(levels) == 1 else None


def _weight(variable: Variable, factor: Factor, position: int) -> tuple[Expr, Expr]:
    """A draw of the weight of an elliptical factor, and a key for its blanks."""
    assert factor.normal
    law, x, present = factor.normal
    if not isinstance(law, MvNormal):
        if variable in law.df.sources("variable"):  # type: ignore[attr-defined]
            raise Declined(f"the degrees of freedom in {factor} depend on it")
        if factor.site.where in (sites.ATOMS, sites.STICKS) and variable.mixture is None:
            raise Declined(f"{factor} would need a weight for each component")
    by_row = factor.over == "rows"
    key = fold(fold(KEY, position), Expr("row") if by_row else ELEMENT if factor.over else 0)
    return law.weight(key, x, present, Expr("copies") if by_row else ONE), key


def _add_triangle(factor: Factor, start: Expr, like: Any, entry: Callable[[Expr, Expr], Expr]) -> Statements:
    """Adds a symmetric matrix, packed."""
    if isinstance(like, Along):
        i, j = index_of(like.axis, 0), index_of(like.axis, 1)
        add = factor.add(start + call("packed", i, j), entry(i, j))
        yield factor, replace(add, only_if=add.only_if * (j <= i), across=(i, j))
        return
    places = arrays.positions_like(like)
    for k, i in enumerate(places):
        for j in places[: k + 1]:
            yield factor, factor.add(start + call("packed", i, j), entry(i, j))


# Normal vectors


class _OneLevel(Member):
    """A vector at the one level that a factor reads."""

    @property
    def axis(self) -> Axis | None:
        law = self.segment.parts[0].variable.law
        return law.mean.axis if isinstance(law, Elliptical) and law.is_looped else None

    def index_read(self, node: Expr) -> Expr | None:
        index = super().index_read(node)
        return None if index is None else place_in(index)[1]


def normal_vectors(variable: Variable, posterior: Posterior) -> Update:
    law, factors = variable.law, posterior.touching([variable])
    member: Member
    if isinstance(law, Elliptical):
        size, member = law.size, _OneLevel(alone(variable)[0])
    elif isinstance(variable.domain, Axis) and any(factor.normal for factor in factors):
        size, member = variable.domain.length, member_for(variable, posterior.program)
    else:
        raise Declined("it is not the mean of a normal vector, nor drawn from one")
    if member.segment != alone(variable)[0]:
        raise Declined("it has a spike or bounds")
    statements: list[tuple[Factor, Add]] = []
    for position, factor in enumerate(factors):
        if (level := level_read(variable, factor.value)) is None:
            raise Declined(f"{factor} involves several of its levels at once")
        start = level * (size + triangle(size))
        if not factor.normal:
            statements += _spelt_out(factor, member, start, size)
            continue
        normal, x, present = factor.normal
        if any(variable in entry.sources("variable") for entry in flattened(normal.cov)):
            raise Declined(f"the covariance in {factor} depends on it")
        weight, key = _weight(variable, factor, position)
        if isinstance(normal.mean, Along):
            statements += _looped(variable, factor, weight, key, start)
        else:
            given = replace(factor, value=_WEIGHT * MvNormal(normal.mean, normal.cov).log_marginal(x, present))
            for _, add in _spelt_out(given, member, start, size):
                statements.append((factor, replace(add, value=substitute(add.value, {_WEIGHT: weight}))))
    purpose = "For each level, the gradient and then the packed precision."
    reason = "given the rest, it is a normal vector" + " at each level" * bool(variable.levels)
    terms = as_terms(f"vector_{variable.name}", purpose, statements)
    is_exact = not any(KEY in add.value.leaves for _, add in statements)
    return Update("normal_vectors", "normal draw of a vector", reason, alone(variable), terms, exact=is_exact)


def _spelt_out(factor: Factor, member: Member, start: Expr, size: Expr) -> Statements:
    """Of a factor in which algebra can find the squares."""
    for coefficient, residual, found in quadratic_parts(factor, [member]):
        if any(read.summed for read in found):
            yield from _through_sums(factor, (coefficient, residual, found), start, size)
            continue
        reads = [(read.index, slope) for read, slope in found.items()]
        for k, (place, slope) in enumerate(reads):
            pull = coefficient * slope if residual is None else scaled(2 * coefficient, slope * residual)
            yield factor, factor.add(start + place, pull)
            for m, (other, other_slope) in enumerate(reads[: k + 1] if residual is not None else ()):
                # Two reads that meet at one place give it both of their cross terms.
                times = ONE if m == k else 1 + call("equal", place, other)
                weight = scaled(-2 * coefficient * times, slope * other_slope)
                yield factor, factor.add(start + size + call("packed", place, other), weight)


def _through_sums(factor: Factor, part: Part, start: Expr, size: Expr) -> Statements:
    """Of a part that reads every entry, as `dot` does."""
    coefficient, residual, found = part
    i = next(read.index for read in found if read.summed)
    j = index_of(axis_of(i), COLUMN_TAG)
    slope = total(each if read.summed else equal(read.index, i) * each for read, each in found.items())
    pull = coefficient * slope if residual is None else scaled(2 * coefficient, slope * residual)
    yield factor, replace(factor.add(start + i, pull), across=(*factor.across, i))
    if residual is not None:
        weight = scaled(-2 * coefficient, slope * substitute(slope, {i: j}))
        add = factor.add(start + size + call("packed", i, j), weight)
        yield factor, replace(add, only_if=add.only_if * (j <= i), across=(*factor.across, i, j))


def _looped(variable: Variable, factor: Factor, weight: Expr, key: Expr, start: Expr) -> Statements:
    """Where error j is s[j] times entry j and the rest: the gradient is -s P errors, and the precision s P s."""
    assert factor.normal
    law, x, present = factor.normal
    i, error = law.mean.index, x.entry - law.mean.entry
    reads = [node for node in walk(error) if node.op == "item" and variable_read(node) is variable]
    found = slopes(error, reads) if len(reads) == 1 and place_in(reads[0].args[1])[1] is i else None
    if found is None or reads[0] not in found:
        raise Declined(f"the mean in {factor} does not follow it entry by entry")
    slope, errors = Along(i, found[reads[0]]), law.completed_errors(key, x, present, weight)
    multiple, rest = arrays.factored(law.cov)
    precision, weight, j = arrays.inverse(rest), weight / multiple, index_of(law.mean.axis, 1)
    pulled = sum_over(j, entry_of(precision, i, j) * entry_of(errors, j))
    yield factor, replace(factor.add(start + i, -weight * found[reads[0]] * pulled), across=(i,))
    yield from _add_triangle(
        factor,
        start + law.size,
        law.mean,
        lambda i, j: weight * entry_of(slope, i) * entry_of(slope, j) * entry_of(precision, i, j),
    )


# Wishart and inverse-Wishart matrices


def wishart(variable: Variable, posterior: Posterior) -> Update:
    """With C the matrix, or for a Wishart its inverse, each factor is |C|^(-df / 2) exp(-trace(S C^-1) / 2)."""
    law = variable.law
    if not isinstance(law, Covariance):
        raise Declined("its prior is neither Wishart nor inverse-Wishart")
    statements: list[tuple[Factor, Add]] = []
    for position, factor in enumerate(posterior.touching([variable])):
        level = level_read(variable, factor.value) if variable.levels else ZERO
        if level is None:
            raise Declined(f"{factor} involves several of its levels at once")
        df, sums = _wishart_statistics(variable, law, level, factor, position)
        start = level * (1 + law.length)
        statements.append((factor, factor.add(start, df)))
        statements += _add_triangle(factor, start + 1, sums, partial(entry_of, sums))
    name = "inverse-Wishart" if isinstance(law, InvWishart) else "Wishart"
    terms = as_terms(f"wishart_{variable.name}", "For each level, df and then the packed S.", statements)
    return Update(law.native, f"{name} draw", f"given the rest, it is {name}", alone(variable), terms)


def _wishart_statistics(
    variable: Variable, law: Covariance, level: Expr, factor: Factor, position: int
) -> tuple[Expr, Any]:
    """df and S."""
    is_inverse, own, child = isinstance(law, InvWishart), variable.value_at(level), factor.prior_of
    if child is variable:
        return law.df, law.scale if is_inverse else arrays.inverse(law.scale)
    if child and isinstance(child.law, Covariance) and child.law.name != law.name:
        multiple = _multiple(child.law.scale, own, variable, factor)
        if variable in child.law.df.sources("variable"):
            raise Declined(f"the degrees of freedom in {factor} depend on it")
        value = child.value_at(ELEMENT)
        if is_inverse:
            return child.law.df, arrays.mapped(lambda entry: entry / multiple, value)
        return child.law.df, arrays.mapped(lambda entry: entry * multiple, arrays.inverse(value))
    weight, errors = _weighted_errors(variable, own if is_inverse else arrays.inverse(own), factor, position)
    return ONE, arrays.square(errors, lambda i, j: weight * entry_of(errors, i) * entry_of(errors, j))


def _weighted_errors(variable: Variable, cov: Any, factor: Factor, position: int) -> tuple[Expr, Any]:
    """A weight, and errors that are normal with the covariance over that weight."""
    if not factor.normal:
        raise Declined(f"{factor} is not that of a normal vector")
    normal, x, present = factor.normal
    multiple = _multiple(normal.cov, cov, variable, factor)
    if any(variable in entry.sources("variable") for entry in flattened(normal.mean)):
        raise Declined(f"the mean in {factor} depends on it")
    weight, key = _weight(variable, factor, position)
    return weight / multiple, normal.completed_errors(key, x, present, weight)


def _multiple(matrix: Any, base: Any, variable: Variable, factor: Factor) -> Expr:
    """The number c for which the matrix is c times the base."""
    base = arrays.along(base, matrix.axis) if isinstance(matrix, Along) else base
    entries, unknowns, found = flattened(matrix), flattened(base), set()
    for entry, unknown in zip(entries, unknowns, strict=False):
        terms = slopes(entry, [unknown]) or {}
        found.add(terms[unknown] if terms.keys() == {unknown} else None)
    multiple = found.pop() if len(found) == 1 and len(entries) == len(unknowns) else None
    if multiple is None or indices_in(multiple) or variable in multiple.sources("variable"):
        raise Declined(f"the matrix in {factor} is not a multiple of it")
    return multiple


# A mean with the covariance that scales its prior


def scatter_statistics(mean: Variable | None, cov: Variable, posterior: Posterior) -> list[tuple[Factor, Add]]:
    """The n, c, b and S of `ddplang.sampler.updates.normal_inverse_wishart`. Without a mean, c and b are 0."""
    law, is_vector = cov.law, mean is None or (isinstance(mean.law, MvNormal) and not mean.levels)
    if not (isinstance(law, InvWishart) and is_vector) or cov.levels:
        raise Declined("they are not one normal vector and one inverse-Wishart matrix")
    statements: list[tuple[Factor, Add]] = []
    touching = posterior.touching([mean, cov] if mean else [cov])
    for position, factor in enumerate(part for whole in touching for part in _whole_rows_apart(whole)):
        count, sums = _wishart_statistics(cov, law, ZERO, factor, position)
        statements += [(factor, factor.add(0, count))]
        statements += _add_triangle(factor, 2 + law.size, sums, partial(entry_of, sums))
        if mean and mean in factor.value.sources("variable"):
            weight, errors = _weighted_errors(cov, cov.value_at(ZERO), factor, position)
            slope, places = _common_slope(mean, factor), arrays.positions_like(errors)
            statements += [(factor, factor.add(1, weight * slope**2))]
            for place in flattened(places):
                add = factor.add(2 + place, -weight * slope * entry_of(errors, place))
                statements += [(factor, replace(add, across=tuple(indices_in(place))))]
    return statements


def normal_inverse_wishart(mean: Variable, cov: Variable, posterior: Posterior) -> Update:
    if isinstance(mean.law, MvNormal) and not mean.law.is_looped and len(mean.law.mean) <= _MOST_APART:
        raise Declined("so short a vector mixes as well alone")
    statements = scatter_statistics(mean, cov, posterior)
    terms = as_terms(f"normal_wishart_{mean.name}", "The n, c and b, and then the packed S.", statements)
    reason = "given the rest, the covariance is inverse-Wishart with the mean integrated out"
    is_exact = all(isinstance(factor.normal[0], MvNormal) for factor, _ in statements if factor.normal)
    parts = alone(mean) + alone(cov)
    return Update(NORMAL_INVERSE_WISHART, "normal-inverse-Wishart draw", reason, parts, terms, exact=is_exact)


def _whole_rows_apart(factor: Factor) -> list[Factor]:
    """A row without blanks needs no factor of the covariance, which would cost the most where rows are read singly."""
    if not (factor.normal and factor.normal[0].is_looped and factor.over == "rows"):
        return [factor]
    law, x, present = factor.normal
    is_whole = call("equal", arrays.summed(present), law.size)
    whole = replace(factor, only_if=factor.only_if * is_whole, normal=(law, x, law.filled_with(ONE)))
    return [whole] if is_whole is ONE else [whole, replace(factor, only_if=factor.only_if * (1 - is_whole))]


def _common_slope(variable: Variable, factor: Factor) -> Expr:
    """The one rate at which each of a factor's errors changes with the same entry of the variable."""
    assert factor.normal
    law, x, _ = factor.normal
    errors, own = flattened(arrays.mapped(Expr.__sub__, x, law.mean)), law.in_own_form(variable.value_at(ZERO))
    locations = {each for error in errors for each in error.sources("variable") if each.mixture == variable.mixture}
    if locations != {variable}:
        raise Declined(f"the mean in {factor} has other locations, which mix better in one block with it")
    found = {(slopes(error, [read]) or {}).get(read) for error, read in zip(errors, flattened(own), strict=False)}
    slope = found.pop() if len(found) == 1 and len(errors) == len(flattened(own)) else None
    rests = (substitute(error, {read: ZERO}) for error, read in zip(errors, flattened(own), strict=True))
    if slope is None or indices_in(slope) or any(variable in each.sources("variable") for each in (slope, *rests)):
        raise Declined(f"the mean in {factor} does not follow it at one rate")
    return slope
