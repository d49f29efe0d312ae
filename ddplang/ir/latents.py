"""Lowers a `latent` statement: a draw for each row or unit that is never observed."""

from __future__ import annotations

from ddplang.families.base import Distribution
from ddplang.families.discrete import Bernoulli
from ddplang.families.modifiers import Spike
from ddplang.families.multivariate import Dirichlet, MvNormal, shares
from ddplang.families.positive import Gamma
from ddplang.families.symmetric import Normal
from ddplang.ir.blocks import plain_column
from ddplang.ir.forms import MOST_FOLLOWED, spelt_out
from ddplang.ir.laws import lower_law
from ddplang.ir.model import Latent, Unobserved, Value, Variable
from ddplang.ir.scope import Scope
from ddplang.ir.units import ROW, units_of
from ddplang.symbolic.expr import ONE, Expr, where
from ddplang.syntax import tree


def lower_latent(node: tree.Latent, scope: Scope) -> Value:
    name, per = node.name.text, plain_column(node.per, scope) if node.per else ROW
    law, parts = spelt_out(lower_law(node.distribution, scope), MOST_FOLLOWED), list[Unobserved]()

    def add(joint: Distribution | MvNormal, margins: dict[str, Distribution]) -> Unobserved:
        scope.collector.count(node.span, operations=10 * len(margins))
        span, domain = node.distribution.span, units_of(per)
        variables = (Variable(label, each, span, domain=domain, scale=each.scale) for label, each in margins.items())
        parts.append(Unobserved(tuple(variables), joint))
        return parts[-1]

    def scalar(label: str, law: Distribution) -> Expr:
        if not isinstance(law, Spike):
            return add(law, {label: law}).values[0]
        if not law.at.known or law.at.sources("column"):
            note = "it is the value of every unit that is not in the slab"
            raise scope.type_error("a latent spike must be fixed", node.distribution, note, "write `Spike(0, ...)`")
        return where(scalar(f"{label}.on", Bernoulli(1 - law.p)), scalar(label, law.slab), law.at)

    value: Value
    if isinstance(law, Distribution):
        value = scalar(name, law)
    elif isinstance(law, MvNormal) and isinstance(law.mean, tuple):
        margins = {f"{name}[{i + 1}]": Normal(mean, law.cov[i][i] ** 0.5) for i, mean in enumerate(law.mean)}
        value = add(law, dict(margins)).values
    elif isinstance(law, Dirichlet) and isinstance(law.concentrations, tuple):
        gammas = {f"{name}[{i}]": Gamma(shape, ONE) for i, shape in enumerate(law.concentrations, 1)}
        value = shares(tuple(add(each, {label: each}).reads[0] for label, each in gammas.items()))
    else:
        note = "a latent draw is a number, or a short vector that is normal or a set of shares"
        mend = "use a scalar distribution, or `MvNormal` or `Dirichlet` with the entries written out"
        raise scope.type_error(f"a latent draw from this `{law.name}` is not built", node.distribution, note, mend)
    scope.collector.latents.append(Latent(name, per, law, value, tuple(parts), node.distribution.span))
    return value
