"""Under `allocations`, each unit's likelihood with its fields integrated out. A particle filter estimates it."""

from __future__ import annotations

import numpy as np

from ddplang.diagnostics import UsageError
from ddplang.ir.model import Mixture
from ddplang.plan.routines import Routine
from ddplang.posterior.compiled.loading import LOG_MEAN
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.points import pinned_units
from ddplang.posterior.reader import Reader, results_for
from ddplang.sampler.units import Units

_PARTICLES, _TRIAL_DRAWS = (64, 256, 1024), 4
_AIM, _TOLERATED = 0.25, 0.4  # errors of a log likelihood; leaving the unit out is biased by about their square
_INSTEAD = "compare such models by `predict` on rows that were held out"


def replicate_terms(fitted: Fitted, mixture: Mixture, units: Units, routine: Routine) -> np.ndarray:
    """With shape (draw, unit). The routine gives a row's log likelihood in one component."""
    from ddplang.posterior.fields_reading import weighing  # it brings in LAPACK

    if fitted.problem.plan.completed.unobserved:
        raise UsageError(
            f"under `allocations`, a unit's likelihood is not built for latent draws or blank covariates; {_INSTEAD}"
        )
    pinned = pinned_units(fitted, fitted.design)
    pinned[mixture.index] = np.full(fitted.design.size, -1)

    def estimated(some: Fitted, particles: int, salt: int) -> np.ndarray:
        reading, results = weighing(some, mixture, units.rows, particles), results_for(some, units.count)
        fields = {"mode": LOG_MEAN, "target": mixture.index, "salt": salt}
        Reader(some, some.design, routine, reading.rows, pinned, fields).run(reading, units.count, results.__setitem__)
        return results

    for particles in _PARTICLES:
        one, other = (estimated(fitted.thinned(_TRIAL_DRAWS), particles, salt) for salt in (1, 2))
        with np.errstate(invalid="ignore"):
            error = np.sqrt(np.mean(np.where(one == other, 0, one - other) ** 2) / 2)
        if error <= _AIM:
            break
    if not error <= _TOLERATED:
        raise UsageError(
            f"the fields of `allocations` could not be integrated out of a unit's likelihood: with {particles:,} "
            f"particles its log still errs by {error:.1f}; {_INSTEAD}"
        )
    return estimated(fitted, particles, 0)
