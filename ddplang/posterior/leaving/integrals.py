"""Integrals over what belongs to one row or unit, by importance sampling within each draw.

A draw's own value counts as one of the replicates. The mean of the inverse of their average is then exactly the
inverse of the leave-one-out density, however few they are; and if the others all miss, its share of the sum shows it.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ddplang.analysis.evaluate import Evaluator, NeedsData
from ddplang.ir.model import Variable
from ddplang.posterior.fitted import Fitted
from ddplang.sampler.engine import places_for
from ddplang.symbolic.expr import ELEMENT, Expr


def enough_draws(fitted: Fitted) -> Fitted:
    return fitted.thinned_in_chains(max(8, 1000 // fitted.chains))


class Integrated(NamedTuple):
    """Log likelihoods by draw and unit, and for each unit the mean share of them that is owed to its own values."""

    logs: np.ndarray
    own_share: np.ndarray

    @staticmethod
    def of(own: np.ndarray, others: np.ndarray) -> Integrated:
        logs = np.logaddexp(own, others)
        return Integrated(logs, np.exp(own - logs).mean(axis=0))


class Proposal:
    """A Student t law fitted to some draws. Entries that are `whole` numbers are drawn singly, as often as they occur.

    Raises LinAlgError if the draws are too few or too alike.
    """

    def __init__(self, draws: np.ndarray, whole: np.ndarray) -> None:
        if len(draws) <= 2 * len(whole):
            raise np.linalg.LinAlgError
        self.whole, smooth = whole, draws[:, ~whole]
        self.tables = [np.unique(column, return_counts=True) for column in draws[:, whole].T]
        self.centre, self.freedom, self.count = smooth.mean(axis=0), 4 + smooth.shape[1] / 2, len(draws)
        self.factor = np.linalg.cholesky((smooth - self.centre).T @ (smooth - self.centre) / len(draws))
        self.whitener = np.linalg.inv(self.factor).T

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        found, spread = np.empty((count, len(self.whole))), rng.chisquare(self.freedom, (count, 1)) / self.freedom
        found[:, ~self.whole] = self.centre + rng.normal(size=(count, len(self.centre))) @ self.factor.T / spread**0.5
        for place, (values, counts) in zip(np.flatnonzero(self.whole), self.tables, strict=True):
            found[:, place] = rng.choice(values, count, p=counts / self.count)
        return found

    def log_density(self, points: np.ndarray) -> np.ndarray:
        size, freedom = len(self.centre), self.freedom
        distances = (((points[:, ~self.whole] - self.centre) @ self.whitener) ** 2).sum(axis=1)
        found = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2) - size / 2 * math.log(freedom * math.pi)
        logs = found - np.log(np.diag(self.factor)).sum() - (freedom + size) / 2 * np.log1p(distances / freedom)
        for column, (values, counts) in zip(points[:, self.whole].T, self.tables, strict=True):
            logs += np.log(counts[np.searchsorted(values, column)] / self.count)
        return logs


class SharedValues(Evaluator):
    """Works out expressions of the shared variables by draw, at some `elements` of one variable's domain."""

    def __init__(self, fitted: Fitted, variable: Variable | None = None, elements: np.ndarray | None = None) -> None:
        super().__init__(fitted.design.constants)
        self.design, self.places = fitted.design, places_for(fitted.problem.plan, fitted.design)
        self.block, self.elements = fitted.samples.trace[:, fitted.samples.layout.shared], elements
        rows = self.design.element_rows(variable.domain) if variable and variable.domain else None
        self.rows = None if rows is None else rows[elements]

    def from_data(self, node: Expr) -> Any:
        if node is ELEMENT:
            return self.elements
        if node.known:
            return self.design.by_row(node)[self.rows] if node.sources("column") else self.design.evaluate(node)
        leaf, index = (node.args[0], self.evaluate(node.args[1])) if node.op == "item" else (node, 0)
        if leaf.op != "variable" or leaf.data.mixture is not None or np.ndim(index) > 1:
            raise NeedsData
        return self.block[:, self.places.offset[leaf.data] + np.atleast_1d(index).astype(int)]

    def by_draw(self, node: Expr) -> np.ndarray:
        """With shape (draw, 1)."""
        return np.broadcast_to(self.evaluate(node), (len(self.block), 1))
