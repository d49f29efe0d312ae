"""Every argument stays in its domain. That is proved, or shown to be false, or else watched while sampling."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from ddplang.analysis.definite import is_positive_definite
from ddplang.analysis.evaluate import Evaluator, NeedsData
from ddplang.analysis.invented import Invented
from ddplang.analysis.ranges import Ranges
from ddplang.analysis.signs import Effort, SharpRanges
from ddplang.analysis.tight import tight
from ddplang.analysis.trials import Trials, with_ancestors
from ddplang.check.breaches import Breach, Search, demand, parts, rows_to_try
from ddplang.diagnostics import Diagnostic
from ddplang.ir.model import Program, Requirement, flattened
from ddplang.symbolic.expr import STICK_INDEX, Expr, walk
from ddplang.symbolic.interval import FLAG, NON_NEGATIVE, OPEN_UNIT, POSITIVE, PROBABILITY, Interval

_TRIALS, _FIRST_TRIALS = 8_000, 400
_MOST_TABLES, _MOST_PROOFS_ON_TABLES, _MOST_BRANCHES = 48, 4, 8
_MENDS = {
    POSITIVE: "give it a positive prior such as `HalfNormal(1)`, wrap it in `exp(...)`, or type the column `positive`",
    NON_NEGATIVE: "give it a prior with no negative values such as `HalfNormal(1)`, or wrap it in `exp(...)`",
    PROBABILITY: "give it a prior such as `Beta(1, 1)`, or wrap it in `logistic(...)`",
    OPEN_UNIT: "give it a prior such as `Beta(1, 1)`, or wrap it in `logistic(...)`",
    FLAG: "write a comparison such as `x > 0`, or use a `flag` column",
    None: "guard it with `if`, or use a value that is plainly not zero, such as `exp(...)` or a `positive` column",
}


@dataclass
class Domains:
    """`breaches` are the errors that arise in a row of the data."""

    errors: list[Diagnostic] = field(default_factory=list)
    breaches: list[Breach] = field(default_factory=list)
    undecided: list[Requirement] = field(default_factory=list)


_decided: WeakKeyDictionary[Evaluator, Domains] = WeakKeyDictionary()


def check(program: Program, evaluator: Evaluator) -> Iterator[Diagnostic]:
    domains = decided(program, evaluator)
    yield from domains.errors
    for requirement in () if domains.errors else domains.undecided:
        message = f"{demand(requirement)}, which could be neither proved nor refuted"
        note = "it is checked while sampling, and a run stops with an error if it fails"
        mend = "nothing need change; written with `exp`, `logistic`, `min` or `max`, it may be provable"
        yield Diagnostic("support-unproven", message, requirement.span, note, mend, "note")


def decided(program: Program, evaluator: Evaluator) -> Domains:
    """An evaluator serves one program."""
    if evaluator not in _decided:
        _decided[evaluator] = judged(program, evaluator)
    return _decided[evaluator]


def judged(program: Program, evaluator: Evaluator) -> Domains:
    return _Judge(program, evaluator).judge_all()


def has_data(nodes: list[Expr], evaluator: Evaluator) -> bool:
    with suppress(NeedsData):
        for node in walk(*nodes, stop=lambda node: node.known):
            if node.known:
                evaluator.evaluate(node)
        return True
    return False


_SINGULAR = "`cov` is singular if columns are collinear or outnumber the rows; use `diag(var(...))`, or add that to it"


def mend_of(requirement: Requirement) -> str:
    if not isinstance(requirement.subject, Expr):
        return "narrow the priors of its entries, or use `diag([...])` of positive values or an `InvWishart` draw"
    return _MENDS.get(requirement.domain, "restrict its prior with `Truncated`")


class _Judge:
    def __init__(self, program: Program, evaluator: Evaluator) -> None:
        self.program, self.evaluator, self.effort, self.found = program, evaluator, Effort(), Domains()
        self.ranges, self.hopeful = Ranges(evaluator), Ranges(evaluator, hopeful=True)

    def judge_all(self) -> Domains:
        for written in self.program.requirements:
            requirement = _up_to_last_stick(written, self.program)
            if not requirement.by_row and not self._is_met(requirement):
                self._judge(requirement)
        return self.found

    def _is_met(self, requirement: Requirement) -> bool:
        """What rests on a summary is settled when the data arrive."""
        if self._proved(requirement, self.ranges):
            return True
        if has_data(flattened(requirement.subject), self.evaluator):
            return False
        if requirement.known and requirement.code != "type":
            return True
        return any(node.op == "summary" for node in walk(*parts(requirement))) and self._proved(
            requirement, self.hopeful
        )

    def _proved(self, requirement: Requirement, ranges: Ranges) -> bool:
        if not ranges.can_be(requirement.guard, True):
            return True
        ranges, subject, domain = ranges.assuming(requirement.guard), requirement.subject, requirement.domain
        if not isinstance(subject, Expr):
            return is_positive_definite(subject, ranges, self.effort)
        if np.isnan(ranges.evaluator.number(subject) or 0):
            return False
        if domain is None:
            return ranges.atoms.never_zero(subject) or SharpRanges(ranges, self.effort).is_never_zero(subject)
        if ranges(subject).within(domain) or (found := tight(subject, ranges)).within(domain):
            return True
        return (found & self._sharp(subject, ranges, domain.low, domain.high)).within(domain)

    def _sharp(self, subject: Expr, ranges: Ranges, *marks: float) -> Interval:
        sharp = SharpRanges(ranges, self.effort)
        found = sharp(subject)
        for mark in marks:
            if np.isfinite(mark) and found.has(mark):
                found &= sharp.side(subject, mark)
        return found

    def _judge(self, requirement: Requirement) -> None:
        # A condition's type and an order's steps are taken for granted elsewhere, so only a proof will do.
        if requirement.code != "support" or requirement.known:
            self.found.errors.append(self._unproved(requirement))
            return
        is_open = False
        for branch in _branches(requirement):
            if branch is not requirement and self._proved(branch, self.ranges):
                continue
            real = has_data(with_ancestors(parts(branch)), self.evaluator)
            outcome = (
                (self._search(branch, self.evaluator, _TRIALS).breach() or False) if real else self._invent(branch)
            )
            if isinstance(outcome, Breach):
                note = outcome.example
                error = Diagnostic("support", demand(requirement), requirement.span, note, mend_of(requirement))
                self.found.errors.append(error)
                self.found.breaches += [outcome] if real and outcome.row is not None else []
                return
            is_open |= not outcome
        self.found.undecided += [requirement] * is_open

    def _search(self, requirement: Requirement, evaluator: Evaluator, count: int) -> Search:
        rng = np.random.default_rng(0)
        rows = rows_to_try(requirement, evaluator, count, rng)
        return Search(requirement, Trials(self.program, evaluator, rows, rng))

    def _invent(self, requirement: Requirement) -> Breach | bool:
        """True if it is proved for some table, and a breach if every table has one."""
        nodes = walk(*with_ancestors(parts(requirement)), stop=lambda node: node.op == "summary")
        inputs = sum(node.op in ("column", "summary") for node in nodes)
        breach, proofs = None, 0
        for number in range(min(1 + 12 * inputs, _MOST_TABLES)):
            table = Invented(self.evaluator.constants, number)
            search = self._search(requirement, table, _FIRST_TRIALS)
            if search.judged and not search.breach():
                if self._proved(requirement, Ranges(table)):
                    return True
                search = self._search(requirement, table, _TRIALS)
                if (proofs := proofs + (not search.breach())) == _MOST_PROOFS_ON_TABLES:
                    break
            breach = breach or search.breach()
        # Few tables that are made up at random have several columns that make a covariance.
        is_telling = isinstance(requirement.subject, Expr) or inputs < 3
        if breach or proofs:
            return breach if breach and is_telling and not proofs else False
        return self._proved(requirement, Ranges(Invented(self.evaluator.constants, 0)))  # it applied to no table

    def _unproved(self, requirement: Requirement) -> Diagnostic:
        subject, mend = requirement.subject, mend_of(requirement)
        if not isinstance(subject, Expr):
            note = "only such a matrix is a covariance"
        elif (value := self.evaluator.number(subject)) is not None:
            note, mend = f"it is {value:g}", _SINGULAR if subject.op == "least_eigenvalue" else "change the value"
        else:
            found = tight(subject, self.ranges.assuming(requirement.guard))
            note = f"as far as can be proved, it is {'any number' if found == Interval() else found}"
        if requirement.code == "order-support":
            note, mend = note + ", and a negative step would reverse the order", "use a step such as `HalfNormal(1)`"
        return Diagnostic(requirement.code, demand(requirement), requirement.span, note, mend)


def _branches(requirement: Requirement) -> list[Requirement]:
    """Each side of an `if` must meet it, though a given table may have no row on that side."""
    pending, found = [requirement], list[Requirement]()
    while pending:
        each = pending.pop()
        if isinstance(each.subject, Expr) and each.subject.op == "where" and len(pending + found) < _MOST_BRANCHES:
            test, then, otherwise = each.subject.args
            sides = (otherwise, 1 - test), (then, test)
            pending += [replace(each, subject=side, guard=each.guard * holds) for side, holds in sides]
        else:
            found.append(each)
    return found


def _up_to_last_stick(requirement: Requirement, program: Program) -> Requirement:
    tail = None if requirement.masses_of is None else program.mixtures[requirement.masses_of].tail
    if tail is None or tail.limit is None or requirement.known:
        return requirement
    return replace(requirement, guard=requirement.guard * (tail.limit >= STICK_INDEX))
