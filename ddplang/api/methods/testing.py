"""Distances between distributions, their tests, and benchmark doses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ddplang.api.methods.sampled import Sampled
from ddplang.posterior import hypotheses
from ddplang.posterior.benchmark import BenchmarkDose, benchmark_dose
from ddplang.posterior.distances import Compared, distances, require_effect_on_distances
from ddplang.posterior.results import Draws, Table


class Testing(Sampled):
    def distance(
        self, name: str, a: Any, b: Any, by: str | None = None, at: object = None, response: str | None = None
    ) -> Draws:
        """The mass of the components in which a process differs between two cells; `by="cdf"`, the widest cdf gap."""
        compared = Compared.named(self.model.program, name)
        require_effect_on_distances(self.fitted, at, [(compared, by or "mass")], response)
        found = distances(self.fitted, compared, [(a, b)], by or "mass", at, response)
        return Draws.of(self.fitted.by_chain(found[:, 0]))

    def tests(
        self,
        pairs: Sequence[tuple[Any, Any]] | None = None,
        within: float | None = None,
        by: str | None = None,
        at: object = None,
        name: str | None = None,
        level: float = 0.95,
    ) -> Table:
        """The model's tests, or those of other `pairs`. A Bayes factor above 1 is evidence of a difference."""
        table, asked = hypotheses.Tests(), hypotheses.hypotheses(self.fitted.design, name, pairs, within, by, at)
        require_effect_on_distances(self.fitted, at, [(each.compared, each.by) for each in asked])
        for tested in asked:
            posterior, prior = self._distances.posterior(tested), self._distances.prior(tested)
            rows = hypotheses.test_table(self.fitted, tested, posterior, prior, level)
            table += self._adequacy.marked(self.fitted, tested, rows)
        hypotheses.warn_of_lopsided_priors(table)
        return table

    def benchmark(
        self,
        column: str | None = None,
        bmr: float | None = None,
        risk: str | None = None,
        cutoff: float | str | None = None,
        p0: float | None = None,
        adverse: str | None = None,
        at: Mapping[str, Any] | None = None,
        response: str | None = None,
    ) -> BenchmarkDose:
        """Draws of the least dose with this change from the controls; by default 10% extra risk, or one sd."""
        return benchmark_dose(self.fitted, column, bmr, risk, cutoff, p0, adverse, at, response)
