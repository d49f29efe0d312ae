"""Finds numbers that are likely to stand for a blank: those spelt like a code, and far from the other values."""

from __future__ import annotations

import numpy as np

_NINES = {float("9" * digits + end) for digits in range(2, 10) for end in ("", ".9", ".99", ".999", ".9999")}
_LIMITS = {32767.0, 65535.0, 2147483647.0, -32767.0, -32768.0, -2147483647.0, -2147483648.0}
# Surveys have further codes, for "refused" and "not asked".
_SURVEY = {float(first * n + last) for n in range(1, 7) for first, last in ("77", "88", "97", "98")}
_USUAL = _NINES | _LIMITS | {-code for code in _NINES | _SURVEY} | {code for code in _SURVEY if code > 1000}
_SMALL = {-1.0, -9.0, -9.9, -9.99, -9.999}
CODES = frozenset(_USUAL | _SURVEY | _SMALL)
_SORTED = np.array(sorted(CODES))
_MOST_DOSES = 12
_NEAR = 1.5  # a value within this factor of a code shows that the code could be measured


def _has_neighbour(code: float, values: np.ndarray) -> bool:
    low, high = sorted((code / _NEAR, code * _NEAR))
    return bool(((values > low) & (values < high)).any())


def suspected_codes(values: np.ndarray, accepted: np.ndarray | None = None) -> list[float]:
    """`accepted` are values of the same column that were fitted earlier."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    # A sample rules out nearly every code, so a long column is seldom searched.
    sample = values[:: len(values) // 2000 + 1]
    sample = sample[~np.isin(sample, _SORTED)]
    possible = _SORTED[(low <= _SORTED) & (high >= _SORTED)].tolist()
    copies = {code: int((values == code).sum()) for code in possible if not _has_neighbour(code, sample)}
    if not (found := [code for code, count in copies.items() if count and (accepted is None or code not in accepted)]):
        return []
    others = values if accepted is None else np.concatenate([values, accepted])
    others = others[np.isfinite(others) & ~np.isin(others, found)]
    far = [code for code in found if _is_far(code, copies[code], others)]
    has_usual = not _USUAL.isdisjoint(far)
    return [code for code in far if has_usual or code in _SMALL or copies[code] > 2]


def _ends_a_series(code: float, others: np.ndarray) -> bool:
    """As the top dose of 11, 33 and 99 does."""
    levels = np.unique(others[others > 0])
    return 2 <= len(levels) <= _MOST_DOSES and bool(np.isclose(code * levels[-2], levels[-1] ** 2, rtol=0.01))


def _is_far(code: float, copies: int, others: np.ndarray) -> bool:
    if _has_neighbour(code, others) or _ends_a_series(code, others):
        return False
    if code < -10 and not (others < 0).any():
        return True
    if len(others) < 3:
        return abs(code) > 900 and code in _USUAL
    # A few wild values beyond the code must not hide it.
    below, above = others[others < code], others[others > code]
    bulk = max(below, above, key=len)
    if len(others) - len(bulk) > max(1, 0.05 * len(others)):
        return False
    gap, most = np.quantile(np.abs(bulk - code), [0, 0.98], method="nearest")
    spread = most - gap
    if code in _SMALL and not (others < 0).any():
        # Beside a few levels, -1 is one more of them.
        distinct = np.unique(others)
        steps = np.diff(distinct[:10])
        return gap > 5 * steps.max() and gap > spread / 5 if len(steps) > 3 else code != -1 and gap > 2 * spread
    if code in _SMALL:
        return code != -1 and gap > 2 * spread
    # The longer the code, and the more often it occurs, the less likely it is to have been measured.
    return gap > spread * (1.5 if abs(code) < 100 else 1 if abs(code) < 1000 else 0.5) / min(copies, 3)
