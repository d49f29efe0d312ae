"""The numbers that studies report. docs/effects.md explains each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ddplang.api.methods.sampled import Sampled
from ddplang.posterior.estimands import effects
from ddplang.posterior.estimands.comparison import Comparison
from ddplang.posterior.estimands.incidence import Competing
from ddplang.posterior.estimands.roc import Discrimination, Roc
from ddplang.posterior.results import Draws


class Estimating(Sampled):
    def effect(
        self,
        column: str,
        a: Any,
        b: Any,
        of: str = "mean",
        y: object = None,
        q: object = None,
        upper: object = None,
        scale: str = "difference",
        at: Mapping[str, Any] | None = None,
        among: object = None,
        after: object = None,
        response: str | None = None,
    ) -> effects.Effect:
        """Of setting `column` to `b` rather than `a`, standardised over the fitted rows or those that `among` picks."""
        contrast = effects.Contrast.asked(of, scale, after, y=y, q=q, upper=upper)
        return effects.effect(Comparison.asked(self.fitted, column, a, b, response, at, among), contrast)

    def auc(
        self,
        column: str,
        a: Any,
        b: Any,
        at: Mapping[str, Any] | None = None,
        among: object = None,
        response: str | None = None,
    ) -> Draws:
        """The chance that a response at `b` exceeds one at `a` with the same covariates, a tie counting a half."""
        return Discrimination.asked(self.fitted, column, a, b, response, at, among).area()

    def roc(
        self,
        column: str,
        a: Any,
        b: Any,
        at: Mapping[str, Any] | None = None,
        among: object = None,
        response: str | None = None,
        fpr: object = None,
    ) -> Roc:
        """The sensitivity for `b` at each rate `fpr` of false positives in `a`; with `auc`, `partial_auc`, `youden`."""
        return Roc.drawn(Discrimination.asked(self.fitted, column, a, b, response, at, among), fpr)

    def incidence(
        self,
        y: object,
        response: str | None = None,
        among: Sequence[str] | None = None,
        at: object = None,
        average: bool = False,
        after: object = None,
    ) -> Draws:
        """The chance that this response is the least of `among`, and at most `y`. Without one, each on a last axis."""
        risks = Competing.asked(self.fitted, response, among)
        return risks.incidence(risks.points(at, average), y, after)
