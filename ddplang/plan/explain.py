"""A plan in words."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ddplang.design.design import Design
from ddplang.ir.domains import Points
from ddplang.plan.planner import MixturePlan, Plan
from ddplang.plan.routines import Routine
from ddplang.plan.sites import STICK_TOLERANCE
from ddplang.plan.update import Update


@dataclass(frozen=True)
class Step:
    target: str
    update: str
    reason: str
    declined: tuple[tuple[str, str], ...] = ()
    routines: tuple[Routine, ...] = ()

    def __str__(self) -> str:
        lines = [f"{self.target}: {self.update}", f"    because {self.reason}"]
        return "\n".join([*lines, *(f"    not {rule}: {why}" for rule, why in self.declined)])


class Explanation(tuple[Step, ...]):
    """The steps of a sweep, in order."""

    def __str__(self) -> str:
        return "\n".join(map(str, self))

    __repr__ = __str__

    def as_comment(self, names: Mapping[Routine, str]) -> str:
        lines = ["A sweep runs these steps of ddplang.sampler, which call the routines below.", ""]
        for step in self:
            used = ", ".join(dict.fromkeys(names[routine] for routine in step.routines))
            lines.append(f"  {step.target}: {step.update}" + f" ({used})" * bool(used))
        return "".join(f"# {re.sub(r'[^ -~]', '?', line)}".rstrip() + "\n" for line in lines) + "\n"


def explain(plan: Plan, design: Design | None = None) -> Explanation:
    """With a design it also says how each Gaussian process is kept, which the data decide."""
    steps = [step for mixture in plan.mixtures for step in _mixture_steps(mixture)]
    steps += [_step(update, "shared") for update in plan.updates]
    for domain in (variable.domain for variable in plan.variables):
        if isinstance(domain, Points):
            kept = str(design.basis(domain)) if design else "exact, or at knots with a checked error"
            why = "knots are used where they are as good, or where an exact factor is too large"
            steps.append(Step(f"the values of {domain.process}", kept, why))
    return Explanation(steps)


def _step(update: Update, owner: str) -> Step:
    names = ", ".join(variable.name for variable in update.variables)
    used = update.nested if update.proposal else [update]
    routines = tuple(term.routine for each in used for term in each.terms + each.extras if term.routine)
    # Rules for other kinds of variable say nothing of interest.
    declined = tuple(
        (rule, why) for rule, why in update.declined if not why.startswith(("it is not", "its prior is not"))
    )
    return Step(f"{names} ({owner})", update.title, update.reason, declined, routines)


def _mixture_steps(plan: MixturePlan) -> Iterator[Step]:
    mixture = plan.mixture
    name, units = mixture.name, f"units of {mixture.per.name}" if mixture.per else "rows"
    if not name:
        return
    if plan.has_urn:
        how, why = "urn", "the sticks are Beta(1 - d, M + h d), so they are integrated out and nothing is truncated"
    elif plan.has_sticks:
        how, why = (
            "explicit sticks",
            f"no urn fits them; sticks are added until under {STICK_TOLERANCE:g} {units} lie beyond",
        )
    else:
        how, why = "finite mixture", "the head has no tail"
    speed = "vectorised" if plan.vectorised else "partly scalar"
    yield Step(f"the component of each of the {units} in {name}", f"{how}, {speed}", why, (), plan.log_likelihoods)
    if plan.has_urn:
        yield Step(f"the clusters of {name}", "split-merge", "single reallocations cannot move a whole cluster")
    if plan.covariates:
        along = " or ".join(sorted(column.name for column in plan.covariates))
        why = "two clusters' locations can be joined up wrongly"
        yield Step(f"pairs of clusters of {name}", f"exchange of their rows at some values of {along}", why)
    if plan.has_urn and mixture.per:
        why = "a unit shapes its cluster's locations, so given them it would never leave"
        yield Step(f"single units of {name}", "transfer, with both clusters' locations redrawn", why)
    if plan.has_lone_field:
        how = f"Gibbs scans with {plan.updates[0].variables[0].name} integrated out, if there are few points"
        yield Step(f"the units of {name}", how, "the likelihood is normal in its only location")
    if crossed := plan.crossed:
        how = f"with {crossed.own.name} and {crossed.other.name} integrated out, if there are few units and points"
        why = f"{crossed.other.name} absorbs what a unit's own component leaves over"
        yield Step(f"the partition of {name}", how, why, (), (crossed.routine,))
    yield from (_step(update, f"each component of {name}") for update in plan.updates)
    yield from (_step(update, f"each stick of {name}") for update in plan.stick_updates)
    if plan.has_sticks:
        yield Step(f"the order of the components of {name}", "label swaps", "sticks favour early labels")
    if plan.has_urn:
        yield Step(f"the masses of {name}", "Dirichlet draw", "given the partition, they are Dirichlet")
    if mixture.tail and (not mixture.per or (plan.has_urn and not plan.has_lone_field)):
        why = "given the allocations, a large cluster can only change slowly"
        moved = ", ".join([f"the larger components of {name}", *(each.name for each in plan.walkers)])
        yield Step(
            moved, "Metropolis moves with the allocations summed out" + ", if units are small" * bool(mixture.per), why
        )
