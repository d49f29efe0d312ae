"""Allocation probabilities for a tile of units. Units are the inner loop throughout, so all of it vectorises."""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import ALIGNMENT, choose, halves_of, helper, larger, shifted, stack_integers, stack_singles
from ddplang.native.random import fold
from ddplang.native.special import exp_single, log_single
from ddplang.native.structs import Floats, Ints, Singles
from ddplang.plan.sites import TILE

FLOOR = -1e300
_LINE = ALIGNMENT // 4  # singles


def whole_lines(size: int) -> int:
    return -(-size // _LINE) * _LINE


def aligned_singles(size: int) -> np.ndarray:
    """Zeros that start a cache line, so that no vector of them straddles two."""
    room = np.zeros(size + _LINE, np.float32)
    return room[-room.ctypes.data % ALIGNMENT // 4 :][:size]


@helper
def whole_vectors(size: int) -> int:
    """The units taken along are ignored, and cost less than a scalar remainder would."""
    return (size + 7) & -8


@helper
def raise_tops(terms: Floats, log_weight: float, tops: Floats, first: int, last: int) -> None:
    for i in range(first, last):
        tops[i] = larger(tops[i], terms[i] + log_weight)


@helper
def exponentiate(terms: Floats, log_weight: float, tops: Floats, out: Singles, first: int, last: int) -> None:
    # Two loops, as one that mixed the precisions would run at the width of the wider.
    for i in range(first, last):
        out[i] = np.float32(terms[i] + log_weight - tops[i])
    for i in range(first, last):
        out[i] = exp_single(out[i])


@helper
def draw_uniforms(key: int, out: Singles, size: int) -> None:
    """Each key gives two, of 31 bits. Small ones keep all those, and none is rounded up to 1."""
    pairs, f = stack_integers(TILE // 2), np.float32
    for i in range((size + 1) // 2):
        pairs[i] = fold(key, i)
    halves = halves_of(pairs)
    for i in range(size):
        value = (f(np.int32(halves[i] & np.int32(2**31 - 1))) + f(0.5)) * f(2.0**-31)
        out[i] = choose(value < f(1 - 2.0**-23), value, f(1 - 2.0**-23))


@helper
def pick(densities: Singles, stride: int, columns: Ints, count: int, room: Singles, first: int, last: int) -> None:
    """For each unit, a position among the columns, drawn in proportion to their densities.

    `room` has three tiles: the uniforms that it reads, and then the sums of the densities and the positions that it
    leaves. Sums start from the last column, whose densities are the smallest as a rule and would be rounded away.
    """
    uniforms, totals, picks = room, shifted(room, TILE), shifted(room, 2 * TILE)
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
        total += np.float64(log_single(totals[i])) + tops[i]
    return total


@helper
def weighted_logs(values: Singles, weights: Singles, size: int) -> float:
    """Each term is rounded to single precision, but their sum is not."""
    terms, total, none = stack_singles(TILE), 0.0, np.float32(0)
    for i in range(size):
        terms[i] = choose(weights[i] > none, weights[i] * log_single(values[i]), none)
    for i in range(size):
        total += np.float64(terms[i])
    return total
