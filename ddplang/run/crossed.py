"""Redraws the partition of a few large units with two mixtures' Gaussian processes integrated out.

Where a unit's rows cross the other mixture's units, as stations cross days, all of the other's components
absorb whatever the unit's own leaves over, and given them it can never change cluster. This step is a few
dense factorisations, so it is written in NumPy and called back from the compiled sweep.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ddplang.design.fields import JITTER
from ddplang.ir.domains import Points
from ddplang.ir.model import Variable
from ddplang.plan.crossed import Crossed
from ddplang.plan.sites import INDEX, KIND, TILE
from ddplang.runtime.driver import call_routine
from ddplang.runtime.jit import Callback
from ddplang.runtime.state import Mixture

if TYPE_CHECKING:
    from ddplang.run.posterior_sampler import PosteriorSampler

_MOST_OWN_VALUES, _MOST_OTHER_POINTS, _MOST_UNITS = 300, 50, 30
_PROPOSALS_A_UNIT = 6

Labels = tuple[int, ...]


def suits(sampler: PosteriorSampler, crossed: Crossed, mix: Mixture) -> bool:
    own, other = (sampler.places.length[each] for each in (crossed.own, crossed.other))
    exact = all(sampler.design.basis(_points(each)).weights is None for each in (crossed.own, crossed.other))
    return exact and mix.units <= _MOST_UNITS and mix.units * own <= _MOST_OWN_VALUES and other <= _MOST_OTHER_POINTS


def _points(variable: Variable) -> Points:
    assert isinstance(variable.domain, Points)
    return variable.domain


class CrossedMove:
    def __init__(self, sampler: PosteriorSampler, crossed: Crossed, mix: Mixture) -> None:
        self.sampler, self.crossed, self.mix = sampler, crossed, mix
        self.routine = sampler.module.entry(crossed.routine)
        units, design = sampler.problem.units[mix.index], sampler.design
        self.unit = np.repeat(np.arange(units.count), np.diff(units.starts))
        self.own_point, self.other_point = (
            design.by_row(_points(each).position)[units.rows].astype(int) for each in (crossed.own, crossed.other)
        )
        self.callback = Callback(self._apply)
        assert self.routine.address and call_routine.address

    def _root(self, variable: Variable) -> np.ndarray:
        """The Cholesky factor of a process's prior covariance."""
        domain, (sd, *ranges, period) = _points(variable), self.sampler.field_parameters(variable)
        points = domain.correlation.embedded(self.sampler.design.coordinates(domain), np.array(ranges), period)
        correlation = domain.correlation.at(np.linalg.norm(points[:, None] - points, axis=-1))
        return sd * np.linalg.cholesky(correlation + JITTER * np.eye(len(points)))

    def _rows(self) -> np.ndarray:
        mix, found, out = self.mix, np.empty((4, self.mix.rows)), np.empty((4, TILE))
        for unit, (start, stop) in enumerate(zip(mix.data.starts, mix.data.starts[1:], strict=False)):
            for first in range(start, stop, TILE):
                last, at = min(first + TILE, int(stop)), int(mix.offset[mix.z[unit]])
                self.routine(mix.chain.memory, at, mix.data.table, first, last, out.ravel())
                found[:, first:last] = out[:, : last - first]
        return found

    def _apply(self, _: int) -> float:
        try:
            self._redraw(np.random.default_rng([self.mix.chain.seed, self.mix.chain.sweeps]))
        except np.linalg.LinAlgError:  # only at an absurd start; nothing has been changed yet
            return 0.0
        return 1.0

    def _redraw(self, rng: np.random.Generator) -> None:
        mix, (own, other), offset = self.mix, (self.crossed.own, self.crossed.other), self.sampler.places.offset
        values, own_root, other_root = mix.chain.memory.values, self._root(own), self._root(other)
        units, size, points = mix.units, len(own_root), len(other_root)
        precision, residual, own_slope, other_slope = self._rows()
        slots, cluster = np.unique(mix.data.table[other.mixture or 0].astype(int), return_inverse=True)
        residual -= own_slope * values[mix.offset[mix.z[self.unit]] + offset[own] + self.own_point]
        residual -= other_slope * values[slots[cluster] + offset[other] + self.other_point]
        mine, theirs = self.unit * size + self.own_point, cluster * points + self.other_point

        def summed(index: np.ndarray, weights: np.ndarray, *shape: int) -> np.ndarray:
            return np.bincount(index, precision * weights, int(np.prod(shape))).reshape(shape)

        # Everything is in terms of the standard normals behind each unit's, and each other component's, process.
        between = summed(theirs * units * size + mine, own_slope * other_slope, len(slots) * points * units, size)
        between = (between @ own_root).reshape(len(slots), points, -1)
        inner = other_root.T * summed(theirs, other_slope**2, len(slots), 1, points) @ other_root + np.eye(points)
        whitener = np.linalg.inv(np.linalg.cholesky(inner))
        between = (whitener @ other_root.T @ between).reshape(-1, units * size)
        other_pull = (whitener @ other_root.T @ summed(theirs, -other_slope * residual, len(slots), points, 1)).ravel()
        curvature = -(between.T @ between).reshape(units, size, units, size)
        curvature[range(units), :, range(units)] += own_root.T * summed(mine, own_slope**2, units, 1, size) @ own_root
        pull = summed(mine, -own_slope * residual, units, size) @ own_root - (other_pull @ between).reshape(units, size)
        by_pair = curvature.transpose(0, 2, 1, 3).reshape(units, -1)

        def posterior(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            members = np.eye(labels.max() + 1)[:, labels]
            count = len(members)
            matrix = (members @ (members @ by_pair).reshape(count, units, -1)).reshape(count, count, size, size)
            matrix = matrix.transpose(0, 2, 1, 3).reshape(count * size, -1) + np.eye(count * size)
            factor, failed = lapack.dpotrf(matrix, lower=True)
            if failed:
                raise np.linalg.LinAlgError
            return factor, lapack.dtrtrs(factor, (members @ pull).ravel(), lower=True)[0]

        def log_evidence(labels: Labels) -> float:
            factor, white = posterior(np.array(labels))
            return white @ white / 2 - np.log(factor.diagonal()).sum()

        labels = np.array(_walk(_renumbered(mix.z.tolist()), log_evidence, self._urn(), rng))
        factor, white = posterior(labels)
        noise = solve_triangular(factor, white + rng.normal(size=len(white)), lower=True, trans=1, check_finite=False)
        noise = noise.reshape(-1, size)
        rest = (other_pull - between @ noise[labels].ravel() + rng.normal(size=len(other_pull))).reshape(-1, 1, points)
        if np.isfinite(rest).all():
            values[slots[:, None] + offset[other] + np.arange(points)] = (rest @ whitener)[:, 0] @ other_root.T
            self._store(labels, noise @ own_root.T)

    def _urn(self) -> np.ndarray:
        found = np.zeros(2)
        call_routine(self.mix.urn, self.mix.chain.memory, 0, self.mix.data.table, found)
        return found

    def _store(self, labels: np.ndarray, locations: np.ndarray) -> None:
        mix = self.mix
        if len(locations) > mix.capacity:
            self.sampler.add_slots(mix, mix.capacity)
        slots, values = mix.order[: len(locations)], mix.chain.memory.values
        mix.z[:], mix.used = slots[labels], len(slots)
        mix.count[:] = np.bincount(mix.z, minlength=mix.capacity)
        values[mix.offset[slots, None] + np.array([KIND, INDEX], int)] = 0
        values[mix.offset[slots, None] + np.array(self.sampler.places.of(self.crossed.own), int)] = locations


def _renumbered(labels: Iterable[int]) -> Labels:
    numbers: dict[int, int] = {}
    return tuple(numbers.setdefault(label, len(numbers)) for label in labels)


def _walk(labels: Labels, log_evidence: Callable[[Labels], float], urn: np.ndarray, rng: np.random.Generator) -> Labels:
    """Metropolis steps that send one unit, or two of one cluster, to another cluster or a new one."""
    units, (mass, discount) = len(labels), urn.tolist()

    @cache
    def log_target(labels: Labels) -> float:
        sizes = Counter(labels).values()
        opened = sum(math.log(max(mass + discount * k, 1e-300)) for k in range(1, len(sizes)))
        return (
            opened
            + sum(math.lgamma(size - discount) - math.lgamma(1 - discount) for size in sizes)
            + log_evidence(labels)
        )

    for first, second, where, accept in rng.uniform(size=(_PROPOSALS_A_UNIT * units, 4)).tolist():
        # The units and the number of choices are the same from either side, so the proposal is symmetric.
        unit, mate = int(first * units), int(second * units)
        together = labels[unit] == labels[mate]
        moving = (unit, mate) if together else (unit,)
        choices = [*sorted({label for k, label in enumerate(labels) if k not in moving}), units]
        chosen = choices[int(where * len(choices))]
        if together or chosen != labels[mate]:  # from its mate's cluster, this draw would move both back
            proposal = _renumbered(chosen if k in moving else label for k, label in enumerate(labels))
            if accept < math.exp(min(log_target(proposal) - log_target(labels), 0)):
                labels = proposal
    return labels
