"""The numbers that describe a component, whether it is of the head or of the tail."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ddplang.ir.dependence import mixtures_in
from ddplang.ir.model import Quantity, flattened, shape_of
from ddplang.symbolic.expr import Expr, equal, where
from ddplang.symbolic.loops import Along, Value


def _either(condition: Expr, then: Value, otherwise: Value) -> Value:
    """A single number stands for each entry of the other."""
    for longer in (then, otherwise):
        if isinstance(longer, Along):
            entries = (each.at(longer.index) if isinstance(each, Along) else each for each in (then, otherwise))
            return Along(longer.index, _either(condition, *entries))
        if isinstance(longer, tuple):
            parts = (each if isinstance(each, tuple) else (each,) * len(longer) for each in (then, otherwise))
            return tuple(_either(condition, *pair) for pair in zip(*parts, strict=True))
    assert isinstance(then, Expr) and isinstance(otherwise, Expr)
    return where(condition, then, otherwise)


def _is_own(quantity: Quantity, mixture: int) -> bool:
    """One that also depends on another mixture has no single value in a component."""
    return mixtures_in(flattened(quantity.value)) <= {mixture}


def common_locations(mixture: int, by_kind: Sequence[Sequence[Quantity]]) -> tuple[Quantity, ...]:
    """Those that every kind of component declares, over the same elements or as a single number."""
    found, named = [], [{each.name: each for each in own if _is_own(each, mixture)} for own in by_kind]
    for name in (name for name in named[-1] if all(name in each for each in named)):
        options = [each[name] for each in named]
        forms = {(each.domain, shape_of(each.value)) for each in options} - {(None, ())}
        value = options[-1].value
        for kind, option in enumerate(options[:-1] if len(forms) <= 1 else ()):
            value = _either(equal(Expr("kind", data=mixture), kind), option.value, value)
        if len(forms) <= 1 and not all(entry.known for entry in flattened(value)):  # a constant describes nothing
            found.append(replace(options[-1], value=value, domain=forms.pop()[0] if forms else None))
    return tuple(found)
