"""Inverts each draw's cdf.

A search starts from the previous draw's answer. On the probit scale a cdf is nearly straight, so secant steps
close in quickly; bisection takes over where they do not, and ends exactly on a jump. Finished searches move
to the end of their tile, so that the few slow ones do not keep the rest working.

Many levels of one cdf first share a table of it. That brackets them all, which settles most levels of a count.
Elsewhere a level is interpolated, but only where each of the four nearest nodes is itself predicted by its
neighbours to within `_PREDICTED`. A cdf cannot hide a narrow component between nodes, as it offsets all later ones.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, shifted, stack, stack_integers
from ddplang.native.matrices import copy, fill
from ddplang.native.special import INF, NAN, midpoint, ndtri
from ddplang.native.structs import Floats
from ddplang.plan.sites import TILE
from ddplang.posterior.compiled.loading import Request, load_draw
from ddplang.posterior.compiled.reading import evaluate_outputs
from ddplang.sampler.state import swap

# What is kept of each search.
_OUTPUT, _TARGET, _LOW, _HIGH, _TRIAL, _LAST, _LAST_ERROR, _SLOPE, _JUMP, _SEARCH = range(10)
WORK = _SEARCH + 2

_SECANT_STEPS, _MAX_STEPS = 12, 200
# On the probit scale. A secant step then errs by about the product of the last two errors.
_CLOSE, _CLOSE_PRODUCT, _CLOSING = 2e-6, 1e-9, 20
_PREDICTED, _NODE_SPACING = 2e-7, 0.02
_MANY_LEVELS, _MOST_NODES = 16, 512
_SIDE = 4  # the neighbours on each side that predict a node
_DEGREE = 2 * _SIDE + 1


@helper
def _probit(cdf: float) -> float:
    return NAN if np.isnan(cdf) else ndtri(min(max(cdf, 1e-300), 1 - 1e-16))


@helper
def _advance(search: Floats, probit: float, attempt: int, whole: int) -> bool:
    """Takes in the cdf at the trial and sets the next. Once it returns True, the answer is the upper end."""
    trial, error = search[_TRIAL], probit - search[_TARGET]
    if np.isnan(probit):
        search[_HIGH] = NAN
        return True
    search[_HIGH if error >= 0 else _LOW] = trial
    low, high = search[_LOW], search[_HIGH]
    secant = (error - search[_LAST_ERROR]) / (trial - search[_LAST])
    slope = secant if 0 < secant < INF else search[_SLOPE] / (8 if attempt else 1)
    # The last step is not tried. Where the cdf has a flat stretch, it is only safe once the slope has settled.
    is_steady = search[_SLOPE] / 2 < secant < 2 * search[_SLOPE] and _CLOSING * abs(error) < abs(search[_LAST_ERROR])
    is_close = abs(error) < _CLOSE and abs(error * search[_LAST_ERROR]) < _CLOSE_PRODUCT and (is_steady or error == 0)
    search[_LAST], search[_LAST_ERROR], search[_SLOPE] = trial, error, slope
    step = trial - error / slope
    if not whole and is_close and low <= step <= high:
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
def _place_nodes(request: Request, start: int, stop: int, nodes: Floats) -> int:
    """At the previous draw's answers, and just below those where the cdf jumps. Gives their number."""
    count, room, level = 0, min(stop - start, _MOST_NODES), -INF
    for j in range(start, stop):
        search = shifted(request.work, j * _SEARCH)
        y = search[_TRIAL]
        jumps = request.whole != 0 or (j + 1 < stop and search[_SEARCH + _TRIAL] == y)
        below = y - 1 if request.whole else np.nextafter(y, -INF)
        if jumps and count < room and (count == 0 or below > nodes[count - 1]):
            nodes[count], count = below, count + 1
        if count < room and (count == 0 or y > nodes[count - 1]) and (jumps or search[_TARGET] > level):
            nodes[count], count, level = y, count + 1, search[_TARGET] + _NODE_SPACING
    return count


@helper
def _divide_differences(probits: Floats, count: int, table: Floats, misses: Floats) -> None:
    """Fills in Newton's table after its first row of nodes, and by how much of a probit each node is mispredicted."""
    for order in range(1, _DEGREE + 1):
        lower, row = shifted(table, (order - 1) * count), shifted(table, order * count)
        for i in range(count - order):
            row[i] = (lower[i + 1] - lower[i]) / (probits[i + order] - probits[i])
    fill(misses, count, INF)
    for i in range(_SIDE, count - _SIDE):
        miss = table[2 * _SIDE * count + i - _SIDE]
        for k in range(1, _SIDE + 1):
            miss *= (probits[i] - probits[i - k]) * (probits[i] - probits[i + k])
        misses[i] = abs(miss / min(table[count + i - 1], table[count + i]))


@helper
def _interpolate(probits: Floats, count: int, table: Floats, above: int, target: float) -> float:
    degree = min(_DEGREE, 2 * min(above, count - above) - 1)
    first, y = above - (degree + 1) // 2, 0.0
    for order in range(degree, -1, -1):
        y = y * (target - probits[first + order]) + table[order * count + first]
    return y


@helper
def _survey(request: Request, start: int, stop: int) -> None:
    """Starts the searches of one point from a table of its cdf. Those that it settles are left with no trial."""
    table, probits, misses = stack((_DEGREE + 1) * _MOST_NODES), stack(_MOST_NODES), stack(_MOST_NODES)
    outputs, count, whole = request.rows // request.group, _place_nodes(request, start, stop, table), request.whole
    trials, found = shifted(request.work, _SEARCH * outputs), shifted(request.work, (_SEARCH + 1) * outputs)
    if count < 2:
        return
    copy(table, shifted(trials, start), count)
    evaluate_outputs(request, start, start + count, trials, found, False)
    for i in range(count):
        probits[i] = _probit(found[start + i])
        if np.isnan(probits[i]):
            return
    _divide_differences(probits, count, table, misses)
    above = 1
    for j in range(start, stop):
        search = shifted(request.work, j * _SEARCH)
        target = search[_TARGET]
        while above > 1 and probits[above - 1] >= target:
            above -= 1
        while above < count - 1 and probits[above] < target:
            above += 1
        guess = _interpolate(probits, count, table, above, target)
        inside = probits[above - 1] < target <= probits[above] and table[above - 1] < guess < table[above]
        settled = usable = inside and whole == 0
        for i in range(max(above - 2, 0), min(above + 2, count)):
            settled &= misses[i] < _PREDICTED
        if settled:
            search[_HIGH], search[_TRIAL] = guess, NAN
            continue
        nearer = above - 1 if 2 * target <= probits[above - 1] + probits[above] else above
        for attempt in range(2):
            node = nearer if attempt else 2 * above - 1 - nearer
            search[_TRIAL] = table[node]
            settled = _advance(search, probits[node], attempt, whole)
        at_jump = search[_LOW] < search[_JUMP] <= search[_HIGH]
        search[_TRIAL] = NAN if settled else guess if usable and not at_jump else search[_TRIAL]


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
    attempt, keeps, targets, sources = 0, group <= TILE, stack_integers(TILE), stack_integers(TILE)
    for j in range(stop - 1, start - 1, -1):
        if np.isnan(searches[j * _SEARCH + _TRIAL]):
            stop -= 1
            _exchange(request, j, stop)
    while stop > start and attempt < _MAX_STEPS:
        for j in range(start, stop):
            trials[j] = searches[j * _SEARCH + _TRIAL]
        evaluate_outputs(request, start, stop, trials, found, keeps and attempt > 0)
        moved = 0
        for j in range(stop - 1, start - 1, -1):
            if _advance(shifted(searches, j * _SEARCH), _probit(found[j]), attempt, request.whole):
                stop -= 1
                _exchange(request, j, stop)
                for row in range(group if j < stop else 0):
                    targets[moved], sources[moved] = (j - start) * group + row, (stop - start) * group + row
                    moved += 1
        for index in range(chain.mixture_count):
            for slot in range(chain.mixtures[index].used):
                terms = chain.mixtures[index].terms[slot]
                for k in range(moved):
                    terms[targets[k]] = terms[sources[k]]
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
        start = 0
        for j in range(outputs):
            search = shifted(searches, j * _SEARCH)
            if draw == first or request.argument_stride:
                search[_TARGET] = ndtri(request.arguments[draw * request.argument_stride + j])
            search[_TRIAL] = search[_HIGH] if abs(search[_HIGH]) < INF else 0.0
            search[_SLOPE] = search[_SLOPE] if 1e-100 < search[_SLOPE] < 1e100 else 1.0
            search[_LOW], search[_HIGH], search[_LAST], search[_LAST_ERROR] = -INF, INF, NAN, NAN
            if j + 1 == outputs or request.points[j + 1] != request.points[j]:
                if j + 1 - start >= _MANY_LEVELS:
                    _survey(request, start, j + 1)
                start = j + 1
        for start in range(0, outputs, step):
            _solve_tile(request, start, min(start + step, outputs))
        for j in range(outputs):
            while searches[j * _SEARCH + _OUTPUT] != j:
                _exchange(request, j, int(searches[j * _SEARCH + _OUTPUT]))
            out[(draw - first) * outputs + j] = searches[j * _SEARCH + _HIGH]
        if request.chain.halted:
            return 0.0
    return 1.0
