"""Rearranges expressions: sums of terms in chosen unknowns, power laws, and polynomials."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

from ddplang.symbolic.expr import ONE, ZERO, Expr, exp, log, number, power, rebuild, total, walk, where

Terms = dict[Expr, Expr]
Monomial = frozenset[tuple[Expr, float]]
Polynomial = dict[Monomial, float]

_MAX_MONOMIALS = 100
_MAX_FACTORS = 12


def _merged(*groups: Terms) -> Terms:
    merged: Terms = {}
    for group in groups:
        for core, coefficient in group.items():
            merged[core] = merged.get(core, ZERO) + coefficient
    return merged


def _mapped(terms: Terms, change: Callable[[Expr], Expr]) -> Terms:
    return {core: change(coefficient) for core, coefficient in terms.items()}


def _power_law(terms: Terms, unknowns: set[Expr]) -> tuple[Expr, Expr, float] | None:
    """(c, v, a) where the terms are just c * v^a for an unknown v."""
    if len(terms) == 1:
        [(core, coefficient)] = terms.items()
        if core in unknowns:
            return coefficient, core, 1.0
        if core.op == "power" and core.args[0] in unknowns and core.args[1].value is not None:
            return coefficient, core.args[0], core.args[1].value
    return None


def expand(root: Expr, unknowns: Iterable[Expr], positive: bool = False) -> Terms:
    """Writes `root` as a sum of coefficient * core, where only the cores involve the unknowns.

    The core 1 holds the rest. With `positive` unknowns, power laws are simplified too.
    """
    unknowns = set(unknowns)
    found: dict[Expr, Terms] = {}
    for node in walk(root, stop=unknowns.__contains__):
        if node in unknowns:
            found[node] = {node: ONE}
        elif any(arg in found for arg in node.args):
            operands = [found.get(arg, {ONE: arg}) for arg in node.args]
            free = [arg not in found for arg in node.args]
            laws = [_power_law(terms, unknowns) if positive else None for terms in operands]
            found[node] = _linear_step(node, operands, free) or _power_step(node, laws, free) or {node: ONE}
    terms = found.get(root, {ONE: root})
    return {core: coefficient for core, coefficient in terms.items() if coefficient is not ZERO}


def _linear_step(node: Expr, operands: list[Terms], free: list[bool]) -> Terms | None:
    args = node.args
    match node.op:
        case "add":
            return _merged(*operands)
        case "sub":
            return _merged(operands[0], _mapped(operands[1], Expr.__neg__))
        case "neg":
            return _mapped(operands[0], Expr.__neg__)
        case "mul" | "scaled" if free[0]:
            return _mapped(operands[1], lambda coefficient: rebuild(node, [args[0], coefficient]))
        case "mul" | "scaled" | "div" if free[1]:
            return _mapped(operands[0], lambda coefficient: rebuild(node, [coefficient, args[1]]))
        case "where" if free[0]:
            _, then, otherwise = operands
            cores = then | otherwise
            return {core: where(args[0], then.get(core, ZERO), otherwise.get(core, ZERO)) for core in cores}
    return None


def _power_step(node: Expr, laws: list[tuple[Expr, Expr, float] | None], free: list[bool]) -> Terms | None:
    match node.op, laws:
        case "log", [(coefficient, unknown, exponent)]:
            return {ONE: log(coefficient), log(unknown): number(exponent)}
        case "power", [(coefficient, unknown, exponent), None] if node.args[1].value is not None:
            return {power(unknown, exponent * node.args[1].value): coefficient ** node.args[1]}
        case "mul" | "div", [(left, unknown, first), (right, other, second)] if unknown is other:
            exponent = first + second if node.op == "mul" else first - second
            return {power(unknown, exponent): rebuild(node, [left, right])}
        case "div", [None, (coefficient, unknown, exponent)] if free[0]:
            return {power(unknown, -exponent): node.args[0] / coefficient}
    return None


def slopes(root: Expr, unknowns: Iterable[Expr]) -> Terms | None:
    """The coefficient of each unknown, and the intercept under 1; None unless `root` is affine in them."""
    unknowns = set(unknowns)
    terms = expand(root, unknowns)
    return terms if terms.keys() <= unknowns | {ONE} else None


def _product(left: Polynomial, right: Polynomial) -> Polynomial | None:
    if len(left) * len(right) > _MAX_MONOMIALS:
        return None
    product: Polynomial = {}
    for first, a in left.items():
        for second, b in right.items():
            powers = dict(first)
            powers.update((base, powers.get(base, 0.0) + exponent) for base, exponent in second)
            monomial = frozenset((base, exponent) for base, exponent in powers.items() if exponent)
            product[monomial] = product.get(monomial, 0.0) + a * b
    return product


def _sum(left: Polynomial, right: Polynomial, sign: float) -> Polynomial:
    pairs = {monomial: (left.get(monomial, 0.0), sign * right.get(monomial, 0.0)) for monomial in left | right}
    return {key: a + b for key, (a, b) in pairs.items() if not math.isclose(a, -b, rel_tol=1e-13)}


def polynomial(root: Expr) -> Polynomial:
    """A normal form in which like terms cancel. What is not arithmetic counts as an opaque factor."""
    found: dict[Expr, Polynomial] = {}
    for node in walk(root):
        operands = [found[arg] for arg in node.args]
        result: Polynomial | None = None
        exponent = node.args[1].value if node.op == "power" else None
        if node.op == "number":
            result = {frozenset(): node.data} if node.data else {}
        elif node.op in ("add", "sub"):
            result = _sum(operands[0], operands[1], 1 if node.op == "add" else -1)
        elif node.op == "neg":
            result = _sum({}, operands[0], -1)
        elif node.op == "mul":
            result = _product(operands[0], operands[1])
        elif node.op == "div":
            inverse = _raised(node.args[1], operands[1], -1)
            result = inverse and _product(operands[0], inverse)
        elif exponent is not None:
            result = _raised(node.args[0], operands[0], exponent)
        if result is None or len(result) > _MAX_MONOMIALS or not all(map(_is_manageable, result.items())):
            result = {frozenset({(node, 1.0)}): 1.0}
        found[node] = result
    return found[root]


def _is_manageable(term: tuple[Monomial, float]) -> bool:
    monomial, coefficient = term
    small = len(monomial) <= _MAX_FACTORS and all(abs(exponent) < 1e6 for _, exponent in monomial)
    return small and math.isfinite(coefficient)


def _raised(base: Expr, expanded: Polynomial, exponent: float) -> Polynomial | None:
    if len(expanded) == 1 and not exponent % 1:
        [(monomial, coefficient)] = expanded.items()
        raised = frozenset((factor, degree * exponent) for factor, degree in monomial)
        return {raised: power(coefficient, exponent).data}
    return _product(expanded, expanded) if exponent == 2 else {frozenset({(base, exponent)}): 1.0}


def factored(root: Expr) -> Expr:
    """`root` with like terms cancelled and common factors taken out, which tightens its interval."""
    terms = [(dict(monomial), coefficient) for monomial, coefficient in polynomial(root).items()]
    if not terms:
        return ZERO
    common = {base: min(powers.get(base, 0.0) for powers, _ in terms) for base in terms[0][0]}
    common = {base: exponent for base, exponent in common.items() if exponent > 0}

    # Sets have no fixed order, and a verdict must be the same in every run.
    position = {node: i for i, node in enumerate(walk(root))}

    def product(powers: dict[Expr, float], start: Expr) -> Expr:
        for base in sorted(powers, key=position.__getitem__):
            start = start * base ** powers[base]
        return start

    rest = total(
        product({base: exponent - common.get(base, 0.0) for base, exponent in powers.items()}, number(scale))
        for powers, scale in terms
    )
    return product(common, rest)


def simplified(root: Expr) -> Expr:
    """`factored`, and so are the operands of functions, which are then one node if they are equal as polynomials."""
    known_forms: dict[frozenset[tuple[Monomial, float]], Expr] = {}

    def canonical(node: Expr) -> Expr:
        # A second pass expands what the first has freed, as x from sqrt(x)^2.
        form = factored(_with_one_exponential(factored(node), canonical))
        return known_forms.setdefault(
            frozenset((term, float(f"{c:.13g}")) for term, c in polynomial(form).items()), form
        )

    done: dict[Expr, Expr] = {}
    for node in walk(root):
        args = [done[arg] for arg in node.args]
        if node.op not in ("add", "sub", "neg", "mul"):
            args = [canonical(arg) for arg in args]
        done[node] = ONE if node.op == "power" and args[0] is ONE else rebuild(node, args)
    return canonical(done[root])


def _with_one_exponential(root: Expr, canonical: Callable[[Expr], Expr]) -> Expr:
    """In each term of the polynomial."""
    terms = polynomial(root)
    if all(sum(base.op == "exp" for base, _ in term) < 2 for term in terms):
        return root
    position, merged = {node: i for i, node in enumerate(walk(root))}, ZERO
    for term, coefficient in terms.items():
        powers = sorted(term, key=lambda pair: position[pair[0]])
        exponent = total(base.args[0] * degree for base, degree in powers if base.op == "exp")
        others = (base**degree for base, degree in powers if base.op != "exp")
        merged += math.prod(others, start=coefficient * exp(canonical(exponent)))
    return merged
