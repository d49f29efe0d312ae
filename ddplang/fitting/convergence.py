"""Whether chains have converged, and whether a run may stop."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from ddplang.fitting.mixing import effective_size, halves, normal_scores, r_hat

MAX_R_HAT = 1.01
MIN_ESS = 400
_ROUNDING = 1e-13
_CLOSE, _MOST_DROPPED = 4, 0.25
_NEARLY = 2  # a shortfall that half as many draws again may well make up

Monitored = Mapping[str, np.ndarray]


def mixing_figures(draws: np.ndarray, *names: str) -> list[float]:
    """Those fields of `Mixing` that are wanted."""
    if draws.shape[1] < 8 or np.isnan(draws).any():
        return [{"r_hat": np.inf, "mcse": np.nan}.get(name, 0.0) for name in names]
    draws = np.clip(np.asarray(draws, float), -1e150, 1e150)
    if (scale := np.ptp(draws)) <= _ROUNDING * abs(draws).max():
        return [0.0 if name == "mcse" else np.nan for name in names]
    split = halves(draws)
    scores = cache(lambda: normal_scores(split))
    figures = {
        "r_hat": lambda: max(map(r_hat, [scores(), normal_scores(abs(split - np.median(split)))])),
        "ess_bulk": lambda: effective_size(scores()),
        "ess_tail": lambda: min(effective_size(1.0 * (split <= end)) for end in np.quantile(draws, [0.05, 0.95])),
        "mcse": lambda: scale * np.std(draws / scale, ddof=1) / np.sqrt(effective_size(split / scale)),
    }
    return [float(figures[name]()) for name in names]


@dataclass(frozen=True)
class Mixing:
    """Each figure is NaN for a quantity that changes only by rounding, which has nothing to converge."""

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
        spread = [] if np.isnan(self.r_hat) else [(self.r_hat - 1) / (MAX_R_HAT - 1) * (1 + 1e-12)]
        return max([0.0, *ess, *spread])


@dataclass(frozen=True)
class Convergence:
    mixing: dict[str, Mixing]

    @staticmethod
    def of(monitored: Monitored) -> Convergence:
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


def _part(monitored: Monitored, start: float, stop: float) -> Monitored:
    """Between two shares of the way through each chain."""
    return {name: each[:, int(start * each.shape[1]) : int(stop * each.shape[1])] for name, each in monitored.items()}


@dataclass(frozen=True)
class Verdict:
    """How all the draws fare, whether the run may stop, and what share of them must then be dropped as warm-up."""

    convergence: Convergence
    stops: bool
    dropped: float = 0.0

    @staticmethod
    def of(monitored: Monitored, is_first_look: bool) -> Verdict:
        """A run that is looked at again and again will pass some time by luck, so later looks ask for more.

        Chains that mix were already close to passing with half of their draws. And draws are dropped only if the
        chains have agreed ever since, for several times as long.
        """
        whole = Convergence.of(monitored)
        if is_first_look or whole.reached:
            return Verdict(whole, whole.reached and (is_first_look or _was_close(monitored)))
        later = _part(monitored, _MOST_DROPPED, 1)
        worst_first = sorted(later, key=lambda name: -whole.mixing[name].shortfall)
        if all(Mixing.of(later[name]).shortfall <= 1 for name in worst_first) and _was_close(later):
            return Verdict(whole, True, _MOST_DROPPED)
        return Verdict(whole, False)


def _was_close(monitored: Monitored) -> bool:
    return Convergence.of(_part(monitored, 0, 0.5)).shortfall <= _CLOSE


def further_draws(kept: int, first: int, convergence: Convergence) -> int:
    """Until the next look. Looks come at each doubling of the `first`, and halfway there if the run nearly passed."""
    doubled = first << (kept // first).bit_length()
    return max(min(doubled - kept, doubled // 4 if convergence.shortfall < _NEARLY else doubled), kept // 4, 1)
