"""The result of sampling. Its numbers are in `methods/`; here it is shown, saved, extended and compared."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from ddplang.api.compiled import CompiledModel
from ddplang.api.plotting import Plotting
from ddplang.api.sampling import continued
from ddplang.diagnostics import DdpWarning, UsageError
from ddplang.fitting.chains import Progress
from ddplang.fitting.run import Settings
from ddplang.posterior import comparison
from ddplang.posterior.results import Table
from ddplang.storage.record import Record
from ddplang.writing import FilePath, write_atomically

if TYPE_CHECKING:
    from pathlib import Path

    from xarray import DataTree

_MOST_DRAWS_TO_COMPARE = 32_000


class Fit(Plotting):
    """Posterior draws. Draw s is the same random distribution in every call, so results can be combined."""

    @classmethod
    def of_new_run(cls, model: CompiledModel, record: Record) -> Self:
        """Warns of whatever makes it unfit for use."""
        fit = cls(model, record)
        fit.warn_if_inadequate()
        fit.warn_if_cut_short()
        return fit

    def __repr__(self) -> str:
        title = f"<ddplang.Fit of {self.model.program.source.file_name}>"
        return "\n".join([title, *self.failures, self.status, str(self.summary(brief=True)), *self.unprinted])

    def _repr_html_(self) -> str:
        from ddplang.api.pages import fit_card

        return fit_card(self)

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
        return Fit.of_new_run(self.model, continued(self.record, asked, progress, output))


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
