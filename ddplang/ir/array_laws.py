"""Lowers calls of the laws of vectors and matrices."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ddplang.diagnostics import model_error
from ddplang.families.matrices import LKJ, Covariance, InvWishart, Wishart
from ddplang.families.multivariate import ArrayLaw, Elliptical, MvNormal, MvStudentT
from ddplang.ir.arguments import arguments_of
from ddplang.ir.domains import MAX_ROWS, Positions
from ddplang.ir.expressions import numeric, scalar, square_matrix
from ddplang.ir.forms import MOST_FOLLOWED, MOST_UNROLLED, looped, written_out
from ddplang.ir.matrices import on_one_axis, require_definite
from ddplang.ir.model import flattened, shape_of
from ddplang.ir.scope import Scope
from ddplang.symbolic.arrays import inverse, mapped, positions_like, size_of
from ddplang.symbolic.expr import Expr, number, walk
from ddplang.symbolic.interval import POSITIVE, REAL, Interval
from ddplang.symbolic.loops import Along
from ddplang.syntax import tree


def _covariance(node: tree.Node, scope: Scope, what: str) -> Any:
    value = square_matrix(node, scope, what)
    _limit_rows(size_of(value), node, scope)
    require_definite(value, what, node, scope)
    return value


def _limit_rows(rows: Expr, node: tree.Node, scope: Scope) -> None:
    if (rows.value or 0) > MAX_ROWS:
        message, note = f"this matrix has more than {MAX_ROWS:,} rows", "every draw of every component keeps all of it"
        raise model_error("limit", message, scope.blame(node.span), note, "use a scalar kernel on the columns")
    if rows.value is None:
        scope.require(rows, Interval.closed(1, MAX_ROWS), "the number of rows of a matrix", node.span)


def _in_one_form(mean: Any, cov: Any, node: tree.Node, scope: Scope) -> list[Any]:
    """Tuples where they are short, or where the mean has entries of many forms, which the planner must tell apart."""
    short = [written_out(each, MOST_FOLLOWED) for each in (mean, cov)]
    if all(isinstance(each, tuple) for each in short) and len(short[0]) <= MOST_FOLLOWED:
        is_varied = any(node.op == "filled" for node in walk(*flattened(looped(short[0]))))
        if is_varied or len(short[0]) <= MOST_UNROLLED:
            return short
    return on_one_axis([mean, cov], node, scope)


def _elliptical(given: dict[str, tree.Node], key: str, name: str, scope: Scope) -> list[Any]:
    mean, cov = numeric(given["mean"], scope), _covariance(given[key], scope, f"`{key}` of `{name}`")
    for entry in flattened(mean):
        scope.require(entry, REAL, f"`mean` of `{name}`", given["mean"].span)
    if isinstance(mean, Expr):
        common: Expr = mean
        mean = mapped(lambda _: common, positions_like(cov))
    if len(shape_of(mean)) > 1:
        raise scope.type_error("expected a vector", given["mean"], "this is a matrix", "write it as `[a, b]`")
    wanted, found = size_of(mean).value, size_of(cov).value
    if wanted and found and wanted != found:
        message, note = f"`{key}` of `{name}` must be {wanted:g} by {wanted:g}", f"it is {found:g} by {found:g}"
        raise scope.type_error(message, given[key], note, "make the sizes agree")
    return _in_one_form(mean, cov, given[key], scope)


def _normal(node: tree.Call, scope: Scope) -> MvNormal:
    given = arguments_of(node, scope, ["mean", "cov"], aliases={"precision": "cov"})
    mean, matrix = _elliptical(given, "cov" if "cov" in given else "precision", "MvNormal", scope)
    return MvNormal(mean, matrix if "cov" in given else inverse(matrix))


def _student(node: tree.Call, scope: Scope) -> MvStudentT:
    given = arguments_of(node, scope, ["df", "mean", "scale"])
    scope.require(df := scalar(given["df"], scope), POSITIVE, "`df` of `MvStudentT`", given["df"].span)
    mean, scale = _elliptical(given, "scale", "MvStudentT", scope)
    return MvStudentT(mean, scale, df)


def _wishart(family: type[Covariance], node: tree.Call, scope: Scope) -> Covariance:
    given = arguments_of(node, scope, ["df", "scale"])
    df, scale = scalar(given["df"], scope), _covariance(given["scale"], scope, f"`scale` of `{family.name}`")
    scale = looped(written_out(scale, MOST_UNROLLED), MOST_UNROLLED)
    law = family(df, on_one_axis([scale], node, scope)[0] if isinstance(scale, Along) else scale)
    if law.size.value:
        scope.require(df, Interval(law.size.value - 1), f"`df` of `{family.name}`", given["df"].span)
    else:
        scope.require(df - law.size + 1, POSITIVE, f"`df` of `{family.name}`, less its rows, plus 1,", given["df"].span)
    return law


def _correlations(node: tree.Call, scope: Scope) -> LKJ:
    given = arguments_of(node, scope, ["size", "shape"])
    size, shape = scalar(given["size"], scope), scalar(given["shape"], scope)
    scope.require(shape, POSITIVE, "`shape` of `LKJ`", given["shape"].span)
    _limit_rows(size, given["size"], scope)
    if size.op == "length":
        return LKJ(shape, Along(size.data.index, size.data.index))
    if size.value is None or size.value % 1 or size.value < 2:
        note, mend = "it is the number of rows, so it cannot be a `const`", "write it out, or write `size(markers)`"
        raise scope.type_error("`size` of `LKJ` must be a whole number from 2", given["size"], note, mend)
    return LKJ(shape, looped(tuple(map(number, range(int(size.value)))), MOST_UNROLLED))


ARRAY_LAWS: dict[str, Callable[[tree.Call, Scope], ArrayLaw]] = {
    "MvNormal": _normal,
    "MvStudentT": _student,
    "InvWishart": partial(_wishart, InvWishart),
    "Wishart": partial(_wishart, Wishart),
    "LKJ": _correlations,
}


def lower_array_law(name: str, node: tree.Call, scope: Scope) -> ArrayLaw:
    """Where the scope reads a set entry by entry, a vector's law is over the columns of that set."""
    law = ARRAY_LAWS[name](node, scope.by_entry(None))
    return over(law, scope.entry.data[0], node, scope) if scope.entry and isinstance(law, Elliptical) else law


def over(law: Elliptical, axis: Any, node: tree.Node, scope: Scope) -> Elliptical:
    mean, cov = on_one_axis([law.mean, law.cov], node, scope, axis)
    return replace(law, mean=mean, cov=cov)  # type: ignore[call-arg]


def as_kernel(law: ArrayLaw, responses: int, node: tree.Node, scope: Scope) -> tuple[ArrayLaw, int]:
    """The law as that of a set or of a tuple, and how many of the responses' names it serves."""
    if isinstance(law, Elliptical):
        if law.size.value is None and not scope.entry:
            law = over(law, Positions(responses), node, scope)
        return law, 1 if scope.entry else int(law.size.data)
    if scope.entry or isinstance(law, LKJ) or law.size.value is None:
        note = "only `Wishart` and `InvWishart` of a written size are kernels, of the entries of the lower triangle"
        mend = "draw a covariance from it, and use that in `MvNormal`"
        raise scope.type_error(f"`{law.name}` cannot be the kernel here", node, note, mend)
    return law, int(law.length.data)
