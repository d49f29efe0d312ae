"""How far a block of numbers t moves for a given momentum v, in the dynamics

    dt/ds = D(t) C v,    dv/ds = C' (D(t) grad log p + div D(t)),

which keep p(t) times a standard normal law of v (Ma, Chen and Fox 2015). The diagonal D has each number's scale, and C
their correlations. A narrow component needs short steps and a small one long steps, so log D is linear in the log of
the component's size and in its own numbers. Warm-up fits both, so that C' D grad log p is about standard normal.

A *kick* changes v at a fixed t. A *drift* changes the numbers one at a time at a fixed v, each by the exact solution
of its own equation. With the velocity u, and b for the slope of log D in that number, it moves by -log(1 - b D u s) / b
with the Jacobian 1 / (1 - b D u s). One that would leave its bounds stays, and v is reflected so as to reverse its
velocity. Each of these is undone by repeating it with -v.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from ddplang.design.categories import level_array
from ddplang.ir.categories import Cuts
from ddplang.ir.model import Variable
from ddplang.native.jit import shifted, stack
from ddplang.native.matrices import dot
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.sampler.engine import Engine

# For a standard normal g, the mean of log(g^2) and of log(g^2 + _SOFT). The second is far less noisy.
_SOFT, _MEAN_LOG, _MEAN_SOFT_LOG = 0.3, -1.27, -0.1
_MEMORY = 0.6  # the weight that a stage of warm-up leaves to those before it
_LEAST_EFFECT = 0.15  # on log D, of one sd in a number; a smaller one is taken for noise
_LEAST_SAMPLES = 10


def _follows(engine: Engine, variable: Variable) -> np.ndarray:
    if not isinstance(variable.domain, Cuts):
        return np.zeros(engine.places.length[variable])
    return np.diff(level_array("run_owners", variable.domain, engine.design.fitted.columns), prepend=-1) == 0


class Metric(Struct):
    size: int
    places: Ints
    switches: Ints  # the place of each one's indicator, or -1. A slab that is off stays where it is
    bounds: Floats
    follows: Ints  # whether each must lie above the one before it, as sorted cuts do; and then a 0
    terms: int  # of log D: 1, and for a component its log size and its numbers
    slopes: Floats  # of each number's log D, in each term
    mixer: Floats  # C
    is_fitted: bool
    # What warm-up has summed: products of the terms, of those with log D as observed, and of the scaled gradients.
    squares: Floats
    products: Floats
    scatter: Floats

    kept: ClassVar[str] = "slopes mixer is_fitted squares products scatter"

    def __init__(self, engine: Engine, variables: Sequence[Variable], indicators: Mapping[Variable, Variable]) -> None:
        owners = [(each, k) for each in variables for k in range(len(engine.places.of(each)))]
        size, at = len(owners), engine.places.of
        terms = 2 + size if any(each.mixture is not None for each in variables) else 1
        super().__init__(size=size, terms=terms, places=np.array([at(each)[k] for each, k in owners], int))
        self.switches = np.array([at(indicators[each])[k] if each in indicators else -1 for each, k in owners], int)
        bounds = np.array([engine.bounds_of(each) for each, _ in owners]).reshape(-1, 2)
        self.bounds = np.where(np.isnan(bounds), [-np.inf, np.inf], bounds).ravel()
        self.follows = np.concatenate([*(_follows(engine, each) for each in variables), [0]]).astype(int)
        (self.slopes, self.products), self.squares = np.zeros((2, size * terms)), np.zeros(terms**2)
        self.mixer, self.scatter, self.is_fitted = np.eye(size).ravel(), np.zeros(size**2), size == 0

    def fit(self) -> None:
        size, squares = self.size, self.squares.reshape(self.terms, -1)
        if not size or (count := squares[0, 0]) < _LEAST_SAMPLES:
            return
        means, products = squares[0] / count, self.products.reshape(size, -1)
        covariance = (squares / count - np.outer(means, means))[1:, 1:]
        sds = np.sqrt(np.maximum(covariance.diagonal(), 1e-10 * means[1:] ** 2 + 1e-300))
        pulls = (products / count - np.outer(products[:, 0] / count, means))[:, 1:] / sds
        correlation = covariance / np.outer(sds, sds) + (0.01 + 2 / count) * np.eye(len(sds))
        slopes = np.zeros_like(products)
        for own, pull in zip(slopes, pulls, strict=True):
            kept = np.flatnonzero(abs(np.linalg.solve(correlation, pull)) > _LEAST_EFFECT)
            own[1 + kept] = np.linalg.solve(correlation[np.ix_(kept, kept)], pull[kept]) / sds[kept]
        slopes[:, 0] = products[:, 0] / count - slopes @ means
        scatter = self.scatter.reshape(size, size) + 1e-3 * np.eye(size)
        shrinkage, roots = min(1e-3 + 2 * size / count, 1), np.sqrt(scatter.diagonal())
        precision = (1 - shrinkage) * scatter / np.outer(roots, roots) + shrinkage * np.eye(size)
        if np.isfinite(slopes).all() and np.isfinite(precision).all():
            self.slopes[:], self.mixer[:] = slopes.ravel(), np.linalg.inv(np.linalg.cholesky(precision)).T.ravel()
        for sums in (self.squares, self.products, self.scatter):
            sums *= _MEMORY * self.is_fitted
        self.is_fitted = True

    def log_scale(self, values: Floats, log_size: float, j: int) -> float:
        slopes = shifted(self.slopes, j * self.terms)
        total = slopes[0] + (slopes[1] * log_size if self.terms > 1 else 0.0)
        for i in range(self.terms - 2):
            total += slopes[2 + i] * values[self.places[i]]
        return total

    def scale(self, values: Floats, log_size: float, j: int) -> float:
        is_off = self.switches[j] >= 0 and values[self.switches[j]] == 0
        return 0.0 if is_off else np.exp(self.log_scale(values, log_size, j))

    def own_slope(self, j: int) -> float:
        return self.slopes[j * self.terms + 2 + j] if self.terms > 1 else 0.0

    def learn(self, values: Floats, log_size: float, gradient: Floats) -> None:
        """In the posterior, a gradient has the variance 1 / D^2. A number between bounds needs no longer steps."""
        size, terms, scaled, seen = self.size, stack(self.terms), stack(self.size), stack(self.size)
        for j in range(size):
            scale, width = self.scale(values, log_size, j), self.bounds[2 * j + 1] - self.bounds[2 * j]
            scaled[j], square = scale * gradient[j], scale**2 * (gradient[j] ** 2 + 10 / width**2)
            excess = np.log(square + _SOFT) - _MEAN_SOFT_LOG if self.is_fitted else np.log(square + 1e-30) - _MEAN_LOG
            seen[j] = self.log_scale(values, log_size, j) - (0.75 if self.is_fitted else 0.5) * excess * (scale > 0)
            if not abs(seen[j] + values[self.places[j]]) < 1e100:
                return
        for i in range(self.terms):
            terms[i] = 1.0 if i == 0 else log_size if i == 1 else values[self.places[i - 2]]
        weight = 1 / max(1.0, dot(scaled, scaled, size) / (4 * size + 1))  # so that no outlier decides
        for i in range(self.terms):
            for j in range(self.terms):
                self.squares[i * self.terms + j] += terms[i] * terms[j]
            for j in range(size):
                self.products[j * self.terms + i] += terms[i] * seen[j]
        for i in range(size if self.is_fitted else 0):
            for j in range(size):
                self.scatter[i * size + j] += weight * scaled[i] * scaled[j]

    def kick(self, values: Floats, log_size: float, gradient: Floats, momentum: Floats, time: float) -> None:
        for j in range(self.size):
            force, row = self.scale(values, log_size, j) * (gradient[j] + self.own_slope(j)), j * self.size
            for i in range(self.size):
                momentum[i] += time * force * self.mixer[row + i]

    def drift(self, values: Floats, log_size: float, momentum: Floats, time: float, backwards: bool) -> float:
        """Returns the log Jacobian."""
        log_jacobian = 0.0
        for turn in range(self.size):
            j = self.size - 1 - turn if backwards else turn
            row, slope, place = shifted(self.mixer, j * self.size), self.own_slope(j), self.places[j]
            velocity = dot(row, momentum, self.size)
            step = time * velocity * self.scale(values, log_size, j)
            stretch = -np.log1p(-slope * step) if slope else 0.0
            value = values[place] + (stretch / slope if slope else step)
            low = values[place - 1] if self.follows[j] else self.bounds[2 * j]
            high = values[place + 1] if self.follows[j + 1] else self.bounds[2 * j + 1]
            if low < value < high or step == 0:
                values[place], log_jacobian = value, log_jacobian + stretch
                continue
            share = 2 * velocity / dot(row, row, self.size)
            for i in range(self.size):
                momentum[i] -= share * row[i]
        return log_jacobian
