"""Every argument stays in its domain, and each kernel suits its column."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ddplang.analysis.evaluate import Evaluator, NeedsData
from ddplang.analysis.matrices import is_covariance, multiple_of
from ddplang.analysis.ranges import Ranges
from ddplang.analysis.tight import tight
from ddplang.diagnostics import Diagnostic
from ddplang.families.base import Distribution, Family
from ddplang.families.multivariate import InvWishart, Matrix, symmetric
from ddplang.ir.model import Kernel, Program, Requirement, flattened
from ddplang.symbolic.algebra import polynomial, slopes
from ddplang.symbolic.expr import ONE, STICK_INDEX, ZERO, Expr, substitute, total
from ddplang.symbolic.interval import FLAG, NON_NEGATIVE, OPEN_UNIT, POSITIVE, PROBABILITY, Interval

_MAX_MATRIX_CASES = 200
_MENDS = {
    POSITIVE: "give it a positive prior such as `HalfNormal(1)`, wrap it in `exp(...)`, or type the column `positive`",
    NON_NEGATIVE: "give it a prior with no negative values such as `HalfNormal(1)`, or wrap it in `exp(...)`",
    PROBABILITY: "give it a prior such as `Beta(1, 1)`, or wrap it in `logistic(...)`",
    OPEN_UNIT: "give it a prior such as `Beta(1, 1)`, or wrap it in `logistic(...)`",
    FLAG: "write a comparison such as `x > 0`, or use a `flag` column",
}


def check(program: Program, evaluator: Evaluator) -> Iterator[Diagnostic | str]:
    ranges, hopeful = Ranges(evaluator), Ranges(evaluator, hopeful=True)
    for requirement in (_up_to_last_stick(each, program) for each in program.requirements):
        if not requirement.by_row and not _met(requirement, ranges):
            # What rests on a summary is settled when the data arrive.
            deferred = requirement.known and requirement.code != "type" and _needs_data(requirement, evaluator)
            if not deferred and not _met(requirement, hopeful):
                yield _unmet(requirement, ranges)
    for kernel in program.kernels:
        yield from _check_kernel(kernel, program)


def _up_to_last_stick(requirement: Requirement, program: Program) -> Requirement:
    tail = None if requirement.masses_of is None else program.mixtures[requirement.masses_of].tail
    if tail is None or tail.limit is None or requirement.known:
        return requirement
    return replace(requirement, guard=requirement.guard * (tail.limit >= STICK_INDEX))


def _needs_data(requirement: Requirement, evaluator: Evaluator) -> bool:
    with suppress(NeedsData):
        for entry in flattened(requirement.subject):
            evaluator.evaluate(entry)
        return False
    return True


def _met(requirement: Requirement, ranges: Ranges) -> bool:
    if not ranges.can_be(requirement.guard, True):
        return True
    ranges, subject = ranges.assuming(requirement.guard), requirement.subject
    if not isinstance(subject, Expr):
        return _positive_definite(subject, ranges)
    if np.isnan(ranges.evaluator.number(subject) or 0):
        return False
    if requirement.domain is None:
        return ranges.atoms.never_zero(subject)
    return ranges(subject).within(requirement.domain) or tight(subject, ranges).within(requirement.domain)


def _unmet(requirement: Requirement, ranges: Ranges) -> Diagnostic:
    subject, domain = requirement.subject, requirement.domain
    if not isinstance(subject, Expr):
        message = f"{requirement.what} is not provably symmetric and positive definite"
        note, mend = (
            "only such a matrix is a covariance",
            "use `diag([...])` of positive values, or an `InvWishart` draw",
        )
    elif domain is None:
        message = f"{requirement.what} must not be zero"
        value = ranges.evaluator.number(subject)
        note = f"it is {value:g}" if value is not None else "it cannot be proved that this has no chance of being zero"
        mend = "guard it with `if`, or use a value that is plainly not zero, such as `exp(...)` or a `positive` column"
    else:
        found = tight(subject, ranges.assuming(requirement.guard))
        value = ranges.evaluator.number(subject)
        message = f"{requirement.what} must be {domain}"
        note = f"it is {value:g}" if value is not None else f"as far as can be proved, it is {_anything(found)}"
        mend = "change the value" if value is not None else _MENDS.get(domain, "restrict its prior with `Truncated`")
    if requirement.code == "order-support":
        note, mend = note + ", and a negative step would reverse the order", "use a step such as `HalfNormal(1)`"
    return Diagnostic(requirement.code, message, requirement.span, note, mend)


def _anything(interval: Interval) -> str:
    return "any number" if interval == Interval() else str(interval)


def _determinant(matrix: Matrix) -> Expr:
    if len(matrix) == 1:
        return matrix[0][0]
    minors = [tuple(row[:j] + row[j + 1 :] for row in matrix[1:]) for j in range(len(matrix))]
    return total((-1) ** j * matrix[0][j] * _determinant(minor) for j, minor in enumerate(minors))


def _positive_definite(matrix: Matrix, ranges: Ranges) -> bool:
    """Each side of a choice, such as that between a head's matrices and the tail's, is looked at once."""
    cases, seen = [matrix], {matrix}
    for case in cases:
        if _plainly_positive_definite(case, ranges):
            continue
        if case[0][0].op != "where" or len(cases) > _MAX_MATRIX_CASES:
            return False
        for side in ({case[0][0].args[0]: value} for value in (ZERO, ONE)):
            chosen = tuple(tuple(substitute(entry, side) for entry in row) for row in case)
            cases += {chosen} - seen
            seen.add(chosen)
    return True


def _plainly_positive_definite(matrix: Matrix, ranges: Ranges) -> bool:
    size = len(matrix)
    pairs = [(i, j) for i in range(size) for j in range(i)]
    numbers = [[ranges.evaluator.number(entry) for entry in row] for row in matrix]
    if all(entry is not None for row in numbers for entry in row):
        return bool(is_covariance(np.array(numbers, float)))
    if any(polynomial(matrix[i][j] - matrix[j][i]) for i, j in pairs):
        return False
    if all(matrix[i][j].value == 0 for i, j in pairs):
        return all(tight(matrix[i][i], ranges).within(POSITIVE) for i in range(size))
    for variable in matrix[0][0].sources("variable"):
        if isinstance(variable.law, InvWishart) and len(variable.law.scale) == size:
            split = multiple_of(matrix, symmetric(variable.leaf, size))
            if split and ranges(split[0]).within(POSITIVE):
                return all(entry is ZERO for entry in flattened(split[1])) or _positive_definite(split[1], ranges)
    minors = (_determinant(tuple(row[:k] for row in matrix[:k])) for k in range(1, size + 1))
    if size <= 3 and all(tight(minor, ranges).within(POSITIVE) for minor in minors):
        return True
    # A positive number times a fixed matrix.
    corner = matrix[0][0]
    for factor in [part for part in (corner, *corner.args) if not part.known and ranges(part).within(POSITIVE)]:
        parts = [[slopes(entry, [factor]) for entry in row] for row in matrix]
        if all(part is not None and ONE not in part for row in parts for part in row):
            return _positive_definite(tuple(tuple((p or {}).get(factor, ZERO) for p in row) for row in parts), ranges)
    return False


def _check_kernel(kernel: Kernel, program: Program) -> Iterator[Diagnostic]:
    law = kernel.law
    sticks = [stick for mixture in program.mixtures for stick in mixture.sticks]
    used = {column for part in (*law.arguments, *sticks) for column in part.sources("column")}
    for response in sorted(used & program.responses, key=lambda column: column.name):
        message = f"the response `{response.name}` is used as a covariate"
        note = "responses are independent given the component, and the masses are drawn before them"
        mend = "model them jointly with `MvNormal`, or use a summary such as `mean(...)`"
        yield Diagnostic("circular", message, kernel.span, note, mend)

    discrete = isinstance(law, Distribution) and law.discrete
    for column in kernel.columns:
        whole = column.type in ("count", "flag")
        if discrete and not whole and kernel.how != "between":
            problem, mend = "draws whole numbers", f"declare `data {column.name}: count`, or use a continuous kernel"
        elif whole and not discrete and not kernel.width and kernel.how != "between":
            problem, mend = "is continuous", "use a kernel for counts, or end this one with `rounded to 1`"
        elif column.type == "real" and kernel.how == "exact" and isinstance(law, Family) and law.scale == "log":
            problem, mend = "draws only positive values", f"declare `data {column.name}: positive`"
        else:
            continue
        message = f"`{law.name}` {problem}, but `{column.name}` is `{column.type}`"
        yield Diagnostic("support", message, kernel.span, "a kernel must suit its column's type", mend)
