"""The Bayesian bootstrap (Rubin 1981), which makes an average over rows stand for their population."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ddplang.design.design import Design
from ddplang.posterior.compiled.bootstrap import Resampling, resample_draws


@dataclass(frozen=True)
class Bootstrap:
    """Each draw weighs distinct rows by Dirichlet(`counts`). The `salt` makes two populations' weights independent."""

    counts: np.ndarray
    salt: int

    @staticmethod
    def of(design: Design, rows: np.ndarray, shares: np.ndarray) -> Bootstrap:
        return Bootstrap(np.round(shares * design.copies[rows].sum(), 6), int(rows[0]))

    def resampling(self, weights: int) -> Resampling:
        """For so many weights, which is a multiple of the rows."""
        size = len(self.counts)
        return Resampling(counts=self.counts, size=size, salt=self.salt, repeats=weights // size)

    def weights(self, keys: np.ndarray) -> np.ndarray:
        """Those that the draws with these keys use, with shape (draw, row)."""
        weights = np.empty((len(keys), len(self.counts)))
        resample_draws(self.resampling(len(self.counts)), np.ascontiguousarray(keys), len(keys), weights.ravel())
        return weights
