"""A plan in words."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ddplang.design.design import Design
from ddplang.ir.domains import Points
from ddplang.plan.planner import Plan
from ddplang.plan.routines import Routine
from ddplang.plan.update import Update


@dataclass(frozen=True)
class Step:
    target: str
    update: str
    reason: str
    declined: tuple[tuple[str, str], ...] = ()
    routines: tuple[Routine, ...] = ()

    def __str__(self) -> str:
        lines = [f"{self.target}: {self.update}", *[f"    because {self.reason}"] * bool(self.reason)]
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


def process_steps(plan: Plan, design: Design | None) -> Iterator[Step]:
    """How each Gaussian process is kept, which the data decide."""
    for domain in (variable.domain for variable in plan.variables):
        if isinstance(domain, Points):
            kept = str(design.basis(domain)) if design else "exact, or by knots or neighbours with a checked error"
            why = "an approximation is used where it is as good, or where an exact factor is too large"
            yield Step(f"the values of {domain.process}", kept, why)


def update_step(update: Update, owner: str) -> Step:
    names = ", ".join(variable.name for variable in update.variables)
    used = update.nested if update.proposal else [update]
    routines = tuple(routine for each in used for routine in each.routines)
    # Rules for other kinds of variable say nothing of interest.
    declined = tuple(
        (rule, why) for rule, why in update.declined if not why.startswith(("it is not", "its prior is not"))
    )
    return Step(f"{names} ({owner})", update.title, update.reason, declined, routines)
