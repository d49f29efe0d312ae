"""Functionals of the random distributions."""

from __future__ import annotations

from ddplang.api.methods.sampled import Sampled
from ddplang.posterior import functionals, moments
from ddplang.posterior.after import conditioned, variance
from ddplang.posterior.functionals import Response
from ddplang.posterior.results import Draws


class Distributions(Sampled):
    """With `after`, each is of the response given that it exceeds that value."""

    def density(
        self, y: object, at: object = None, average: bool = False, response: str | None = None, after: object = None
    ) -> Draws:
        """The random density at `y`; for counts, the probability. With several responses, their joint density."""
        if response is None and after is None and len(functionals.unnamed_responses(self.fitted.program, at)) > 1:
            return functionals.joint_density(self.fitted, y, at, average)
        return conditioned(Response.asked(self.fitted, response, at, average), after).density(y)

    def cdf(
        self, y: object, at: object = None, average: bool = False, response: str | None = None, after: object = None
    ) -> Draws:
        """The probability of at most `y`."""
        return conditioned(Response.asked(self.fitted, response, at, average), after).cdf(y)

    def survival(
        self, y: object, at: object = None, average: bool = False, response: str | None = None, after: object = None
    ) -> Draws:
        """The probability of more than `y`."""
        return conditioned(Response.asked(self.fitted, response, at, average), after).survival(y)

    def hazard(
        self, y: object, at: object = None, average: bool = False, response: str | None = None, after: object = None
    ) -> Draws:
        """The density at `y` over the probability of reaching it."""
        return conditioned(Response.asked(self.fitted, response, at, average), after).hazard(y)

    def quantile(
        self, q: object, at: object = None, average: bool = False, response: str | None = None, after: object = None
    ) -> Draws:
        """The least value whose cdf reaches `q`."""
        return conditioned(Response.asked(self.fitted, response, at, average), after).quantile(q)

    def mean(
        self,
        at: object = None,
        average: bool = False,
        response: str | None = None,
        upper: object = None,
        after: object = None,
    ) -> Draws:
        """The mean of the response, or of the smaller of it and `upper`. Several responses add a last axis."""
        program = self.fitted.program
        names = functionals.names_of(program, response) if response else functionals.unnamed_responses(program, at)
        if after is None and len(names) > 1:
            return functionals.means(self.fitted, names, at, average, upper)
        return conditioned(Response.asked(self.fitted, response, at, average), after).mean(upper)

    def variance(
        self,
        at: object = None,
        average: bool = False,
        response: str | None = None,
        noise: bool = True,
        after: object = None,
    ) -> Draws:
        """The variance of the response; without `noise`, of its component's mean alone."""
        return variance(conditioned(Response.asked(self.fitted, response, at, average), after), noise)

    def covariance(self, at: object, response: str | None = None, noise: bool = True) -> Draws:
        """Between the responses of one new unit at each two points of `at`."""
        return moments.covariance(Response.asked(self.fitted, response, at, False), noise)

    def evaluate(self, name: str, at: object = None, average: bool = False) -> Draws:
        """A shared curve, or a definition made of shared parameters and columns."""
        return functionals.shared_curve(self.fitted, name, at, average)
