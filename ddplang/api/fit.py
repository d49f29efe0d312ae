"""The result of sampling."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ddplang.api.checking import Checking
from ddplang.api.plotting import Plotting
from ddplang.api.sampling import continued, monitored
from ddplang.data.options import Data
from ddplang.diagnostics import DdpWarning, FileError, UnknownQuantity, UsageError, suggestion
from ddplang.fitting.chains import Progress
from ddplang.fitting.convergence import MAX_R_HAT, MIN_ESS, Convergence, Mixing
from ddplang.fitting.run import Settings
from ddplang.plan.explain import Explanation, explain
from ddplang.posterior import comparison, functionals, hypotheses, likelihood, moments, partitions, predict
from ddplang.posterior.benchmark import BenchmarkDose, benchmark_dose
from ddplang.posterior.classes import classes
from ddplang.posterior.distances import Compared, distances, require_effect_on_distances
from ddplang.posterior.functionals import Response
from ddplang.posterior.results import Draws, Table
from ddplang.storage.record import Record, data_hash
from ddplang.writing import FilePath, write_atomically

if TYPE_CHECKING:
    from pathlib import Path

    from xarray import DataTree

    from ddplang.api.model import Model
    from ddplang.api.sensitivity import Sensitivity

_MOST_DRAWS_TO_COMPARE = 32_000
_STOPPED = {
    "converged": "passed the checks of the release that made it",
    "draws": "made the draws that were asked for",
    "max_draws": "stopped at `max_draws`",
    "budget": "stopped when its time budget ran out",
    "interrupt": "was interrupted",
    "checkpoint": "had not finished when it was saved",
}


class Fit(Plotting, Checking):
    """Posterior draws. Draw s is the same random distribution in every call, so results can be combined."""

    def __init__(self, model: Model, record: Record) -> None:
        self.model, self.record, self.fitted, self.settings = model, record, record.fitted, record.settings
        run = record.run
        self.seed, self.warmup, self.thin = run.seed, run.warmup, run.thin
        self.stopped_by, self.timings, self.versions = run.stopped_by, run.timings, record.versions
        self.chains, self.draws = self.fitted.chains, len(self.fitted.samples) // self.fitted.chains
        self._distances = hypotheses.Distances(self.fitted)

    @property
    def data_hash(self) -> str:
        return data_hash(self.fitted.design.columns)

    @cached_property
    def monitored(self) -> dict[str, np.ndarray]:
        """The draws by which convergence is judged."""
        return monitored(self.fitted, self._distances)

    @cached_property
    def convergence(self) -> Convergence:
        return self.record.run.convergence or Convergence.of(self.monitored)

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
        title = f"<ddplang.Fit of {self.model.program.source.file_name}>"
        return "\n".join([title, *self.failures, self.status, str(self.summary())])

    def _repr_html_(self) -> str:
        from ddplang.api.pages import fit_card

        return fit_card(self)

    def warn_if_cut_short(self) -> None:
        if self.stopped_by not in ("converged", "draws") and not self.converged:
            warnings.warn(self.status, DdpWarning, stacklevel=3)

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
        return Response.asked(self.fitted, response, at, average).density(y)

    def cdf(self, y: object, at: object = None, average: bool = False, response: str | None = None) -> Draws:
        """The probability of at most `y`."""
        return Response.asked(self.fitted, response, at, average).cdf(y)

    def survival(self, y: object, at: object = None, average: bool = False, response: str | None = None) -> Draws:
        """The probability of more than `y`."""
        return Response.asked(self.fitted, response, at, average).survival(y)

    def hazard(self, y: object, at: object = None, average: bool = False, response: str | None = None) -> Draws:
        """The density at `y` over the probability of reaching it."""
        return Response.asked(self.fitted, response, at, average).hazard(y)

    def quantile(self, q: object, at: object = None, average: bool = False, response: str | None = None) -> Draws:
        """The least value whose cdf reaches `q`."""
        return Response.asked(self.fitted, response, at, average).quantile(q)

    def mean(
        self, at: object = None, average: bool = False, response: str | None = None, upper: object = None
    ) -> Draws:
        """The mean of the response, or of the smaller of it and `upper`. Several responses add a last axis."""
        return functionals.means(self.fitted, response, at, average, upper)

    def variance(
        self, at: object = None, average: bool = False, response: str | None = None, noise: bool = True
    ) -> Draws:
        """The variance of the response; without `noise`, of its component's mean alone."""
        return moments.variance(Response.asked(self.fitted, response, at, average), noise)

    def covariance(self, at: object, response: str | None = None, noise: bool = True) -> Draws:
        """Between the responses of one new unit at each two points of `at`."""
        return moments.covariance(Response.asked(self.fitted, response, at, False), noise)

    @property
    def plan(self) -> Explanation:
        """The model's plan, with how each Gaussian process was kept for these data and with what error."""
        return explain(self.fitted.problem.plan, self.fitted.design)

    def evaluate(self, name: str, at: object = None, average: bool = False) -> Draws:
        """A shared curve, or a definition made of shared parameters and columns."""
        return functionals.shared_curve(self.fitted, name, at, average)

    def predict(
        self,
        new_data: object = None,
        noise: bool = True,
        response: str | None = None,
        seed: int = 0,
        missing: object = None,
    ) -> Draws:
        """Joint draws of the response in each row; without `noise`, of the mean of the row's component."""
        new_data = new_data if new_data is None or isinstance(new_data, int) else Data.of(new_data, missing)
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
        cutoff: float | None = None,
        p0: float | None = None,
        adverse: str | None = None,
        at: Mapping[str, Any] | None = None,
        response: str | None = None,
    ) -> BenchmarkDose:
        """Draws of the least dose with this change from the controls; by default 10% extra risk, or one sd."""
        return benchmark_dose(self.fitted, column, bmr, risk, cutoff, p0, adverse, at, response)

    def clusters(self, mixture: str | None = None) -> Table:
        """The cluster of each row or unit, in the partition with the least expected variation of information."""
        return partitions.clusters(self.fitted, mixture)

    def similarity(self, mixture: str | None = None) -> np.ndarray:
        """The probability that each two rows or units share a component, in the order of `clusters`."""
        return partitions.similarity(self.fitted, mixture)

    def log_likelihood(self) -> Draws:
        """Of each row or unit, with its allocation summed out."""
        return likelihood.log_likelihood(self.fitted)

    @cached_property
    def _loo(self) -> comparison.Loo:
        return comparison.loo(self.fitted, Settings(warmup=self.warmup, thin=self.thin, seed=self.seed))

    def loo(self) -> comparison.Loo:
        """Leave-one-out cross-validation by importance sampling, and by integrals or refits where that fails."""
        self._loo.warn_if_unreliable()
        return self._loo

    def sensitivity(self, **others: np.ndarray) -> Sensitivity:
        """How far each reported number, and any `others` of this fit, moves when each prior is scaled in power."""
        from ddplang.api.sensitivity import sensitivity_of

        return sensitivity_of(self, others)

    def to_arviz(self, log_likelihood: bool = True) -> DataTree:
        """The named quantities, the data and the pointwise log likelihood, as ArviZ takes them."""
        from ddplang.storage.labelled import arviz_tree

        return arviz_tree(self.fitted, log_likelihood and not self.settings.prior_only)

    def report(self, path: FilePath) -> Path:
        """Writes one self-contained HTML file."""
        from ddplang.api.pages import report_page

        return write_atomically(path, report_page(self))

    def save(self, path: FilePath) -> Path:
        """Writes a netCDF file for `ddplang.load`. If that fails, an earlier file is left as it was."""
        from ddplang.storage.netcdf import save

        return save(self.record, path)

    def extend(
        self,
        draws: int | None = None,
        cores: int | None = None,
        max_draws: int | None = None,
        budget: float | None = None,
        progress: bool | Progress | None = None,
        output: FilePath | None = None,
    ) -> Fit:
        """A new fit with `draws` more in each chain, or by default with as many as it takes to converge."""
        asked = Settings(draws=draws, cores=cores, max_draws=max_draws, budget=budget)
        if draws is None and self.settings.prior_only:
            raise UsageError("draws from the prior have nothing to converge, so say how many more are wanted")
        longer = Fit(self.model, continued(self.record, asked, progress, output))
        longer.warn_if_inadequate()
        longer.warn_if_cut_short()
        return longer


def load(path: FilePath) -> Fit:
    """Opens a saved fit. It needs no other file, and runs no code from this one."""
    from ddplang.api.model import Model
    from ddplang.storage import netcdf

    model, record = netcdf.load(path, Model)
    if not len(record.fitted.samples):
        raise FileError(f"{path} is a checkpoint from before the first draw; repeat the run to go on from it")
    fit = Fit(model, record)
    if fit.stopped_by == "checkpoint":
        warnings.warn(f"{path} is a checkpoint of an unfinished run; `extend` finishes it", DdpWarning, stacklevel=2)
    return fit


def compare(*fits: Fit | Mapping[str, Fit] | Sequence[Fit], **named: Fit) -> Table:
    """Ranks fits of the same responses by leave-one-out prediction. Name them with keywords or a mapping."""
    given: Any = fits[0] if len(fits) == 1 and isinstance(fits[0], Mapping | Sequence) else fits
    chosen = (
        dict(given if isinstance(given, Mapping) else {f"model {k}": fit for k, fit in enumerate(given, 1)}) | named
    )
    if len(chosen) < 2 or not all(isinstance(fit, Fit) for fit in chosen.values()):
        raise UsageError("`compare` takes two or more fits, as in `compare(linear=a, monotone=b)`")
    return comparison.compare({name: (fit.fitted, partial(_converged_loo, name, fit)) for name, fit in chosen.items()})


def _converged_loo(name: str, fit: Fit) -> comparison.Loo:
    """A short run is carried on, unless it was stopped by a limit that its user set."""
    if not fit.converged and fit.stopped_by in ("draws", "converged"):
        warnings.warn(f"`{name}` has not converged, so a longer run of it is compared", DdpWarning, stacklevel=4)
        fit = Fit(fit.model, continued(fit.record, Settings(max_draws=_MOST_DRAWS_TO_COMPARE), False, None))
    if not fit.converged:
        raise UsageError(f"`{name}` cannot be ranked until it converges: {fit.convergence.worst()}; `extend` it")
    return fit.loo()
