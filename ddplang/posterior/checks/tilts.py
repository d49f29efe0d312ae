"""Likelihood ratios for the ways in which probabilities can fail to be uniform.

A right model puts each response at a uniform probability. A count, or a censored or rounded value, only says that
this lies in an interval. Each alternative tilts the uniform law by exp(strength * score), and an interval's likelihood
is its mass under that law. So no law of the censoring times is needed, and one row can be a whole group.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr, ndtri

CELLS, _REACH, _WILD = 480, 6.0, 3.5
_WIDTH = 2 * _REACH / CELLS
NORMAL = -_REACH + _WIDTH * (np.arange(CELLS) + 0.5)  # the normal score of each cell
MASSES = np.diff([0, *ndtr(NORMAL[1:] - _WIDTH / 2), 1])
_STRENGTHS = np.concatenate([-np.geomspace(8, 0.02, 20), [0], np.geomspace(0.02, 8, 20)])
_MOST_ABSORBED = 0.5


def edge_at(probability: np.ndarray | float) -> np.ndarray:
    """The nearest edge between cells."""
    return np.clip(np.rint((ndtri(probability) + _REACH) / _WIDTH), 0, CELLS).astype(int)


def below(probability: float) -> np.ndarray:
    return 1.0 * (np.arange(CELLS) < edge_at(probability))


def hermite(degree: int) -> np.ndarray:
    """What lower powers leave of a power of the normal score, so that fitting a mean and an sd absorbs none of it."""
    powers = np.vander(np.clip(NORMAL, -_WILD, _WILD), degree + 1)
    root = np.sqrt(MASSES)
    return powers[:, 0] - powers[:, 1:] @ np.linalg.lstsq(root[:, None] * powers[:, 1:], root * powers[:, 0])[0]


@dataclass(frozen=True)
class Placed:
    """For each draw and row, the edges between which the response lies. A blank spans them all."""

    low: np.ndarray
    high: np.ndarray

    @staticmethod
    def between(low: np.ndarray, high: np.ndarray) -> Placed:
        first, last = edge_at(low), edge_at(high)
        own = np.clip((ndtri((low + high) / 2) + _REACH) / _WIDTH, 0, CELLS - 1).astype(int)
        return Placed(np.where(first < last, first, own), np.where(first < last, last, own + 1))

    def only(self, kept: np.ndarray) -> Placed:
        return Placed(np.where(kept, self.low, 0), np.where(kept, self.high, CELLS))

    @cached_property
    def distinct(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ends of the distinct intervals, and which one each draw and row has."""
        pairs, which = np.unique(self.low * (CELLS + 1) + self.high, return_inverse=True)
        return pairs // (CELLS + 1), pairs % (CELLS + 1), which

    @property
    def normal_scores(self) -> np.ndarray:
        """The mean of each interval."""
        mass, moment = (np.append(0, np.cumsum(each)) for each in (MASSES, MASSES * NORMAL))
        return (moment[self.high] - moment[self.low]) / (mass[self.high] - mass[self.low])


class Tilts:
    def __init__(self, scores: Mapping[str, np.ndarray]) -> None:
        self.names, centred = list(scores), np.array([each - MASSES @ each for each in scores.values()])
        standard = centred / np.sqrt(centred**2 @ MASSES)[:, None]
        masses = MASSES[:, None, None] * np.exp(standard.T[:, :, None] * _STRENGTHS)
        masses /= masses.sum(axis=0)
        self._means = np.einsum("cst,sc->st", masses, standard)
        self._cdfs = np.concatenate([0 * masses[:1], masses.cumsum(axis=0)]).reshape(CELLS + 1, -1)

    def logs(self, placed: Placed) -> np.ndarray:
        """The log likelihood of each distinct interval under each tilt."""
        low, high, _ = placed.distinct
        return np.log(np.maximum(self._cdfs[high] - self._cdfs[low], 1e-30))

    def summed(self, placed: Placed, logs: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        """By draw, group, score and strength, relative to no tilt. Rows of group -1 are left out."""
        which, draws = placed.distinct[2][:, groups >= 0], len(placed.low)
        places = count * np.arange(draws)[:, None] + groups[groups >= 0]
        counts = csr_array((np.ones(which.size), (places.ravel(), which.ravel())), (draws * count, len(logs)))
        sums = (counts @ logs).reshape(draws, count, len(self.names), -1)
        return sums - sums[..., [len(_STRENGTHS) // 2]]

    def best(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The largest log likelihood, by a parabola through the grid; and the mean score there, in sds."""
        top = sums.argmax(axis=-1)
        around = np.clip(top, 1, len(_STRENGTHS) - 2)[..., None] + np.arange(-1, 2)
        x0, x1, x2 = np.moveaxis(_STRENGTHS[around], -1, 0)
        y0, y1, y2 = np.moveaxis(np.take_along_axis(sums, around, -1), -1, 0)
        slope = (y1 - y0) / (x1 - x0)
        curve = np.minimum(((y2 - y1) / (x2 - x1) - slope) / (x2 - x0), -1e-12)
        x = np.where(top == around[..., 1], np.clip((x0 + x1) / 2 - slope / curve / 2, x0, x2), _STRENGTHS[top])
        peak = np.where(top == around[..., 1], y0 + (x - x0) * (slope + curve * (x - x1)), sums.max(axis=-1))
        means = [np.interp(x[..., k], _STRENGTHS, each) for k, each in enumerate(self._means)]
        return peak, np.stack(means, axis=-1)


def pooled_root(log_ratios: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """One normal deviate from the likelihood ratios of several draws.

    A right model makes the signed root standard normal in any one draw. What varies between draws is the part that
    the fit has absorbed, so their mean varies by that much less. The allowance for it is a cautious one.
    """
    roots = np.sign(signs) * np.sqrt(2 * np.maximum(log_ratios, 0))
    absorbed = roots.var(axis=0) * max(0, 1 - 2 / np.sqrt(len(roots)))
    return roots.mean(axis=0) / np.sqrt(1 - np.minimum(absorbed, _MOST_ABSORBED))
