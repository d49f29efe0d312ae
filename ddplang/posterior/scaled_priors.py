"""A model's priors, each raised to a power and normalised again. docs/sensitivity.md lists what that does to each."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ddplang.codegen.module import Module
from ddplang.design.design import Design
from ddplang.diagnostics import Span
from ddplang.families.base import Family
from ddplang.families.matrices import LKJ, Covariance, InvWishart
from ddplang.families.modifiers import Truncated
from ddplang.families.multivariate import Elliptical
from ddplang.families.own import OwnFamily
from ddplang.ir.joint import GaussianProcess, OrderedNormal
from ddplang.ir.model import Constant, Variable
from ddplang.native.jit import Entry
from ddplang.plan.planner import MixturePlan, Plan
from ddplang.plan.routines import Add, Draw, Routine, prior_draws
from ddplang.posterior.fitted import Fitted
from ddplang.symbolic.arrays import mapped
from ddplang.symbolic.expr import ONE, ZERO, Expr

# For each family, the power of the power by which its parameters are multiplied.
_EXPONENTS: dict[str, dict[str, float]] = {
    **{name: {"sd": -0.5} for name in ("Normal", "HalfNormal", "LogNormal", "BentNormal", "StudentT")},
    **{name: {"scale_": -0.5} for name in ("Cauchy", "HalfCauchy", "Logistic", "Gumbel", "SkewNormal")},
    "Laplace": {"scale_": -1},
    **{name: {"rate": 1} for name in ("Exponential", "Gompertz")},
    "Gamma": {"shape": 1, "rate": 1},
    "InvGamma": {"shape": 1, "scale_": 1},
    "Beta": {"a": 1, "b": 1},
    **{name: {"shape": 0.5} for name in ("Weibull", "LogLogistic")},
}


def scaled_law(law: Any, power: Expr, is_stick: bool = False) -> Any:
    """None for a law that has no strength to scale, such as a flat one."""
    if isinstance(law, Truncated | OrderedNormal):
        base = scaled_law(law.base, power, is_stick)
        return base and replace(law, base=base)
    if isinstance(law, GaussianProcess):
        return replace(law, sd=law.sd * power**-0.5)
    if isinstance(law, Elliptical):
        return replace(law, cov=mapped(lambda entry: entry / power, law.cov))  # type: ignore[call-arg]
    if isinstance(law, Covariance):
        df = law.size - 1 + power * (law.df - (law.size - 1))
        change = df / law.df if isinstance(law, InvWishart) else law.df / df
        return replace(law, df=df, scale=mapped(lambda entry: entry * change, law.scale))
    if isinstance(law, LKJ):
        return replace(law, shape=law.shape * power)
    if isinstance(law, OwnFamily):
        return law.with_odds_raised(power**0.5)
    # A power would leave an even chance and a uniform stick as they are, so their odds are scaled instead.
    if law.name == "Bernoulli":
        return replace(law, p=law.p / (law.p + (1 - law.p) * power**0.5))
    exponents = {"b": -0.5} if is_stick and law.name == "Beta" else _EXPONENTS.get(law.name)
    assert isinstance(law, Family)
    return exponents and replace(law, **{name: getattr(law, name) * power**k for name, k in exponents.items()})


def scaled_mass(mass: Any, discount: Any, power: Any) -> Any:
    """Of an urn. It must stay above minus the discount."""
    return (mass + discount) * power**-0.5 - discount


@dataclass(frozen=True, eq=False)
class Prior:
    """What one `~` declares, or a spike's chance. `urn` is set for sticks that are integrated out."""

    name: str
    variables: tuple[Variable, ...]
    are_sticks: bool
    urn: MixturePlan | None

    @property
    def line(self) -> int:
        return self.variables[0].span.line

    def scaled(self, variable: Variable, power: Expr) -> Variable | None:
        law = scaled_law(variable.law, power, self.are_sticks)
        return law and replace(variable, law=law)

    @property
    def can_scale(self) -> bool:
        return self.scaled(self.variables[0], ONE) is not None


@dataclass(frozen=True, eq=False)
class LevelPrior(Prior):
    """`masses by`, whose concentration is multiplied by the power. No test of the population's masses rests on it."""

    mixture: int
    depth: int
    span: Span

    @property
    def line(self) -> int:
        return self.span.line

    @property
    def can_scale(self) -> bool:
        return True


def priors_of(plan: Plan) -> list[Prior]:
    groups: dict[object, list[Variable]] = {}
    for variable in plan.program.variables:
        is_part = variable.span.text.startswith("Dirichlet")
        groups.setdefault((variable.span, variable.mixture, is_part or variable.name), []).append(variable)
    found = []
    for variables in groups.values():
        first = variables[0]
        name = first.name.partition("[")[0]
        if first.mixture is None:
            found.append(Prior(name, tuple(variables), False, None))
            continue
        owner = plan.mixtures[first.mixture]
        if first.in_masses and owner.mixture.tail and owner.mixture.tail.components:
            continue  # the program draws no stick; the priors of K and of a are scaled on their own
        urn = owner if first.in_masses and owner.has_urn else None
        declared = owner.mixture.home or owner.mixture
        found.append(
            Prior(
                name if declared.combination else f"{declared.name}.{name}",
                tuple(variables),
                first.in_masses and name == "V",
                urn,
            )
        )
    for mixture in plan.program.mixtures:
        for depth, level in enumerate(mixture.levels):
            name = f"{mixture.name}.masses by {level.column.name}"
            found.append(LevelPrior(name, (), False, None, mixture.index, depth, level.span))
    return found


class Extended(Module):
    """Further routines beside those of a module, which is not compiled again."""

    def __init__(self, base: Module, routines: Iterable[Routine]) -> None:
        super().__init__(routines, base.inputs.copy())
        self._base = base

    def entry(self, routine: Routine) -> Entry:
        return super().entry(routine) if routine in self.names else self._base.entry(routine)


class ScaledDraws:
    """Fits that draw what they do not store from a scaled prior. The powers are constants, so one compile serves."""

    def __init__(self, fitted: Fitted, priors: Sequence[Prior]) -> None:
        self._fitted, plan = fitted, fitted.problem.plan
        self._constants = {prior: Constant(f"power {k}", ONE) for k, prior in enumerate(priors)}
        powers = {prior: Expr("constant", data=constant) for prior, constant in self._constants.items()}
        scaled = {each: prior.scaled(each, powers[prior]) for prior in priors for each in prior.variables}

        def draws(owner: int | None) -> Routine:
            variables = [each for each in plan.variables if each.mixture == owner]
            routine = prior_draws("draw_scaled", owner, [scaled.get(each) or each for each in variables])
            pairs = zip(variables, routine.statements, strict=True)
            return replace(routine, statements=tuple(Draw(v, s.values) for v, s in pairs if isinstance(s, Draw)))

        changed = [{"draw": draws(each.mixture.index)} for each in plan.mixtures]
        for prior in priors:
            if prior.urn and prior.urn.urn:
                (mass, discount), index = prior.urn.urn, prior.urn.mixture.index
                statements = Add(ZERO, scaled_mass(mass, discount, powers[prior])), Add(ONE, discount)
                changed[index]["urn"] = replace(prior.urn.routines["urn"], statements=statements)
        mixtures = (
            replace(each, routines=each.routines | new) for each, new in zip(plan.mixtures, changed, strict=True)
        )
        self._plan = replace(plan, mixtures=tuple(mixtures), draw_shared=draws(None))
        routines = [self._plan.draw_shared, *(routine for new in changed for routine in new.values())]
        self._module = Extended(fitted.problem.module, routines)

    def under(self, prior: Prior, power: float) -> Fitted:
        usual = self._fitted.design
        design = Design(usual.program, usual.columns, usual.constants | {self._constants[prior].name: power})
        design.bases, design.stored_knots = usual.bases, usual.stored_knots
        problem = replace(self._fitted.problem, plan=self._plan, module=self._module, design=design)
        return replace(self._fitted, problem=problem)
