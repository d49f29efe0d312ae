"""Allocation probabilities for a tile of units. Units are the inner loop throughout, so all of it vectorises."""

from __future__ import annotations

import numpy as np

from ddplang.plan.sites import TILE
from ddplang.runtime.jit import helper, stack
from ddplang.runtime.random import draw_uniform, fold
from ddplang.runtime.special import exp_single, log
from ddplang.runtime.state import Chain, next_key
from ddplang.runtime.structs import Floats, Ints, Singles

FLOOR = -1e300


@helper
def raise_tops(terms: Floats, log_weight: float, tops: Floats, first: int, last: int) -> None:
    for i in range(first, last):
        value = terms[i] + log_weight
        tops[i] = value if value > tops[i] else tops[i]


@helper
def exponentiate(terms: Floats, log_weight: float, tops: Floats, out: Singles, first: int, last: int) -> None:
    # Two loops, as one that mixed the precisions would run at the width of the wider.
    for i in range(first, last):
        out[i] = np.float32(terms[i] + log_weight - tops[i])
    for i in range(first, last):
        out[i] = exp_single(out[i])


@helper
def draw_uniforms(chain: Chain, out: Floats, size: int) -> None:
    key = next_key(chain)
    for i in range(size):
        out[i] = draw_uniform(fold(key, i))


@helper
def pick(
    densities: list[Singles],
    slots: Ints,
    count: int,
    uniforms: Floats,
    totals: Floats,
    picks: Floats,
    first: int,
    last: int,
) -> None:
    """For each unit, a position among the slots, drawn in proportion to their densities."""
    left = stack(TILE)
    for i in range(first, last):
        totals[i], picks[i] = 0.0, 0.0
    for position in range(count):
        density = densities[slots[position]]
        for i in range(first, last):
            totals[i] += density[i]
    for i in range(first, last):
        left[i] = uniforms[i] * totals[i]
    for position in range(count - 1):
        density = densities[slots[position]]
        for i in range(first, last):
            left[i] -= density[i]
            picks[i] += 1.0 if left[i] > 0 else 0.0


@helper
def log_total(totals: Floats, tops: Floats, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += log(totals[i]) + tops[i]
    return total
