"""Draws the coordinates of a block that have bounds, such as the steps of an order; `block` has the symbols.

They are drawn with the free ones integrated out: one at a time, then in pairs, so that a step can move to its
neighbour. Any of them may also have a spike at 0.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, shifted
from ddplang.native.random import draw_normal_between, log_normal_mass
from ddplang.native.special import INF, LOG_ROOT_2PI, log1mexp, softplus
from ddplang.native.structs import Floats
from ddplang.sampler.state import Chain
from ddplang.sampler.updates.block import CURVATURE, HIGH, LOG_OFF, LOG_ON, LOW, SLOPE, Block
from ddplang.sampler.updates.terms import current
from ddplang.sampler.updates.update import SAMPLE, SCORE, Focus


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
    return x * (prior[SLOPE] - prior[CURVATURE] * x / 2)


@helper
def _look_ahead(block: Block) -> None:
    """Integrates out of each restricted coordinate's quadratic the later ones that are clear of bounds and spikes.

    Drawn in turn, they are then close to one joint draw. A plain scan could propose nothing far from where it began.
    """
    size, free = block.dense, block.free
    gradient, matrix, effective = block.gradient, block.matrix, block.effective
    for k in range(size - 1, free, -1):
        prior, row, x = block.prior(k), shifted(matrix, k * size), effective[k]
        pivot = row[k] + prior[CURVATURE]
        if x != 0 and min(x - prior[LOW], prior[HIGH] - x) ** 2 * pivot > 1:
            slope = gradient[k] + prior[SLOPE] - prior[CURVATURE] * x
            for i in range(free, k):
                gradient[i] -= row[i] / pivot * slope
                for j in range(free, k):
                    matrix[i * size + j] -= row[i] * row[j] / pivot
                matrix[i * size + i] = max(matrix[i * size + i], 0.0)


@helper
def _settle(block: Block, focus: Focus, j: int, on: bool, slab: float) -> None:
    """Stores a restricted coordinate, and keeps the gradient of the others in step."""
    size, values = block.dense, current(focus)
    gradient, matrix, effective = block.gradient, block.matrix, block.effective
    change = (slab if on else 0.0) - effective[j]
    effective[j] = slab if on else 0.0
    values[block.dense_places[j]] = slab
    if block.switches[j] >= 0:
        values[block.switches[j]] = on
    if change != 0:
        for k in range(block.free, size):
            gradient[k] -= matrix[j * size + k] * change


@helper
def _draw_unused(chain: Chain, prior: Floats) -> float:
    return _draw(chain, prior[SLOPE], prior[CURVATURE], prior[LOW], prior[HIGH])


@helper
def _update_one(block: Block, focus: Focus, j: int, log_prior_integral: float) -> float:
    chain, prior, own = focus.chain, block.prior(j), block.row(j)[j]
    slope = block.gradient[j] + own * block.effective[j] + prior[SLOPE]
    curvature = own + prior[CURVATURE]
    log_integral = _log_integral(slope, curvature, prior[LOW], prior[HIGH])
    switch = block.switches[j]
    log_odds = prior[LOG_ON] - prior[LOG_OFF] + log_integral - log_prior_integral if switch >= 0 else INF
    if focus.mode == SCORE:
        on, slab = switch < 0 or focus.goal[switch] != 0, focus.goal[block.dense_places[j]]
    else:
        on = chain.uniform() * (1 + np.exp(-log_odds)) < 1
        slab = _draw(chain, slope, curvature, prior[LOW], prior[HIGH]) if on else _draw_unused(chain, prior)
    _settle(block, focus, j, on, slab)
    if focus.mode == SAMPLE:
        return 0.0
    if on:
        return slab * (slope - curvature * slab / 2) - log_integral - softplus(-log_odds)
    return _prior_at(prior, slab) - log_prior_integral - softplus(log_odds)


@helper
def _update_pair(block: Block, focus: Focus, j: int, k: int, integrals: Floats) -> None:
    """A Gibbs draw along the line on which one rises as the other makes up for it; its ends are the spikes."""
    size, chain = block.dense, focus.chain
    gradient, matrix, effective = block.gradient, block.matrix, block.effective
    first, second, a, b = block.prior(j), block.prior(k), effective[j], effective[k]
    if first[LOW] != 0 or second[LOW] != 0 or min(first[HIGH], second[HIGH]) < INF or a == b:
        return
    sign = -1.0 if matrix[j * size + k] > 0 else 1.0
    slope = gradient[j] + first[SLOPE] - first[CURVATURE] * a
    slope += sign * (gradient[k] + second[SLOPE] - second[CURVATURE] * b)
    curvature = max(matrix[j * size + j] + matrix[k * size + k] + 2 * sign * matrix[j * size + k], 0.0)
    curvature += first[CURVATURE] + second[CURVATURE]
    low, high = (-a, b) if sign < 0 else (-min(a, b), INF)
    inside = _log_integral(slope, curvature, low, high)
    first_off, second_off = 0.0, 0.0
    if block.switches[j] >= 0 and low == -a:
        first_off = np.exp(first[LOG_OFF] - first[LOG_ON] + integrals[j] - a * (slope + curvature * a / 2) - inside)
    if block.switches[k] >= 0 and (sign < 0 or low == -b):
        end = -sign * b
        log_odds = second[LOG_OFF] - second[LOG_ON] + integrals[k] + end * (slope - curvature * end / 2)
        second_off = np.exp(log_odds - inside)
    u = chain.uniform() * (1 + first_off + second_off)
    if not u < INF:
        return
    first_on, second_on = not 1 <= u < 1 + first_off, u < 1 + first_off
    shift = -a if not first_on else -sign * b if not second_on else _draw(chain, slope, curvature, low, high)
    _settle(block, focus, j, first_on, max(a + shift, 1e-300) if first_on else _draw_unused(chain, first))
    b = max(b + sign * shift, 1e-300) if second_on else _draw_unused(chain, second)
    _settle(block, focus, k, second_on, b)


@helper
def _partner(block: Block, chain: Chain, j: int) -> int:
    """Another restricted coordinate, chosen the more often the more it is confounded with j; or -1."""
    size, matrix, total, partner = block.dense, block.matrix, 0.0, -1
    threshold = chain.uniform()
    for k in range(block.free, size):
        weight = (matrix[j * size + k] ** 2 / (matrix[j * size + j] * matrix[k * size + k])) ** 2
        if k != j and weight > 0:  # one pass: each replaces the choice so far with its share of the total
            total += weight
            share = weight / total
            partner = k if threshold < share else partner
            threshold = threshold / share if threshold < share else (threshold - share) / (1 - share)
    return partner


@Entry
def draw_bounded(block: Block, focus: Focus) -> float:
    if focus.mode != SAMPLE:
        _look_ahead(block)
    log_density, integrals = 0.0, block.spare
    for j in range(block.free, block.dense):
        prior = block.prior(j)
        integrals[j] = _log_integral(prior[SLOPE], prior[CURVATURE], prior[LOW], prior[HIGH])
        log_density += _update_one(block, focus, j, integrals[j])
    for j in range(block.free, block.dense if focus.mode == SAMPLE else block.free):
        partner = _partner(block, focus.chain, j)
        if partner >= 0:
            _update_pair(block, focus, j, partner, integrals)
    return log_density
