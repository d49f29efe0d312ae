"""False discovery rates from the Bayes factors of many fits. docs/many-fits.md explains and measures them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, ndtr, softmax

Row = Mapping[str, Any]

_SHARES = expit(np.linspace(-14, 14, 281))
_CLEAR_FACTOR = 5.0


@dataclass(frozen=True)
class Family:
    """One hypothesis in many fits: its Bayes factors, and which of them are only lower bounds."""

    factors: np.ndarray
    are_bounds: np.ndarray

    @staticmethod
    def of(rows: Sequence[Row], trusted: Sequence[bool]) -> Family:
        """A test that is not trusted counts as a null, since leaving it out could flatter the others."""
        factors = np.array([_factor(row) if trust else 0.0 for row, trust in zip(rows, trusted, strict=True)])
        return Family(factors, np.array([row["p_bound"] == "<" for row in rows]) & (factors > 0))

    @property
    def null_share(self) -> float:
        """Errs high. Under a null a Bayes factor has mean 1, so each null counts as at least 1 on average."""
        counts = np.maximum(_CLEAR_FACTOR - np.append(self.factors, 0), 0) / (_CLEAR_FACTOR - 1)
        return min(float(counts.sum()) / len(self.factors), 1.0)

    def posterior_rates(self) -> np.ndarray:
        """Right where the effects are like the prior's. The share of nulls is uniform beforehand."""
        parts = np.array_split(_SHARES[:, None], min(len(_SHARES), 1 + len(self.factors) // 100))
        log_likelihoods = np.concatenate([np.log(part + (1 - part) * self.factors).sum(axis=1) for part in parts])
        weights = softmax(log_likelihoods + np.log(_SHARES * (1 - _SHARES)))
        shares, weights = (each[weights > 1e-9, None] for each in (_SHARES, weights))
        p_null = (weights * shares / (shares + (1 - shares) * self.factors)).sum(axis=0)
        # Nearly all that lies beyond a bound lies far beyond it. `tail_rates` counts the nulls that get there.
        return self._among_as_strong(np.cumsum(np.where(self.are_bounds, 0, p_null)[np.argsort(-self.factors)]))

    def tail_rates(self) -> np.ndarray:
        """Right whatever the effects. No prior makes more of a normal score z than a factor of exp(z^2 / 2)."""
        descending = -np.sort(-self.factors)
        chances = np.where(descending > 1, ndtr(-np.sqrt(2 * np.log(np.maximum(descending, 1)))), 1)
        return self._among_as_strong(self.null_share * len(chances) * chances)

    def _among_as_strong(self, nulls: np.ndarray) -> np.ndarray:
        """For each test, the least share of nulls in a list that has it. `nulls` are for the strongest 1, 2, ..."""
        rates = nulls / np.arange(1, len(nulls) + 1)
        last_of_ties = np.searchsorted(np.sort(-self.factors), -self.factors, side="right") - 1
        ends = np.full(len(rates), np.inf)
        ends[last_of_ties] = rates[last_of_ties]
        return _least_onwards(ends)[last_of_ties]


def _factor(row: Row) -> float:
    """With one more draw in the null than was seen, which leaves Monte Carlo error no bias upwards."""
    p_null, factor = row["p_null"], row["bayes_factor"]
    if row["factor_bound"] == "<" or np.isnan(factor + row["mcse"]):
        return 0.0
    if row["p_bound"] == "<":
        return 3 * factor  # the bound allows for three such draws
    return factor / (1 + row["mcse"] ** 2 / (p_null**2 * (1 - p_null)))


def _least_onwards(values: np.ndarray) -> np.ndarray:
    return np.minimum.accumulate(values[::-1])[::-1]


def q_values(families: Sequence[Family]) -> list[np.ndarray]:
    """The larger of two estimates. Families share the level out as Benjamini and Bogomolov (2014) do."""
    tails = [family.tail_rates() for family in families]
    best = np.sort([each.min() for each in tails])
    with_more = np.append(_least_onwards(best / np.arange(1, len(best) + 1)), np.inf)
    found = []
    for family, tail in zip(families, tails, strict=True):
        finding = np.searchsorted(best, tail, side="right")  # the families that have a discovery at this level
        shared = len(best) * np.minimum(tail / finding, with_more[finding])
        # Among nothing but effects a list could take in any test, even one whose own data favour the null.
        against = np.where(family.factors <= 1, 1 / (1 + family.factors), 0)
        found.append(np.minimum(np.max([shared, family.posterior_rates(), against], axis=0), 1))
    return found
