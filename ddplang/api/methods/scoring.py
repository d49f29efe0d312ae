"""How well a fit predicts its own rows."""

from __future__ import annotations

from functools import cached_property

from ddplang.api.methods.sampled import Sampled
from ddplang.fitting.run import Settings
from ddplang.posterior import comparison, likelihood
from ddplang.posterior.results import Draws


class Scoring(Sampled):
    def log_likelihood(self) -> Draws:
        """Of each row or unit, with its allocation summed out."""
        return likelihood.log_likelihood(self.fitted)

    @cached_property
    def _loo(self) -> comparison.Loo:
        return comparison.loo(self.fitted, Settings(warmup=self.warmup, thin=self.thin, seed=self.seed))

    def loo(self) -> comparison.Loo:
        """Leave-one-out cross-validation by importance sampling, and by integrals or refits where that fails."""
        self._loo.warn_if_unreliable()
        return self._loo
