"""Whether chains have converged, by ArviZ's rank-normalised R-hat and effective sample sizes."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ddplang.run.arviz_arrays import array_stats

MAX_R_HAT = 1.01
MIN_ESS = 400


def mixing_figures(draws: np.ndarray, *names: str) -> list[float]:
    """Those fields of `Mixing` that are wanted, as each is slow beside a short fit."""
    if draws.shape[1] < 8 or np.isnan(draws).any():
        return [{"r_hat": np.inf, "mcse": np.nan}.get(name, 0.0) for name in names]
    if draws.min() == draws.max():
        return [0.0 if name == "mcse" else np.nan for name in names]
    stats, half = array_stats(), draws.shape[1] // 2
    draws = np.nan_to_num(draws, posinf=1e150, neginf=-1e150)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        # The library takes a range under 1e-15 for a constant, whatever the units.
        scale = np.ptp(draws)
        unit = (draws - np.median(draws)) / scale
        figures = {
            "r_hat": lambda: stats.rhat(unit if len(draws) > 1 else unit[:, : 2 * half].reshape(2, half)),
            "ess_bulk": lambda: stats.ess(unit, method="bulk"),
            "ess_tail": lambda: stats.ess(unit, method="tail", prob=(0.05, 0.95)),
            "mcse": lambda: stats.mcse(unit) * scale,
        }
        return [float(figures[name]()) for name in names]


@dataclass(frozen=True)
class Mixing:
    """Each figure is NaN for a quantity that never changes, which has nothing to converge."""

    r_hat: float
    ess_bulk: float
    ess_tail: float
    mcse: float

    @staticmethod
    def of(draws: np.ndarray) -> Mixing:
        return Mixing(*mixing_figures(draws, "r_hat", "ess_bulk", "ess_tail", "mcse"))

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
