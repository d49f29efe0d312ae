"""Lowers declarations that name mixtures among their columns, and puts the mixtures that they tie together in order."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from ddplang.diagnostics import model_error
from ddplang.ir.combinations import ByComponent, Combination, MixtureName, Nest
from ddplang.ir.dependence import mixtures_in
from ddplang.ir.expressions import lower, mixture_named
from ddplang.ir.mass_levels import concentration_of
from ddplang.ir.model import Mixture
from ddplang.ir.scope import Collector, Scope
from ddplang.symbolic.expr import Expr
from ddplang.syntax import tree

NOT_BUILT = "the model is valid, but the sampler has no move for it"
_NO_CIRCLES = "a row picks its component of the outer mixture first, and then reads the inner one at that component"


def combination_of(collector: Collector, outer: Collection[int], home: int | None) -> Combination:
    known, members = collector.combinations, frozenset({*outer, home} - {None})
    fresh = Combination(collector.mixture_count + len(known), members, home)  # type: ignore[arg-type]
    return known.setdefault((fresh.members, home), fresh)


def _owning(scope: Scope, named: Sequence[MixtureName]) -> Scope:
    """Where the draws of such a declaration belong. Outside all tails, one mixture makes it a location of its own."""
    inner = replace(scope, quantities=[])
    if scope.mixture is None and len(named) == 1 and not named[0].head:
        return replace(inner, mixture=named[0].index)
    combination = combination_of(scope.collector, [each.index for each in named], scope.mixture)
    return replace(inner, mixture=named[0].index if scope.mixture is None else scope.mixture, combination=combination)


def lower_by_component(
    declaration: tree.Declaration, scope: Scope, lower_rest: Callable[[tree.Declaration, Scope], Any]
) -> Any:
    """The declaration is lowered without those names, as if it stood in the locations of their combination."""
    named = {name: mixture for name in declaration.inputs if (mixture := mixture_named(name, scope))}
    if not named:
        return lower_rest(declaration, scope)
    for name in (name for name, mixture in named.items() if mixture.index == scope.mixture):
        message, mend = f"`{name.text}` is a column of its own `{declaration.name.text}`", "drop it from the brackets"
        raise model_error("circular", message, scope.blame(name.span), "each component has its own already", mend)
    rest = replace(declaration, inputs=tuple(name for name in declaration.inputs if name not in named))
    binding = lower_rest(rest, _owning(scope, list(dict.fromkeys(named.values()))) if declaration.random else scope)
    inputs = tuple(named.get(name) or lower(name, scope) for name in declaration.inputs)
    return ByComponent(binding, inputs, tuple(name.text for name in declaration.inputs))


def combination_of_stick(stick: Expr, masses: Scope) -> Combination | None:
    """If the masses differ between the components of other mixtures."""
    outer = mixtures_in([stick]) - {masses.mixture}
    return combination_of(masses.collector, outer, masses.mixture) if outer else None


def with_masses_by_component(
    mixture: Mixture, lines: Sequence[tree.MassesBy], covers_head: bool, top: Scope
) -> Mixture:
    """Lowers `masses by Kind ~ DP(M)`, if it is among these lines."""
    for line, outer in ((line, named) for line in lines if (named := mixture_named(line.column, top))):
        if outer.index == mixture.index:
            message = f"the masses of `{outer.name}` are by `{outer.name}` itself"
            raise model_error("circular", message, line.column.span, _NO_CIRCLES, "name another mixture")
        obstacles = {
            "beside another `masses by`": ("keep one line", len(lines) > 1),
            "for a head": ("put it inside the `tail`", covers_head and mixture.head),
            "around sticks that depend on a mixture": ("keep one of the two", mixture.masses_given),
        }
        for what, (mend, _) in (each for each in obstacles.items() if each[1][1]):
            raise top.type_error(f"`masses by {outer.name}` is not built {what}", line, NOT_BUILT, mend)
        assert mixture.tail
        combination = combination_of(top.collector, [outer.index], mixture.index)
        return replace(
            mixture, tail=replace(mixture.tail, combination=combination, concentration=concentration_of(line, top))
        )
    return mixture


def _outermost_first(mixtures: Sequence[Mixture], combinations: Collection[Combination]) -> list[int]:
    """Those that pick a component for whole units come before those that pick one for each row."""
    sorter = TopologicalSorter({each.index: set[int]() for each in mixtures})
    for each in combinations:
        if each.home is not None:
            sorter.add(each.home, *sorted(each.members - {each.home}))
    try:
        return sorted(sorter.static_order(), key=lambda index: mixtures[index].per is None)
    except CycleError as error:
        circle = " -> ".join(f"`{mixtures[index].name}`" for index in error.args[1])
        message, span = f"the mixtures name each other in a circle: {circle}", mixtures[error.args[1][0]].span
        raise model_error("circular", message, span, _NO_CIRCLES, "let only one of them name the other") from None


def nests_of(mixtures: Sequence[Mixture], combinations: Collection[Combination]) -> tuple[Nest, ...]:
    order, groups = _outermost_first(mixtures, combinations), list[frozenset[int]]()
    for each in combinations:
        touching = [group for group in groups if group & each.members]
        groups = [*(group for group in groups if group not in touching), each.members.union(*touching)]
    smallest_first = sorted(combinations, key=lambda each: (len(each.members), each.home is not None))
    return tuple(
        Nest(tuple(k for k in order if k in group), tuple(each for each in smallest_first if each.members <= group))
        for group in groups
    )
