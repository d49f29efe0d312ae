"""Inverts each draw's cdf.

A search starts from the previous draw's answer. On the probit scale a cdf is nearly straight, so secant steps
close in quickly; bisection takes over where they do not, and ends exactly on a jump. Finished searches move
to the end of their tile, so that the few slow ones do not keep the rest working.
"""

from __future__ import annotations

import numpy as np

from ddplang.plan.sites import TILE
from ddplang.runtime.jit import Entry, helper, shifted
from ddplang.runtime.reading import Request, evaluate_outputs, load_draw
from ddplang.runtime.slots import swap
from ddplang.runtime.special import INF, NAN, midpoint, ndtri
from ddplang.runtime.structs import Floats

# What is kept of each search.
_OUTPUT, _TARGET, _LOW, _HIGH, _TRIAL, _LAST, _LAST_ERROR, _SLOPE, _JUMP, _SEARCH = range(10)
WORK = _SEARCH + 2

_SECANT_STEPS, _MAX_STEPS = 12, 200
# On the probit scale. A secant step then errs by about the product of the last two errors.
_CLOSE, _CLOSE_PRODUCT = 1e-5, 1e-9


@helper
def _advance(search: Floats, cdf: float, attempt: int, whole: int) -> bool:
    """Takes in the cdf at the trial and sets the next. Once it returns True, the answer is the upper end."""
    trial = search[_TRIAL]
    if np.isnan(cdf):
        search[_HIGH] = NAN
        return True
    error = ndtri(min(max(cdf, 1e-300), 1 - 1e-16)) - search[_TARGET]
    search[_HIGH if error >= 0 else _LOW] = trial
    low, high = search[_LOW], search[_HIGH]
    secant = (error - search[_LAST_ERROR]) / (trial - search[_LAST])
    slope = secant if 0 < secant < INF else search[_SLOPE] / (8 if attempt else 1)
    is_close = abs(error) < _CLOSE and abs(error * search[_LAST_ERROR]) < _CLOSE_PRODUCT
    search[_LAST], search[_LAST_ERROR], search[_SLOPE] = trial, error, slope
    step = trial - error / slope
    if attempt and not whole and is_close and low <= step <= high:
        search[_HIGH] = step
        return True
    if whole:
        step = min(max(np.floor(step + 0.5), low + 1), high - 1)
    if not low < step < high or (attempt >= _SECANT_STEPS and attempt % 3):
        step = (low + high) / 2 if attempt < _SECANT_STEPS and high - low < INF else midpoint(low, high)
        step = min(max(np.floor(step), low + 1), high - 1) if whole else step
    jump = search[_JUMP]  # where an earlier draw's search ended by bisection; one trial on each side settles it
    step = jump if low < jump < high else np.nextafter(jump, -INF) if jump == high else step
    if not low < step < high and attempt >= _SECANT_STEPS and not whole:
        search[_JUMP] = high
    search[_TRIAL] = step
    return not low < step < high


@helper
def _exchange(request: Request, a: int, b: int) -> None:
    """Two searches change places, with their rows."""
    for k in range(_SEARCH):
        swap(request.work, a * _SEARCH + k, b * _SEARCH + k)
    for row in range(request.group):
        first, second = a * request.group + row, b * request.group + row
        for column in range(request.columns):
            swap(request.chain.mixtures[0].data.table[column], first, second)
        for index in range(request.chain.mixture_count):
            swap(request.stored[index].pinned, first, second)


@helper
def _solve_tile(request: Request, start: int, stop: int) -> None:
    """The masses do not change with the trials, so they are kept where the rows fit one tile."""
    chain, searches, group, outputs = request.chain, request.work, request.group, request.rows // request.group
    trials, found = shifted(searches, _SEARCH * outputs), shifted(searches, (_SEARCH + 1) * outputs)
    attempt, keeps = 0, group <= TILE
    while stop > start and attempt < _MAX_STEPS:
        for j in range(start, stop):
            trials[j] = searches[j * _SEARCH + _TRIAL]
        evaluate_outputs(request, start, stop, trials, found, keeps and attempt > 0)
        for j in range(stop - 1, start - 1, -1):
            if _advance(shifted(searches, j * _SEARCH), found[j], attempt, request.whole):
                stop -= 1
                _exchange(request, j, stop)
                for index in range(chain.mixture_count if j < stop else 0):
                    mix = chain.mixtures[index]
                    for slot in range(mix.used):
                        terms = mix.terms[slot]
                        for row in range(group):
                            terms[(j - start) * group + row] = terms[(stop - start) * group + row]
        attempt += 1


@Entry
def solve_quantiles(request: Request, first: int, last: int, out: Floats) -> float:
    """The least y whose cdf reaches each argument. The routine gives the cdf."""
    outputs, searches, step = request.rows // request.group, request.work, max(TILE // request.group, 1)
    for j in range(outputs):
        searches[j * _SEARCH + _OUTPUT], searches[j * _SEARCH + _HIGH], searches[j * _SEARCH + _SLOPE] = j, 0.0, 1.0
        searches[j * _SEARCH + _JUMP] = NAN
    for draw in range(first, last):
        load_draw(request, draw)
        for j in range(outputs):
            search = shifted(searches, j * _SEARCH)
            search[_TARGET] = ndtri(request.arguments[draw * request.argument_stride + int(search[_OUTPUT])])
            search[_TRIAL] = search[_HIGH] if abs(search[_HIGH]) < INF else 0.0
            search[_SLOPE] = search[_SLOPE] if 1e-100 < search[_SLOPE] < 1e100 else 1.0
            search[_LOW], search[_HIGH], search[_LAST] = -INF, INF, NAN
        for start in range(0, outputs, step):
            _solve_tile(request, start, min(start + step, outputs))
        for j in range(outputs):
            out[(draw - first) * outputs + int(searches[j * _SEARCH + _OUTPUT])] = searches[j * _SEARCH + _HIGH]
        if request.chain.halted:
            return 0.0
    for j in range(outputs):  # the table is used again for the next chunk of draws
        while searches[j * _SEARCH + _OUTPUT] != j:
            _exchange(request, j, int(searches[j * _SEARCH + _OUTPUT]))
    return 1.0
