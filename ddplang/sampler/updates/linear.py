"""One joint update of variables in which the log posterior is quadratic.

The terms give its gradient and then half of its negative Hessian, to be added to its transpose. Where
they are in the values of an order's cells, `basis` turns them into the starts and steps behind those.
The first `free` coordinates are Gaussian. The rest have bounds or a spike at 0, and are drawn with the
free ones integrated out: one at a time, then in pairs, so that a step can move to its neighbour.
The extras give, for each coordinate, the six numbers of a prior that is not among the terms.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, shifted
from ddplang.native.matrices import dot, fill
from ddplang.native.random import draw_normal_between, log_normal_mass
from ddplang.native.special import INF, LOG_ROOT_2PI, log1mexp, softplus
from ddplang.native.structs import Floats
from ddplang.sampler.state import Chain
from ddplang.sampler.updates.terms import current, sum_terms
from ddplang.sampler.updates.update import SAMPLE, SCORE, Focus, Update

# The prior's log density is SLOPE x - CURVATURE x^2 / 2 from LOW to HIGH, and has probability exp(LOG_ON).
_SLOPE, _CURVATURE, _LOW, _HIGH, _LOG_ON, _LOG_OFF, _PRIOR = 0, 1, 2, 3, 4, 5, 6


def work_size(size: int) -> int:
    return size * (2 * size + 4 + _PRIOR)


@helper
def _is_curved(slope: float, curvature: float, low: float, high: float) -> bool:
    """A normal cut off a million standard deviations out is an exponential, to all the digits left."""
    end = high if slope > 0 else low
    return curvature > 0 and (curvature > 1e-12 * slope * slope or abs(end) * curvature > 1e-6 * abs(slope))


@helper
def _log_integral(slope: float, curvature: float, low: float, high: float) -> float:
    """Of exp(slope x - curvature x^2 / 2) from low to high."""
    if _is_curved(slope, curvature, low, high):
        root = np.sqrt(curvature)
        z = slope / root
        return z * z / 2 + LOG_ROOT_2PI - np.log(root) + log_normal_mass(low * root - z, high * root - z)
    if slope == 0:
        return np.log(high - low)
    return slope * (high if slope > 0 else low) + log1mexp(-abs(slope) * (high - low)) - np.log(abs(slope))


@helper
def _draw(chain: Chain, slope: float, curvature: float, low: float, high: float) -> float:
    if _is_curved(slope, curvature, low, high):
        root = np.sqrt(curvature)
        z = slope / root
        x = (z + draw_normal_between(chain.next_key(), low * root - z, high * root - z)) / root
    elif slope == 0:
        x = low + chain.uniform() * (high - low)
    else:
        x = (high if slope > 0 else low) + np.log1p(chain.uniform() * np.expm1(-abs(slope) * (high - low))) / slope
    return min(max(x, low + 1e-300), high - 1e-300)


@helper
def _prior_at(prior: Floats, x: float) -> float:
    return x * (prior[_SLOPE] - prior[_CURVATURE] * x / 2)


@helper
def _change_basis(gradient: Floats, matrix: Floats, basis: Floats, size: int, spare: Floats) -> None:
    """basis' matrix basis and basis' gradient, skipping the zeros that both are full of."""
    fill(spare, size * size + size, 0.0)
    for i in range(size):
        for k in range(size):
            entry = matrix[i * size + k]
            if entry != 0:
                for j in range(size):
                    spare[i * size + j] += entry * basis[k * size + j]
    fill(matrix, size * size, 0.0)
    for k in range(size):
        for i in range(size):
            entry = basis[k * size + i]
            if entry != 0:
                spare[size * size + i] += entry * gradient[k]
                for j in range(size):
                    matrix[i * size + j] += entry * spare[k * size + j]
    for i in range(size):
        gradient[i] = spare[size * size + i]


@helper
def _eliminate(gradient: Floats, matrix: Floats, size: int, free: int) -> bool:
    """Leaves the Cholesky rows of the free coordinates, and the quadratic that remains for the others."""
    for i in range(free):
        row = shifted(matrix, i * size)
        if not (0 < row[i] < INF and abs(gradient[i]) < INF):
            return False
        inverse_root = 1 / np.sqrt(row[i])
        gradient[i] *= inverse_root
        for j in range(i, size):
            row[j] *= inverse_root
        for k in range(i + 1, size):
            entry = row[k]
            if entry != 0:
                gradient[k] -= entry * gradient[i]
                other = shifted(matrix, k * size)
                for j in range(k, size):
                    other[j] -= entry * row[j]
    for i in range(free, size):
        if not (abs(matrix[i * size + i]) < INF and abs(gradient[i]) < INF):
            return False
        matrix[i * size + i] = max(matrix[i * size + i], 0.0)
        for j in range(free, i):
            matrix[i * size + j] = matrix[j * size + i]
    return True


@helper
def _look_ahead(update: Update, priors: Floats) -> None:
    """Integrates out of each restricted coordinate's quadratic the later ones that are clear of bounds and spikes.

    Drawn in turn, they are then close to one joint draw. A plain scan could propose nothing far from where it began.
    """
    size, free = update.size, update.free
    gradient, matrix, effective = update.work, shifted(update.work, size), shifted(update.work, size + size * size)
    for k in range(size - 1, free, -1):
        prior, row, x = shifted(priors, _PRIOR * k), shifted(matrix, k * size), effective[k]
        pivot = row[k] + prior[_CURVATURE]
        if x != 0 and min(x - prior[_LOW], prior[_HIGH] - x) ** 2 * pivot > 1:
            slope = gradient[k] + prior[_SLOPE] - prior[_CURVATURE] * x
            for i in range(free, k):
                gradient[i] -= row[i] / pivot * slope
                for j in range(free, k):
                    matrix[i * size + j] -= row[i] * row[j] / pivot
                matrix[i * size + i] = max(matrix[i * size + i], 0.0)


@helper
def _settle(update: Update, focus: Focus, j: int, on: bool, slab: float) -> None:
    """Stores a restricted coordinate, and keeps the gradient of the others in step."""
    size, values = update.size, current(focus)
    gradient, matrix, effective = update.work, shifted(update.work, size), shifted(update.work, size + size * size)
    change = (slab if on else 0.0) - effective[j]
    effective[j] = slab if on else 0.0
    values[update.places[j]] = slab
    if update.switches[j] >= 0:
        values[update.switches[j]] = on
    if change != 0:
        for k in range(update.free, size):
            gradient[k] -= matrix[j * size + k] * change


@helper
def _draw_unused(chain: Chain, prior: Floats) -> float:
    return _draw(chain, prior[_SLOPE], prior[_CURVATURE], prior[_LOW], prior[_HIGH])


@helper
def _update_one(update: Update, focus: Focus, j: int, prior: Floats, log_prior_integral: float) -> float:
    size, chain = update.size, focus.chain
    own = update.work[size + j * size + j]
    slope = update.work[j] + own * update.work[size + size * size + j] + prior[_SLOPE]
    curvature = own + prior[_CURVATURE]
    log_integral = _log_integral(slope, curvature, prior[_LOW], prior[_HIGH])
    switch = update.switches[j]
    log_odds = prior[_LOG_ON] - prior[_LOG_OFF] + log_integral - log_prior_integral if switch >= 0 else INF
    if focus.mode == SCORE:
        on, slab = switch < 0 or focus.goal[switch] != 0, focus.goal[update.places[j]]
    else:
        on = chain.uniform() * (1 + np.exp(-log_odds)) < 1
        slab = _draw(chain, slope, curvature, prior[_LOW], prior[_HIGH]) if on else _draw_unused(chain, prior)
    _settle(update, focus, j, on, slab)
    if focus.mode == SAMPLE:
        return 0.0
    if on:
        return slab * (slope - curvature * slab / 2) - log_integral - softplus(-log_odds)
    return _prior_at(prior, slab) - log_prior_integral - softplus(log_odds)


@helper
def _update_pair(update: Update, focus: Focus, j: int, k: int, priors: Floats, integrals: Floats) -> None:
    """A Gibbs draw along the line on which one rises as the other makes up for it; its ends are the spikes."""
    size, chain = update.size, focus.chain
    gradient, matrix, effective = update.work, shifted(update.work, size), shifted(update.work, size + size * size)
    first, second, a, b = shifted(priors, _PRIOR * j), shifted(priors, _PRIOR * k), effective[j], effective[k]
    if first[_LOW] != 0 or second[_LOW] != 0 or min(first[_HIGH], second[_HIGH]) < INF or a == b:
        return
    sign = -1.0 if matrix[j * size + k] > 0 else 1.0
    slope = gradient[j] + first[_SLOPE] - first[_CURVATURE] * a
    slope += sign * (gradient[k] + second[_SLOPE] - second[_CURVATURE] * b)
    curvature = max(matrix[j * size + j] + matrix[k * size + k] + 2 * sign * matrix[j * size + k], 0.0)
    curvature += first[_CURVATURE] + second[_CURVATURE]
    low, high = (-a, b) if sign < 0 else (-min(a, b), INF)
    inside = _log_integral(slope, curvature, low, high)
    first_off, second_off = 0.0, 0.0
    if update.switches[j] >= 0 and low == -a:
        first_off = np.exp(first[_LOG_OFF] - first[_LOG_ON] + integrals[j] - a * (slope + curvature * a / 2) - inside)
    if update.switches[k] >= 0 and (sign < 0 or low == -b):
        end = -sign * b
        log_odds = second[_LOG_OFF] - second[_LOG_ON] + integrals[k] + end * (slope - curvature * end / 2)
        second_off = np.exp(log_odds - inside)
    u = chain.uniform() * (1 + first_off + second_off)
    if not u < INF:
        return
    first_on, second_on = not 1 <= u < 1 + first_off, u < 1 + first_off
    shift = -a if not first_on else -sign * b if not second_on else _draw(chain, slope, curvature, low, high)
    _settle(update, focus, j, first_on, max(a + shift, 1e-300) if first_on else _draw_unused(chain, first))
    b = max(b + sign * shift, 1e-300) if second_on else _draw_unused(chain, second)
    _settle(update, focus, k, second_on, b)


@helper
def _partner(update: Update, chain: Chain, j: int) -> int:
    """Another restricted coordinate, chosen the more often the more it is confounded with j; or -1."""
    size, matrix, total, partner = update.size, shifted(update.work, update.size), 0.0, -1
    threshold = chain.uniform()
    for k in range(update.free, size):
        weight = (matrix[j * size + k] ** 2 / (matrix[j * size + j] * matrix[k * size + k])) ** 2
        if k != j and weight > 0:  # one pass: each replaces the choice so far with its share of the total
            total += weight
            share = weight / total
            partner = k if threshold < share else partner
            threshold = threshold / share if threshold < share else (threshold - share) / (1 - share)
    return partner


@Entry
def linear_block(update: Update, focus: Focus) -> float:
    size, free, chain, values = update.size, update.free, focus.chain, current(focus)
    gradient, matrix = update.work, shifted(update.work, size)
    effective = shifted(matrix, size * size)
    priors = shifted(effective, size)
    change = shifted(priors, _PRIOR * size)
    sum_terms(update.terms, update.term_count, focus, gradient, size * (size + 1))
    sum_terms(update.extras, update.extra_count, focus, priors, _PRIOR * size)
    for i in range(size):
        for j in range(i + 1):
            matrix[i * size + j] = matrix[j * size + i] = matrix[i * size + j] + matrix[j * size + i]
    if update.has_basis:
        _change_basis(gradient, matrix, update.basis, size, shifted(change, size))
    for j in range(size):
        on = update.switches[j] < 0 or values[update.switches[j]] != 0
        effective[j] = values[update.places[j]] if on else 0.0
        change[j] = -effective[j]
        if j < free:
            gradient[j] += priors[_PRIOR * j + _SLOPE] - priors[_PRIOR * j + _CURVATURE] * effective[j]
            matrix[j * size + j] += priors[_PRIOR * j + _CURVATURE]
    if not _eliminate(gradient, matrix, size, free):
        return np.nan
    if focus.mode != SAMPLE:
        _look_ahead(update, priors)

    log_density, integrals = 0.0, shifted(change, size)
    for j in range(free, size):
        prior = shifted(priors, _PRIOR * j)
        integrals[j] = _log_integral(prior[_SLOPE], prior[_CURVATURE], prior[_LOW], prior[_HIGH])
        log_density += _update_one(update, focus, j, prior, integrals[j])
    for j in range(free, size if focus.mode == SAMPLE else free):
        partner = _partner(update, chain, j)
        if partner >= 0:
            _update_pair(update, focus, j, partner, priors, integrals)

    for j in range(size - 1, -1, -1):
        if j >= free:
            change[j] += effective[j]
            continue
        row, place = shifted(matrix, j * size), update.places[j]
        mean = (gradient[j] - dot(shifted(row, j + 1), shifted(change, j + 1), size - j - 1)) / row[j]
        change[j] = focus.goal[place] - values[place] if focus.mode == SCORE else mean + chain.normal() / row[j]
        values[place] = focus.goal[place] if focus.mode == SCORE else values[place] + change[j]
        if focus.mode != SAMPLE:
            log_density += np.log(row[j]) - LOG_ROOT_2PI - ((change[j] - mean) * row[j]) ** 2 / 2
    return log_density
