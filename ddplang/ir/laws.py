"""Lowers calls of distributions, and declares the variables that are drawn from them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any, NoReturn, cast

from ddplang.families import SCALAR_FAMILIES
from ddplang.families.base import Distribution, Family
from ddplang.families.bounded import Uniform
from ddplang.families.discrete import Bernoulli
from ddplang.families.modifiers import Spike, Truncated, truncate
from ddplang.families.multinomial import Multinomial
from ddplang.families.multivariate import ArrayLaw, Dirichlet, shares
from ddplang.families.own import OwnFamily
from ddplang.families.positive import Gamma
from ddplang.ir.arguments import arguments_of
from ddplang.ir.array_laws import ARRAY_LAWS, lower_array_law
from ddplang.ir.dependence import mixtures_in
from ddplang.ir.domains import Blocks, Domain, Levels
from ddplang.ir.expressions import LAW_NAMES, numeric, scalar
from ddplang.ir.forms import MOST_FOLLOWED, written_out
from ddplang.ir.joint import JointLaw
from ddplang.ir.model import Drawn, Value, Variable, VectorLaw, flattened
from ddplang.ir.scope import Scope, unknown
from ddplang.symbolic.expr import INF, NEG_INF, ONE, ZERO, Expr, call, walk, where
from ddplang.symbolic.interval import NON_NEGATIVE, POSITIVE, PROBABILITY, REAL, Interval
from ddplang.syntax import tree

PROCESS_NAMES = ["GP", "Spline", "Monotone", "Ordered"]
LINEAR = "Linear"
_WHOLE = Interval(whole=True)
_WIDTH = Interval(0.0, math.inf, has_high=True)  # a constant may make a bound infinite


def callee_name(node: tree.Node) -> str:
    return node.callee.span.text if isinstance(node, tree.Call) else ""


def lower_law(node: tree.Node, scope: Scope) -> Distribution | VectorLaw:
    name = callee_name(node)
    if not isinstance(node, tree.Call) or not isinstance(node.callee, tree.Name):
        mend = "write one such as `Normal(0, 1)`, or define a value with `=` in place of `~`"
        note = "`~` draws from a distribution or a process"
        raise scope.type_error("expected a distribution", node, note, mend)
    if name in PROCESS_NAMES:
        note = "a process is a random function, so it needs its columns"
        raise scope.type_error(f"`{name}` is a process", node, note, f"declare it as `f(x) ~ {name}(...)`")
    if name in scope.collector.families and not scope.call_site:  # the standard library keeps the built-in ones
        law = _family(node, scope, scope.collector.families[name].resolve())
        scope.collector.own_families.append((cast(OwnFamily, law), node.span))
        return law
    if name == LINEAR:
        note, mend = "it is a sum of terms", "declare it by a plain name, `eta ~ Linear(...)`, and then use `eta`"
        raise scope.type_error("`Linear` is not a distribution", node, note, mend)
    if name not in LAW_NAMES:
        raise unknown(node.callee, "distribution", [*LAW_NAMES, *PROCESS_NAMES, LINEAR, *scope.collector.families])
    return _BUILDERS.get(name, _family)(node, scope)


def scalar_law(node: tree.Node, scope: Scope) -> Distribution:
    law = lower_law(node, scope)
    if not isinstance(law, Distribution):
        mend = "use a scalar distribution, such as `Normal(0, 1)`"
        note = "steps, slabs and coefficients are single numbers"
        raise scope.type_error(f"`{law.name}` does not draw a single number", node, note, mend)
    return law


def _family(node: tree.Call, scope: Scope, own: type[Family] | None = None) -> Family:
    family = own or SCALAR_FAMILIES[callee_name(node)]
    parameters = family.parameters()
    forms = {alias: (name, form) for name, each in parameters.items() for alias, form in each.alternatives}
    aliases = {alias: name for alias, (name, _) in forms.items()}
    values = {}
    for given, argument in arguments_of(node, scope, list(parameters), aliases=aliases).items():
        name, form = forms.get(given, (given, lambda value: value))
        value = scalar(argument, scope)
        scope.require(value, parameters[name].domain, f"`{given}` of `{family.__name__}`", argument.span)
        values[name] = form(value)
    law = family(*(values[name] for name in parameters))
    if isinstance(law, Uniform):
        scope.require(law.upper - law.lower, POSITIVE, "`upper - lower` of `Uniform`", node.span)
    return law


def truncation_arguments(node: tree.Call, scope: Scope) -> dict[str, tree.Node]:
    optional = ["lower", "upper", "order"]
    return arguments_of(node, scope, ["dist", *optional], optional)


def _truncated(node: tree.Call, scope: Scope) -> Distribution:
    given = truncation_arguments(node, scope)
    if "order" in given:
        mend = "declare it as a process of the order's columns: `mu(group) ~ Truncated(..., order = name)`"
        note = "an order compares cells, and this draws one value"
        raise scope.type_error("an order needs a process", given["order"], note, mend)
    lower = scalar(given["lower"], scope) if "lower" in given else NEG_INF
    upper = scalar(given["upper"], scope) if "upper" in given else INF
    law = slab = truncate(scalar_law(given["dist"], scope), lower, upper)
    while isinstance(slab, Spike):
        slab = slab.slab
    assert isinstance(slab, Truncated)
    for low, high in product((slab.lower, slab.base.bounds[0]), (slab.upper, slab.base.bounds[1])):
        if low is not NEG_INF and high is not INF:
            what = "the width that `Truncated` leaves"
            if not law.discrete:
                scope.require(high - low, _WIDTH, what, node.span)
            else:
                width = call("floor", high) - law.just_below(low) - 1 if low.known and high.known else high - low
                scope.require(width, _WIDTH | NON_NEGATIVE, what, node.span)
    return law


def _spike(node: tree.Call, scope: Scope) -> Distribution:
    given = arguments_of(node, scope, ["at", "p", "slab"])
    law = Spike(scalar(given["at"], scope), scalar(given["p"], scope), scalar_law(given["slab"], scope))
    scope.require(law.at, _WHOLE if law.discrete else REAL, "`at` of `Spike`", given["at"].span)
    scope.require(law.p, PROBABILITY, "`p` of `Spike`", given["p"].span)
    return law


def _dirichlet(node: tree.Call, scope: Scope) -> Dirichlet:
    entries = [
        (each, argument) for argument in node.arguments for each in flattened(written_out(numeric(argument, scope)))
    ]
    if len(entries) < 2:
        note = "it shares 1 among several parts"
        raise scope.type_error(
            "`Dirichlet` needs two or more numbers", node, note, "write one for each part: `Dirichlet(1, 1, 1)`"
        )
    for entry, argument in entries:
        scope.require(entry, POSITIVE, "an argument of `Dirichlet`", argument.span)
    return Dirichlet(tuple(entry for entry, _ in entries))


def _misplaced(node: tree.Call, scope: Scope) -> NoReturn:
    """The laws of levels need their column, and `ddplang.ir.level_laws` lowers them where they have it."""
    name = callee_name(node)
    note, mend = "it is a kernel, and cannot be a prior or part of another law", f"write `kernel y ~ {name}(...)`"
    if name == "Sorted":
        note, mend = "it draws the cuts of an ordinal", "write `cuts[grade] ~ Sorted(Normal(0, 2))`"
    raise scope.type_error(f"`{name}` cannot stand here", node, note, mend)


_BUILDERS: dict[str, Callable[[tree.Call, Scope], Distribution | VectorLaw]] = {
    "Truncated": _truncated,
    "Spike": _spike,
    **{name: partial(lower_array_law, name) for name in ARRAY_LAWS},
    "Dirichlet": _dirichlet,
    **dict.fromkeys(("Sorted", "Categorical", "Multinomial", "OrderedLogistic", "OrderedProbit"), _misplaced),
}


def new_variable(
    name: str, law: Distribution | ArrayLaw | JointLaw, node: tree.Node, scope: Scope, **rest: Any
) -> Variable:
    check_parents(name, law.arguments, node, scope, rest.get("domain"))
    owner, rest["combination"] = scope.combination.index if scope.combination else scope.mixture, scope.combination
    variable = Variable(scope.prefix + name, law, scope.blame(node.span), owner, scope.in_masses, **rest)
    scope.collector.count(node.span, operations=10)
    scope.collector.variables.append(variable)
    return variable


def draw_scalar(
    name: str, law: Distribution, node: tree.Node, scope: Scope, domain: Domain | None = None, step: bool = False
) -> Drawn:
    """A spike becomes an indicator and a slab that exists even while unused, so no state changes size."""
    if isinstance(law, Spike):
        check_parents(name, [law.at], node, scope, domain)
        indicator = new_variable(f"{name}.on", Bernoulli(1 - law.p), node, scope, domain=domain)
        slab = draw_scalar(name, law.slab, node, scope, domain, step=True)
        drawn = Drawn(where(indicator.stored, slab.value, law.at), slab.variable, indicator)
    else:
        family = law.base if isinstance(law, Truncated) else law
        # Steps and slabs stay on their own scale where that lets them join a linear block.
        linear = step and isinstance(family, Family) and family.gaussian_form
        variable = new_variable(name, law, node, scope, domain=domain, scale="identity" if linear else law.scale)
        drawn = Drawn(variable.from_stored(variable.stored), variable)
    scope.collector.drawn.append(drawn)
    return drawn


def draw(name: str, law: Distribution | VectorLaw, node: tree.Node, scope: Scope) -> Value:
    if isinstance(law, Distribution):
        return draw_scalar(name, law, node, scope).value
    if isinstance(law, Dirichlet):
        parts = enumerate(law.concentrations, 1)
        return shares(tuple(draw_scalar(f"{name}[{i}]", Gamma(a, ONE), node, scope).variable.leaf for i, a in parts))
    assert not isinstance(law, Multinomial)
    return written_out(draw_array(name, law, node, scope).value_at(ZERO), MOST_FOLLOWED)


def draw_array(name: str, law: ArrayLaw, node: tree.Node, scope: Scope, levels: Levels | None = None) -> Variable:
    if levels or law.length.value is None:
        return new_variable(name, law, node, scope, domain=Blocks(law, levels))
    return new_variable(name, law, node, scope, size=int(law.length.value))


def _is_settled_for(leaf: Expr, scope: Scope) -> bool:
    """Whether a draw in this scope has one value of it to depend on. A mixture's sticks and locations stay apart."""
    owners, combination = mixtures_in([leaf]), scope.combination
    if leaf.op == "variable" and scope.mixture in owners and leaf.data.in_masses != scope.in_masses:
        return False
    if leaf.op == "variable" and leaf.data.combination:
        return bool(combination and combination.includes(leaf.data.combination))
    return owners <= (combination.members if combination else {scope.mixture})


def check_parents(name: str, arguments: Sequence[Expr], node: tree.Node, scope: Scope, domain: Domain | None) -> None:
    domain = domain.levels if isinstance(domain, Blocks) else domain
    inputs = domain.inputs if isinstance(domain, Levels) else ()
    for part in walk(*arguments, stop=lambda part: part in inputs or part.op == "summary"):
        if part.op == "column" and part not in inputs:
            column = part.data.name
            note = f"one draw of `{name}` cannot have a different prior in each row"
            mend = (
                f"draw one for each value, `{name}({column}) ~ ...`; use `{column}` in a definition such as "
                f"`{name} = f(draw, {column})`; or use a summary such as `mean({column})`"
            )
            raise scope.type_error(f"the prior of `{name}` uses the column `{column}`", node, note, mend)
        if part.op in ("variable", "kind") and not _is_settled_for(part, scope):
            what = f"the location `{part.data.name}`" if part.op == "variable" else "a location"
            note = "a location has a different value in each component of its own mixture"
            mend = (
                f"move `{name}` into the same `locations` block, add that mixture's name to the columns of `{name}`, "
                "or use a shared parameter"
            )
            raise scope.type_error(f"the prior of `{name}` uses {what}", node, note, mend)
