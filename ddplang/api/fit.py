"""The result of sampling."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ddplang.api.progress import progress_display
from ddplang.design.design import Design
from ddplang.diagnostics import DdpWarning, UnknownQuantity, suggestion
from ddplang.plan.explain import Explanation, explain
from ddplang.posterior import functionals, hypotheses, moments, predict
from ddplang.posterior.benchmark import BenchmarkDose, benchmark_dose
from ddplang.posterior.classes import classes
from ddplang.posterior.conflict import warn_of_order_conflicts
from ddplang.posterior.distances import Compared, distances
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import Response
from ddplang.posterior.results import Draws, Table
from ddplang.run.chains import Progress
from ddplang.run.convergence import MAX_R_HAT, MIN_ESS, Convergence, Mixing
from ddplang.run.limits import core_count
from ddplang.run.prior_scale import warn_of_distant_priors
from ddplang.run.run import Run, Settings, run
from ddplang.run.sampler import Problem

if TYPE_CHECKING:
    from ddplang.api.model import Model

_STOPPED = {
    "converged": "ran until converged",
    "draws": "made the draws that were asked for",
    "max_draws": "stopped at `max_draws`",
    "budget": "stopped when its time budget ran out",
    "interrupt": "was interrupted",
}


def monitored(fitted: Fitted) -> dict[str, np.ndarray]:
    """Only quantities that do not depend on the labels of components."""
    found = fitted.scalars(declared_only=True) | {"log likelihood": fitted.log_likelihood}
    for tested in hypotheses.hypotheses(fitted.design):
        for (a, b), draws in zip(tested.labels, tested.distances(fitted).T, strict=True):
            found[f"distance({tested.compared.name}, {a}, {b}) by {tested.by}"] = fitted.by_chain(draws)
    return found


def fit_model(
    model: Model, design: Design, settings: Settings, headers: dict[str, str], progress: bool | Progress | None
) -> Fit:
    problem = Problem(model.sampler_plan, model.module, design)
    cores = settings.cores or core_count()
    hypotheses.hypotheses(design)  # a test that cannot be made should fail before the wait
    with progress_display(progress, [f"chain {number + 1}" for number in range(settings.chains)]) as report:
        result = run(
            problem, settings, lambda samples: monitored(Fitted(problem, samples, settings.chains, cores)), report
        )
    fit = Fit(model, Fitted(problem, result.samples, settings.chains, cores, headers), result, settings)
    if not settings.prior_only:
        warn_of_distant_priors(result.samplers)
        warn_of_order_conflicts(fit.fitted)
    if result.stopped_by not in ("converged", "draws") and not fit.converged:
        warnings.warn(fit.status, DdpWarning, stacklevel=3)
    return fit


class Fit:
    """Posterior draws. Draw s is the same random distribution in every call, so results can be combined."""

    def __init__(self, model: Model, fitted: Fitted, result: Run, settings: Settings) -> None:
        self.model, self.fitted, self.settings, self._run = model, fitted, settings, result
        self.seed, self.warmup, self.thin = result.seed, result.warmup, result.thin
        self.stopped_by, self.timings = result.stopped_by, result.timings
        self.chains, self.draws = fitted.chains, len(fitted.samples) // fitted.chains
        self._priors: dict[str, Fitted] = {}

    @cached_property
    def convergence(self) -> Convergence:
        return self._run.convergence or Convergence.of(monitored(self.fitted))

    @property
    def converged(self) -> bool:
        """Whether every monitored quantity has R-hat under 1.01, and bulk and tail ESS of 400 or more."""
        return self.settings.prior_only or self.convergence.reached

    @property
    def status(self) -> str:
        """How the run ended, in a sentence or two."""
        size = f"{self.chains} chain{'s' * (self.chains > 1)} of {self.draws:,} draws"
        if self.settings.prior_only:
            return f"Independent draws from the prior: {size}."
        if self.converged:
            return f"Converged with {size}: every R-hat is under {MAX_R_HAT} and every ESS is at least {MIN_ESS}."
        return (
            f"NOT converged: the run {_STOPPED[self.stopped_by]}, with {size}, and {self.convergence.worst()}. "
            "Do not rely on these numbers; run it for longer."
        )

    def __repr__(self) -> str:
        return f"<ddplang.Fit of {self.model.program.source.name}>\n{self.status}\n{self.summary()}"

    @cached_property
    def _quantities(self) -> dict[str, Draws]:
        return self.fitted.quantities()

    def keys(self) -> list[str]:
        return list(self._quantities)

    def __iter__(self) -> Iterator[str]:
        return iter(self._quantities)

    def __getitem__(self, name: str) -> Draws:
        """Draws of a shared or head parameter, or of a mixture's number of clusters, `"G.clusters"`."""
        if name not in self._quantities:
            is_location = name in self.model.program.readable
            hint = (
                "it has no single value; use `mean`, `density` or `evaluate`"
                if is_location
                else suggestion(str(name), self)
            )
            raise UnknownQuantity(f"the fit has no `{name}`; {hint or 'it has ' + ', '.join(self)}")
        return self._quantities[name].copy()

    def summary(self, level: float = 0.95) -> Table:
        """A row for each shared number and each cluster count, with its convergence figures."""
        known, table = self.convergence.mixing if not self.settings.prior_only else {}, Table()
        for name, draws in self.fitted.scalars().items():
            mixing = known.get(name) or Mixing.of(draws)
            [figures] = Draws.of(draws).summary(level)
            diagnostics = {
                "mcse": mixing.mcse,
                "ess_bulk": mixing.ess_bulk,
                "ess_tail": mixing.ess_tail,
                "r_hat": mixing.r_hat,
            }
            table.append({"name": name} | figures | diagnostics)
        return table

    def density(self, y: object, at: object = None, average: bool = False, response: str | None = None) -> Draws:
        """The random density at `y`; for counts, the probability. With several responses, their joint density."""
        if response is None and len(functionals.response_names(self.model.program)) > 1:
            return functionals.joint_density(self.fitted, y, at, average)
        return Response.of(self.fitted, response, at, average).density(y)

    def cdf(self, y: object, at: object = None, average: bool = False, response: str | None = None) -> Draws:
        """The probability of at most `y`."""
        return Response.of(self.fitted, response, at, average).cdf(y)

    def survival(self, y: object, at: object = None, average: bool = False, response: str | None = None) -> Draws:
        """The probability of more than `y`."""
        return Response.of(self.fitted, response, at, average).survival(y)

    def hazard(self, y: object, at: object = None, average: bool = False, response: str | None = None) -> Draws:
        """The density at `y` over the probability of reaching it."""
        return Response.of(self.fitted, response, at, average).hazard(y)

    def quantile(self, q: object, at: object = None, average: bool = False, response: str | None = None) -> Draws:
        """The least value whose cdf reaches `q`."""
        return Response.of(self.fitted, response, at, average).quantile(q)

    def mean(
        self, at: object = None, average: bool = False, response: str | None = None, upper: object = None
    ) -> Draws:
        """The mean of the response, or of the smaller of it and `upper`. Several responses add a last axis."""
        names = functionals.response_names(self.model.program)
        if response is not None or len(names) == 1:
            return Response.of(self.fitted, response, at, average).mean(upper)
        means = [self.mean(at, average, name, upper) for name in names]
        return Draws.of(np.stack(means, axis=-1), [*means[0].axes, {"response": names}], means[0].by_row)

    def variance(
        self, at: object = None, average: bool = False, response: str | None = None, noise: bool = True
    ) -> Draws:
        """The variance of the response; without `noise`, of its component's mean alone."""
        return moments.variance(Response.of(self.fitted, response, at, average), noise)

    def covariance(self, at: object, response: str | None = None, noise: bool = True) -> Draws:
        """Between the responses of one new unit at each two points of `at`."""
        return moments.covariance(Response.of(self.fitted, response, at, False), noise)

    @property
    def plan(self) -> Explanation:
        """The model's plan, with how each Gaussian process was kept for these data and with what error."""
        return explain(self.fitted.problem.plan, self.fitted.design)

    def evaluate(self, name: str, at: object = None, average: bool = False) -> Draws:
        """A shared curve, or a definition made of shared parameters and columns."""
        return functionals.shared_curve(self.fitted, name, at, average)

    def predict(self, new_data: object = None, noise: bool = True, response: str | None = None, seed: int = 0) -> Draws:
        """Joint draws of the response in each row; without `noise`, of the mean of the row's component."""
        return predict.predict(self.fitted, new_data, noise, response, Settings(seed=seed).seed or 0)

    def imputed(self, response: str | None = None) -> Draws:
        """Draws of each missing response, labelled by row (from 1) and response."""
        return predict.imputed(self.fitted, response)

    def classes(self, mixture: str | None = None) -> Table:
        """For each row, its probability of each head component and of the tail."""
        return classes(self.fitted, mixture)

    def distance(
        self, name: str, a: Any, b: Any, by: str | None = None, at: object = None, response: str | None = None
    ) -> Draws:
        """The mass of the components in which a process differs between two cells; `by="cdf"`, the largest gap in cdf."""
        found = distances(self.fitted, Compared.named(self.model.program, name), [(a, b)], by or "mass", at, response)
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
        table = Table()
        for tested in hypotheses.hypotheses(self.fitted.design, name, pairs, within, by, at):
            posterior = tested.distances(self.fitted)
            if tested.by not in self._priors:
                self._priors[tested.by] = self.fitted.prior(hypotheses.PRIOR_DRAWS[tested.by])
            table += hypotheses.test_table(
                self.fitted, tested, posterior, tested.distances(self._priors[tested.by]), level
            )
        hypotheses.warn_of_lopsided_priors(table)
        return table

    def benchmark(
        self,
        column: str,
        bmr: float = 0.1,
        risk: str = "extra",
        cutoff: float | None = None,
        p0: float | None = None,
        adverse: str | None = None,
        at: Mapping[str, Any] | None = None,
        response: str | None = None,
    ) -> BenchmarkDose:
        """Draws of the dose at which the risk first exceeds that at the lowest dose by `bmr`."""
        return benchmark_dose(self.fitted, column, bmr, risk, cutoff, p0, adverse, at, response)
