"""Inverts each draw's cdf.

A search starts from the previous draw's answer. On the probit scale a cdf is nearly straight, so secant steps
close in quickly; bisection takes over where they do not, and ends exactly on a jump. Finished searches move
to the end of the table, so that the few slow ones do not keep the rest working.
"""

from __future__ import annotations

import numpy as np

from ddplang.runtime.jit import Entry, helper, shifted
from ddplang.runtime.reading import Request, evaluate_outputs, load_draw
from ddplang.runtime.special import INF, NAN, midpoint, ndtri
from ddplang.runtime.state import swap
from ddplang.runtime.structs import Floats

# What is kept of each search.
_OUTPUT, _TARGET, _LOW, _HIGH, _TRIAL, _LAST, _LAST_ERROR, _SLOPE, _SEARCH = range(9)
WORK = _SEARCH + 2

_SECANT_STEPS, _MAX_STEPS = 12, 200
_CLOSE = 1e-7  # on the probit scale; one more secant step then gains a few digits


@helper
def _advance(search: Floats, log_cdf: float, attempt: int, whole: int) -> bool:
    """Takes in the cdf at the trial and sets the next. Once it returns True, the answer is the upper end."""
    trial = search[_TRIAL]
    error = ndtri(min(max(np.exp(log_cdf), 1e-300), 1 - 1e-16)) - search[_TARGET]
    search[_HIGH if error >= 0 else _LOW] = trial
    low, high = search[_LOW], search[_HIGH]
    secant = (error - search[_LAST_ERROR]) / (trial - search[_LAST])
    slope = secant if 0 < secant < INF else search[_SLOPE] / (8 if attempt else 1)
    search[_LAST], search[_LAST_ERROR], search[_SLOPE] = trial, error, slope
    step = trial - error / slope
    if attempt and not whole and abs(error) < _CLOSE and low <= step <= high:
        search[_HIGH] = step
        return True
    if whole:
        step = min(max(np.floor(step + 0.5), low + 1), high - 1)
    if not low < step < high or (attempt >= _SECANT_STEPS and attempt % 3):
        step = (low + high) / 2 if attempt < _SECANT_STEPS and high - low < INF else midpoint(low, high)
        step = min(max(np.floor(step), low + 1), high - 1) if whole else step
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


@Entry
def solve_quantiles(request: Request, first: int, last: int, out: Floats) -> float:
    """The least y whose cdf reaches each argument. The routine gives the log cdf."""
    outputs, searches = request.rows // request.group, request.work
    trials, found = shifted(searches, _SEARCH * outputs), shifted(searches, (_SEARCH + 1) * outputs)
    for j in range(outputs):
        searches[j * _SEARCH + _OUTPUT], searches[j * _SEARCH + _HIGH], searches[j * _SEARCH + _SLOPE] = j, 0.0, 1.0
    for draw in range(first, last):
        load_draw(request, draw)
        for j in range(outputs):
            search = shifted(searches, j * _SEARCH)
            search[_TARGET] = ndtri(request.arguments[draw * request.argument_stride + int(search[_OUTPUT])])
            search[_TRIAL] = search[_HIGH] if abs(search[_HIGH]) < INF else 0.0
            search[_SLOPE] = search[_SLOPE] if 1e-100 < search[_SLOPE] < 1e100 else 1.0
            search[_LOW], search[_HIGH], search[_LAST] = -INF, INF, NAN
        pending, attempt = outputs, 0
        while pending and attempt < _MAX_STEPS:
            for j in range(pending):
                trials[j] = searches[j * _SEARCH + _TRIAL]
            evaluate_outputs(request, pending, trials, found)
            for j in range(pending - 1, -1, -1):
                if _advance(shifted(searches, j * _SEARCH), found[j], attempt, request.whole):
                    pending -= 1
                    _exchange(request, j, pending)
            attempt += 1
        for j in range(outputs):
            out[(draw - first) * outputs + int(searches[j * _SEARCH + _OUTPUT])] = searches[j * _SEARCH + _HIGH]
        if request.chain.halted:
            return 0.0
    for j in range(outputs):  # the table is used again for the next chunk of draws
        while searches[j * _SEARCH + _OUTPUT] != j:
            _exchange(request, j, int(searches[j * _SEARCH + _OUTPUT]))
    return 1.0
