"""Allocation probabilities for a tile of units. Units are the inner loop throughout, so all of it vectorises."""

from __future__ import annotations

import numpy as np

from ddplang.plan.sites import TILE
from ddplang.runtime.jit import choose, helper, shifted, stack_singles
from ddplang.runtime.matrices import fill
from ddplang.runtime.random import draw_uniform, fold
from ddplang.runtime.special import exp_single, log
from ddplang.runtime.state import Mixture
from ddplang.runtime.structs import Floats, Ints, Singles

FLOOR = -1e300


@helper
def whole_vectors(size: int) -> int:
    """The units taken along are ignored, and cost less than a scalar remainder would."""
    return (size + 7) & -8


@helper
def raise_tops(terms: Floats, log_weight: float, tops: Floats, first: int, last: int) -> None:
    for i in range(first, last):
        value = terms[i] + log_weight
        tops[i] = choose(value > tops[i], value, tops[i])


@helper
def exponentiate(terms: Floats, log_weight: float, tops: Floats, out: Singles, first: int, last: int) -> None:
    # Two loops, as one that mixed the precisions would run at the width of the wider.
    for i in range(first, last):
        out[i] = np.float32(terms[i] + log_weight - tops[i])
    for i in range(first, last):
        out[i] = exp_single(out[i])


@helper
def fill_densities(mix: Mixture, count: int, tops: Floats, size: int) -> None:
    """From the terms of the listed slots, relative to each unit's largest."""
    fill(tops, size, FLOOR)
    for k in range(count):
        raise_tops(mix.terms[mix.listed[k]], 0.0, tops, 0, size)
    for k in range(count):
        exponentiate(mix.terms[mix.listed[k]], 0.0, tops, shifted(mix.densities, mix.listed[k] * TILE), 0, size)


@helper
def draw_uniforms(key: int, out: Singles, size: int) -> None:
    """Small ones keep all their digits, and none is rounded up to 1."""
    for i in range(size):
        out[i] = min(draw_uniform(fold(key, i)), 1 - 2.0**-23)


@helper
def pick(
    densities: Singles,
    stride: int,
    columns: Ints,
    count: int,
    uniforms: Singles,
    totals: Singles,
    picks: Singles,
    first: int,
    last: int,
) -> None:
    """For each unit, a position among the columns, drawn in proportion to their densities.

    Sums start from the last, whose densities are the smallest as a rule and would otherwise be rounded away.
    """
    sums, none = stack_singles(TILE), np.float32(0)
    for i in range(first, last):
        totals[i], sums[i], picks[i] = 0, 0, 0
    for position in range(count - 1, -1, -1):
        density = shifted(densities, columns[position] * stride)
        for i in range(first, last):
            totals[i] += density[i]
    for position in range(count - 1, 0, -1):
        density = shifted(densities, columns[position] * stride)
        for i in range(first, last):
            sums[i] += density[i]
            picks[i] += choose(sums[i] > uniforms[i] * totals[i], np.float32(1), none)


@helper
def log_total(totals: Singles, tops: Floats, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += log(np.float64(totals[i])) + tops[i]
    return total
