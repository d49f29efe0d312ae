"""Searches for values at which a requirement fails by more than rounding can explain."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ddplang.analysis.evaluate import Evaluator, NeedsData
from ddplang.analysis.ranges import variable_read
from ddplang.analysis.rounding import Rounded
from ddplang.analysis.trials import Trials, value_of
from ddplang.families.multivariate import ArrayLaw
from ddplang.ir.model import Requirement, flattened
from ddplang.symbolic.arrays import Matrix
from ddplang.symbolic.expr import Expr, walk
from ddplang.symbolic.interval import Interval
from ddplang.symbolic.loops import axis_of

_MOST_NAMED = 6
_OFTEN = 0.01
_MOST_VALUES, _LEAST_TRIALS = 1_000_000, 50


@dataclass(frozen=True)
class Breach:
    """`row` is None where the requirement reads no column."""

    requirement: Requirement
    row: int | None
    example: str


def demand(requirement: Requirement) -> str:
    if not isinstance(requirement.subject, Expr):
        return f"{requirement.what} must be symmetric and positive definite"
    return f"{requirement.what} must {'not be zero' if requirement.domain is None else f'be {requirement.domain}'}"


def parts(requirement: Requirement) -> list[Expr]:
    return [*flattened(requirement.subject), requirement.guard]


def rows_to_try(requirement: Requirement, evaluator: Evaluator, count: int, rng: np.random.Generator) -> np.ndarray:
    """Half of them are those in which something that the data settle is least, greatest or nearest to 0.

    A large expression gets fewer than `count`, as each trial keeps a value of each of its parts.
    """
    columns, size = [], 0
    for node in walk(*parts(requirement), stop=lambda node: node.known):
        size += node.data.size if node.op == "variable" else 1
        with suppress(NeedsData):
            size += len(evaluator.evaluate(node)) if node.op == "array" else 0
            size += 10 * int(evaluator.evaluate(axis_of(node).length)) if node.op == "index" else 0
            columns += [evaluator.evaluate(node)] if node.known and node.sources("column") else []
    count = min(count, max(_MOST_VALUES // size, _LEAST_TRIALS))
    if not columns:
        return np.zeros(count, int)
    keys = (key for each in columns for key in (each, -each, abs(each)))
    extreme = [np.nan_to_num(key, nan=np.inf).argmin() % key.shape[-1] for key in keys]
    return np.concatenate(
        [np.resize(rng.permutation(columns[0].shape[-1]), count // 2), rng.choice(extreme, count // 2)]
    )


class Search:
    """`judged` says whether the requirement applied, with a value that could be worked out, in any trial."""

    def __init__(self, requirement: Requirement, trials: Trials) -> None:
        subject, self.requirement, self.trials = requirement.subject, requirement, trials
        applies = np.broadcast_to(trials(requirement.guard).is_true, trials.size)
        for entry in flattened(subject):
            applies = applies & np.isfinite(trials(entry).error)
        with np.errstate(all="ignore"):
            if isinstance(subject, Expr):
                telling = applies & trials.is_tame & ~trials(subject).dulled
                blurred = _if_often(_at_an_open_end(trials(subject), requirement.domain), telling)
                fails = _outside(trials(subject), requirement.domain) | blurred
            else:
                fails = _not_a_covariance(subject, trials)
        self.judged, self._failed = bool(applies.any()), np.flatnonzero(applies & fails)

    def breach(self) -> Breach | None:
        """In the first row that has one, the example with the least outlandish numbers."""
        if not self._failed.size:
            return None
        trials, subject = self.trials, self.requirement.subject
        failed = self._failed[trials.rows[self._failed] == trials.rows[self._failed].min()]
        named = self._named_draws()
        with np.errstate(all="ignore"):
            oddness = sum(
                (np.nan_to_num(abs(np.log(abs(each[failed]))), posinf=0) for each in named.values()), 0 * failed
            )
        trial = failed[oddness.argmin()]
        where = [f"{name} = {values[trial]:.4g}" for name, values in named.items()][:_MOST_NAMED]
        found = "it is not"
        if isinstance(subject, Expr):
            value, error, _ = (np.broadcast_to(each, trials.size)[trial] for each in trials(subject))
            found = f"it is {value if abs(value) > 2 * error else 0:.4g}"
        by_row = any(part.sources("column") for part in parts(self.requirement))
        found = f"the priors allow values at which {found}"
        example = f"{found} ({', '.join(where)})" if where else found
        return Breach(self.requirement, int(trials.rows[trial]) if by_row else None, example)

    def _named_draws(self) -> dict[str, np.ndarray]:
        """Those that users know by name, which the gamma draws behind a `Dirichlet` are not."""
        named = {}
        for node in walk(*parts(self.requirement), stop=lambda node: node in self.trials.draws):
            variable = variable_read(node) if node in self.trials.draws else None
            if variable and not isinstance(variable.law, ArrayLaw) and not variable.name.endswith("]"):
                named[variable.name] = value_of(variable, self.trials.draws[node])
        return named


def _outside(subject: Rounded, domain: Interval | None) -> np.ndarray:
    value, error, _ = subject
    if domain is None:
        return subject.is_nought
    beyond = (value + 2 * error < domain.low) | (value - 2 * error > domain.high)
    fraction = domain.whole & (abs(value - np.round(value)) > 2 * error)
    return np.where(error == 0, ~domain.holds(value), beyond | fraction)


def _at_an_open_end(subject: Rounded, domain: Interval | None) -> np.ndarray:
    """As far as rounding can tell."""
    ends = [0.0] if domain is None else [end for end, reached in domain.ends if not reached]
    return np.any([abs(subject.value - end) <= 2 * subject.error for end in [*ends, np.nan]], axis=0)


def _if_often(hits: np.ndarray, among: np.ndarray) -> np.ndarray:
    """What is seen in many trials is no accident of rounding."""
    return hits & among & ((hits & among).sum() > max(2, _OFTEN * among.sum()))


def _not_a_covariance(matrix: Matrix, trials: Trials) -> np.ndarray:
    size = len(matrix)
    values, errors, _ = (
        np.stack([np.broadcast_to(part, trials.size) for part in parts], axis=-1).reshape(-1, size, size)
        for parts in zip(*map(trials, flattened(matrix)), strict=True)
    )
    diagonal, doubts = (np.diagonal(each, axis1=1, axis2=2) for each in (values, errors))
    units = 1 / np.sqrt(diagonal[:, :, None] * diagonal[:, None, :])
    scaled, slack = values * units, 2 * (errors * units).sum(axis=(1, 2)) + 1e-9
    is_usable = np.isfinite(scaled).all(axis=(1, 2))
    least = np.linalg.eigvalsh(np.where(is_usable[:, None, None], scaled, np.eye(size)))[:, 0]
    lopsided = abs(scaled - scaled.transpose(0, 2, 1)).max(axis=(1, 2)) > slack
    # Rounding cannot tell a singular matrix from one that is nearly so, but few valid ones are nearly so.
    is_singular = is_usable & (least < slack)
    is_singular &= is_singular.sum() == is_usable.sum()
    is_singular |= _if_often(least < 1e-15, is_usable & trials.is_tame & ~errors.any(axis=(1, 2)))
    return (diagonal + 2 * doubts <= 0).any(axis=1) | (is_usable & ((least < -slack) | lopsided)) | is_singular
