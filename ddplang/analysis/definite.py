"""Proves that a matrix is positive definite, by finding the sign of each pivot of Gaussian elimination."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ddplang.analysis.matrices import is_covariance, schur_parts
from ddplang.analysis.ranges import Ranges
from ddplang.analysis.ratios import Ratio, constant
from ddplang.analysis.signs import NOUGHT, Effort, SharpRanges, Signs, sign_of
from ddplang.analysis.tight import tight
from ddplang.families.matrices import LKJ, Covariance
from ddplang.ir.forms import written_out
from ddplang.symbolic.arrays import Matrix, flattened, lower_triangle, place_in
from ddplang.symbolic.expr import ONE, ZERO, Expr, substitute, summands, walk
from ddplang.symbolic.interval import NON_NEGATIVE, POSITIVE, REAL, Interval

# The entries that are not zero, by row and column, on and below the diagonal.
Lower = dict[tuple[int, int], Ratio]

_MAX_CASES = 200
_STEPS_FOR_A_MATRIX = 60_000


def is_positive_definite(matrix: Matrix, ranges: Ranges, effort: Effort) -> bool:
    """Each side of a choice, such as that between a head's matrices and the tail's, is looked at once."""
    cases, seen = [matrix], {matrix}
    for case in cases:
        if _definiteness(case, ranges, effort) == POSITIVE:
            continue
        choices = [entry.args[0] for entry in lower_triangle(case) if entry.op == "where"]
        if not choices or len(cases) > _MAX_CASES:
            return False
        for holds in (False, True):
            side = {choices[0]: ONE if holds else ZERO}
            chosen = tuple(tuple(substitute(entry, side) for entry in row) for row in case)
            if chosen not in seen and ranges.can_be(choices[0], holds):
                cases.append(chosen)
                seen.add(chosen)
    return True


def _definiteness(matrix: Matrix, ranges: Ranges, effort: Effort) -> Interval:
    """The sign of x' M x for every x but 0, if the matrix is symmetric."""
    size = len(matrix)
    numbers = [[ranges.evaluator.number(entry) for entry in row] for row in matrix]
    if all(entry is not None for row in numbers for entry in row) and is_covariance(np.array(numbers, float)):
        return POSITIVE
    off_diagonal = [matrix[i][j] for i in range(size) for j in range(size) if i != j]
    if set(off_diagonal) <= {ZERO} and all(tight(matrix[i][i], ranges).within(POSITIVE) for i in range(size)):
        return POSITIVE
    for base in _drawn_matrices(matrix):
        # By Schur's theorem, an entrywise product with a semidefinite matrix whose diagonal is positive stays definite.
        multiples, rest = schur_parts(matrix, base) or ((), ())
        is_positive = multiples and all(tight(row[i], ranges).within(POSITIVE) for i, row in enumerate(multiples))
        if is_positive and (len(set(flattened(multiples))) == 1 or _definiteness(multiples, ranges, effort).low >= 0):
            return sign_of(POSITIVE + _definiteness(rest, ranges, effort))
    if matrix[0][0].op == "where" and any(entry.op == "where" for entry in off_diagonal):
        return REAL  # its sides are simpler
    signs, found = SharpRanges(ranges, effort).signs, REAL
    with effort.attempt(_STEPS_FOR_A_MATRIX):
        if not any(signs.ratios.of(matrix[i][j] - matrix[j][i]).scale for i in range(size) for j in range(i)):
            for parts in _splittings(matrix, signs):
                total = NOUGHT
                for part in parts:
                    total = sign_of(total + _by_elimination(part, size, signs)) if total != REAL else REAL
                if (found := found & total) == POSITIVE:
                    break
    return found


def _drawn_matrices(matrix: Matrix) -> Iterator[Matrix]:
    """The draws of its own size that a matrix reads."""
    for read in walk(matrix[-1][0]):
        variable = read.args[0].data if read.op == "item" and read.args[0].op == "variable" else None
        if variable and isinstance(variable.law, Covariance | LKJ) and variable.law.size.value == len(matrix):
            yield written_out(variable.value_at(place_in(read.args[1])[0]))


def _splittings(matrix: Matrix, signs: Signs) -> Iterator[list[Lower]]:
    """Ways to write it as a sum, the finest first: variance components and factors each have unknowns of their own."""
    ratios, groups = signs.ratios, list[tuple[set[int], list[tuple[int, int, Expr]]]]()
    for i, row in enumerate(matrix):
        for j, term in ((k, each) for k in range(i + 1) for each in summands(row[k]) if each is not ZERO):
            drawn = {k for k in ratios.of(term).unknowns if not ratios.unknowns[k].node.known} or {-1}
            linked = [group for group in groups if group[0] & drawn]
            groups = [group for group in groups if not group[0] & drawn]
            terms = [each for _, members in linked for each in members]
            groups.append((drawn.union(*(group[0] for group in linked)), [*terms, (i, j, term)]))

    def summed(chosen: list[list[tuple[int, int, Expr]]]) -> Lower:
        entries: Lower = {}
        for i, j, term in (each for members in chosen for each in members):
            entries[i, j] = ratios.sum(entries.get((i, j), constant(0)), ratios.of(term))
        return entries

    fixed = [members for drawn, members in groups if -1 in drawn]
    diagonal = [members for drawn, members in groups if -1 not in drawn and all(i == j for i, j, _ in members)]
    full = [members for drawn, members in groups if -1 not in drawn and any(i != j for i, j, _ in members)]
    if len(groups) > 1:
        yield [*(summed([members]) for members in full), summed(diagonal + fixed)]
    if diagonal and len(full + fixed) > 1:
        yield [summed(full + fixed), summed(diagonal)]
    yield [summed(full + fixed + diagonal)]


def _by_elimination(entries: Lower, size: int, signs: Signs) -> Interval:
    left, least = dict(entries), POSITIVE
    for k in range(size):
        pivot = left.get((k, k), constant(0))
        column = {i: left[i, k] for i in range(k + 1, size) if (i, k) in left and left[i, k].scale}
        sign = signs.of(pivot)
        if sign.low < 0 or (column and sign != POSITIVE):
            return REAL
        least = least if sign == POSITIVE else NON_NEGATIVE
        for i, entry in column.items():
            multiple = -entry * pivot**-1
            for j in (j for j in column if j <= i):
                left[i, j] = signs.ratios.sum(left.get((i, j), constant(0)), multiple * column[j])
    return least
