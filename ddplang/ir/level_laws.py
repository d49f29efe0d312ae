"""Lowers the laws of levels: `Dirichlet` and `Sorted` over them, and the kernels that draw one."""

from __future__ import annotations

from typing import Any

from ddplang.diagnostics import model_error
from ddplang.families.base import Distribution
from ddplang.families.categorical import Categorical, OnLevels, OrderedLogistic, OrderedProbit
from ddplang.families.modifiers import Spike
from ddplang.families.multinomial import Multinomial
from ddplang.families.positive import Gamma
from ddplang.ir.arguments import arguments_of
from ddplang.ir.categories import WRITTEN_OUT, Cuts, Runs, SetLevels, is_share, levels_axis, own_levels, share_of
from ddplang.ir.domains import Axis
from ddplang.ir.expressions import numeric, scalar
from ddplang.ir.joint import known_array
from ddplang.ir.laws import callee_name, draw_scalar, lower_law, scalar_law
from ddplang.ir.model import Along, Column, Value, VectorLaw, flattened, shape_of
from ddplang.ir.scope import Scope
from ddplang.ir.unrolling import at_position
from ddplang.ir.vectors import Vector, entry_at, length, select, softmax
from ddplang.symbolic.algebra import factored
from ddplang.symbolic.expr import ONE, ZERO, Expr, item, rebuild, total, walk
from ddplang.symbolic.interval import NON_NEGATIVE, POSITIVE, REAL, Interval
from ddplang.symbolic.loops import index_of, sum_over
from ddplang.syntax import tree

LEVEL_KERNELS: dict[str, type[OnLevels]] = {
    each.__name__: each for each in (Categorical, OrderedLogistic, OrderedProbit)
}
_NEARLY_ONE = Interval.closed(1 - 1e-6, 1 + 1e-6)


# Priors


def draw_shares(name: str, column: Column, node: tree.Call, scope: Scope) -> Along:
    """`name[column] ~ Dirichlet(a)`, kept as independent gamma draws."""
    axis = levels_axis(column) if column.type == "group" else column.axis
    written = tuple(numeric(each, scope) for each in node.arguments)
    given = written[0] if len(written) == 1 else written
    if not written or len(shape_of(given)) > 1:
        note, mend = "it takes one number for all entries, or a vector", "write `Dirichlet(1)`"
        raise scope.type_error("`Dirichlet` needs a concentration", node, note, mend)
    if isinstance(axis, Runs) and isinstance(given, Along) and given.axis == column.axis:
        concentration = given.at(axis.owner)
    else:
        concentration = entry_at(given, axis.index, node, scope)
    assert isinstance(concentration, Expr)
    scope.require(concentration, POSITIVE, "an argument of `Dirichlet`", node.span)
    gammas = draw_scalar(name, Gamma(concentration, ONE), node, scope, axis).variable
    return Along(axis.index, share_of(gammas))


def draw_cuts(name: str, column: Column, node: tree.Call, scope: Scope) -> Along:
    """`name[column] ~ Sorted(dist)`."""
    if not column.ranked:
        note, mend = "cuts lie between levels that are in order", f"declare `{column.name}` as `ordinal`"
        raise scope.type_error(f"`Sorted` needs an ordinal, and `{column.name}` is not one", node, note, mend)
    axis, written = Cuts(column), arguments_of(node, scope, ["dist"])["dist"]
    # In a set, each column may have its own law. Within a column all draws have the same.
    law = scalar_law(written, scope.by_entry(column.axis.index if column.patterns else None))
    if law.discrete or isinstance(law, Spike):
        note, mend = "two equal cuts would leave a level no chance", "use a law such as `Normal(0, 2)`"
        raise scope.type_error(f"`Sorted` needs a continuous law, and `{law.name}` can tie", written, note, mend)
    own = at_position(law, column.axis.index, axis.owner) if column.patterns else law
    return Along(axis.index, draw_scalar(name, own, node, scope, axis).value)


LEVEL_PRIORS = {"Dirichlet": draw_shares, "Sorted": draw_cuts}


# Kernels


def lower_kernel_law(node: tree.Kernel, columns: tuple[Column, ...], scope: Scope) -> Distribution | VectorLaw:
    """`columns` are the responses, or the two bounds of one."""
    if callee_name(node.distribution) in LEVEL_KERNELS:
        return _on_levels(node, columns, scope)
    is_multinomial = callee_name(node.distribution) == "Multinomial"
    law = _multinomial(node, columns[0], scope) if is_multinomial else lower_law(node.distribution, scope)
    for column in (each for each in columns if each.type == "group"):
        kind, kernel = ("an ordinal", "OrderedLogistic") if column.ranked else ("a group", "Categorical")
        note, mend = f"`{law.name}` draws numbers, not levels", f"use `{kernel}`, or declare it as `real` or `count`"
        raise scope.type_error(f"`{column.name}` is {kind}", node.responses[0], note, mend)
    return law


def _multinomial(node: tree.Kernel, counts: Column, scope: Scope) -> Multinomial:
    call = node.distribution
    assert isinstance(call, tree.Call)
    if len(node.responses) > 1 or not counts.patterns:
        note, mend = "each row shares its total among several columns", 'write `data counts[]: count from "a", "b"`'
        raise scope.type_error("the response of `Multinomial` is a set of counts", node.responses[0], note, mend)
    written, index, name = arguments_of(call, scope, ["p"])["p"], counts.axis.index, f"total.{counts.name}"
    _refuse_runs(vector := probabilities(written, "Multinomial", scope), written, scope)
    p = entry_at(vector, index, written, scope)
    assert isinstance(p, Expr)
    return Multinomial(Column(name, "count", name, counts.span).leaf, index, p)


def _on_levels(node: tree.Kernel, columns: tuple[Column, ...], scope: Scope) -> OnLevels:
    call, column = node.distribution, columns[0]
    assert isinstance(call, tree.Call)
    family = LEVEL_KERNELS[callee_name(call)]
    _check_response(node, columns, family, scope)
    own_start, count = own_levels(column)
    if family is Categorical:
        axis, size, given = levels_axis(column), count, arguments_of(call, scope, ["p"])
        vector = probabilities(given["p"], "Categorical", scope)
        what, numbers = f"the number of levels of `{column.name}` less the size of `p`", []
    else:
        axis, size, given = Cuts(column), count - 1, arguments_of(call, scope, ["eta", "cuts"])
        vector, numbers = _cuts(given["cuts"], scope), [scalar(given["eta"], scope)]
        scope.require(numbers[0], REAL, f"`eta` of `{family.__name__}`", given["eta"].span)
        what = f"the number of gaps between the levels of `{column.name}` less the size of `cuts`"
    written = given["p" if family is Categorical else "cuts"]
    if isinstance(vector, Along) and vector.axis == axis:
        start = axis.run(column.axis.index)[0] if isinstance(axis, Runs) else ZERO
    else:  # the one vector serves each column of a set
        _refuse_runs(vector, written, scope)
        start, size = ZERO, size - count + len(column.levels) if column.levels else size
        scope.require(factored(size - length(vector)), Interval.point(0), what, written.span)
    index = index_of(axis, WRITTEN_OUT)
    along = vector if isinstance(vector, Along) else Along(index, select(index, vector, written, scope))
    value = item(known_array("level_values", SetLevels(column)), along.index - start + own_start)
    arguments: list[Any] = [along.index, start, count, value, *numbers, along.entry]
    return family(*arguments)


def _check_response(node: tree.Kernel, columns: tuple[Column, ...], family: type[OnLevels], scope: Scope) -> None:
    name, column, observed = family.__name__, columns[0], node.observed
    if len(node.responses) > 1:
        note, mend = "it draws one level", "write one kernel for each, or declare a set: `data items[]: group`"
        raise scope.type_error(f"`{name}` has one response", node.distribution, note, mend)
    needs_ranks = family is not Categorical or observed is not None
    for each in columns:
        if each.type != "group" or (needs_ranks and not each.ranked):
            wanted = "ordinal" if needs_ranks else "group"
            message = f"`{name}` draws {'ranked ' * needs_ranks}levels{' here' * (family is Categorical)}"
            note, mend = "a kernel must suit its column's type", f"declare `{each.name}` as `{wanted}`"
            raise model_error(
                "support", f"{message}, but `{each.name}` is `{each.type}`", node.distribution.span, note, mend
            )
    if observed and (observed.kind == "rounded" or (observed.kind != "between" and len(observed.arguments) > 1)):
        note, mend = "levels have no distances between them", "remove `rounded to`"
        raise scope.type_error("a level cannot be rounded", observed, note, mend)
    if len(columns) > 1 and any(each.patterns for each in columns):
        note, mend = "that is not built for a set of ordinals", "write one kernel for each pair of columns"
        raise scope.type_error("these levels cannot be censored between two sets", observed or node, note, mend)
    if len(columns) > 1 and not (column.levels and column.levels == columns[1].levels):
        note, mend = "both bound the same response", "give both columns the same list of levels"
        raise scope.type_error("the two bounds must list the same levels", observed or node, note, mend)


def _vector(node: tree.Node, scope: Scope, example: str) -> Vector:
    value: Value = numeric(node, scope)
    if isinstance(value, Expr) or len(shape_of(value)) > 1:
        note = f"this is {'a single number' if isinstance(value, Expr) else 'a matrix'}"
        raise scope.type_error("expected a vector", node, note, f"declare one, as in `{example}`")
    return value


def _refuse_runs(vector: Vector, node: tree.Node, scope: Scope) -> None:
    if isinstance(vector, Along) and _has_runs(axis := vector.axis):
        note = f"it has {'cuts' if isinstance(axis, Cuts) else 'chances'} for each column of `{axis.column.name}`"
        raise scope.type_error("this vector does not suit the kernel", node, note, "declare one for this response")


def _cuts(node: tree.Node, scope: Scope) -> Vector:
    """That a vector over an axis rises is proved by `ddplang.check.kernels`."""
    cuts = _vector(node, scope, "cuts[grade] ~ Sorted(Normal(0, 2))")
    if isinstance(cuts, tuple):
        for low, high in zip(cuts, cuts[1:], strict=False):
            assert isinstance(low, Expr) and isinstance(high, Expr)
            scope.require(factored(high - low), NON_NEGATIVE, "the gap from each cut to the next", node.span)
    return cuts


def probabilities(node: tree.Node, law: str, scope: Scope) -> Vector:
    """A vector of them, which must sum to 1."""
    p = _vector(node, scope, "p[colour] ~ Dirichlet(1)")
    entries = [entry for each in ([p.entry] if isinstance(p, Along) else p) for entry in flattened(each)]
    for entry in entries:
        scope.require(entry, NON_NEGATIVE, f"each `p` of `{law}`", node.span)
    whole = _sum(entries[0], p) if isinstance(p, Along) else total(entries)
    if whole is None:
        note = "it must be made of `Dirichlet` draws, `softmax(...)` and `w / sum(w)`, or of weighted means of those"
        message = f"it cannot be proved that `p` of `{law}` sums to 1"
        raise model_error("support", message, scope.blame(node.span), note, "divide it by its sum")
    scope.require(factored(whole), _NEARLY_ONE, f"the sum of `p` of `{law}`", node.span)
    return p


def _sum(entry: Expr, vector: Along) -> Expr | None:
    """Over the vector's axis, or over each of its runs in a set, where algebra can give it."""
    index, axis = vector.index, vector.axis
    if index in entry.leaves and is_share(entry):
        return ONE
    if not _has_runs(axis):
        if entry.known or index not in entry.leaves:
            return sum_over(index, entry) if index in entry.leaves else entry * axis.length
        if entry.op == "div" and entry.args[1] is sum_over(index, entry.args[0]):
            return ONE
        if entry.op == "exp" and any(softmax(Along(index, each)) == Along(index, entry) for each in walk(entry)):
            return ONE
    # The sum passes through what is linear in the operands that change along the axis.
    match entry.op, [index in each.leaves for each in entry.args]:
        case "add" | "sub" | "neg", changing:
            summed = range(len(changing))
        case "mul" | "div", [True, False]:
            summed = range(1)
        case ("mul", [False, True]) | ("where", [False, _, _]):
            summed = range(1, len(entry.args))
        case _:
            return None
    parts = [_sum(each, vector) if k in summed else each for k, each in enumerate(entry.args)]
    return rebuild(entry, list(filter(None, parts))) if all(parts) else None


def _has_runs(axis: Axis) -> bool:
    return isinstance(axis, Runs) and bool(axis.column.patterns)
