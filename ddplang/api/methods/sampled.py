"""What every method of a fit builds on: its draws, and how the run that made them ended."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ddplang.api.checking import Checking
from ddplang.api.compiled import CompiledModel
from ddplang.api.sampling import monitored
from ddplang.diagnostics import DdpWarning, UnknownQuantity, suggestion
from ddplang.fitting.convergence import MAX_R_HAT, MIN_ESS, Convergence, Mixing
from ddplang.plan.explain import Explanation
from ddplang.plan.fields import field_of
from ddplang.posterior import hypotheses
from ddplang.posterior.coefficients import mixed_coefficients
from ddplang.posterior.latents import latent_draws
from ddplang.posterior.results import Draws, Table, entries_of
from ddplang.sampler.schedule import Schedule
from ddplang.storage.record import Record, data_hash

_MOST_POINTS_PRINTED = 50
_STOPPED = {
    "converged": "passed the checks of the release that made it",
    "draws": "made the draws that were asked for",
    "max_draws": "stopped at `max_draws`",
    "budget": "stopped when its time budget ran out",
    "interrupt": "was interrupted",
    "checkpoint": "had not finished when it was saved",
}


class Sampled(Checking):
    def __init__(self, model: CompiledModel, record: Record) -> None:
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

    @property
    def plan(self) -> Explanation:
        """The model's plan, with how each Gaussian process was kept for these data and with what error."""
        return Schedule(self.fitted.problem.plan, self.fitted.problem).explanation()

    def warn_if_cut_short(self) -> None:
        if self.stopped_by not in ("converged", "draws") and not self.converged:
            warnings.warn(self.status, DdpWarning, stacklevel=4)

    @cached_property
    def _quantities(self) -> dict[str, Draws]:
        return self.fitted.quantities() | mixed_coefficients(self.fitted)

    def keys(self) -> list[str]:
        return [*self._quantities, *(latent.name for latent in self.fitted.program.latents)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __getitem__(self, name: str) -> Draws:
        """Draws of a shared or head parameter, of each unit's latent value, or of `"G.clusters"`."""
        for latent in (each for each in self.fitted.program.latents if each.name == name):
            return latent_draws(self.fitted, latent, self.settings.prior_only)
        if name not in self._quantities:
            is_location = name in self.model.program.readable
            hint = (
                "it has no single value; use `mean`, `density` or `evaluate`"
                if is_location
                else suggestion(str(name), self)
            )
            raise UnknownQuantity(f"the fit has no `{name}`; {hint or 'it has ' + ', '.join(self)}")
        return self._quantities[name].copy()

    @property
    def _surfaces(self) -> dict[str, int]:
        """The shared Gaussian processes that have too many points to print."""
        fields = filter(field_of, self.fitted.program.quantities)
        sizes = {each.name: self._quantities[each.name].shape[-1] for each in fields}
        return {name: size for name, size in sizes.items() if size > _MOST_POINTS_PRINTED}

    @property
    def unprinted(self) -> list[str]:
        """A sentence on each thing that a brief summary leaves out."""
        return [f"The values of `{name}` at {size:,} points are not listed." for name, size in self._surfaces.items()]

    def summary(self, level: float = 0.95, brief: bool = False) -> Table:
        """A row for each shared number and each cluster count, with its convergence figures.

        A `brief` one leaves out the values of a Gaussian process at many points.
        """
        listed = {name: draws for name, draws in self._quantities.items() if not (brief and name in self._surfaces)}
        known, table = self.convergence.mixing if not self.settings.prior_only else {}, Table()
        for name, draws in entries_of(listed).items():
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
