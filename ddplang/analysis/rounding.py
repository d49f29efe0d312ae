"""Arrays of values with a bound on their rounding, so that an overflow or a lost digit is not taken for a fault."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ddplang.symbolic.operators import OPERATORS

ROUNDING = 1e-14
_UNDERFLOW = 1e-300
_SLIGHT = 1e-3


class Rounded(NamedTuple):
    """The true value is within `error` of `value`. An error of NaN says that nothing is known.

    It is `dulled` where some step all but lost an operand, as 1 + 1e-9 does. Such values may be equal by accident.
    """

    value: np.ndarray
    error: np.ndarray
    dulled: np.ndarray = np.zeros((), bool)

    @staticmethod
    def exact(value: np.ndarray | float) -> Rounded:
        return Rounded(np.asarray(value, float), np.where(np.isnan(value), np.nan, 0.0))

    @property
    def is_true(self) -> np.ndarray:
        return (self.value != 0) & (self.error == 0)

    @property
    def is_nought(self) -> np.ndarray:
        return (self.value == 0) & (self.error == 0)


def applied(op: str, operands: Sequence[Rounded]) -> Rounded:
    """Moves each operand by its error to see how far the result can move."""
    if op == "where":
        test, then, otherwise = operands
        value, error, dulled = (np.where(test.value, a, b) for a, b in zip(then, otherwise, strict=True))
        return Rounded(value, np.where(test.error == 0, error, np.nan), dulled)
    values, numpy = [operand.value for operand in operands], OPERATORS[op].numpy
    assert numpy
    value = np.asarray(numpy(*values), float)
    error = np.where(np.isnan(value), np.nan, 0.0 if OPERATORS[op].exact else _own_error(op, values, value))
    for k, (middle, off, _) in enumerate(operands):
        if np.any(off):
            moved = (numpy(*values[:k], middle + sign * off, *values[k + 1 :]) for sign in (-1, 1))
            shift = np.maximum(*(np.where(each == value, 0, abs(each - value)) for each in moved))
            # A shift that underflows is still a doubt, unless the result does not depend on this operand.
            is_idle = OPERATORS[op].exact or (op in ("mul", "div", "scaled", "power") and operands[1 - k].is_nought)
            error = error + np.where(np.isnan(off), np.nan, shift + np.where((off == 0) | is_idle, 0, _UNDERFLOW))
    dulled = reduce(np.logical_or, (each.dulled for each in operands), _dulls(op, values, value) & (error != 0))
    return Rounded(value, error, dulled)


def _own_error(op: str, values: Sequence[np.ndarray], value: np.ndarray) -> np.ndarray:
    first, last = values[0], values[-1]
    is_whole = (np.floor(value) == value) & (abs(value) < 2.0**52)
    is_exact = (first == 0) | (last == 0) | np.isinf(first) | np.isinf(last)
    if op in ("add", "sub", "mul"):
        is_exact = is_exact | (is_whole & (np.floor(first) == first) & (np.floor(last) == last))
    if op in ("add", "sub"):
        is_exact = is_exact | (value == 0)
    else:
        is_exact = (is_exact | ((first == 1) & (op in ("power", "log")))) & (is_whole | np.isinf(value))
    return np.where(is_exact, 0, np.where(np.isinf(value), np.nan, ROUNDING * abs(value) + _UNDERFLOW))


def _dulls(op: str, values: Sequence[np.ndarray], value: np.ndarray) -> np.ndarray:
    sizes = abs(values[0]), abs(values[-1])
    if op in ("add", "sub"):
        return (np.minimum(*sizes) > 0) & (np.minimum(*sizes) < _SLIGHT * np.maximum(*sizes))
    if OPERATORS[op].exact or op in ("mul", "div", "scaled"):
        return (abs(value) < 1e-100) & (np.minimum(*sizes) > 0)
    return (np.minimum(*sizes) < _SLIGHT) | (abs(value) < _SLIGHT) | (abs(abs(value) - 1) < _SLIGHT)
