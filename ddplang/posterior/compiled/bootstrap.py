"""Dirichlet weights for the rows of an average, drawn from each draw's own key."""

from __future__ import annotations

from ddplang.native.jit import Entry, helper, shifted
from ddplang.native.matrices import sum_of
from ddplang.native.random import draw_log_gamma, draw_uniform, fold
from ddplang.native.special import exp, log
from ddplang.native.structs import Floats, Ints, Struct

_OWN_TAG = 3 << 20  # no other use of a draw's key has it


class Resampling(Struct):
    counts: Floats
    size: int
    salt: int
    repeats: int  # of each weight, where a row is read at several nodes


@helper
def resample(resampling: Resampling, draw_key: int, weights: Floats) -> None:
    key, size, counts = fold(fold(draw_key, _OWN_TAG), resampling.salt), resampling.size, resampling.counts
    for i in range(size):  # a Gamma(1) draw, in a loop that vectorises
        weights[i] = -log(draw_uniform(fold(key, i)))
    for i in range(size):
        if counts[i] != 1:
            weights[i] = exp(draw_log_gamma(fold(key, i), counts[i]))
    total, repeats = sum_of(weights, size), resampling.repeats
    for i in range(size):
        weights[i] /= total
    for i in range(size * repeats - 1 if repeats > 1 else 0, 0, -1):
        weights[i] = weights[i // repeats]


@Entry
def resample_draws(resampling: Resampling, keys: Ints, count: int, out: Floats) -> float:
    for draw in range(count):
        resample(resampling, keys[draw], shifted(out, draw * resampling.size))
    return 0.0
