"""One joint update of variables in which the log posterior is quadratic; `block` has the symbols.

The free coordinates are integrated out, by the first rows of the Cholesky factor of H. The restricted ones are drawn
from what remains, and then the free ones from their normal law given those, last to first.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, invoke, shifted
from ddplang.native.matrices import dot
from ddplang.native.special import INF, LOG_ROOT_2PI
from ddplang.sampler.updates.block import Block
from ddplang.sampler.updates.terms import current
from ddplang.sampler.updates.update import SAMPLE, SCORE, Focus


@helper
def _eliminate(block: Block) -> bool:
    """Leaves the Cholesky rows of the free coordinates, and the quadratic that remains for the others."""
    size, free, gradient, matrix = block.dense, block.free, block.gradient, block.matrix
    for i in range(free):
        row = block.row(i)
        if not (0 < row[i] < INF and abs(gradient[i]) < INF):
            return False
        inverse_root = 1 / np.sqrt(row[i])
        gradient[i] *= inverse_root
        for j in range(i, size):
            row[j] *= inverse_root
        for k in range(i + 1, size):
            entry = row[k]
            if entry != 0:
                gradient[k] -= entry * gradient[i]
                other, own = shifted(matrix, k * size + k), shifted(row, k)
                for j in range(size - k):
                    other[j] -= entry * own[j]
    for i in range(free, size):
        if not (abs(matrix[i * size + i]) < INF and abs(gradient[i]) < INF):
            return False
        matrix[i * size + i] = max(matrix[i * size + i], 0.0)
        for j in range(free, i):
            matrix[i * size + j] = matrix[j * size + i]
    return True


@helper
def _move(focus: Focus, place: int, pull: float, root: float) -> tuple[float, float]:
    """By a change with the mean pull / root and the sd 1 / root. Gives the change and its log density."""
    values = current(focus)
    change = focus.goal[place] - values[place] if focus.mode == SCORE else (pull + focus.chain.normal()) / root
    values[place] = focus.goal[place] if focus.mode == SCORE else values[place] + change
    return change, 0.0 if focus.mode == SAMPLE else np.log(root) - LOG_ROOT_2PI - (change * root - pull) ** 2 / 2


@Entry
def linear_block(block: Block, focus: Focus) -> float:
    size, change, log_density = block.dense, block.change, 0.0
    if not (block.gather(focus) and _eliminate(block)):
        return np.nan
    if block.free < size:
        for j in range(block.free, size):
            change[j] = -block.effective[j]
        log_density = invoke(block.draw_restricted, block, focus)
        for j in range(block.free, size):
            change[j] += block.effective[j]
    for j in range(block.free - 1, -1, -1):
        row = block.row(j)
        pull = block.gradient[j] - dot(shifted(row, j + 1), shifted(change, j + 1), size - j - 1)
        change[j], term = _move(focus, block.dense_places[j], pull, row[j])
        log_density += term
    for j in range(size if block.levels else 0):  # the levels meet an order's cells, and not its steps
        block.spare[j] = dot(shifted(block.basis, j * size), change, size) if block.has_basis else change[j]
    for first in range(0, block.levels, block.width):
        for entry in range(block.width - 1, -1, -1):
            level = first + entry
            own = shifted(block.diagonal, level * block.width)
            pull = block.work[level] - dot(shifted(block.border, level * size), block.spare, size)
            for k in range(entry + 1, block.width):
                pull -= own[k] * block.work[first + k]
            block.work[level], term = _move(focus, block.places[level], pull, own[entry])
            log_density += term
    return log_density
