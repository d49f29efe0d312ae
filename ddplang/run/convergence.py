"""Whether chains have converged, by ArviZ's rank-normalised R-hat and effective sample sizes."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ddplang.run.arviz_arrays import array_stats

MAX_R_HAT = 1.01
MIN_ESS = 400


@dataclass(frozen=True)
class Mixing:
    """Each figure is NaN for a quantity that never changes, which has nothing to converge."""

    r_hat: float
    ess_bulk: float
    ess_tail: float
    mcse: float

    @staticmethod
    def of(draws: np.ndarray) -> Mixing:
        if draws.shape[1] < 8 or np.isnan(draws).any():
            return Mixing(np.inf, 0.0, 0.0, np.nan)
        if draws.min() == draws.max():
            return Mixing(np.nan, np.nan, np.nan, 0.0)
        stats, half = array_stats(), draws.shape[1] // 2
        draws = np.nan_to_num(draws, posinf=1e150, neginf=-1e150)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            # The library takes a range under 1e-15 for a constant, whatever the units.
            scale = np.ptp(draws)
            unit = (draws - np.median(draws)) / scale
            r_hat = stats.rhat(unit if len(draws) > 1 else unit[:, : 2 * half].reshape(2, half))
            tail = stats.ess(unit, method="tail", prob=(0.05, 0.95))
            return Mixing(
                float(r_hat), float(stats.ess(unit, method="bulk")), float(tail), float(stats.mcse(unit) * scale)
            )

    @property
    def shortfall(self) -> float:
        """Roughly how many times more draws are needed; at most 1 where there are enough."""
        ess = [MIN_ESS / max(each, 1e-9) for each in (self.ess_bulk, self.ess_tail) if not np.isnan(each)]
        r_hat = [] if np.isnan(self.r_hat) else [(self.r_hat - 1) / (MAX_R_HAT - 1) * (1 + 1e-12)]
        return max([0.0, *ess, *r_hat])


@dataclass(frozen=True)
class Convergence:
    mixing: dict[str, Mixing]

    @staticmethod
    def of(monitored: Mapping[str, np.ndarray]) -> Convergence:
        return Convergence({name: Mixing.of(draws) for name, draws in monitored.items()})

    @property
    def shortfall(self) -> float:
        return max((each.shortfall for each in self.mixing.values()), default=0.0)

    @property
    def reached(self) -> bool:
        return self.shortfall <= 1

    def worst(self) -> str:
        name, mixing = max(self.mixing.items(), key=lambda item: item[1].shortfall)
        return f"{name} has R-hat {mixing.r_hat:.3f}, bulk ESS {mixing.ess_bulk:.0f} and tail ESS {mixing.ess_tail:.0f}"
