"""What one row says about the parameters, given how its response was recorded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ddplang.families.base import Distribution, Family
from ddplang.families.bounded import Beta
from ddplang.families.matrices import Covariance
from ddplang.families.multinomial import Multinomial
from ddplang.families.multivariate import Dirichlet, Elliptical
from ddplang.ir.domains import Chosen
from ddplang.ir.entry import entering, is_unseen, least_after, log_seen
from ddplang.ir.model import Kernel, Mixture, Program, Unobserved, Variable, VectorLaw, position_in_set
from ddplang.ir.units import counts_once
from ddplang.symbolic import arrays
from ddplang.symbolic.arrays import Vector, along, entry_of, mapped, summed
from ddplang.symbolic.expr import (
    INF,
    NEG_INF,
    ONE,
    ZERO,
    Expr,
    call,
    equal,
    item,
    log,
    log1m,
    maximum,
    number,
    total,
    where,
)
from ddplang.symbolic.loops import Along, indices_in, sum_over


@dataclass(frozen=True)
class Piece:
    """A term of a row's log likelihood, which counts in the rows where `only_if` holds."""

    value: Expr
    only_if: Expr = ONE
    normal: tuple[Elliptical, Any, Any] | None = None  # the law, the values, and which are present
    across: tuple[Expr, ...] = ()  # indices; there is such a term at each of their positions


@dataclass(frozen=True)
class Record:
    """A scalar response is `value` where `exact` holds, and otherwise lies between `low` and `high`."""

    value: Expr
    exact: Expr
    low: Expr
    high: Expr
    is_limit: Expr = ZERO  # under `censored right` or `left`, whether `value` only bounds it


@dataclass(frozen=True, eq=False)
class Filled(Kernel):
    """A kernel whose `values` are the recorded ones where those are exact, and are drawn in the other rows."""

    values: Vector = ()


def presence(kernel: Kernel) -> Vector:
    """For each response, whether a row has it."""
    # For a set, a test in the loop is quicker than a second run of columns.
    present = tuple(equal(leaf, leaf) if leaf.args else 1 - call("missing", leaf) for leaf in kernel.leaves)
    return (maximum(*present),) if kernel.how == "between" else present


def responses_present(kernel: Kernel) -> Expr:
    """How many a row has."""
    return summed_across(total(presence(kernel)), list(indices_in(*kernel.leaves)))


def responses_absent(kernel: Kernel) -> Expr:
    return summed_across(total(1 - each for each in presence(kernel)), list(indices_in(*kernel.leaves)))


def summed_across(value: Expr, indices: Sequence[Expr]) -> Expr:
    for index in indices:
        value = sum_over(index, value)
    return value


def record(kernel: Kernel) -> Record:
    value = kernel.columns[0].leaf
    arguments = kernel.observation.arguments if kernel.observation else ()
    rounded = (value - kernel.width / 2, value + kernel.width / 2) if kernel.width else None
    match kernel.how, arguments:
        case "right" | "left", (censored, *_):
            low, high = (value, INF) if kernel.how == "right" else (NEG_INF, value)
            if rounded:
                return Record(
                    value, ZERO, where(censored, low, rounded[0]), where(censored, high, rounded[1]), censored
                )
            return Record(value, 1 - censored, low, high, censored)
        case "rounded", _ if rounded:
            return Record(value, ZERO, *rounded)
        case "between", (low, high):
            bounds = where(call("missing", low), NEG_INF, low), where(call("missing", high), INF, high)
            return Record(low, equal(low, high), *bounds)
    return Record(value, ONE, value, value)


def vector_response(kernel: Kernel) -> tuple[Any, Any]:
    """Under an elliptical law, a row's values and whether each is present, in the form of the law's mean."""
    law, kernel = kernel.law, kernel.written or kernel
    assert isinstance(law, Elliptical)
    if not isinstance(law.mean, Along):
        return kernel.leaves, presence(kernel)
    first = kernel.leaves[0]
    values = Along(first.args[0], first) if first.args else along(kernel.leaves, law.mean.axis)
    return values, mapped(equal, values, values)


def _elliptical_pieces(law: Elliptical, values: Any, present: Any) -> list[Piece]:
    """Native code finds the blanks itself. Where the law is spelt out, complete rows have a quicker piece."""
    count, all_present = summed(present), law.filled_with(ONE)
    whole = Piece(law.log_marginal(values, present), count > 0, (law, values, present))
    if isinstance(values, Along):
        return [whole]
    complete = equal(count, len(values))
    return [
        Piece(law.log_density(values), complete, (law, values, all_present)),
        replace(whole, only_if=(1 - complete) * whole.only_if),
    ]


def joint_log_density(law: VectorLaw, values: Vector) -> Expr:
    """Of one value for each of a kernel's responses. Those of a matrix are its lower triangle."""
    if isinstance(law, Covariance):
        return law.log_density(law.value(lambda place: item(Expr("filled", *values), place)))
    return law.log_density(values)


def pieces(kernel: Kernel, may_be_missing: bool = True) -> list[Piece]:
    law, present = kernel.law.finite, presence(kernel)
    if isinstance(kernel, Filled):
        return [_density(law, kernel.values, ONE)]
    if isinstance(law, Elliptical):
        return _elliptical_pieces(law, *vector_response(kernel))
    if isinstance(law, Multinomial):  # a row has all of its counts or none
        [counts] = (kernel.written or kernel).leaves
        ways, has_count = law.log_ways(counts), equal(counts, counts)
        return [Piece(law.log_chances(counts), has_count, across=(law.index,)), Piece(ways, equal(ways, ways))]
    if not isinstance(law, Distribution):
        return [_density(law, kernel.leaves, equal(total(present), len(present)))]
    seen = record(kernel)
    inside = law.contains(seen.value)
    # Bounds that are known beforehand have been checked against the data.
    density = law.log_inside(seen.value) if inside.known else law.log_density(seen.value)
    # Limits reach back no further than the entry.
    least, half = least_after(law, kernel.entry) if kernel.entry else NEG_INF, kernel.width and kernel.width / 2
    if kernel.how == "right":
        beyond = law.log_mass(maximum(seen.value, least), INF) if law.discrete else law.log_survival(seen.value)
    else:
        beyond = law.log_mass(least, seen.value)
    low, high = (seen.value - half, seen.value + half) if half else (seen.low, seen.high)
    within = law.log_mass(maximum(low, least), high)
    in_interval = 1 - seen.is_limit if half else 1 - seen.exact if kernel.how == "between" else ZERO
    found = []
    for value, applies in ((density, seen.exact), (beyond, seen.is_limit), (within, in_interval)):
        if applies is not ZERO:
            only_if = where(present[0], applies, 0) if may_be_missing or kernel.across else applies
            found.append(Piece(value, only_if, across=kernel.across))
    return found


def _density(law: Distribution | VectorLaw, values: Vector, only_if: Expr) -> Piece:
    if isinstance(law, Distribution):
        return Piece(law.log_density(values[0]), only_if)
    normal = (law, law.in_own_form(values), law.filled_with(ONE)) if isinstance(law, Elliptical) else None
    return Piece(joint_log_density(law, values), only_if, normal)


def log_stored_density(law: Distribution, variable: Variable, stored: Expr) -> Expr:
    """Of the number that is kept, which may be a log or a logit."""
    value = variable.from_stored(stored)
    if variable.scale == "identity":
        return law.log_density(value)
    density = law.log_on_scale(value)
    return density if isinstance(law, Family) else where(law.contains(value), density, NEG_INF)


def unobserved_piece(unobserved: Unobserved) -> Piece:
    """A latent draw's law. That of a response is in its kernel, which lacks only the limits and the change of scale."""
    law, [first, *_], values = unobserved.law.finite, unobserved.variables, unobserved.values
    if unobserved.limits:
        (low, high), [x] = unobserved.limits, values
        inside = (ONE if low is NEG_INF else low <= x) * (ONE if high is INF else x <= high)
        stretch = {"identity": ZERO, "log": log(x), "logit": log(x) + log1m(x)}[first.scale]
        return Piece(where(inside, stretch, NEG_INF), unobserved.rows)
    if isinstance(law, Distribution):
        return Piece(log_stored_density(law, first, unobserved.reads[0]), counts_once(unobserved.domain))
    return _density(law, values, counts_once(unobserved.domain))


def kernel_pieces(program: Program) -> list[Piece]:
    """Rows with neither a response nor a label are not sampled, so a lone kernel mostly needs no mask."""
    may_be_missing = len(program.kernels) > 1 or any(mixture.labels for mixture in program.mixtures)
    return [piece for kernel in program.kernels for piece in pieces(kernel, may_be_missing)]


def row_pieces(program: Program) -> list[Piece]:
    laws = (unobserved_piece(each) for each in program.unobserved)
    unseen = [Piece(call("log1mexp", log_seen(program)), is_unseen(program))] if entering(program) else []
    return if_seen(program, kernel_pieces(program)) + [piece for piece in laws if piece.value is not ZERO] + unseen


def if_seen(program: Program, terms: Sequence[Piece]) -> list[Piece]:
    """Under delayed entry, a row that was never seen has recorded nothing."""
    return [replace(piece, only_if=piece.only_if * (1 - is_unseen(program))) for piece in terms]


def first_in_unit(mixture: Mixture) -> Expr:
    """A unit picks its component once, so its masses count in one of its rows."""
    return Expr("first_in_unit", mixture.per.leaf) if mixture.per else ONE


def copies_in_unit(program: Program) -> Expr:
    """How often a row counts in its unit's likelihood. Without `per`, each copy is a unit of its own."""
    return program.frequency.leaf if program.frequency and any(each.per for each in program.mixtures) else ONE


def head_pieces(mixture: Mixture, kind: int) -> list[Piece]:
    """A head that `masses by` covers gives its shares to the groups, and not to the units.

    Under `allocations` its sticks are thresholds for the units' fields.
    """
    is_direct = mixture.head and not (mixture.levels_cover_head or mixture.allocations)
    return [Piece(mixture.log_share(kind), first_in_unit(mixture))] if is_direct else []


def label_pieces(mixture: Mixture, kind: int) -> list[Piece]:
    """Rules a kind of component out for the rows that are labelled as another."""
    if not mixture.labels:
        return []
    labels = mixture.labels.leaf
    named = Expr("is_level", labels, data=mixture.head[kind].name) if kind < len(mixture.head) else ZERO
    return [Piece(where(maximum(call("missing", labels), named), 0, NEG_INF))]


def among(law: Elliptical, places: Sequence[int]) -> Elliptical:
    """The law of some of a vector's entries. In a looped law, which they are is data."""
    positions: Any = tuple(map(number, places))
    if law.is_looped:
        index = Chosen(len(places)).index
        positions = Along(index, item(Expr("listed", *positions), index))
    mean = arrays.mapped(lambda place: entry_of(law.mean, place), positions)
    cov = arrays.square(positions, lambda i, j: entry_of(law.cov, entry_of(positions, i), entry_of(positions, j)))
    return replace(law, mean=mean, cov=cov)  # type: ignore[call-arg]


def entry_given(law: Elliptical, place: int, known: Mapping[int, Expr], present: Vector = ()) -> Distribution:
    """The law of one entry, given the values of others; with `present`, only in the rows that have them."""
    flags = present or (ONE,) * len(known)
    return among(law, [place, *known]).entry_given(ZERO, (ZERO, *known.values()), (ZERO, *flags))


def marginal(kernel: Kernel, name: str) -> Distribution | None:
    """The law of one response, where it has a closed form."""
    law, index = kernel.law, kernel.names.index(name)
    if isinstance(law, Distribution):
        return law
    if isinstance(law, Elliptical):
        return law.marginal(position_in_set(index) if law.is_looped else number(index))
    if isinstance(law, Multinomial):
        return law.marginal(position_in_set(index))
    if isinstance(law, Dirichlet):
        return Beta(law.concentrations[index], total(law.concentrations) - law.concentrations[index])
    assert isinstance(law, Covariance)
    rows = {row * (row + 3) // 2: row for row in range(len(kernel.names))}
    return law.diagonal(number(rows[index])) if index in rows else None
