"""What `response=` can name: a response, a latent draw, or a location or definition."""

from __future__ import annotations

from typing import NamedTuple

from ddplang.analysis.evaluate import Evaluator
from ddplang.analysis.ranges import Ranges
from ddplang.families.base import Distribution
from ddplang.ir.dependence import mixtures_in, parents
from ddplang.ir.likelihood import marginal
from ddplang.ir.model import Process, Program
from ddplang.posterior.conditional import PointMass
from ddplang.symbolic.expr import ZERO, Expr, equal, where


class Target(NamedTuple):
    """Its law in one component, given its parents; and what stands for its value, where other laws can read it."""

    law: Distribution
    value: Expr | None


def in_any_kind(kinds: Expr, options: tuple[Process | Expr, ...]) -> Expr:
    """A location's value, from what it is in each kind of component."""
    *earlier, value = (option.value if isinstance(option, Process) else option for option in options)
    for kind in reversed(range(len(earlier))):
        value = where(equal(kinds, kind), earlier[kind], value)
    return value


def unobserved_targets(program: Program) -> dict[str, Target]:
    """All but the responses. The law of a location over the components is the mixing distribution itself."""
    found, ranges = {}, Ranges(Evaluator(), by_type=True)
    for name, options in program.readable.items():
        qualified = {f"{each.name}.{name.rpartition('.')[2]}": each for each in program.mixtures}
        owners = [each for key, each in qualified.items() if program.readable.get(key) == options]
        value = in_any_kind(owners[0].kind if owners else ZERO, options)
        if value.op != "column" and (mixtures_in([value]) or parents(program, [value])):
            found[name] = Target(PointMass(value, ranges(value).whole), None)
    for latent in program.latents:
        if isinstance(latent.law, Distribution) and isinstance(latent.value, Expr):
            found[latent.name] = Target(latent.law, latent.value)
        for part in (each for each in latent.parts if len(each.variables) > 1):
            for variable, value in zip(part.variables, part.values, strict=True):
                assert isinstance(variable.law, Distribution)
                found[variable.name] = Target(variable.law, value)
    return found


def target_named(program: Program, name: str) -> Target | None:
    for kernel in (each for each in program.kernels if name in each.names):
        law = marginal(kernel, name)
        leaf = None if kernel.how == "between" else kernel.columns[kernel.names.index(name)].leaf
        return Target(law, leaf) if law else None
    return unobserved_targets(program).get(name)
