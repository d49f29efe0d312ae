"""How far the priors decide a fit."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np

from ddplang.api.methods.testing import Testing
from ddplang.diagnostics import DdpWarning, UsageError
from ddplang.posterior.results import Draws

if TYPE_CHECKING:
    from ddplang.api.sensitivity import Sensitivity


class Priors(Testing):
    def sensitivity(self, **others: np.ndarray) -> Sensitivity:
        """How far each reported number, and any `others` of this fit, moves when each prior is scaled in power."""
        from ddplang.api.sensitivity import Sensitivity
        from ddplang.posterior.sensitivity import sensitivity

        if self.settings.prior_only:
            raise UsageError("this fit is from the prior alone, so the priors decide all of it")
        entries: dict[str, np.ndarray] = {}
        for name, draws in others.items():
            if np.shape(draws)[:2] != (self.chains, self.draws) or np.asarray(draws).dtype.kind not in "biuf":
                raise UsageError(f"`{name}` must be draws of this fit, as in `sensitivity(median=fit.quantile(0.5))`")
            entries |= (draws if isinstance(draws, Draws) else Draws.of(draws)).entries(name)
        if not self.converged:
            warnings.warn("the fit has not converged, so these verdicts may be wrong", DdpWarning, stacklevel=2)
        with warnings.catch_warnings(action="ignore", category=DdpWarning):
            tests = self.tests()
        return Sensitivity(sensitivity(self.fitted, tests, entries))
