"""Finds a mixture whose one location is a Gaussian process, and another mixture's that adds to it."""

from __future__ import annotations

from dataclasses import dataclass

from ddplang.ir.joint import GaussianProcess
from ddplang.ir.likelihood import copies_in_unit
from ddplang.ir.model import Mixture, Variable
from ddplang.plan.factors import Posterior
from ddplang.plan.reads import Member, quadratic_parts
from ddplang.plan.routines import Put, Routine
from ddplang.plan.update import Declined, alone
from ddplang.symbolic.expr import ONE


@dataclass(frozen=True)
class Crossed:
    """The routine gives each row's precision, its residual, the residual's slopes in both, and its points of both."""

    own: Variable
    other: Variable
    routine: Routine


def _is_plain_field(variable: Variable, posterior: Posterior) -> bool:
    """A location with shared hyperparameters, which enters only its prior and kernels."""
    return (
        isinstance(variable.law, GaussianProcess)
        and variable.mixture is not None
        and not posterior.mixtures[variable.mixture].head
        and all(parent.mixture is None for each in variable.law.arguments for parent in each.sources("variable"))
        and {factor.is_kernel for factor in posterior.touching([variable])[1:]} == {True}
    )


def is_lone_field(mixture: Mixture, posterior: Posterior) -> bool:
    owned = [variable for variable in posterior.variables if variable.mixture == mixture.index]
    return bool(
        mixture.per and posterior.urns[mixture.index] and len(owned) == 1 and _is_plain_field(owned[0], posterior)
    )


def crossed_fields(mixture: Mixture, posterior: Posterior) -> Crossed | None:
    """For a mixture with a lone field, where one normal kernel is all that the two enter."""
    owned = [variable for variable in posterior.variables if variable.mixture == mixture.index]
    _, kernel, *further = posterior.touching(owned)
    for other in () if further or kernel.only_if is not ONE else posterior.variables:
        if (
            other.mixture == mixture.index
            or not _is_plain_field(other, posterior)
            or len(posterior.touching([other])) > 2
        ):
            continue
        try:
            parts = list(quadratic_parts(kernel, [Member(alone(each)[0]) for each in (owned[0], other)]))
        except Declined:
            continue
        if len(parts) == 1 and (residual := parts[0][1]) and len(parts[0][2]) == 2:
            reads, slopes = zip(*sorted(parts[0][2].items(), key=lambda item: item[0].member), strict=True)
            values = [
                -2 * parts[0][0] * copies_in_unit(posterior.program),
                residual,
                *slopes,
                *(read.index for read in reads),
            ]
            puts = tuple(Put(channel, value) for channel, value in enumerate(values))
            purpose = "The precision, the residual, its slopes in two processes, and its points of them."
            return Crossed(owned[0], other, Routine(f"crossed_{mixture.name}", purpose, mixture.index, puts))
    return None
